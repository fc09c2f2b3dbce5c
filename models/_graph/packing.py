"""Many arrays in one container. nutpie's compile time grows with the square of the number of containers."""

import functools
import hashlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, Op
from pytensor.link.numba.cache import compile_numba_function_src
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key

from bvmzoo.models.aliases import Tensor


def pack(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """One float vector: all the shapes, and then the bytes of each float64 or int64 array."""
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
        return _reader(self.kinds)(packed)

    def perform(self, node: Apply, inputs: Sequence[np.ndarray], outputs: Sequence[list]) -> None:
        for storage, array in zip(outputs, self.read(inputs[0]), strict=True):
            storage[0] = array


@functools.cache
def _reader(kinds: tuple[tuple[int, str], ...]) -> Callable[[np.ndarray], tuple]:
    """The function that undoes `pack`. It is written out, because Numba must know each array's rank."""
    lines, axis = (
        ["def read(packed):", "flat = np.ascontiguousarray(packed)", f"end = {sum(n for n, _ in kinds)}"],
        0,
    )
    for index, (ndim, dtype) in enumerate(kinds):
        shape = [f"int(flat[{axis + k}])" for k in range(ndim)]
        lines.append(f"start, end = end, end + {' * '.join(['1', *shape])}")
        lines.append(
            f"a{index} = flat[start:end].view(np.{dtype}).reshape(({''.join(n + ',' for n in shape)}))"
        )
        axis += ndim
    lines.append("return " + "".join(f"a{index}," for index in range(len(kinds))))
    return compile_numba_function_src("\n    ".join(lines), "read", {"np": np})


@register_funcify_and_cache_key(Unpack)
def _unpack_for_numba(op: Unpack, node: Apply, **_: object) -> tuple[Callable, str]:
    reader: Any = _reader(op.kinds)
    return numba_njit(reader), hashlib.sha256(reader.__source__.encode()).hexdigest()
