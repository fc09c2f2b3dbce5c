"""A model's density as machine code, compiled once for each structure of model.

nutpie's own compiler fixes the number of parameters, the labels and the starting point in the program. Here
every array, free or observed, is an input of any length. So one program serves any number of rows,
covariates, strata and terms, and it holds nothing of the model that it was compiled from.
"""

import gc
import threading
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.pytensorf import rewrite_pregrad
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph import Variable, clone_replace, graph_inputs
from pytensor.graph.fg import FrozenFunctionGraph
from pytensor.xtensor.type import XTensorType, as_xtensor

from bvmzoo.experiments.sampling import constants
from bvmzoo.models import graphs

_MOST_PROGRAMS = 32
_OBJECTS_PER_COLLECTION = 200_000
_programs: OrderedDict[tuple, Program] = OrderedDict()
_compiling = threading.Lock()


@contextmanager
def collecting_seldom() -> Iterator[None]:
    """A compile makes millions of objects that live until it ends. Seeking garbage among them takes a fifth of it."""
    usual = gc.get_threshold()
    gc.set_threshold(max(usual[0], _OBJECTS_PER_COLLECTION) if usual[0] else 0)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@dataclass(frozen=True)
class Graph:
    """A model's log density and stored variables, as functions of its free values and shared data."""

    free: list[Variable]
    shared: list[SharedVariable]
    logp: Variable
    stored: list[Variable]
    check_bounds: bool

    @classmethod
    @graphs.double_precision()
    def of(cls, model: pm.Model, *, constants_as_data: bool = False) -> Graph:
        free, logp = model.value_vars, model.logp()
        stored = model.replace_rvs_by_values(model.free_RVs + model.deterministics)
        if constants_as_data:
            logp, *stored = constants.as_data([logp, *stored])
        shared = [x for x in graph_inputs([logp, *stored]) if isinstance(x, SharedVariable)]
        dense = all(isinstance(x.type, pt.TensorType | XTensorType) for x in (*free, *shared, *stored))
        if not (free and dense and all(x.dtype.startswith("float") for x in free)):
            raise ValueError(
                "sample needs a model with continuous variables and dense, fixed data. Use pm.sample."
            )
        return cls(free, shared, logp, stored, model.check_bounds)

    def program(self) -> Program:
        """The compiled program, shared by all graphs that compute the same functions."""
        key = (
            FrozenFunctionGraph.from_io(self.free + self.shared, [self.logp, *self.stored]),
            len(self.free),
            self.check_bounds,
        )
        with _compiling:
            if key not in _programs:
                _programs[key] = Program(self)
                if len(_programs) > _MOST_PROGRAMS:
                    _programs.popitem(last=False)
            _programs.move_to_end(key)
            return _programs[key]


class Program:
    """Two compiled functions of the free values and then the data.

    Attributes:
        density: Gives the log density, and its gradient as one vector.
        stored: Gives the lengths of the stored variables' axes, and their values as one vector.
    """

    @graphs.double_precision()
    @collecting_seldom()
    def __init__(self, graph: Graph) -> None:
        # nutpie's positions are plain arrays of doubles, whatever the model's own types are.
        free = [pt.tensor(dtype="float64", shape=variable.type.shape) for variable in graph.free]
        inputs = free + [pt.tensor(dtype=x.dtype, shape=x.type.shape) for x in graph.shared]
        explicit = {old: like(old, new) for old, new in zip(graph.free + graph.shared, inputs, strict=True)}
        logp, *stored = clone_replace([graph.logp, *graph.stored], explicit)
        stored = [pt.as_tensor(variable, allow_xtensor_conversion=True) for variable in stored]
        logp = rewrite_pregrad(logp)
        gradient = pt.grad(logp, free, disconnected_inputs="ignore")
        shapes = pt.stack([pt.constant(0, dtype="int64"), *(n for x in stored for n in tuple(x.shape))])
        options = {"mode": "NUMBA", "on_unused_input": "ignore", "trust_input": True}
        with pm.Model(check_bounds=graph.check_bounds, model=None):
            self.density = pm.compile(inputs, [logp, _flat(gradient)], **options)
            self.stored = pm.compile(inputs, [shapes, _flat(stored)], **options)
        self.inputs = inputs
        self.n_free_inputs = len(free)
        self._ndims = [variable.ndim for variable in stored]

    def stored_shapes(self, lengths: np.ndarray) -> list[tuple[int, ...]]:
        """Each stored variable's shape, from the first output of `stored`."""
        return [tuple(shape.tolist()) for shape in np.split(lengths[1:], np.cumsum(self._ndims)[:-1])]


def like(variable: Variable, plain: Variable) -> Variable:
    """A plain tensor with a variable's precision, and with its dims if it comes from `pymc.dims`."""
    plain = plain.astype(variable.dtype)
    return as_xtensor(plain, dims=variable.type.dims) if isinstance(variable.type, XTensorType) else plain


def _flat(variables: Sequence[Variable]) -> Variable:
    return pt.concatenate([variable.astype("float64").ravel() for variable in variables])
