from .datasets import dataset as dataset
from .records import ExactPosterior as ExactPosterior
from .records import Gaussian as Gaussian
