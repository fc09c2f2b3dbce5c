"""Checks of arguments. Each returns the argument in its plain form, or names the allowed range."""

import math
from collections.abc import Sequence
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike, NDArray

type Array = NDArray[np.float64]
type Seed = int | Sequence[int] | np.random.SeedSequence | np.random.BitGenerator | np.random.Generator | None

MAX_ALPHA = 20
MAX_TERMS = 10**7
LEARNED_ALPHA = (0.5, 4.0)  # the ends of the uniform prior of a learned regularity
MAX_POINTS = 1000  # of a dense factor of the covariance


def positive(name: str, value: object, most: float = math.inf, other: str = "") -> float:
    """One finite number in (0, most]. `other` names what else the caller allows."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if (
        isinstance(value, bool)
        or not isinstance(value, Real)
        or not 0 < float(value) <= most
        or value == math.inf
    ):
        allowed = "a finite number above 0" if most == math.inf else f"a number in (0, {most}]"
        raise ValueError(f"{name} must be {allowed}{other}, not {value!r}.")
    return float(value)


def degrees_of_freedom(nu: object) -> float:
    """Those of a Student law that has a variance."""
    if (checked := positive("nu", nu)) <= 2:
        raise ValueError(f"nu must be above 2, so that the coefficients have a variance, not {nu!r}.")
    return checked


def integer(name: str, value: object, least: int, most: int, other: str = "") -> int:
    """One integer in [least, most]. `other` names what else the caller allows."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise ValueError(f"{name} must be an integer from {least} to {most:,}{other}, not {value!r}.")
    return int(value)


def finite(name: str, values: ArrayLike) -> Array:
    """An array of finite floats."""
    try:
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold fixed numbers, not {type(values).__name__}.") from error
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite, but holds {array[~np.isfinite(array)][:3].tolist()}.")
    return array


def vector(name: str, values: ArrayLike) -> Array:
    """A vector of finite floats. One number counts as a vector of length 1."""
    array = np.atleast_1d(finite(name, values))
    if array.ndim != 1:
        raise ValueError(f"{name} must be a number or a vector, but has shape {array.shape}.")
    return array


def positives(name: str, values: ArrayLike) -> Array:
    """A vector of one or more finite numbers above 0."""
    array = vector(name, values)
    if array.size == 0 or (array <= 0).any():
        raise ValueError(
            f"{name} must hold one or more numbers above 0, not {array[array <= 0][:3].tolist()}."
        )
    return array


def unit_interval(t: Array) -> Array:
    """Points of [0, 1]. Those that rounding has put just outside are moved to the edge."""
    outside = np.abs(t - 0.5) > 0.5 + 1e-9
    if outside.any():
        raise ValueError(
            f"t must lie in [0, 1], but holds {t[outside][:3].tolist()}. Rescale the points first."
        )
    return np.clip(t, 0, 1)
