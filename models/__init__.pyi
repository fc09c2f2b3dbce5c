from .datasets import dataset as dataset
from .lan import Local as Local
from .records import ExactPosterior as ExactPosterior
from .records import Gaussian as Gaussian
