from .fits import sample as sample
from .fits import sample_plan as sample_plan
from .health import SlowSamplingWarning as SlowSamplingWarning
