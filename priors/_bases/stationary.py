"""The Karhunen–Loève expansion of the Matérn process on [0, 1], by a Galerkin method in Legendre polynomials.

The covariance of the polynomials' coefficients is ∫ S(ω) p̂ₖ(ω) p̂ₗ(ω) dω, where S is the spectral density. A
quadrature makes that a product A′A. The SVD of A keeps twice the digits that the covariance's own would.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import linalg, stats

from bvmzoo.priors._bases.karhunen_loeve import gauss_legendre, orthonormal_polynomials, shared_size
from bvmzoo.priors._checks import Array

_PANEL = 4 * math.pi  # the width of a panel of frequencies, over which a transform has at most two waves
_RESOLVED = 1e-12  # a standard deviation below this share of the largest is rounding error


class Basis(NamedTuple):
    """Basis functions as combinations of the orthonormal Legendre polynomials of [0, 1]."""

    sd: Array
    on_polynomials: Array

    def design(self, t: Array, size: int) -> Array:
        """The first `size` functions at t."""
        return orthonormal_polynomials(t, len(self.on_polynomials)) @ self.on_polynomials[:, :size]


def basis(alpha: float, length_scale: float, size: int) -> Basis:
    """A basis of at least `size` functions."""
    return _basis(alpha, length_scale, shared_size(size))


def log_spectral_density(frequency: Array, alpha: float, length_scale: float) -> Array:
    """log S(ω), where the covariance at distance r is ∫ S(ω) cos ωr dω. S is Student's density."""
    return stats.t.logpdf(frequency, 2 * alpha, scale=1 / length_scale)


def _frequencies(length_scale: float, size: int) -> tuple[Array, Array]:
    """Nodes and weights for ω > 0. The first panels are short enough to follow the density's peak."""
    highest = max(_PANEL * size, 40 / length_scale)
    halvings = max(0, math.ceil(math.log2(2 * _PANEL * length_scale)))
    edges = np.r_[0, _PANEL / 2.0 ** np.arange(halvings, 0, -1), np.arange(_PANEL, highest + _PANEL, _PANEL)]
    nodes, weights = gauss_legendre(12)
    widths = np.diff(edges)[:, None]
    return (edges[:-1, None] + widths * nodes).ravel(), (widths * weights).ravel()


@lru_cache(maxsize=32)
def _basis(alpha: float, length_scale: float, size: int) -> Basis:
    count = 2 * int(0.8 * size) + 32  # a polynomial needs degree πk/2 to follow the k-th function
    frequency, weight = _frequencies(length_scale, size)
    amplitude = np.sqrt(2 * weight) * np.exp(log_spectral_density(frequency, alpha, length_scale) / 2)

    # About t = 1/2 each function is even or odd, so each transform needs only the right half.
    half = int(frequency[-1] / 8 + count / 4) + 32
    t, mass = (each[half:] for each in gauss_legendre(2 * half))
    weighted = 2 * mass[:, None] * orthonormal_polynomials(t, count)
    sd, on_polynomials = np.empty(size), np.zeros((count, size))
    for parity, wave in enumerate((np.cos, np.sin)):
        root = amplitude[:, None] * (wave(np.outer(frequency, t - 0.5)) @ weighted[:, parity::2])
        _, values, vectors = linalg.svd(linalg.qr(root, mode="raw")[1], check_finite=False)
        sd[parity::2] = values[: size // 2]
        on_polynomials[parity::2, parity::2] = vectors[: size // 2].T

    sign = np.copysign(1, orthonormal_polynomials(np.ones(1), count) @ on_polynomials)
    return Basis(_continued(sd, alpha, length_scale), on_polynomials * sign)


def _continued(sd: Array, alpha: float, length_scale: float) -> Array:
    """Replace the values that rounding hides: far out, σₖ² is proportional to S(πk)."""
    last = np.flatnonzero(sd > _RESOLVED * sd[0]).max()
    logs = log_spectral_density(np.pi * np.arange(last + 1, sd.size + 1).astype(float), alpha, length_scale)
    return np.r_[sd[:last], sd[last] * np.exp((logs - logs[0]) / 2)]
