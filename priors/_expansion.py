"""What the built-in processes share: a regularity α, an orthonormal basis, and checks of their arguments."""

from abc import abstractmethod
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike

from bvmzoo.priors import _checks
from bvmzoo.priors._checks import Array
from bvmzoo.priors.process import Process, blocks

_MAX_DESIGN = 10**9  # entries


class Expansion(Process):
    """A built-in process."""

    max_terms: ClassVar[int]
    alpha: float | Literal["learn"]
    n_terms: Any  # A series may hold "k(n)" until `at` gives it a sample size.

    @abstractmethod
    def _sd(self, size: int) -> Array:
        """The first standard deviations of the infinite process."""

    @abstractmethod
    def _design(self, t: Array, size: int) -> Array:
        """The first basis functions."""

    def _settle(self, **fields: object) -> None:
        """Check α and the scale, and store all fields in plain form, so that equal laws compare equal."""
        if not self.learns_alpha:
            fields["alpha"] = _checks.positive("alpha", self.alpha, _checks.MAX_ALPHA, ' or "learn"')
        if not (isinstance(self.scale, str) and self.scale == "learn"):
            fields["scale"] = _checks.positive("scale", self.scale, other=' or "learn"')
        for name, value in fields.items():
            object.__setattr__(self, name, value)

    def _settle_terms(self) -> None:
        if self.n_terms is not None:
            self._settle(n_terms=_checks.integer("n_terms", self.n_terms, 1, self.max_terms, " or None"))

    @property
    def learns_alpha(self) -> bool:
        """Whether the regularity is left to the data."""
        return isinstance(self.alpha, str) and self.alpha == "learn"

    @property
    def fixed_alpha(self) -> float:
        """The regularity as a number. It raises `ValueError` if that is "learn"."""
        if self.alpha == "learn":
            raise ValueError('This needs a number as alpha, not "learn".')
        return self.alpha

    def sd(self, size: int) -> Array:
        """σ₁, ..., σ_size at scale 1. Those past `n_terms` are 0."""
        sd = self._sd(_checks.integer("size", size, 1, self.max_terms))
        if (kept := self.fixed_terms) is not None:
            sd[kept:] = 0
        return sd

    def design(self, t: ArrayLike, size: int) -> Array:
        """eₖ(tᵢ) for k ≤ size, of shape (len(t), size). The eₖ are orthonormal in L²[0, 1]."""
        t, size = _checks.vector("t", t), _checks.integer("size", size, 1, self.max_terms)
        if t.size * size > _MAX_DESIGN:
            raise ValueError(f"A design has at most {_MAX_DESIGN:,} entries, not {t.size:,} × {size:,}.")
        design = np.empty((t.size, size))
        for rows in blocks(t.size, size):
            design[rows] = self._design(t[rows], size)
        return design
