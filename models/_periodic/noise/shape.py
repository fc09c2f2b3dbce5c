"""The covariance of a curve's noise, up to one factor."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bvmzoo.models._periodic.noise import kalman
from bvmzoo.models.aliases import Array


class NoiseShape(NamedTuple):
    """Cov(εᵢ, εⱼ) ∝ ((error_weight × sdᵢ)² + jitter²) δᵢⱼ + serial_sd² exp(−|tᵢ − tⱼ|/serial_time).

    sdᵢ is the quoted error, or 1 if there is none. The defaults leave it as it is.
    """

    error_weight: Array = 1.0
    jitter: Array = 0.0
    serial_sd: Array = 0.0
    serial_time: Array = 1.0

    def nugget(self, sd: Array) -> Array:
        """The variance of each point's independent noise."""
        return (self.error_weight * sd) ** 2 + self.jitter**2

    def steps(self, gaps: np.ndarray, sd: np.ndarray) -> np.ndarray:
        """The Kalman filter's steps for points in time order. The first gap is infinite."""
        decay = np.exp(-gaps / self.serial_time)
        nugget = self.nugget(sd) / self.serial_sd**2
        predicted = kalman.predicted_variances(decay, nugget)
        total = predicted + nugget
        return np.array([decay, predicted / total, 1 / (self.serial_sd * np.sqrt(total))])

    def filter(self, t: np.ndarray, sd: np.ndarray) -> Filter | None:
        """The filter for points in any order, if the noise is serial."""
        if not self.serial_sd:
            return None
        order = np.argsort(t, kind="stable")
        return Filter(order, self.steps(np.diff(t[order], prepend=-np.inf), sd[order]))


AS_QUOTED = NoiseShape()


class Filter(NamedTuple):
    """The order of some points in time, and the Kalman filter's steps in that order."""

    order: np.ndarray
    steps: np.ndarray

    def apply(self, kernel: Callable[[np.ndarray, np.ndarray], np.ndarray], values: np.ndarray) -> np.ndarray:
        """One of the filter's kernels, on values in the points' own order."""
        result = np.empty(len(values))
        result[self.order] = kernel(values[self.order], self.steps)
        return result
