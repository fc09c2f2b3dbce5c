"""Observed variables that keep a log density per row, and send only its sum through a fast path."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable, _support_point
from pymc.logprob.abstract import _logprob
from pytensor.gradient import disconnected_type
from pytensor.graph import Apply, Op, node_rewriter
from pytensor.tensor.math import Sum
from pytensor.tensor.rewriting.basic import register_canonicalize, register_specialize

from bvmzoo.models._graph import precision
from bvmzoo.models._graph.reduction import same_length


class Observed(SymbolicRandomVariable):
    """A likelihood. A subclass states its law three ways, over the same parameters."""

    default_output = 1

    @classmethod
    def draw(cls, rng: Any, *parameters: Any) -> tuple[Any, Any]:
        """The next random state and one draw per row."""
        raise NotImplementedError

    @classmethod
    def rows(cls, value: Any, *parameters: Any) -> Any:
        """The log density of each row."""
        raise NotImplementedError

    @staticmethod
    def total(value: Any, *parameters: Any) -> Any:
        """The sum of `rows` from reduced data, or None if the data cannot be reduced."""
        raise NotImplementedError

    @classmethod
    def observe(cls, name: str, value: Any, *parameters: Any, dims: str) -> None:
        """Add the observed variable to the current model."""
        inputs = [pt.random.shared_rng(seed=None), *map(pt.as_tensor, parameters)]
        rv = _build(cast(Any, cls), tuple(variable.type for variable in inputs))(*inputs)
        pm.modelcontext(None).register_rv(rv, name, observed=value, dims=(dims,))


class NormalRows(Observed):
    """y ~ N(mean, (noise × sd)²). The parameters are the scalar noise, each row's sd, and those of `mean`."""

    mean: Callable[..., Any]

    @classmethod
    def draw(cls, rng: Any, *parameters: Any) -> tuple[Any, Any]:
        noise, sd, *rest = parameters
        return pt.random.normal(cls.mean(*rest), noise * sd, rng=rng, return_next_rng=True)

    @classmethod
    def rows(cls, value: Any, *parameters: Any) -> Any:
        noise, sd, *rest = parameters
        return (
            -0.5 * (((value - cls.mean(*rest)) / (noise * sd)) ** 2 + np.log(2 * np.pi))
            - pt.log(noise)
            - pt.log(sd)
        )


def normal_facts(y: np.ndarray, sd: np.ndarray, *columns: np.ndarray) -> tuple[int, float]:
    """For a reducer of `NormalRows`: the number of rows, and the log density's constant."""
    same_length(y, sd, *columns)
    return len(y), -0.5 * len(y) * np.log(2 * np.pi) - np.log(sd).sum()


def draw_from_cells(rng: Any, masses: Any, ends: Any, widths: Any, n: Any) -> tuple[Any, Any]:
    """The next random state, and n draws from a law that is uniform on each of some cells."""
    below = masses.cumsum()
    next_rng, target = pt.random.uniform(0, below[-1], size=(n,), rng=rng, return_next_rng=True)
    cell = pt.searchsorted(below[:-1], target)
    return next_rng, ends[cell] - widths[cell] * (below[cell] - target) / masses[cell]


@functools.cache
def _build(law: type[Observed], types: tuple[Any, ...]) -> Observed:
    inputs = [kind() for kind in types]
    op = law(inputs=inputs, outputs=list(law.draw(*inputs)), ndim_supp=0, name=law.__name__)
    op._print_name = (law.__name__, rf"\operatorname{{{law.__name__}}}")
    return op


@_logprob.register(Observed)
@precision.double()
def _observed_logp(op: Observed, values: Sequence[Any], rng: Any, *parameters: Any, **kwargs: Any) -> Any:
    rows = op.rows(*values, *parameters)
    total = op.total(*values, *parameters) if rows.ndim == 1 else None
    return rows if total is None else _RowsAndTotal()(rows, total)


@_support_point.register(Observed)
def _observed_support_point(op: Observed, rv: Any, *inputs: Any) -> Any:
    return pt.ones_like(rv)


class _RowsAndTotal(Op):
    """The rows, carrying a cheaper expression for their sum."""

    __props__ = ()

    def make_node(self, rows: Any, total: Any) -> Apply:
        return Apply(self, [rows, total], [rows.type()])

    def perform(self, node: Apply, inputs: Sequence[Any], outputs: Sequence[list]) -> None:
        outputs[0][0] = inputs[0].copy()

    def infer_shape(self, *args: Any) -> list:
        return [args[-1][0]]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[True], [False]]

    def pullback(self, inputs: Sequence[Any], outputs: Sequence[Any], cotangents: Sequence[Any]) -> list:
        return [cotangents[0], disconnected_type()]


def rows_alone(logp: Any) -> Any:
    """An observed variable's log density per row, without the expression for its sum."""
    return logp.owner.inputs[0] if isinstance(logp.owner.op, _RowsAndTotal) else logp


@register_canonicalize
@node_rewriter([Sum])
def _sum_to_total(fgraph: Any, node: Apply) -> list | None:
    source = node.inputs[0].owner
    if source is not None and isinstance(source.op, _RowsAndTotal) and node.outputs[0].ndim == 0:
        return [source.inputs[1]]
    return None


@register_specialize
@node_rewriter([_RowsAndTotal])
def _keep_rows(fgraph: Any, node: Apply) -> list:
    return [node.inputs[0]]
