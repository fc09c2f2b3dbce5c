"""Sampling, the comparison with the efficient Gaussian, plots and simulation studies."""

import lazy_loader

import bvmzoo.priors  # noqa: F401 - It finds PyTensor a cache folder, which must precede PyTensor's import.

# Names load on first use, so that the command line starts without importing PyMC.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
