"""A program as C functions, which find every array through a table of addresses and shapes.

The table starts with the addresses of two Python functions, for the density and for the stored variables. Machine
code cannot pass on an exception, so after one it has Python repeat the call. Then come each input's address and
shape. A free value's address is its offset in the position.
"""

import ctypes
import hashlib
import inspect
import sys
import threading
import warnings
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import numba
import numpy as np
from llvmlite import ir
from numba.core.typing import Context, Signature
from numba.extending import intrinsic
from pytensor.compile import Function
from pytensor.link.numba.cache import CACHED_SRC_FUNCTIONS, compile_numba_function_src

from bvmzoo.experiments.sampling.nutpie_private import DENSITY, STORED, Callback, CFunction, NativeTarget
from bvmzoo.experiments.sampling.program import Program
from bvmzoo.experiments.sampling.target import Target

_FIRST_INPUT = 2  # Its place in the table.
_Handler = ctypes.CFUNCTYPE(None, ctypes.POINTER(ctypes.c_double))

_compiled: WeakKeyDictionary[Program, tuple[CFunction, CFunction]] = WeakKeyDictionary()
_compiling = threading.Lock()


def native(target: Target) -> NativeTarget:
    """The target as machine code."""
    program = target.program
    with _compiling:
        if program not in _compiled:
            _compiled[program] = (
                compile_callback(DENSITY, program.density, program),
                compile_callback(STORED, program.stored, program),
            )
        density, stored = _compiled[program]
    handlers = [
        _handler(target, function)
        for function in (target.repeat_logp_and_gradient, target.repeat_stored_values)
    ]
    table = [ctypes.cast(handler, ctypes.c_void_p).value for handler in handlers]
    for place, shape in zip(target.places, target.start.shapes, strict=True):
        table += [ctypes.sizeof(ctypes.c_double) * place.start, *shape]
    for array in target.data:
        table += [array.ctypes.data, *array.shape]
    return NativeTarget(
        density=density,
        stored=stored,
        table=np.array(table, dtype=np.int64),
        owners=(target.data, handlers),
        start=target.start.jittered,
        n_free=target.n_free,
        n_stored=target.n_stored,
        raise_any_error=target.raise_any_error,
    )


def _handler(target: Target, function: Callable[[np.ndarray], None]) -> Any:
    """A C function that repeats a failed call in Python, so that the target learns the error."""
    return _Handler(lambda x: function(np.array(x[: target.n_free])))


def compile_callback(callback: Callback, function: Function, program: Program) -> CFunction:
    """Compile the callback around one of the program's functions, which its source calls `inner`."""
    arguments, at = [], _FIRST_INPUT
    for index, variable in enumerate(program.inputs):
        address = f"_address(x) + table[{at}]" if index < program.n_free_inputs else f"table[{at}]"
        shape = "".join(f"table[{at + 1 + axis}], " for axis in range(variable.ndim))
        dtype = np.dtype(variable.dtype).type.__name__
        arguments.append(f"numba.carray(_pointer({address}), ({shape}), np.{dtype})")
        at += 1 + variable.ndim
    source = callback.source.replace("ARGUMENTS", f"({', '.join(arguments)},)")
    scope = {
        "__name__": __name__,
        "np": np,
        "numba": numba,
        "_pointer": _pointer,
        "_address": _address,
        "repeat_in_python": _call,
        # PyTensor wraps the graph for calls from Python. Going round that saves compiling the graph once more.
        "inner": function.vm.jit_fn.py_func.__globals__.get("jitable_func", function.vm.jit_fn),
    }
    # PyTensor's key for the function's machine code, if it has one, lets Numba keep this wrapper on disk too.
    key = CACHED_SRC_FUNCTIONS.get(function.vm.jit_fn.py_func)
    if key:
        text = key + source + str(callback.signature) + inspect.getsource(sys.modules[__name__])
        key = hashlib.sha256(text.encode()).hexdigest()
    entry = compile_numba_function_src(source, "entry", scope, cache_key=key)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*Cannot cache compiled function", numba.NumbaWarning)
        return numba.cfunc(callback.signature, cache=bool(key))(entry)


@intrinsic
def _pointer(context: Context, address: numba.types.Type) -> tuple[Signature, Callable]:
    def generate(_: object, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]) -> ir.Value:
        return builder.inttoptr(values[0], numba.core.cgutils.voidptr_t)

    return numba.types.voidptr(address), generate


@intrinsic
def _address(context: Context, pointer: numba.types.Type) -> tuple[Signature, Callable]:
    def generate(_: object, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]) -> ir.Value:
        return builder.ptrtoint(values[0], ir.IntType(64))

    return numba.int64(pointer), generate


@intrinsic
def _call(context: Context, address: numba.types.Type, x: numba.types.Type) -> tuple[Signature, Callable]:
    """Call the `_Handler` at an address."""

    def generate(_: object, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]) -> None:
        handler = ir.FunctionType(ir.VoidType(), [values[1].type])
        builder.call(builder.inttoptr(values[0], handler.as_pointer()), [values[1]])

    return numba.void(address, x), generate
