from ._core.plan import Plan as Plan
from ._results.fit import Fit as Fit
from ._results.fit import migrate as migrate
from .datasets import dataset as dataset
from .lan import Local as Local
from .records import ExactPosterior as ExactPosterior
from .records import Gaussian as Gaussian
