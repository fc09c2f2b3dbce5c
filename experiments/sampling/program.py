"""A model's density as machine code that nutpie can call, compiled once for each structure of model.

nutpie's own compiler fixes the number of parameters, the labels and the starting point in the program. Here
every array, free or observed, is passed as an address and a shape. So one program serves any number of rows,
covariates, strata and terms, and it holds nothing of the model that it was compiled from.
"""

import hashlib
import inspect
import sys
import threading
import warnings
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numba.extending import intrinsic
from nutpie.compile_pymc import CompiledPyMCModel
from pymc.pytensorf import rewrite_pregrad
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph import clone_replace, graph_inputs
from pytensor.graph.fg import FrozenFunctionGraph
from pytensor.link.numba.cache import CACHED_SRC_FUNCTIONS, compile_numba_function_src
from pytensor.xtensor.type import XTensorType, as_xtensor

from bvmzoo.models import graphs

_MOST_PROGRAMS = 32
_programs: OrderedDict[tuple, "Program"] = OrderedDict()
_compiling = threading.Lock()

_DOUBLES, _TABLE = numba.types.CPointer(numba.float64), numba.types.CPointer(numba.int64)
_DENSITY = numba.int64(numba.uint64, _DOUBLES, _DOUBLES, _DOUBLES, _TABLE)
_OUTPUTS = numba.int64(numba.uint64, numba.uint64, _DOUBLES, _DOUBLES, _TABLE)
# nutpie reads 0 as success, a positive code as a divergence, and a negative one as a failure.
_DENSITY_SOURCE = """
def entry(dim, x, out, logp, table):
    arguments = ({arguments},)
    try:
        value, flat = inner(*arguments)
    except Exception:
        return 1
    logp[0] = check = value.item()
    for i in range(dim):
        out[i] = flat[i]
        check += flat[i]
    return 0 if np.isfinite(check) else 3
"""
_OUTPUTS_SOURCE = """
def entry(dim, length, x, out, table):
    arguments = ({arguments},)
    try:
        _, flat = inner(*arguments)
    except Exception:
        return -2
    if len(flat) != length:
        return -1
    for i in range(length):
        out[i] = flat[i]
    return 0
"""


@intrinsic
def _pointer(context: Any, address: Any) -> Any:
    return numba.types.voidptr(address), lambda c, builder, _, args: builder.inttoptr(
        args[0], numba.core.cgutils.voidptr_t
    )


@intrinsic
def _address(context: Any, pointer: Any) -> Any:
    return numba.int64(pointer), lambda c, builder, _, args: builder.ptrtoint(
        args[0], c.get_value_type(numba.int64)
    )


def _entry_point(function: Any, inputs: Sequence[Any], n_free: int, source: str, signature: Any) -> Any:
    """A C function around a PyTensor function. The table holds each input's address and then its shape."""
    arguments, at = [], 0
    for index, variable in enumerate(inputs):
        base = "_address(x) + " if index < n_free else ""
        shape = "".join(f"table[{at + 1 + axis}], " for axis in range(variable.ndim))
        arguments.append(
            f"numba.carray(_pointer({base}table[{at}]), ({shape}), np.{np.dtype(variable.dtype).type.__name__})"
        )
        at += 1 + variable.ndim
    scope = {
        "__name__": __name__,
        "np": np,
        "numba": numba,
        "_pointer": _pointer,
        "_address": _address,
        "inner": function.vm.jit_fn,
    }
    source = source.format(arguments=", ".join(arguments))
    # PyTensor's key for the function's machine code, if it has one, lets Numba keep this wrapper on disk too.
    key = CACHED_SRC_FUNCTIONS.get(function.vm.jit_fn.py_func)
    key = (
        key and hashlib.sha256((key + source + inspect.getsource(sys.modules[__name__])).encode()).hexdigest()
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*Cannot cache compiled function", numba.NumbaWarning)
        return numba.cfunc(signature, cache=bool(key))(
            compile_numba_function_src(source, "entry", scope, cache_key=key)
        )


@dataclass(frozen=True)
class Graph:
    """A model's log density and stored variables, as functions of its free values and shared data."""

    free: list[Any]
    shared: list[Any]
    logp: Any
    stored: list[Any]
    check_bounds: bool

    @classmethod
    @graphs.double_precision()
    def of(cls, model: pm.Model) -> "Graph":
        free, logp = model.value_vars, model.logp()
        stored = model.replace_rvs_by_values(model.free_RVs + model.deterministics)
        shared = [x for x in graph_inputs([logp, *stored]) if isinstance(x, SharedVariable)]
        dense = all(isinstance(x.type, pt.TensorType | XTensorType) for x in (*free, *shared, *stored))
        if not (free and dense and all(x.dtype.startswith("float") for x in free)):
            raise ValueError(
                "sample needs a model with continuous variables and dense, fixed data. Use pm.sample."
            )
        return cls(free, shared, logp, stored, model.check_bounds)

    def program(self) -> "Program":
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
    """The compiled density with its gradient, and the map from a position to the stored variables."""

    @graphs.double_precision()
    def __init__(self, graph: Graph) -> None:
        # nutpie's positions are plain arrays of doubles, whatever the model's own types are.
        free = [pt.tensor(dtype="float64", shape=variable.type.shape) for variable in graph.free]
        inputs = free + [pt.tensor(dtype=x.dtype, shape=x.type.shape) for x in graph.shared]
        explicit = {old: _like(old, new) for old, new in zip(graph.free + graph.shared, inputs, strict=True)}
        logp, *stored = clone_replace([graph.logp, *graph.stored], explicit)
        stored = [pt.as_tensor(variable, allow_xtensor_conversion=True) for variable in stored]
        logp = rewrite_pregrad(logp)
        gradient = pt.grad(logp, free, disconnected_inputs="ignore")
        shapes = pt.stack([pt.constant(0, dtype="int64"), *(n for x in stored for n in tuple(x.shape))])
        options = {"mode": "NUMBA", "on_unused_input": "ignore", "trust_input": True}
        with pm.Model(check_bounds=graph.check_bounds, model=None):
            density = pm.compile(inputs, [logp, _flat(gradient)], **options)
            self.outputs = pm.compile(inputs, [shapes, _flat(stored)], **options)
        self.ndims = [variable.ndim for variable in stored]
        self.density_entry = _entry_point(density, inputs, len(graph.free), _DENSITY_SOURCE, _DENSITY)
        self.outputs_entry = _entry_point(self.outputs, inputs, len(graph.free), _OUTPUTS_SOURCE, _OUTPUTS)

    def bind(
        self, point: Sequence[np.ndarray], data: Sequence[Any], start: Callable[[int], np.ndarray]
    ) -> tuple[CompiledPyMCModel, list[tuple[int, ...]]]:
        """The program on these data, for nutpie, and the shapes of the variables in its flat draws."""
        arrays = [np.require(value, requirements=["C", "W"]) for value in data]
        offsets = np.cumsum([0, *(value.size for value in point)])
        rows = [(8 * offset, *value.shape) for offset, value in zip(offsets, point, strict=False)]
        rows += [(array.ctypes.data, *array.shape) for array in arrays]
        lengths, flat = self.outputs.vm.jit_fn(*point, *arrays)
        shapes = [tuple(map(int, shape)) for shape in np.split(lengths[1:], np.cumsum(self.ndims)[:-1])]
        compiled = CompiledPyMCModel(
            compiled_logp_func=self.density_entry,
            compiled_expand_func=self.outputs_entry,
            initial_point_func=start,
            shared_data=dict(enumerate(arrays)),  # Keeps the memory behind the addresses alive.
            user_data=np.array([entry for row in rows for entry in row], dtype=np.int64),
            n_expanded=len(flat),
            shape_info=(["flat"], [slice(0, len(flat))], [(len(flat),)]),
            _n_dim=int(offsets[-1]),
            **dict.fromkeys(["dims", "shared_var_keys", "logp_func", "expand_func", "_shapes", "_coords"]),
        )
        return compiled, shapes


def _like(variable: Any, plain: Any) -> Any:
    """A plain tensor with a variable's precision, and with its dims if it comes from `pymc.dims`."""
    plain = plain.astype(variable.dtype)
    return as_xtensor(plain, dims=variable.type.dims) if isinstance(variable.type, XTensorType) else plain


def _flat(variables: Sequence[Any]) -> Any:
    return pt.concatenate([variable.astype("float64").ravel() for variable in variables])
