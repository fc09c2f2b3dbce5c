"""How far the peaks of a rough RL-type process rise above its values on a grid.

Up close the process is a fractional Brownian motion. By self-similarity, a grid of step h misses about β hᵅ of
its maximum. For α = 1/2 this is the known continuity correction, β = −ζ(1/2)/√(2π). For any α, β shows in how
much the expected maximum gains each time that a grid is halved.
"""

import math

import numpy as np
from scipy import fft

from bvmzoo.priors._checks import Array

_COARSEST, _FINEST = 4, 13  # the grids have 2 to these powers of intervals
_BATCHES, _PAIRS = 32, 128  # each FFT gives a pair of paths
FADING = 0.75  # what is left, after one halving, of the gain's excess over its limit


def constant(alpha: float, rng: np.random.Generator) -> tuple[float, float]:
    """β for the RL-type process at scale 1, and its error, which allows for a slower approach to the limit."""
    halvings = np.arange(_COARSEST, _FINEST)
    maxima = np.array([_mean_maxima(alpha, rng) for _ in range(_BATCHES)])
    gains = np.diff(maxima, axis=1) / ((1 - 2**-alpha) * 2.0 ** (-alpha * halvings))
    limits = np.polyfit(FADING**halvings, gains.T, 1)[1]
    slower = np.polyfit(0.85**halvings, gains.mean(axis=0), 1)[1]
    error = math.hypot(limits.std(ddof=1) / math.sqrt(_BATCHES), (slower - limits.mean()) / 2)
    # The RL integral's increments have this multiple of a standard fractional Brownian motion's sd.
    roughness = math.gamma(alpha + 0.5) / math.sqrt(math.gamma(2 * alpha + 1) * math.sin(math.pi * alpha))
    return roughness * limits.mean(), roughness * error


def _mean_maxima(alpha: float, rng: np.random.Generator) -> Array:
    """The mean maximum of some fractional Brownian paths on each grid, by circulant embedding."""
    size = 2**_FINEST
    lag = np.arange(size + 1.0)
    covariance = ((lag + 1) ** (2 * alpha) + np.abs(lag - 1) ** (2 * alpha)) / 2 - lag ** (2 * alpha)
    variances = np.maximum(fft.dct(covariance, type=1), 0) / (2 * size ** (1 + 2 * alpha))
    sd = np.sqrt(np.r_[variances, variances[-2:0:-1]]).astype(np.float32)
    noise = rng.standard_normal((_PAIRS, 4 * size), dtype=np.float32).view(np.complex64)
    increments = fft.fft(sd * noise)[:, :size]
    paths = np.cumsum(np.r_[increments.real, increments.imag], axis=1)
    steps = size >> np.arange(_COARSEST, _FINEST + 1)
    return np.array([np.ptp(paths[:, ::step], axis=1).mean(dtype=float) / 2 for step in steps])
