"""The statistical models, one folder each, and the records that they return."""

import lazy_loader

import bvmzoo.priors  # noqa: F401 - It finds PyTensor a cache folder, which must precede PyTensor's import.

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
