"""Many arrays in one container. nutpie's compile time grows with the square of the number of containers."""

import functools
import hashlib
import math
from collections.abc import Callable, Sequence

import numpy as np
import pytensor.tensor as pt
from llvmlite.ir import IRBuilder
from numba.core import cgutils, types
from numba.core.base import BaseContext
from numba.core.imputils import impl_ret_borrowed
from numba.core.types import Type
from numba.extending import intrinsic
from pytensor.graph import Apply, Op
from pytensor.link.numba.cache import compile_numba_function_src
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key

from bvmzoo.models._graph import machine_code
from bvmzoo.models.aliases import Tensor


def packable(values: np.ndarray | float) -> np.ndarray:
    """The values as int64 if they are integers, and otherwise as float64."""
    array = np.asarray(values)
    return array.astype(np.int64 if array.dtype.kind in "iu" else float, copy=False)


def pack(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """One float vector: all the shapes, and then the bytes of each `packable` array."""
    shapes = np.array([n for array in arrays for n in array.shape], dtype=float)
    return np.concatenate([shapes, *(np.ravel(array).view(float) for array in arrays)])


def unpack(container: Tensor, like: Sequence[np.ndarray]) -> list[Tensor]:
    """Symbolic views of a container that holds `pack` of arrays with the ranks and types of `like`."""
    return Unpack(tuple((array.ndim, array.dtype.name) for array in like))(container, return_list=True)


class Unpack(Op):
    """Views of the arrays in a packed container. `kinds` gives the rank and the type of each."""

    __props__ = ("kinds",)

    def __init__(self, kinds: tuple[tuple[int, str], ...]) -> None:
        self.kinds, self.view_map = kinds, {index: [0] for index in range(len(kinds))}

    def __str__(self) -> str:
        return "Unpack"

    def make_node(self, container: Tensor) -> Apply:
        return Apply(
            self, [container], [pt.tensor(dtype=dtype, shape=(None,) * ndim) for ndim, dtype in self.kinds]
        )

    def read(self, packed: np.ndarray) -> tuple[np.ndarray, ...]:
        return _reader(self.kinds, _view)(packed)

    def perform(self, node: Apply, inputs: Sequence[np.ndarray], outputs: Sequence[list]) -> None:
        for storage, array in zip(outputs, self.read(inputs[0]), strict=True):
            storage[0] = array


def _view(flat: np.ndarray, start: int, shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """The array that starts at a place in a contiguous container."""
    return flat[start : start + math.prod(shape)].view(dtype).reshape(shape)


@intrinsic
def _compiled_view(_: object, flat: types.Array, start: Type, shape: types.BaseTuple, dtype: Type) -> tuple:
    """`_view` for Numba, whose own `reshape` would take longer than all the arithmetic of a small model."""
    kind = types.Array(dtype.dtype, len(shape), "C")

    def generate(context: BaseContext, builder: IRBuilder, signature: object, values: list) -> object:
        source = context.make_array(flat)(context, builder, values[0])
        view = context.make_array(kind)(context, builder)
        lengths = cgutils.unpack_tuple(builder, values[2], len(shape))
        strides = [source.itemsize]
        for length in reversed(lengths):
            strides.insert(0, builder.mul(strides[0], length))
        data = builder.bitcast(builder.gep(source.data, [values[1]]), view.data.type)
        context.populate_array(
            view,
            data=data,
            shape=lengths,
            strides=strides[1:],
            itemsize=source.itemsize,
            meminfo=source.meminfo,
        )
        return impl_ret_borrowed(context, builder, kind, view._getvalue())

    return kind(flat, start, shape, dtype), generate


@functools.cache
def _reader(kinds: tuple[tuple[int, str], ...], view: Callable) -> Callable[[np.ndarray], tuple]:
    """The function that undoes `pack`. It is written out, because Numba must know each array's rank."""
    n_lengths = sum(ndim for ndim, _ in kinds)
    lines = ["def read(packed):", "flat = np.ascontiguousarray(packed)", f"start = {n_lengths}"]
    axis = 0
    for index, (ndim, dtype) in enumerate(kinds):
        lengths = "".join(f"int(flat[{axis + k}]), " for k in range(ndim))
        lines.append(f"a{index} = view(flat, start, ({lengths}), np.{dtype})")
        lines.append(f"start += a{index}.size")
        axis += ndim
    lines.append("return " + "".join(f"a{index}," for index in range(len(kinds))))
    return compile_numba_function_src("\n    ".join(lines), "read", {"np": np, "view": view})


@register_funcify_and_cache_key(Unpack)
def _unpack_for_numba(op: Unpack, node: Apply, **_: object) -> tuple[Callable, str]:
    key = hashlib.sha256(f"{op.kinds} {machine_code.source_key(__name__)}".encode()).hexdigest()
    return numba_njit(_reader(op.kinds, _compiled_view)), key
