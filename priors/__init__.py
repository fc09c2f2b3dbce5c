"""Laws on functions over [0, 1], their PyMC distributions and their concentration functions."""

import lazy_loader

from bvmzoo.priors import _cache_folder

_cache_folder.provide()

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
