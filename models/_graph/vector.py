"""Building blocks for Numba kernels, written so that the loops around them vectorise."""

import math

import numba
import numpy as np
from numba.extending import intrinsic

from bvmzoo.models._graph.machine_code import jit

_exact = numba.njit(error_model="numpy", fastmath={"contract"}, forceinline=True)

BLOCK = 512

_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_ROUNDER = 1.5 * 2.0**52
_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(12, 0, -1))
_COS_SERIES = tuple((-1) ** k / math.factorial(2 * k) for k in range(8, -1, -1))
_SIN_SERIES = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(8, -1, -1))
_ATANH_SERIES = tuple(2 / k for k in range(19, 0, -2))


@intrinsic
def _bits(context: object, value: numba.types.Type) -> tuple:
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


@_exact
def turn(phase: float) -> tuple[float, float]:
    """cos(2π phase) and sin(2π phase), from those of a quarter of the angle."""
    x = 0.5 * np.pi * (phase - ((phase + _ROUNDER) - _ROUNDER))
    cos = sin = 0.0
    for k in range(len(_COS_SERIES)):
        cos, sin = cos * (x * x) + _COS_SERIES[k], sin * (x * x) + _SIN_SERIES[k]
    sin *= x
    cos, sin = cos * cos - sin * sin, 2 * cos * sin
    return cos * cos - sin * sin, 2 * cos * sin


@jit
def dot(a: np.ndarray, b: np.ndarray) -> float:
    """The inner product over the length of `a`. For short vectors this beats a call to BLAS."""
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@jit
def add_multiple(target: np.ndarray, factor: float, source: np.ndarray) -> None:
    """target += factor × source, over the length of `source`."""
    for i in range(len(source)):
        target[i] += factor * source[i]
