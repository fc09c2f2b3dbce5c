from .fits import sample as sample
from .fits import sample_plan as sample_plan
from .fits import sample_replicate as sample_replicate
from .health import SlowSamplingWarning as SlowSamplingWarning
