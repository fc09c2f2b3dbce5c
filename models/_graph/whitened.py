"""A wrapper that leaves a prior as it is, and has NUTS move in coordinates where the posterior is N(0, I).

The wrapper's extra inputs say where the posterior lies. The density ignores them and a stateless transform
reads them, so a poor choice can slow the sampler but cannot change the posterior.
"""

import functools
from collections.abc import Hashable, Sequence
from typing import ClassVar, NamedTuple, Self, cast

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable, _support_point
from pymc.distributions.transforms import _default_transform
from pymc.logprob.abstract import _logprob, _logprob_helper
from pymc.logprob.transforms import Transform
from pytensor.graph import Type

from bvmzoo.models._graph import precision
from bvmzoo.models.aliases import Array, Tensor


def constraint(dist: Tensor) -> Transform | None:
    """PyMC's own map from the real line to the support of a distribution, if it needs one."""
    return _default_transform(dist.owner.op, dist)


def log_density(dist: Tensor, value: Tensor) -> Tensor:
    """`pm.logp`, without rounding the value to the precision that the distribution was made in."""
    return _logprob_helper(dist, value)


class _Affine(Transform):
    """x = T(W (loc + sd u)), where T is the prior's constraint. W is optional, and there may be one for each group."""

    name = "whitened"

    @staticmethod
    def _free(u: Tensor, loc: Tensor, sd: Tensor, matrix: Tensor = None, log_det: Tensor = None) -> Tensor:
        shifted = loc + sd * u
        if matrix is None:
            return shifted
        if matrix.ndim == 3:
            return (matrix * shifted[:, None, :]).sum(axis=-1)
        return (
            pt.dot(matrix, shifted) if shifted.ndim == 1 else pt.dot(matrix, shifted.ravel()).reshape(u.shape)
        )

    @precision.double()
    def backward(self, value: Tensor, dist: Tensor, *placement: Tensor) -> Tensor:
        free, bound = self._free(value, *placement), constraint(dist)
        return free if bound is None else bound.backward(free, *dist.owner.inputs)

    def forward(self, value: Tensor, dist: Tensor, loc: Tensor, sd: Tensor, *rotation: Tensor) -> Tensor:
        if (bound := constraint(dist)) is not None:
            value = bound.forward(value, *dist.owner.inputs)
        if rotation:
            vectors = value if rotation[0].ndim == 3 else value.ravel()
            value = pt.linalg.solve(rotation[0], vectors, b_ndim=1).reshape(value.shape, ndim=value.ndim)
        # PyMC adds a jitter of this type to make a starting point.
        return ((value - loc) / sd).astype(pytensor.config.floatX)

    @precision.double()
    def log_jac_det(self, value: Tensor, dist: Tensor, *placement: Tensor) -> Tensor:
        total = pt.log(placement[1]).sum() + (placement[3] if len(placement) > 2 else 0)
        if (bound := constraint(dist)) is not None:
            total += bound.log_jac_det(self._free(value, *placement), *dist.owner.inputs).sum()
        return total


def segment(knots: Tensor, x: Tensor) -> Tensor:
    """The index of the interval between knots that holds x, or of the nearest one."""
    return pt.clip(pt.searchsorted(knots, x, side="right") - 1, 0, knots.shape[0] - 2)


class _Quantile(Transform):
    """Two standard normals give x: the first picks a basin of Q, and the second a quantile within it.

    Q's log density is linear between knots, and a repeated knot ends a basin. NUTS thus steps from one mode
    to another without crossing the valley, where a single quantile map would have huge gradients. Given the
    basin, the first coordinate is a truncated normal. Its density is part of the Jacobian term, so the law of
    x is unchanged.
    """

    name = "quantile"

    @staticmethod
    def _locate(u: Tensor, table: Tensor) -> tuple[Tensor, Tensor]:
        """The segment, and the ratio of the density at x to the density at its left knot, less one."""
        _, cdf, density, slope, first, mass = (table[row] for row in range(6))
        uniform = 0.5 * pt.erfc(-u / np.sqrt(2))
        basin = segment(cdf, uniform[0])
        p = first[basin] + mass[basin] * uniform[1]
        j = segment(cdf, p)
        return j, pt.maximum(slope[j] * (p - cdf[j]) / density[j], -1 + 1e-15)

    @precision.double()
    def backward(self, value: Tensor, dist: Tensor, table: Tensor, mode: Tensor) -> Tensor:
        j, growth = self._locate(value, table)
        return pt.minimum(table[0][j] + pt.log1p(growth) / table[3][j], table[0][j + 1])

    def forward(self, value: Tensor, dist: Tensor, table: Tensor, mode: Tensor) -> Tensor:
        column = table[:, segment(table[0], value)]
        knot, cdf, density, slope, first, mass = (column[row] for row in range(6))
        within = (cdf - first + density * pt.expm1(slope * (value - knot)) / slope) / mass
        # A mode on the edge of its basin would map to infinity, where no sampler can start.
        uniform = pt.clip(pt.stack([first + mass / 2, within]), *np.array([1e-14, 1 - 1e-14]))
        return (-np.sqrt(2) * pt.erfcinv(2 * uniform)).astype(pytensor.config.floatX)

    @precision.double()
    def log_jac_det(self, value: Tensor, dist: Tensor, table: Tensor, mode: Tensor) -> Tensor:
        j, growth = self._locate(value, table)
        return -0.5 * (value**2).sum() - pt.log(2 * np.pi * table[2][j]) - pt.log1p(growth)


class QuantileTable(NamedTuple):
    """A tabulated law Q.

    Attributes:
        columns: For each knot: itself, Q, its density, the log density's slope, and Q's start and mass in the basin.
        mode: Where chains start.
    """

    columns: Array
    mode: Array

    @classmethod
    def of(cls, knots: np.ndarray, log_density: np.ndarray, *, mode: float) -> Self:
        """A floor on the density keeps all of the range within NUTS's reach."""
        widths = np.diff(knots)
        density = np.exp(log_density - log_density.max())
        density += 1e-7 * np.trapezoid(density, knots) / widths.sum()
        rise = np.diff(np.log(density))
        rise[np.abs(rise) < 1e-9] = 1e-9
        cdf = np.append(0, np.cumsum(density[:-1] * widths * np.expm1(rise) / rise))
        slope = np.append(rise / np.where(widths > 0, widths, 1), 1)
        basin = np.append(0, np.cumsum(widths == 0))
        ends = np.array([0, *cdf[1:][widths == 0], cdf[-1]]) / cdf[-1]
        columns = [knots, cdf / cdf[-1], density / cdf[-1], slope, ends[basin], np.diff(ends)[basin]]
        return cls(np.array(columns), float(mode))


class Whitened(SymbolicRandomVariable):
    """A prior together with the inputs of its transform."""

    transform: ClassVar[Transform]
    value_shape: ClassVar[tuple[int, ...]] = ()

    @classmethod
    def add(cls, name: str, dist: Tensor, *placement: Tensor, dims: Sequence[str] = ()) -> Tensor:
        """Add a free variable with the prior `dist` to the current model."""
        inputs = [dist, *map(pt.as_tensor, placement)]
        prior = dist.owner.op
        label = getattr(prior, "_print_name", ("Prior", "Prior"))
        op = _build(cast(Hashable, cls), prior.ndim_supp, label, tuple(variable.type for variable in inputs))
        return pm.modelcontext(None).register_rv(op(*inputs), name, dims=tuple(dims) or None)


class Affine(Whitened):
    """Takes loc and sd, of the variable's shape, and optionally a matrix and its log determinant."""

    transform = _Affine()


class Quantile(Whitened):
    """Takes a `QuantileTable`. NUTS then crosses between modes, and weighs them rightly."""

    transform = _Quantile()
    value_shape = (2,)


@functools.cache
def _build(kind: type[Whitened], ndim_supp: int, label: tuple[str, str], types: tuple[Type, ...]) -> Whitened:
    inputs = [variable_type() for variable_type in types]
    op = kind(
        inputs=inputs, outputs=[inputs[0].astype("float64").copy()], ndim_supp=ndim_supp, name=kind.__name__
    )
    op._print_name = label
    return op


@_logprob.register(Whitened)
@precision.double()
def _whitened_logp(
    op: Whitened, values: Sequence[Tensor], dist: Tensor, *placement: Tensor, **_: object
) -> Tensor:
    return log_density(dist, values[0])


@_default_transform.register(Whitened)
def _whitened_transform(op: Whitened, rv: Tensor) -> Transform:
    return op.transform


@_support_point.register(Affine)
def _affine_support_point(op: Affine, rv: Tensor, dist: Tensor, loc: Tensor, *placement: Tensor) -> Tensor:
    return op.transform.backward(pt.zeros_like(loc), dist, loc, *placement)


@_support_point.register(Quantile)
def _quantile_support_point(op: Quantile, rv: Tensor, dist: Tensor, table: Tensor, mode: Tensor) -> Tensor:
    return mode
