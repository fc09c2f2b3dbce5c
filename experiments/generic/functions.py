"""Graphs as Python functions that run in NumPy, so that a small model needs no compiling."""

from collections.abc import Sequence

import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph import Apply, FunctionGraph, Variable, node_rewriter
from pytensor.graph.rewriting.basic import in2out
from pytensor.graph.rewriting.db import RewriteDatabaseQuery

_AFTER_ALL_OTHERS = 1000


@node_rewriter([pt.softplus])
def _softplus_in_numpy(fgraph: FunctionGraph, node: Apply) -> list[Variable]:
    """PyTensor would loop over the rows in Python for log(1 + eˣ), which every logistic likelihood has."""
    (x,) = node.inputs
    return [(pt.maximum(x, 0) + pt.log1p(pt.exp(-abs(x)))).astype(node.outputs[0].dtype)]


_IN_NUMPY = pytensor.Mode(
    "py",
    RewriteDatabaseQuery(include=["fast_compile"]).register((in2out(_softplus_in_numpy), _AFTER_ALL_OTHERS)),
)


def function_of(
    inputs: Sequence[Variable], outputs: Sequence[Variable], *, as_machine_code: bool = False
) -> pytensor.compile.Function:
    """A log density is −∞ where a parameter lies outside its range."""
    with pm.Model(model=None):
        mode = "NUMBA" if as_machine_code else _IN_NUMPY
        return pm.compile(list(inputs), list(outputs), mode=mode, on_unused_input="ignore")
