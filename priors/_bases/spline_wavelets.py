"""Orthonormal spline wavelets on [0, 1], which need neither periodicity nor a correction at the ends.

Level j spans the splines on 2^(j+1) equal intervals that are orthogonal to those on 2^j. A finer spline is a
coarser one just when its top derivative has no jump at the new knots. So the functions that represent those
jumps span the level. Their symmetric orthonormalisation keeps each one close to its own knot.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy import linalg
from scipy.interpolate import BSpline

from bvmzoo.priors._bases.karhunen_loeve import gauss_legendre, orthonormal_polynomials
from bvmzoo.priors._checks import Array


def levels(degree: int, size: int) -> NDArray[np.intp]:
    """The level of each function. The degree + 1 polynomials come first, and count as level 0."""
    position = np.maximum(np.arange(size) - degree, 1)
    return np.log2(position).astype(np.intp)


def design(degree: int, t: Array, size: int) -> Array:
    """The first `size` functions at t."""
    wavelets = [_level(degree, level)(t) for level in range(levels(degree, size)[-1] + 1)]
    return np.hstack([orthonormal_polynomials(t, degree + 1), *wavelets])[:, :size]


@cache
def _level(degree: int, level: int) -> BSpline:
    """The 2^level wavelets of one level."""
    intervals = 2 ** (level + 1)
    knots = np.pad(np.linspace(0, 1, intervals + 1), degree, mode="edge")
    splines = BSpline(knots, np.eye(intervals + degree), degree)

    nodes, weights = gauss_legendre(degree + 1)
    values = splines((np.arange(intervals)[:, None] + nodes).ravel() / intervals)
    gram = values.T * np.tile(weights / intervals, intervals) @ values
    top_derivative = splines((np.arange(intervals) + 0.5) / intervals, nu=degree)
    jumps = top_derivative[1::2] - top_derivative[::2]

    representers = linalg.solve(gram, jumps.T, assume_a="pos")
    representers /= np.sqrt(np.einsum("ij,ji->i", jumps, representers))
    squares, axes = linalg.eigh(representers.T @ gram @ representers)
    orthonormal = representers @ (axes / np.sqrt(squares)) @ axes.T
    return BSpline(knots, orthonormal[:, _spread_order(level)], degree)


def _spread_order(level: int) -> list[int]:
    """Positions with their bits reversed, so that a level that is cut short still covers [0, 1] evenly."""
    return [int(f"{position:0{level}b}"[::-1], 2) for position in range(2**level)]
