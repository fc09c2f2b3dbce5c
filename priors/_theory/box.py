"""The probability that a Gaussian vector lies in a small box, by tilted sequential Monte Carlo.

Particles follow the Gaussian law tilted by exp(−μ‖x‖²/2), whose normaliser is known and whose paths mostly
stay in the box. That steers smooth paths away from the edge long before they would reach it.
"""

import math
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, optimize, special

from bvmzoo.priors._checks import Array

_ISLANDS, _PARTICLES = 16, 256  # independent populations, and the size of each
_SPREAD = 0.38  # the tilted paths' root mean square, in half-widths of the box


def minus_log_probability(factor: Array, singular: Array, rng: np.random.Generator) -> tuple[float, float]:
    """−log P(max |Lz| < 1) and its standard error, for L lower triangular with these singular values."""
    size = len(factor)
    tilt = _tilt(singular**2, size * _SPREAD**2)
    # I + μL′L = M′M with M lower triangular, so LM⁻¹ is the tilted law's Cholesky factor.
    stacked = np.vstack([math.sqrt(tilt) * factor, np.eye(size)])
    root = linalg.qr(stacked[:, ::-1], mode="raw")[1][::-1, ::-1]
    tilted = linalg.solve_triangular(root, factor.T, trans="T", lower=True).T
    tilted = np.where(np.abs(tilted) > 1e-9, tilted, 0).astype(np.float32)  # subnormal numbers are slow
    log_mass = np.full(_ISLANDS, -np.log(np.abs(np.diag(root))).sum())

    dimension = np.sum(tilt * singular**2 / (1 + tilt * singular**2))
    edges = np.linspace(0, size, min(size, 2 + int(1.5 * dimension))).astype(int)
    noise = np.empty((_ISLANDS * _PARTICLES, size), dtype=np.float32)
    for start, stop in pairwise(edges):
        noise[:, start:stop] = rng.standard_normal((len(noise), stop - start), dtype=np.float32)
        values = (noise[:, :stop] @ tilted[start:stop, :stop].T).reshape(_ISLANDS, _PARTICLES, -1)
        inside = np.abs(values).max(axis=-1) < 1
        weights = np.exp(np.where(inside, tilt / 2 * np.sum(values**2, axis=-1, dtype=float), -600))
        log_mass += np.log(weights.mean(axis=1))
        parents = _resample(weights, rng)
        noise[:, :stop] = noise[parents, :stop]

    log_mean = special.logsumexp(log_mass) - math.log(_ISLANDS)
    return -log_mean, np.exp(log_mass - log_mean).std(ddof=1) / math.sqrt(_ISLANDS)


def _tilt(variances: Array, target: float) -> float:
    """The μ ≥ 0 that brings the total variance down to the target."""
    if variances.sum() <= 1.001 * target:
        return 0.0
    most = variances.size / target
    return optimize.brentq(lambda tilt: np.sum(variances / (1 + tilt * variances)) - target, 0, most)


def _resample(weights: Array, rng: np.random.Generator) -> NDArray[np.intp]:
    """Systematic resampling within each island, as indices into all particles."""
    total = np.cumsum(weights, axis=1)
    marks = np.floor(_PARTICLES * (total / total[:, -1:]) + rng.random((_ISLANDS, 1))).astype(int)
    return np.repeat(np.arange(weights.size), np.diff(marks, prepend=0).ravel())
