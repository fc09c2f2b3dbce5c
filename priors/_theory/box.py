"""The probability that a Gaussian vector lies in a small box, by tilted sequential Monte Carlo.

Particles follow the Gaussian law tilted by exp(−μ‖x‖²/2), whose normaliser is known and whose paths mostly
stay in the box. That steers smooth paths away from the edge long before they would reach it. For a box
about another centre, the tilted law is moved to a likely path inside it.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, optimize, special

from bvmzoo.priors._checks import Array

_ISLANDS, _PARTICLES = 16, 256  # independent populations, and the size of each
_SPREAD = 0.38  # the tilted paths' root mean square, in half-widths of the box


class Centre(NamedTuple):
    """The centre c of a box, and any z with max |Lz − c| < 1."""

    values: Array
    inside: Array


def minus_log_probability(
    factor: Array,
    singular: Array,
    rng: np.random.Generator,
    *,
    centre: Centre | None = None,
    least_steps: int = 0,
) -> tuple[float, float]:
    """−log P(max |Lz − c| < 1) and its standard error, for L lower triangular with these singular values."""
    size = len(factor)
    tilt = _tilt(singular**2, size * _SPREAD**2)
    # I + μL′L = M′M with M lower triangular, so LM⁻¹ is the tilted law's Cholesky factor.
    stacked = np.vstack([math.sqrt(tilt) * factor, np.eye(size)])
    root = linalg.qr(stacked[:, ::-1], mode="raw")[1][::-1, ::-1]
    tilted = linalg.solve_triangular(root, factor.T, trans="T", lower=True).T
    tilted = np.where(np.abs(tilted) > 1e-9, tilted, 0).astype(np.float32)  # subnormal numbers are slow
    log_mass = np.full(_ISLANDS, -np.log(np.abs(np.diag(root))).sum())

    dimension = np.sum(tilt * singular**2 / (1 + tilt * singular**2))
    offset, force = np.zeros(size), np.zeros(size)
    if centre is not None:
        force = _force(factor, centre, strength=max(tilt, 4 / size))
        shift = -factor.T @ force
        offset = factor @ shift - centre.values
        log_mass -= shift @ shift / 2
    edges = np.linspace(0, size, min(size, 2 + least_steps + int(1.5 * dimension))).astype(int)
    noise = np.empty((_ISLANDS * _PARTICLES, size), dtype=np.float32)
    for start, stop in pairwise(edges):
        noise[:, start:stop] = rng.standard_normal((len(noise), stop - start), dtype=np.float32)
        values = (noise[:, :stop] @ tilted[start:stop, :stop].T).reshape(_ISLANDS, _PARTICLES, -1)
        inside = np.abs(values + offset[start:stop].astype(np.float32)).max(axis=-1) < 1
        log_weights = tilt / 2 * np.sum(values**2, axis=-1, dtype=float) + values @ force[start:stop]
        weights = np.exp(np.where(inside, log_weights, -600))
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


def _force(factor: Array, centre: Centre, *, strength: float) -> Array:
    """b′(u) at the least of ‖z‖²/2 + Σ b(uᵢ), where u = Lz − c and b(u) = −strength · log(1 − u²)/2.

    There z = −L′b′(u), so the change of measure to that mean splits into one factor for each point.
    """

    def height(z: Array) -> float:
        room = 1 - (factor @ z - centre.values) ** 2
        return math.inf if room.min() <= 0 else (z @ z - strength * np.log(room).sum()) / 2

    z = centre.inside
    for _ in range(200):
        u = factor @ z - centre.values
        slope = strength * u / (1 - u**2)
        root = np.sqrt(strength * (1 + u**2)) / (1 - u**2)
        stacked = np.vstack([root[:, None] * factor, np.eye(len(z))])
        step = -linalg.lstsq(stacked, np.r_[slope / root, z], lapack_driver="gelsy")[0]
        if np.sum((stacked @ step) ** 2) < 1e-8:
            return slope + root**2 * (factor @ step)
        while height(z + step) > height(z):
            step /= 2
        z = z + step
    raise ValueError("eps is too small: rounding error hides the likeliest path that is so close to f0.")


def _resample(weights: Array, rng: np.random.Generator) -> NDArray[np.intp]:
    """Systematic resampling within each island, as indices into all particles."""
    total = np.cumsum(weights, axis=1)
    marks = np.floor(_PARTICLES * (total / total[:, -1:]) + rng.random((_ISLANDS, 1))).astype(int)
    return np.repeat(np.arange(weights.size), np.diff(marks, prepend=0).ravel())
