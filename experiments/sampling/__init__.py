"""NUTS through nutpie: a model's compiled density, its chains, and the fit that they become."""

import lazy_loader

# Names load on first use, so that the warnings of `health` can be imported without PyMC and nutpie.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
