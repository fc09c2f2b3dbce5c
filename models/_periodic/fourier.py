"""True periodic functions, and samples of them."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.polynomial.polynomial import polyval

from bvmzoo.models import checks
from bvmzoo.models._terms.function import is_cosine
from bvmzoo.models._truths import functions
from bvmzoo.models._truths.violations import Violations
from bvmzoo.priors import Prior

MAX_N, _MOST_POINTS, _FEW_POINTS = 1e12, 1_000_000, 4_096


class Truth(Protocol):
    """θ₀, a function of period 1, and how the noise breaks the model."""

    @property
    def theta(self) -> float: ...

    @property
    def function(self) -> functions.Function: ...

    @property
    def violations(self) -> Violations: ...


@dataclass(frozen=True, eq=False)
class Fourier:
    """f(t) = Re Σₖ cₖ exp(2πikt), from k = 0."""

    coefficients: np.ndarray

    def __call__(self, t: np.ndarray) -> np.ndarray:
        flat = np.exp(2j * np.pi * np.ravel(t))
        pieces = [
            polyval(flat[low : low + 8192], self.coefficients).real for low in range(0, flat.size, 8192)
        ]
        return np.concatenate(pieces).reshape(np.shape(t))


def sobolev(beta: float, *, even: bool) -> Fourier:
    """A function of Sobolev regularity β: both terms of frequency k have the coefficient k^(−1/2−β)/(1 + log k)."""
    k = np.arange(1, 257)
    size = np.sqrt(2) * k ** (-0.5 - checks.positive(beta, "beta")) / (1 + np.log(k))
    return Fourier(np.append(0, size * (1 if even else 1 - 1j)))


def from_prior(prior: Prior, n: int, rng: np.random.Generator) -> Fourier:
    """A draw from a series prior."""
    path = functions.draw_path(prior, n, rng)
    if is_cosine(path.process):
        return Fourier(np.append(0, np.sqrt(2) * path.coefficients))
    pairs = np.pad(path.coefficients[1:], (0, 1 - len(path.coefficients) % 2))
    return Fourier(np.append(path.coefficients[0], np.sqrt(2) * (pairs[::2] - 1j * pairs[1::2])))


def regular_design(n: int) -> tuple[np.ndarray, float]:
    """n even steps over one period with noise 1. Past a million, fewer points with less noise, which tell as much."""
    n = checks.count(n, "n", MAX_N)
    count = n if n <= _MOST_POINTS else _FEW_POINTS
    return np.arange(1, count + 1) / count, np.sqrt(count / n)


def noise(truth: Truth, phase: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Noise for points in time order, in units of the quoted error. Unequal variances follow the curve's steepness."""
    steepness = (
        np.abs(functions.slope(truth.function, phase)) if truth.violations.unequal_variances else phase
    )
    return truth.violations.noise(steepness, rng)


def noisy(truth: Truth, phase: np.ndarray, sd: float, rng: np.random.Generator) -> np.ndarray:
    """The true function at these phases, plus noise whose quoted error is `sd`."""
    return functions.values(truth.function, phase) + sd * noise(truth, phase, rng)
