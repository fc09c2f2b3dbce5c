"""The protocol that every process meets, f = scale · Σ σₖ νₖ eₖ on [0, 1], and what follows from it."""

import dataclasses
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Literal, Protocol, Self, overload, runtime_checkable

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from bvmzoo.priors import _checks
from bvmzoo.priors._checks import Array, Seed
from bvmzoo.priors._laws import NORMAL, Law

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable

SUMMED_TERMS = 512  # of an infinite process, where there is no closed form
_PRIOR_TERMS = 64
_BLOCK = 2**20  # entries of a design held at once
_BUILT_IN_NAMES = (
    "RLProcess",
    "SeriesProcess",
    "MaternProcess",
    "WaveletProcess",
    "LaplaceSeries",
    "StudentSeries",
    "Mixture",
)
_latest_definitions: dict[str, type[Process]] = {}


@runtime_checkable
class Process(Protocol):
    """f = scale · Σ σₖ νₖ eₖ on [0, 1], with νₖ independent N(0, 1): what a model needs of a prior.

    For a process of your own, write a frozen dataclass that subclasses this and has `scale`, `n_terms`, `sd`
    and `design`. A fit records its class name and its fields, so these must be numbers, text, None, other
    processes, or tuples of those.

    Attributes:
        scale: A positive number, or "learn" to let a model estimate it.
        n_terms: The number of terms, or None if there is no last one.
    """

    scale: float | Literal["learn"]
    n_terms: int | None

    def __init_subclass__(cls, **keywords: object) -> None:
        """Note a user's class under its name, for `from_dict`."""
        super().__init_subclass__(**keywords)
        if cls.__module__.startswith("bvmzoo.priors."):
            return
        if cls.__name__ in _BUILT_IN_NAMES:
            raise TypeError(f"In a saved fit, {cls.__name__} means bvmzoo's own prior. Rename your class.")
        _latest_definitions[cls.__name__] = cls

    @abstractmethod
    def sd(self, size: int) -> Array:
        """σ₁, ..., σ_size: the standard deviations of the first coefficients, at scale 1."""

    @abstractmethod
    def design(self, t: ArrayLike, size: int) -> Array:
        """eₖ(tᵢ) for k ≤ size, of shape (len(t), size). A row depends on its own point alone."""

    def at(self, n: float) -> Self:
        """The process for a sample of size n. By default it does not depend on n."""
        return self

    @property
    def law(self) -> Law:
        """The law of the νₖ. It is normal but for `LaplaceSeries` and `StudentSeries`."""
        return NORMAL

    @property
    def learns_alpha(self) -> bool:
        """Whether the regularity is left to the data."""
        return False

    @property
    def fixed_scale(self) -> float:
        """The scale as a number. It raises `ValueError` if the scale is "learn"."""
        if self.scale == "learn":
            raise ValueError('This needs a number as the scale, not "learn".')
        return self.scale

    @property
    def fixed_terms(self) -> int | None:
        """The number of terms, or None if infinite. It raises `ValueError` if that is still "k(n)"."""
        if isinstance(self.n_terms, str):
            raise ValueError('n_terms="k(n)" depends on the sample size: call `process.at(n)` first.')
        return self.n_terms

    def covariance(self, s: ArrayLike, t: ArrayLike) -> Array:
        """Cov(f(s), f(t)), scale included, element by element. `covariance(t[:, None], t)` is the matrix."""
        s, t = np.broadcast_arrays(_checks.finite("s", s), _checks.finite("t", t))
        variance = self.fixed_scale**2
        values = self._whole_covariance(s.ravel(), t.ravel()) if self.fixed_terms is None else None
        if values is None:
            values = self._summed_covariance(s.ravel(), t.ravel())
        return (variance * values).reshape(s.shape)[()]

    def draw(self, t: ArrayLike, size: int | tuple[int, ...] = (), seed: Seed = None) -> Array:
        """Paths at the points t, of shape (*size, len(t)).

        An infinite process is cut at 512 terms, unless its covariance has a closed form and there are at most
        1,000 distinct points.

        Args:
            t: Points in any order. Repeated points get equal values.
            size: The number of paths, or their shape. By default, one path.
            seed: Anything that `numpy.random.default_rng` takes.
        """
        points, index = np.unique(_checks.vector("t", t), return_inverse=True)
        batch, rng = tuple(np.atleast_1d(size).astype(int)), np.random.default_rng(seed)
        can_factor = self.fixed_terms is None and 0 < points.size <= _checks.MAX_POINTS
        if (factor := self._factor(points) if can_factor else None) is not None:
            paths = rng.standard_normal((*batch, points.size)) @ factor.T
        else:
            terms = self.fixed_terms or SUMMED_TERMS
            paths = self.evaluate(self.sd(terms) * self.law.draw((*batch, terms), rng), points)
        return self.fixed_scale * paths[..., index]

    def prior(
        self,
        name: str,
        t: ArrayLike,
        size: int | None = None,
        scale: float | TensorVariable | None = None,
        *,
        noise: float | TensorVariable | None = None,
        centered: bool | None = None,
        dims: str | None = None,
    ) -> TensorVariable:
        """f(t) = Σ cₖ eₖ(t), added to the current PyMC model as `name`, with the cₖ as `{name}_coef`.

        `noise` and `centered` choose the sampler's coordinates. They never change the model.

        Args:
            name: The name of the function's values.
            t: Fixed points. `evaluate` gives the function at others after sampling.
            size: The number of terms. By default `n_terms`, or 64 of an infinite process.
            scale: Replaces the process's scale. It may be a random variable.
            noise: About how well one point's data determine f there, as a standard deviation. It may be a
                random variable. The default suits data in units of about 1.
            centered: By default the sampler centres just those directions that such data pin down. True
                samples the cₖ themselves, and False standard variables `{name}_noise`.
            dims: The model's dimension for the points.
        """
        # PyMC is slow to import, and only this needs it.
        from bvmzoo.priors._distributions.in_model import add_function, add_regularity

        size = self.size_or_default(size)
        return add_function(
            name,
            sd=self._sd_given(add_regularity(name), size) if self.learns_alpha else self.sd(size),
            design=self.design(_checks.vector("t", t), size),
            law=self.law,
            scale=self.fixed_scale if scale is None else scale,
            noise=noise,
            centered=centered,
            dims=dims,
        )

    def size_or_default(self, size: int | None) -> int:
        """A checked number of terms for a PyMC variable. None gives `n_terms`, or 64 of an infinite process."""
        if size is None:
            return self.fixed_terms or _PRIOR_TERMS
        return _checks.integer("size", size, 1, self.fixed_terms or _checks.MAX_TERMS)

    @overload
    def evaluate(self, coefficients: Array | Sequence[float], t: ArrayLike) -> Array: ...

    @overload
    def evaluate(self, coefficients: xr.DataArray, t: ArrayLike) -> xr.DataArray: ...

    def evaluate(self, coefficients: ArrayLike, t: ArrayLike) -> Array | xr.DataArray:
        """Σ cₖ eₖ(t), with k on the last axis, which becomes `t`. A `DataArray` keeps its labels."""
        t = _checks.vector("t", t)
        array = np.atleast_1d(_checks.finite("coefficients", coefficients))
        size = _checks.integer("The number of coefficients", array.shape[-1], 1, _checks.MAX_TERMS)
        values = np.empty((*array.shape[:-1], t.size))
        for rows in blocks(t.size, size):
            values[..., rows] = array @ self.design(t[rows], size).T
        if not isinstance(coefficients, xr.DataArray):
            return values
        others = coefficients.isel({coefficients.dims[-1]: 0}, drop=True)
        return xr.DataArray(values, {**others.coords, "t": t}, (*others.dims, "t"))

    def _sd_given(self, alpha: TensorVariable, size: int) -> TensorVariable:
        """The standard deviations under a symbolic α, if the basis does not depend on it."""
        raise ValueError(
            f'The basis of {type(self).__name__} changes with α, so `prior` cannot take alpha="learn". '
            "In a PyMC model of your own, give α as a number, or learn it for a series or wavelet process."
        )

    def _whole_covariance(self, s: Array, t: Array) -> Array | None:
        """The infinite process's covariance at scale 1 for two vectors of one length, if it has a closed form."""
        return None

    def _summed_covariance(self, s: Array, t: Array) -> Array:
        size = self.fixed_terms or SUMMED_TERMS
        variances = self.sd(size) ** 2
        values = np.empty(s.size)
        for rows in blocks(s.size, size):
            values[rows] = (self.design(s[rows], size) * self.design(t[rows], size)) @ variances
        return values

    def _factor(self, t: Array) -> Array | None:
        """A square root of `_whole_covariance` on increasing points."""
        covariance = self._whole_covariance(np.repeat(t, t.size), np.tile(t, t.size))
        if covariance is None:
            return None
        values, vectors = np.linalg.eigh(covariance.reshape(t.size, t.size))
        root = np.sqrt(np.where(values > 1e-15 * values[-1], values, 0))
        return (vectors * root) @ vectors.T  # the symmetric root does not depend on the vectors' signs

    def to_dict(self) -> dict[str, object]:
        """A record for JSON, which `from_dict` reads: the class name as "kind", and the dataclass's fields."""
        kind = type(self).__name__
        if not dataclasses.is_dataclass(self):
            raise ValueError(f"{kind} must be a dataclass, so that a fit can record its fields.")
        names = [field.name for field in dataclasses.fields(self) if field.init]
        if "kind" in names:
            raise ValueError(f'A record holds the class name as "kind". Rename that field of {kind}.')
        fields = {name: _for_json(getattr(self, name), where=f"{kind}.{name}") for name in names}
        return {"kind": kind, **fields}


def blocks(rows: int, columns: int) -> Iterator[slice]:
    """Slices of the rows of a large design, each small enough to hold."""
    step = max(1, _BLOCK // columns)
    return (slice(start, start + step) for start in range(0, rows, step))


def users_process(name: str) -> type[Process] | None:
    """The user's subclass of `Process` that was last defined under this name, if any was."""
    return _latest_definitions.get(name)


def _for_json(value: object, *, where: str) -> object:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, tuple | list):
        return [_for_json(entry, where=where) for entry in value]
    if isinstance(value, Process):
        return value.to_dict()
    raise ValueError(
        f"A fit cannot record the {type(value).__name__} in {where}. "
        "Use numbers, text, None, other processes, or tuples of those."
    )
