"""An unbiased estimate of θ = ∫p² from a fine histogram, as a U-statistic."""

from typing import NamedTuple

import numpy as np

from bvmzoo.models.density.inputs import Grid


class Estimate(NamedTuple):
    """`influence` is 2p̂(Xᵢ) − θ̂, where p̂ leaves Xᵢ out. Its mean is θ̂, whose variance is `variance`/n."""

    influence: np.ndarray
    variance: float


def estimate(x: np.ndarray, grid: Grid) -> Estimate:
    """About 2√n cells leave a bias of order n^(−β), which is negligible if β > 1/2."""
    n, edges = len(x), _edges(grid, cells=2 * np.sqrt(len(x)))
    cell, widths = np.searchsorted(edges[1:-1], x), np.diff(edges)
    counts = np.bincount(cell, minlength=len(widths))
    density = ((counts - 1) / ((n - 1) * widths))[cell]
    influence = 2 * density - density.mean()
    # The spread of the pulls counts the pairs' own variance twice.
    of_pairs = 2 * (np.mean(density / widths[cell]) - density.mean() ** 2) / (n - 1)
    return Estimate(influence, variance=max(influence.var(ddof=1) - of_pairs, of_pairs))


def _edges(grid: Grid, *, cells: float) -> np.ndarray:
    """Some of the grid's edges, moved so that no interval of rounding is split."""
    inner, ends = grid.edges[1:-1], grid.edges[[0, -1]]
    every = max(round(len(inner) / cells), 1)
    chosen = inner[every - 1 :: every]
    nearest = np.abs(chosen[:, None] - grid.marks).argmin(axis=1)
    mark, step = grid.marks[nearest], grid.steps[nearest]
    between = mark + step * (np.floor((chosen - mark) / np.where(step > 0, step, 1)) + 0.5)
    return np.unique(np.clip([*ends, *np.where(step > 0, between, chosen)], *ends))
