"""Turning a graph's constants into data, so that models that were built from other arrays share one program."""

from collections.abc import Sequence

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.graph import Constant, Variable, clone_replace
from pytensor.graph.traversal import toposort

# So few whole numbers are a shape, or an index, that rewrites need to know.
_FEW_INTEGERS = 8


def as_data(outputs: Sequence[Variable]) -> list[Variable]:
    """The outputs, with all that depends only on constants computed once and held in shared variables."""
    fixed = _largest_fixed_parts(outputs)
    values = pytensor.function([], fixed, mode=pytensor.Mode("py", None), accept_inplace=True)()
    return clone_replace(list(outputs), dict(zip(fixed, map(_holder, values), strict=True)))


def _largest_fixed_parts(outputs: Sequence[Variable]) -> list[Variable]:
    computed: set[Variable] = set()
    used: dict[Variable, None] = {}
    for node in toposort(outputs):
        fixed = [x for x in node.inputs if isinstance(x, Constant) or x in computed]
        if len(fixed) == len(node.inputs) and all(isinstance(x.type, pt.TensorType) for x in node.outputs):
            computed.update(node.outputs)
        else:
            used |= dict.fromkeys(x for x in fixed if isinstance(x.type, pt.TensorType))
    return list(used)


def _holder(value: np.ndarray) -> Variable:
    """One round number, as the 2 in x², belongs to the formula and stays a constant."""
    distinct = np.unique(value)
    is_round = len(distinct) <= 1 and np.array_equal(distinct, distinct.astype(float).round(2))
    if is_round or (value.dtype.kind != "f" and value.size <= _FEW_INTEGERS):
        return pt.constant(value)
    return pytensor.shared(np.array(value), shape=tuple(1 if length == 1 else None for length in value.shape))
