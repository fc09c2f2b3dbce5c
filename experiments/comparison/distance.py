"""The total variation distance, sup_A P(A) − Q(A), from a law P on the line or circle to a Gaussian Q."""

from typing import NamedTuple

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.special import ndtr

# Both in units of 1/√ESS: the gain that pays for one more interval in A, and the estimate's mean when P = Q.
_PENALTY = 1.15
_FLOOR = 0.6


class Normal(NamedTuple):
    """N(mean, sd²), wrapped around the circle if there is a period."""

    mean: float
    sd: float
    period: float | None = None

    def _scores(self, x: np.ndarray) -> np.ndarray:
        """(x − mean)/sd, with a row for each turn of the circle that carries mass to x."""
        if self.period is None:
            return (x[None] - self.mean) / self.sd
        sd = min(self.sd, 2 * self.period)  # Any wider, it is uniform to machine precision.
        first = np.floor((x.min() - self.mean - 8 * sd) / self.period)
        last = np.ceil((x.max() - self.mean + 8 * sd) / self.period)
        return (x - self.mean - self.period * np.arange(first, last + 1)[:, None]) / sd

    def masses(self, edges: np.ndarray) -> np.ndarray:
        """The probability between each two successive edges."""
        return np.diff(ndtr(self._scores(edges))).sum(axis=0)

    def mesh(self, near: float) -> np.ndarray:
        """Points that resolve the density. On a circle they cover the turns on both sides of `near`."""
        points = self.mean + self.sd * np.linspace(-6, 6, 481)
        if self.period is None:
            return points
        turns = np.round((near - self.mean) / self.period) + np.arange(-1, 2)
        return (points + self.period * turns[:, None]).ravel()


def tv_of_density(grid: np.ndarray, density: np.ndarray, normal: Normal) -> float:
    """The distance from a normalised density that is linear between the points of `grid`."""
    mesh = normal.mesh(near=(grid[0] + grid[-1]) / 2)
    edges = np.union1d(grid, mesh[(grid[0] < mesh) & (mesh < grid[-1])])
    excess = np.diff(cumulative_trapezoid(np.interp(edges, grid, density), edges, initial=0))
    excess -= normal.masses(edges)
    return min(float(excess[excess > 0].sum()), 1.0)


def tv_of_draws(ordered: np.ndarray, normal: Normal, ess: float) -> float:
    """Estimate the distance from sorted draws, which on a circle span at most one period.

    The estimate is the share of the draws in a set A, less Q(A), so it has no bins and no bandwidth.
    A starts as the set that would be best if P were Gaussian. The best union of 1, 2, ... intervals
    replaces it when every interval gains more than chance would give.
    """
    excess = 1 / (ordered.size - 1) - normal.masses(ordered)
    middle = (ordered[1:] + ordered[:-1]) / 2
    mean, sd = ordered.mean(), ordered.std()
    score, own_score = (middle - normal.mean) / normal.sd, (middle - mean) / sd
    estimate = abs(excess[score**2 - own_score**2 > 2 * np.log(sd / normal.sd)].sum())

    # P − Q as a closed path. An interval of A gains the path's rise, and one of A's complement its fall.
    path = np.concatenate([[0.0], np.cumsum(excess), [0.0]])
    paths = np.stack([path, -path])
    gains = np.zeros_like(paths)
    penalty, best, previous = _PENALTY / np.sqrt(ess), estimate, 0.0
    for intervals in range(1, ordered.size):
        gains = np.maximum.accumulate(paths + np.maximum.accumulate(gains - paths, axis=1), axis=1)
        gain = gains[:, -1].max()
        if gain - previous < penalty:
            break
        if gain - intervals * penalty > best:
            estimate, best = gain, gain - intervals * penalty
        previous = gain
    return min(float(estimate), 1.0)


def tv_floor(ess: float) -> float:
    """The mean of `tv_of_draws` over exact draws from the Gaussian itself."""
    return float(_FLOOR / np.sqrt(ess))
