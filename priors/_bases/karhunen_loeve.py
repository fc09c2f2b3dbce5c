"""The Karhunen–Loève expansion of the RL-type process, by a Galerkin method.

With the white noise expanded in Legendre polynomials pₖ, R = Γ(a) Σ νₖ Iᵃpₖ, where Iᵃ is the fractional
integral of order a = α + 1/2. Each Iᵃpₖ has a closed form. An SVD rotates these functions and the monomials
into an orthonormal basis, which is therefore known at every t without interpolation.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, special

from bvmzoo.priors._checks import Array

_RESOLVED = 1e-9  # one SVD is trusted down to this share of its largest singular value


class Basis(NamedTuple):
    """Basis functions as combinations of monomials and of fractional integrals of Legendre polynomials."""

    sd: Array
    order: float
    on_monomials: Array
    on_integrals: Array

    def design(self, t: Array, size: int) -> Array:
        """The first `size` functions at t."""
        monomials = np.vander(t, len(self.on_monomials), increasing=True)
        integrals = legendre_integrals(t, self.order, len(self.on_integrals))
        return monomials @ self.on_monomials[:, :size] + integrals @ self.on_integrals[:, :size]


def basis(alpha: float, degree: int, size: int) -> Basis:
    """A basis of at least `size` functions."""
    return _basis(alpha, degree, shared_size(size))


def shared_size(size: int) -> int:
    """The size of the basis that serves this one. Sizes share one up to 64, and then up to each power of 2."""
    return max(64, 1 << (size - 1).bit_length())


def gauss_legendre(count: int) -> tuple[Array, Array]:
    """The nodes and weights of Gauss's rule on [0, 1]."""
    nodes, weights = special.roots_legendre(count)
    return (nodes + 1) / 2, weights / 2


def orthonormal_polynomials(t: Array, count: int) -> Array:
    """The first Legendre polynomials of [0, 1], each with norm 1."""
    return np.polynomial.legendre.legvander(2 * t - 1, count - 1).astype(float) * np.sqrt(
        2.0 * np.arange(count) + 1
    )


def legendre_integrals(t: Array, order: float, count: int) -> Array:
    """IᵇPₖ(t) = tᵇ Pₖ^(−b,b)(2t−1) k!/Γ(k+1+b) for k < count, with b = order and Pₖ Legendre's on [0, 1].

    The recurrence loses a factor kᵇ of accuracy near t = 1, so the order must be small.
    """
    k = np.arange(count - 1.0)
    values = np.empty((count, t.size))
    values[0] = t**order / math.gamma(1 + order)
    values[1] = values[0] * (2 * t - 1 - order) / (1 + order)
    values[2:] = np.outer((2 * k[1:] + 1) / (k[1:] + 1 + order), 2 * t - 1)
    damping = ((k[1:] - order) / (k[1:] + 1 + order)).tolist()
    for before, last, row, factor in zip(values, values[1:], values[2:], damping, strict=False):
        row *= last
        row -= factor * before
    return values.T


def _integrate(series: Array) -> Array:
    """The Legendre coefficients of ∫₀ᵗ of each column."""
    return np.where(_band(*series.shape), np.polynomial.legendre.legint(series, lbnd=-1, scl=0.5), 0.0)


def _band(rows: int, columns: int) -> NDArray[np.bool]:
    """Where an integral of Pₖ has terms. Rounding leaves others, which would swamp the small ones."""
    return np.abs(np.arange(rows + 1)[:, None] - np.arange(columns)) <= rows + 1 - columns


@lru_cache(maxsize=32)
def _basis(alpha: float, degree: int, size: int) -> Basis:
    count = int(1.6 * size) + 32  # a polynomial needs degree πk/2 to follow the k-th function
    whole = math.ceil(alpha - 0.5)
    order = alpha + 0.5 - whole
    series = np.diag(math.gamma(alpha + 0.5) * np.sqrt(2 * np.arange(count) + 1))
    for _ in range(whole):
        series = _integrate(series)

    nodes, weights = gauss_legendre(len(series) + degree + 2)
    monomials = np.vander(nodes, degree + 1, increasing=True)
    operator = np.hstack([monomials, legendre_integrals(nodes, order, len(series)) @ series])
    sd, rotation = _graded_svd(np.sqrt(weights)[:, None] * operator, size)

    rotation = rotation / sd
    found = Basis(sd, order, rotation[: degree + 1], series @ rotation[degree + 1 :])
    sign = np.copysign(1, found.design(np.ones(1), size))  # no eigenfunction vanishes at the free end
    return Basis(sd, order, found.on_monomials * sign, found.on_integrals * sign)


def _graded_svd(matrix: Array, size: int) -> tuple[Array, Array]:
    """The leading singular values, however small, and right vectors of a matrix whose columns shrink.

    Values that one SVD cannot resolve go to another, once the resolved part is taken out of their vectors.
    """
    left, values, right = np.empty((len(matrix), 0)), np.empty(0), np.empty((matrix.shape[1], 0))
    rest, image = None, matrix
    while True:
        u, s, vt = linalg.svd(image, full_matrices=False, check_finite=False)
        vectors = vt.T if rest is None else rest @ vt.T
        kept = int(np.sum(s >= _RESOLVED * s[0]))
        left, values = np.hstack([left, u[:, :kept]]), np.append(values, s[:kept])
        right, rest = np.hstack([right, vectors[:, :kept]]), vectors[:, kept:]
        if values.size >= size:
            return values[:size], right[:, :size]
        rest = rest - (right / values) @ (left.T @ (matrix @ rest))
        image = matrix @ rest
