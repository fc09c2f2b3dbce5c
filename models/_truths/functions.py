"""True functions on [0, 1] for simulations. They are records, so that they can travel to a study's workers."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from bvmzoo.models import checks
from bvmzoo.models._terms.function import Processes, interval_design
from bvmzoo.priors import Prior, Process

Function = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Holder:
    """level + amplitude × Σⱼ 2^(−jβ) sin(2π 2ʲ t + j): a function of Hölder regularity β at every point."""

    beta: float
    amplitude: float = 0.5
    level: float = 0.0

    def __post_init__(self) -> None:
        checks.positive(self.beta, "beta")

    def __call__(self, t: np.ndarray) -> np.ndarray:
        octaves = range(int(min(12, 1 + 30 / self.beta)))
        waves = sum(2.0 ** (-j * self.beta) * np.sin(2 * np.pi * 2**j * np.asarray(t) + j) for j in octaves)
        return np.asarray(self.level + self.amplitude * waves)


@dataclass(frozen=True, eq=False)
class Path:
    """One path of a process."""

    process: Process
    coefficients: np.ndarray

    def __call__(self, t: np.ndarray) -> np.ndarray:
        return interval_design(self.process, np.asarray(t), len(self.coefficients)) @ self.coefficients


def draw_path(prior: Prior, n: int, rng: np.random.Generator, size: int = 256) -> Path:
    """A draw from the prior at sample size n. `size` terms stand for an infinite series."""
    processes, weights, *_ = Processes.of(prior, default=prior, n=n)
    process = processes[rng.choice(len(processes), p=weights)]
    if process.scale == "learn":
        raise ValueError("Calibration needs a prior with a fixed scale: a learned one depends on the data.")
    sd = process.sd(size if process.n_terms is None else int(process.n_terms))
    return Path(process, process.scale * sd * process.law.draw(sd.shape, rng))


def values(function: Function, t: np.ndarray) -> np.ndarray:
    """A user's function at t. It may return one number for all points."""
    result = np.broadcast_to(np.asarray(function(t), dtype=float), t.shape)
    if not np.isfinite(result).all():
        raise ValueError(
            f"The truth's function is not finite at {checks.listed(t[~np.isfinite(result)], 3)}."
        )
    return result


def slope(function: Function, t: np.ndarray) -> np.ndarray:
    """The derivative, by central differences."""
    return (values(function, t + 1e-6) - values(function, t - 1e-6)) / 2e-6


def coefficients(theta: ArrayLike) -> np.ndarray:
    """θ₀ as a vector with one entry per covariate."""
    vector = np.atleast_1d(np.asarray(theta, dtype=float))
    if vector.ndim != 1 or not np.isfinite(vector).all():
        raise ValueError(f"theta must be a finite number, or one for each covariate, not {theta!r}.")
    return vector


def scalar(theta: ArrayLike) -> float:
    """θ₀ as one number."""
    if np.size(theta) != 1 or not np.isfinite(theta).all():
        raise ValueError(f"theta must be one finite number, not {theta!r}.")
    return float(np.ravel(theta)[0])
