"""Numba kernels as PyTensor Ops, and the elementary functions that let their loops vectorise."""

import hashlib
import inspect
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numba
import numpy as np
import pytensor.tensor as pt
from numba.extending import intrinsic
from pytensor.gradient import grad_not_implemented
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import register_funcify_and_cache_key

# Sums may be reordered, which vectorises them. Infinities and NaNs keep their meaning.
jit = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz", "arcp"})
_exact = numba.njit(error_model="numpy", fastmath={"contract"}, forceinline=True)

_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_ROUNDER = 1.5 * 2.0**52
_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(12, 0, -1))
_ATANH_SERIES = tuple(2 / k for k in range(19, 0, -2))


@intrinsic
def _bits(context: Any, value: Any) -> Any:
    """The same 64 bits, read as an integer if they were a float and as a float if they were an integer."""
    result = numba.int64 if value == numba.float64 else numba.float64
    return result(value), lambda c, builder, _, args: builder.bitcast(args[0], c.get_value_type(result))


@_exact
def _exp_parts(x: float) -> tuple[float, float]:
    """eˣ as 2ᵏ (1 + m), returning 2ᵏ and m."""
    shifted = x * 1.4426950408889634 + _ROUNDER
    k = shifted - _ROUNDER
    r = x - k * _LN2_HIGH - k * _LN2_LOW
    total = 0.0
    for coefficient in _EXP_SERIES:
        total = total * r + coefficient
    return _bits((_bits(shifted) + 1023) << 52), total * r


@_exact
def exp(x: float) -> float:
    """eˣ to a few units in the last place, and infinity on overflow."""
    power, rest = _exp_parts(x)
    value = power + power * rest
    return np.inf if x > 709.0 else 0.0 if x < -708.0 else value


@_exact
def expm1(x: float) -> float:
    """eˣ − 1 for x ≤ 0."""
    power, rest = _exp_parts(x)
    value = (power - 1.0) + power * rest
    return -1.0 if x < -708.0 else value


@_exact
def log(x: float) -> float:
    """The natural logarithm of a finite x ≥ 0."""
    bits = _bits(x) + 0x00095F619980C433  # Carries into the exponent once the mantissa passes √2.
    k = _bits((bits >> 52) | 0x4330000000000000) - (2.0**52 + 1023.0)
    mantissa = _bits((bits & 0x000FFFFFFFFFFFFF) + 0x3FE6A09E667F3BCD)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    total = 0.0
    for coefficient in _ATANH_SERIES:
        total = total * (s * s) + coefficient
    value = k * 0.6931471805599453 + total * s
    return -np.inf if x < 1e-307 else value


class Fused(Op):
    """A Numba kernel that returns a log-likelihood and its gradients in one pass.

    The kernel takes `n_parameters` differentiable arrays and then any data. It returns the value as a
    0-d array, and one gradient for each parameter.
    """

    __props__ = ("kernel", "n_parameters")
    default_output = 0

    def __init__(self, kernel: Any, n_parameters: int) -> None:
        self.kernel, self.n_parameters = kernel, n_parameters

    def __str__(self) -> str:
        return f"Fused{{{self.kernel.__name__}}}"

    def make_node(self, *inputs: Any) -> Apply:
        tensors = [pt.as_tensor(value) for value in inputs]
        gradients = [pt.tensor(dtype="float64", shape=x.type.shape) for x in tensors[: self.n_parameters]]
        return Apply(self, tensors, [pt.dscalar(), *gradients])

    def perform(self, node: Apply, inputs: Sequence[np.ndarray], outputs: Sequence[list]) -> None:
        for storage, value in zip(outputs, self.kernel(*inputs), strict=True):
            storage[0] = value

    def infer_shape(self, *args: Any) -> list:
        return [(), *args[-1][: self.n_parameters]]

    def pullback(self, inputs: Sequence[Any], outputs: Sequence[Any], cotangents: Sequence[Any]) -> list:
        if any(isinstance(cotangent.type, pt.TensorType) for cotangent in cotangents[1:]):
            raise NotImplementedError(f"{self} has no second derivatives.")
        data = [grad_not_implemented(self, i, x) for i, x in enumerate(inputs)][self.n_parameters :]
        return [cotangents[0] * gradient for gradient in outputs[1:]] + data


@register_funcify_and_cache_key(Fused)
def _fused_for_numba(op: Fused, node: Apply, **kwargs: Any) -> tuple[Any, str]:
    # The key covers the kernel's folder and this file, so that an upgrade never loads old machine code.
    sources = [Path(__file__), *sorted(Path(inspect.getfile(op.kernel.py_func)).parent.glob("*.py"))]
    text = b"".join(path.read_bytes() for path in sources) + op.kernel.__qualname__.encode()
    return op.kernel, hashlib.sha256(text).hexdigest()
