"""Taylor coefficients of the sums about the posterior mode, which make a gradient's cost independent of n.

With δ = θ − θ̂ in standardised units and order m, the expansion of Σ w e^η Λ errs by at most
exp(‖δ‖ R) ‖δ‖^(m+1) Σ |w| exp(η̂) Λ ‖z‖^(m+1) / (m+1)!, where R = max ‖z‖. Events in an interval add
φ(y) = log(1 − exp(−eʸ)), which is expanded in δ′z plus the cell's change in log hazard, and bounded through
|φ^(m+1)(y)| ≤ c min(1, eʸ). The kernel evaluates both bounds at every call, and sums the rows if they fail.
"""

import math
from functools import cache
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyval2d

from bvmzoo.models._graph.machine_code import jit
from bvmzoo.models._graph.vector import dot
from bvmzoo.models.cox._family.layout import Layout
from bvmzoo.models.cox.hazard import Hazards

TOLERANCE = 1e-5
_ORDERS = range(3, 8)


class Moments(NamedTuple):
    """The expansion. It has no monomials if summing the rows is as fast.

    Attributes:
        mode: The standardised θ̂, then R, then each cell's log hazard at the mode.
        monomials: In order of degree: the index of each one's parent, the axis that multiplies it, its degree.
        table: (cell, row, monomial). Rows 0 and 1 expand the two risk sums. Row 2 + j is the coefficient of
            the j-th power of the change in log hazard, for events in intervals.
        bounds: For each cell, the risk sum's remainder coefficient, and the two of the intervals' remainder.
    """

    mode: np.ndarray
    monomials: np.ndarray
    table: np.ndarray
    bounds: np.ndarray


def no_moments() -> Moments:
    """The expansion that is never used."""
    return Moments(np.zeros(0), np.zeros((3, 0), dtype=np.int64), np.zeros((0, 0, 0)), np.zeros((3, 0)))


def expand(layout: Layout, theta: np.ndarray, log_rate: np.ndarray) -> Moments:
    """The expansion of least order that holds over the bulk of the posterior, if it is cheaper than the rows."""
    p, n_cells = len(theta), len(log_rate)
    rows = layout.risk.shape[1] + 2 * layout.grouped.shape[1]
    orders = [m for m in _ORDERS if 3 * math.comb(p + m, m) * n_cells < rows * (p + 8)]
    if not orders:
        return no_moments()
    theta, log_rate = layout.standardiser[:-1] @ theta, log_rate + layout.standardiser[-1] @ theta
    z, (weight, spent) = layout.risk[:-2], layout.risk[-2:]
    weight, length = weight * np.exp(theta @ z), np.sqrt(np.einsum("ij,ij->j", z, z))
    cell = np.repeat(np.arange(n_cells), np.diff(layout.starts[0]))
    rate = np.exp(log_rate).reshape(-1, len(layout.widths)).T
    cumulative = Hazards(np.append(0, layout.widths.cumsum()), rate).at_edges[1:].T.ravel()
    events = layout.linear[p:-1].sum() + layout.grouped[-2].sum()
    radius = np.sqrt((p + 3 * np.sqrt(2 * p)) / events)
    for order in orders:
        remainder = np.bincount(cell, np.abs(weight) * length ** (order + 1), n_cells) / math.factorial(
            order + 1
        )
        if np.exp(radius * length.max()) * radius ** (order + 1) * (remainder @ cumulative) < TOLERANCE / 2:
            break
    else:
        return no_moments()
    monomials, divisors = _monomials(p, order)
    table = _cell_moments(layout.risk, np.array([weight, weight * spent]), layout.starts[0], monomials)
    bounds = np.array([remainder, np.zeros(n_cells), np.zeros(n_cells)])
    if layout.grouped.size:
        grouped_table, bounds[1:] = _grouped(layout, theta, log_rate, order, monomials)
        table = np.concatenate([table, grouped_table], axis=1)
    return Moments(np.concatenate([theta, [length.max()], log_rate]), monomials, table / divisors, bounds)


def _grouped(
    layout: Layout, theta: np.ndarray, log_rate: np.ndarray, order: int, monomials: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    z, (weight, shift) = layout.grouped[:-2], layout.grouped[-2:]
    cell = np.repeat(np.arange(len(log_rate)), np.diff(layout.starts[1]))
    x = np.exp(theta @ z + shift + log_rate[cell])
    sums = _cell_moments(layout.grouped, weight * _derivatives(x, order), layout.starts[1], monomials)
    total = np.arange(order + 1)[:, None] + monomials[2]
    table = np.take_along_axis(sums, np.minimum(total, order)[None], axis=1) * (total <= order)
    table /= np.cumprod([1, *range(1, order + 1)])[:, None]
    grid = np.geomspace(1e-4, 100, 5000)
    constant = 1.01 * np.abs(_derivatives(grid, order + 1)[-1] / np.minimum(grid, 1)).max()
    size = constant / math.factorial(order + 1) * weight * np.minimum(x, 1)
    powers = [size * np.einsum("ij,ij->j", z, z) ** ((order + 1) / 2), size]
    return table, np.array([np.bincount(cell, power, len(log_rate)) for power in powers]) ** (1 / (order + 1))


def _derivatives(x: np.ndarray, order: int) -> np.ndarray:
    """φ and its derivatives at y = log x. Each is a polynomial in x and g = φ′, because g′ = g (1 − x − g)."""
    x = np.minimum(x, 700)
    g, polynomial = x / np.expm1(x), np.array([[0.0, 1.0]])
    results = [np.log(-np.expm1(-x))]
    for _ in range(order):
        results.append(polyval2d(x, g, polynomial))
        polynomial = np.pad(polynomial, (0, 1))
        i, j = np.indices(polynomial.shape)
        polynomial = (
            (i + j) * polynomial - np.roll(j * polynomial, 1, axis=0) - np.roll(j * polynomial, 1, axis=1)
        )
    return np.array(results)


@cache
def _monomials(p: int, order: int) -> tuple[np.ndarray, np.ndarray]:
    """`Moments.monomials`, and the product of the factorials of each one's powers."""
    terms = [term for degree in range(order + 1) for term in combinations_with_replacement(range(p), degree)]
    index = {term: k for k, term in enumerate(terms)}
    structure = [(index[term[:-1]], term[-1] if term else 0, len(term)) for term in terms]
    divisors = [math.prod(math.factorial(term.count(axis)) for axis in set(term)) for term in terms]
    return np.array(structure, dtype=np.int64).T.copy(), np.array(divisors, dtype=float)


@jit
def _cell_moments(
    z: np.ndarray, weights: np.ndarray, starts: np.ndarray, monomials: np.ndarray
) -> np.ndarray:
    """Σ weight × monomial(z) in each cell, as (cell, row of weights, monomial)."""
    sums = np.zeros((len(starts) - 1, len(weights), monomials.shape[1]))
    powers = np.ones((monomials.shape[1], 128))
    for cell in range(len(sums)):
        for low in range(starts[cell], starts[cell + 1], 128):
            size = min(128, starts[cell + 1] - low)
            for k in range(len(powers)):
                power = powers[k, :size]
                if k:
                    parent, factor = powers[monomials[0, k]], z[monomials[1, k], low:]
                    for i in range(size):
                        power[i] = parent[i] * factor[i]
                for row in range(len(weights)):
                    sums[cell, row, k] += dot(power, weights[row, low:])
    return sums
