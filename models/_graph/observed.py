"""Observed variables that keep a log density per row, and send only its sum through a fast path."""

import functools
from collections.abc import Hashable, Sequence
from typing import NamedTuple, Protocol

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable, _support_point, support_point
from pymc.logprob.abstract import _logprob
from pytensor.gradient import disconnected_type
from pytensor.graph import Apply, FunctionGraph, Op, Type, node_rewriter
from pytensor.tensor.math import Sum
from pytensor.tensor.rewriting.basic import register_canonicalize, register_specialize

from bvmzoo.models._graph import precision, trees
from bvmzoo.models._graph.whitened import log_density
from bvmzoo.models.aliases import Array, Tensor


class Law(Protocol):
    """The law of an observed variable, as a NamedTuple of its parameters. It is stated three ways."""

    def draw(self, rng: Tensor) -> tuple[Tensor, Tensor]:
        """The next random state, and one draw for each row."""

    def rows(self, value: Tensor) -> Tensor:
        """The log density of each row."""

    def total(self, value: Tensor) -> Tensor | None:
        """The sum of `rows` from reduced data, or None if the data cannot be reduced."""


def observe(name: str, value: Tensor, law: Law, *, dim: str, power: Tensor | None) -> None:
    """Add an observed variable to the current model. Its likelihood is raised to `power`, if that is given."""
    leaves = [
        pt.as_tensor(np.float64(leaf) if isinstance(leaf, float) else leaf) for leaf in trees.leaves(law)
    ]
    inputs = [pt.random.shared_rng(seed=None), *leaves]
    op = _build(trees.skeleton(law), tuple(variable.type for variable in inputs))
    observe_dist(name, value, op(*inputs), dim=dim, power=power)


def observe_dist(name: str, value: Tensor, dist: Tensor, *, dim: str, power: Tensor | None) -> None:
    """`observe`, for a PyMC distribution made with `.dist`."""
    if power is not None:
        dist = _build_tempered(dist.type, power.type)(dist, power)
    pm.modelcontext(None).register_rv(dist, name, observed=value, dims=(dim,))


class Mean(Protocol):
    """The mean of each row under `NormalLaw`, as a NamedTuple of its parameters."""

    def at_rows(self) -> Tensor: ...

    def log_likelihood(self, value: Tensor, noise: Tensor, sd: Tensor) -> Tensor | None:
        """`Law.total`."""


class NormalLaw(NamedTuple):
    """y ~ N(mean, (noise × sd)²), with one noise for all rows and a known sd for each."""

    mean: Mean
    noise: Array = 1.0
    sd: Array = 1.0

    def draw(self, rng: Tensor) -> tuple[Tensor, Tensor]:
        return pt.random.normal(self.mean.at_rows(), self.noise * self.sd, rng=rng, return_next_rng=True)

    def rows(self, value: Tensor) -> Tensor:
        standardised = (value - self.mean.at_rows()) / (self.noise * self.sd)
        return -0.5 * (standardised**2 + np.log(2 * np.pi)) - pt.log(self.noise) - pt.log(self.sd)

    def total(self, value: Tensor) -> Tensor | None:
        return self.mean.log_likelihood(value, self.noise, self.sd)


def normal_constant(sd: np.ndarray) -> float:
    """The part of `NormalLaw`'s log-likelihood that no parameter changes."""
    return -0.5 * len(sd) * np.log(2 * np.pi) - np.log(sd).sum()


def draw_from_cells(
    rng: Tensor, masses: Tensor, *, ends: Tensor, widths: Tensor, n: Tensor
) -> tuple[Tensor, Tensor]:
    """The next random state, and n draws from a law that is uniform on each of some cells."""
    below = masses.cumsum()
    next_rng, target = pt.random.uniform(0, below[-1], size=(n,), rng=rng, return_next_rng=True)
    cell = pt.searchsorted(below[:-1], target)
    return next_rng, ends[cell] - widths[cell] * (below[cell] - target) / masses[cell]


class _Observed(SymbolicRandomVariable):
    """A `Law` as a random variable. Its inputs are the random state and the law's leaves."""

    default_output = 1
    skeleton: Hashable = None

    # Two laws can draw alike and still sum their rows differently.
    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Observed) and self.skeleton == other.skeleton and super().__eq__(other)

    def __hash__(self) -> int:
        return super().__hash__()


@functools.cache
def _build(skeleton: Hashable, types: tuple[Type, ...]) -> _Observed:
    rng, *parameters = inputs = [kind() for kind in types]
    law = trees.filled(skeleton, parameters)
    name = type(law).__name__.removesuffix("Law")
    op = _Observed(inputs=inputs, outputs=list(law.draw(rng)), ndim_supp=0, name=name)
    op.skeleton = skeleton
    op._print_name = (name, rf"\operatorname{{{name}}}")
    return op


@_logprob.register(_Observed)
@precision.double()
def _observed_logp(
    op: _Observed, values: Sequence[Tensor], rng: Tensor, *leaves: Tensor, **_: object
) -> Tensor:
    law = trees.filled(op.skeleton, leaves)
    rows = law.rows(*values)
    total = law.total(*values) if rows.ndim == 1 else None
    return rows if total is None else _RowsAndTotal()(rows, total)


@_support_point.register(_Observed)
def _observed_support_point(op: _Observed, rv: Tensor, *inputs: Tensor) -> Tensor:
    return pt.ones_like(rv)


class _Tempered(SymbolicRandomVariable):
    """A variable that draws as its first input does, and whose log density is multiplied by the second."""

    _print_name = ("Tempered", r"\operatorname{Tempered}")


@functools.cache
def _build_tempered(*types: Type) -> _Tempered:
    inputs = [kind() for kind in types]
    return _Tempered(inputs=inputs, outputs=[inputs[0].copy()], ndim_supp=0, name="Tempered")


@_logprob.register(_Tempered)
@precision.double()
def _tempered_logp(
    op: _Tempered, values: Sequence[Tensor], dist: Tensor, power: Tensor, **_: object
) -> Tensor:
    plain = log_density(dist, values[0])
    if plain.owner and isinstance(plain.owner.op, _RowsAndTotal):
        return _RowsAndTotal()(*(power * part for part in plain.owner.inputs))
    return power * plain


@_support_point.register(_Tempered)
def _tempered_support_point(op: _Tempered, rv: Tensor, dist: Tensor, power: Tensor) -> Tensor:
    return support_point(dist)


class _RowsAndTotal(Op):
    """The rows, carrying a cheaper expression for their sum."""

    __props__ = ()

    def make_node(self, rows: Tensor, total: Tensor) -> Apply:
        return Apply(self, [rows, total], [rows.type()])

    def perform(self, node: Apply, inputs: Sequence[np.ndarray], outputs: Sequence[list]) -> None:
        outputs[0][0] = inputs[0].copy()

    def infer_shape(self, *args: Sequence[tuple]) -> list:
        return [args[-1][0]]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[True], [False]]

    def pullback(self, inputs: list[Tensor], outputs: list[Tensor], cotangents: list[Tensor]) -> list:
        return [cotangents[0], disconnected_type()]


def rows_alone(logp: Tensor) -> Tensor:
    """An observed variable's log density per row, without the expression for its sum."""
    return logp.owner.inputs[0] if logp.owner and isinstance(logp.owner.op, _RowsAndTotal) else logp


@register_canonicalize
@node_rewriter([Sum])
def _sum_to_total(fgraph: FunctionGraph, node: Apply) -> list | None:
    source = node.inputs[0].owner
    if source is not None and isinstance(source.op, _RowsAndTotal) and node.outputs[0].ndim == 0:
        return [source.inputs[1]]
    return None


@register_specialize
@node_rewriter([_RowsAndTotal])
def _keep_rows(fgraph: FunctionGraph, node: Apply) -> list:
    return [node.inputs[0]]
