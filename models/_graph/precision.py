"""Double precision, whatever `pytensor.config.floatX` says. Sums over many rows, and periods, need it."""

from collections.abc import Iterator
from contextlib import contextmanager

import pytensor


@contextmanager
def double() -> Iterator[None]:
    """Within this context or decorated function, PyMC and PyTensor build graphs of float64."""
    with pytensor.config.change_flags(floatX="float64"):
        yield
