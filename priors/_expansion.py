"""What follows from an expansion f = scale · Σ σₖ νₖ eₖ, whatever its basis."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, overload

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from bvmzoo.priors import _checks
from bvmzoo.priors._checks import Array, Seed
from bvmzoo.priors.process import Process

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable

_MAX_DESIGN = 10**9  # entries
_BLOCK = 2**20  # entries of a design held at once
_PRIOR_TERMS = 64
_DRAWN_TERMS = 512  # of an infinite process, at more points than a dense factor takes


class Expansion(Process):
    """The methods that `RLProcess` and `SeriesProcess` have in common."""

    max_terms: ClassVar[int]
    alpha: float
    n_terms: Any  # A series may hold "k(n)" until `at` gives it a sample size.

    @abstractmethod
    def _sd(self, size: int) -> Array:
        """The first standard deviations of the infinite process."""

    @abstractmethod
    def _design(self, t: Array, size: int) -> Array:
        """The first basis functions."""

    @abstractmethod
    def _covariance(self, s: Array, t: Array) -> Array:
        """The covariance of the infinite process at scale 1, for two vectors of one length."""

    @abstractmethod
    def _factor(self, t: Array) -> Array:
        """A square root of the infinite process's covariance at scale 1, on increasing points."""

    def _settle(self, **fields: object) -> None:
        """Check α and the scale, and store all fields in plain form, so that equal laws compare equal."""
        fields["alpha"] = _checks.positive("alpha", self.alpha, _checks.MAX_ALPHA)
        if not (isinstance(self.scale, str) and self.scale == "learn"):
            fields["scale"] = _checks.positive("scale", self.scale, other=' or "learn"')
        for name, value in fields.items():
            object.__setattr__(self, name, value)

    @property
    def fixed_scale(self) -> float:
        """The scale as a number. It raises `ValueError` if the scale is "learn"."""
        if self.scale == "learn":
            raise ValueError('This needs a number as the scale, not "learn".')
        return self.scale

    @property
    def fixed_terms(self) -> int | None:
        """The number of terms, or None if infinite. It raises `ValueError` if that is still "k(n)"."""
        if self.n_terms == "k(n)":
            raise ValueError('n_terms="k(n)" depends on the sample size: call `process.at(n)` first.')
        return self.n_terms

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
        for rows in _blocks(t.size, size):
            design[rows] = self._design(t[rows], size)
        return design

    def covariance(self, s: ArrayLike, t: ArrayLike) -> Array:
        """Cov(f(s), f(t)), scale included, element by element. `covariance(t[:, None], t)` is the matrix."""
        s, t = np.broadcast_arrays(_checks.finite("s", s), _checks.finite("t", t))
        shape, s, t = s.shape, s.ravel(), t.ravel()
        variance, size, values = self.fixed_scale**2, self.fixed_terms, np.empty(s.size)
        if size is None:
            values = self._covariance(s, t)
        else:
            weights = self.sd(size) ** 2
            for rows in _blocks(s.size, size):
                values[rows] = (self._design(s[rows], size) * self._design(t[rows], size)) @ weights
        return (variance * values).reshape(shape)[()]

    def draw(self, t: ArrayLike, size: int | tuple[int, ...] = (), seed: Seed = None) -> Array:
        """Paths at the points t, of shape (*size, len(t)).

        The law is exact, but an infinite process at over 1,000 distinct points is cut at 512 terms.

        Args:
            t: Points in any order. Repeated points get equal values.
            size: The number of paths, or their shape. By default, one path.
            seed: Anything that `numpy.random.default_rng` takes.
        """
        points, index = np.unique(_checks.vector("t", t), return_inverse=True)
        batch, rng = tuple(np.atleast_1d(size).astype(int)), np.random.default_rng(seed)
        if self.fixed_terms is None and 0 < points.size <= _checks.MAX_POINTS:
            paths = rng.standard_normal((*batch, points.size)) @ self._factor(points).T
        else:
            terms = self.fixed_terms or _DRAWN_TERMS
            paths = self.evaluate(self.sd(terms) * rng.standard_normal((*batch, terms)), points)
        return self.fixed_scale * paths[..., index]

    def prior(
        self,
        name: str,
        t: ArrayLike,
        size: int | None = None,
        scale: float | TensorVariable | None = None,
        *,
        centered: bool = False,
        dims: str | None = None,
    ) -> TensorVariable:
        """f(t) = Σ cₖ eₖ(t), added to the current PyMC model as `name`, with the cₖ as `{name}_coef`.

        Args:
            name: The name of the function's values.
            t: Fixed points. `evaluate` gives the function at others after sampling.
            size: The number of terms. By default `n_terms`, or 64 of an infinite process.
            scale: Replaces the process's scale. It may be a random variable.
            centered: Whether to sample the cₖ themselves, and not standard normal `{name}_noise`. That suits
                data that pin down most of the terms.
            dims: The model's dimension for the points.
        """
        from bvmzoo.priors.coefficients import add_function  # PyMC is slow to import, and only this needs it

        kept = self.fixed_terms
        size = (
            (kept or _PRIOR_TERMS)
            if size is None
            else _checks.integer("size", size, 1, kept or self.max_terms)
        )
        scale = self.fixed_scale if scale is None else scale
        return add_function(name, self.design(t, size), self.sd(size), scale, centered, dims)

    @overload
    def evaluate(self, coefficients: Array | Sequence[float], t: ArrayLike) -> Array: ...

    @overload
    def evaluate(self, coefficients: xr.DataArray, t: ArrayLike) -> xr.DataArray: ...

    def evaluate(self, coefficients: ArrayLike, t: ArrayLike) -> Array | xr.DataArray:
        """Σ cₖ eₖ(t), with k on the last axis, which becomes `t`. A `DataArray` keeps its labels."""
        t = _checks.vector("t", t)
        array = np.atleast_1d(_checks.finite("coefficients", coefficients))
        size = _checks.integer("The number of coefficients", array.shape[-1], 1, self.max_terms)
        values = np.empty((*array.shape[:-1], t.size))
        for rows in _blocks(t.size, size):
            values[..., rows] = array @ self._design(t[rows], size).T
        if not isinstance(coefficients, xr.DataArray):
            return values
        others = coefficients.isel({coefficients.dims[-1]: 0}, drop=True)
        return xr.DataArray(values, {**others.coords, "t": t}, (*others.dims, "t"))


def _blocks(rows: int, columns: int) -> Iterator[slice]:
    step = max(1, _BLOCK // columns)
    return (slice(start, start + step) for start in range(0, rows, step))
