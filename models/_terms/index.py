"""Maps from a user's axis to the prior's index in [0, 1]."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import PchipInterpolator


class Index(NamedTuple):
    """A smooth increasing map through knots. With a `unit`, it interpolates in log(1 + (x − first knot)/unit)."""

    unit: float
    knots: list[float]
    values: list[float]

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return PchipInterpolator(self._axis(np.array(self.knots)), self.values)(self._axis(x))

    def _axis(self, x: np.ndarray) -> np.ndarray:
        elapsed = np.clip(x, self.knots[0], self.knots[-1]) - self.knots[0]
        return np.log1p(elapsed / self.unit) if self.unit else elapsed / (self.knots[-1] - self.knots[0])

    def spaced(self, cells: int) -> np.ndarray:
        """The edges of that many cells of equal width in the index."""
        count = len(self.knots)
        fine = np.interp(np.linspace(0, count - 1, 256 * count), np.arange(count), self.knots)
        return np.interp(np.linspace(0, 1, cells + 1), self(fine), fine)


def plain(low: float, high: float) -> Index:
    """The papers' index: the axis rescaled to [0, 1]."""
    return Index(0.0, [float(low), float(high)], [0.0, 1.0])


def quantiles(x: np.ndarray, levels: ArrayLike, counts: np.ndarray | None = None) -> np.ndarray:
    """Quantiles along the first axis that are values of x. Each row counts `counts` times."""
    weights = None if counts is None or (counts == 1).all() else counts
    return np.quantile(x, np.subtract(levels, 1e-10), axis=0, method="inverted_cdf", weights=weights)


def following(
    x: np.ndarray,
    low: float,
    high: float,
    *,
    levels: np.ndarray | None = None,
    unit: float = 0.0,
    counts: np.ndarray | None = None,
) -> Index:
    """The average of the axis and the share of x so far, which gives the prior detail where the data are.

    Args:
        x: The data.
        low: Where the axis starts.
        high: Where it ends.
        levels: The quantiles of x that become knots. By default there are more of them as the data grow.
        unit: If given, the axis is logarithmic from about this far past its start.
        counts: How many times each value of x counts.
    """
    if levels is None:
        levels = (1 - np.cos(np.linspace(0, np.pi, int(np.clip(len(x) ** 0.4, 3, 24))))[1:-1]) / 2
    found, slack = quantiles(x, levels, counts), 1e-9 * (high - low)
    is_new = np.diff(found, prepend=low) > (1e-9 * unit if unit else slack)
    knots = np.array([low, *found[is_new & (found < high - slack)], high])
    between = np.bincount(np.searchsorted(knots + 1e-12 * np.abs(knots), x), counts, len(knots))
    share = between.cumsum() / between.sum()
    share[0] = 0
    elapsed = Index(unit, knots.tolist(), [])._axis(knots)
    return Index(unit, knots.tolist(), ((elapsed / elapsed[-1] + share) / 2).tolist())


def tapering(x: np.ndarray, low: float, high: float) -> Index:
    """An index that is linear over the bulk of x and logarithmic in long tails, and smooth throughout."""
    first, middle, last = np.quantile(x, [0.1, 0.5, 0.9])
    bulk = max(last - first, 1e-6 * (high - low)) if last > first else high - low
    width = bulk * np.clip(12 * bulk / (high - low), 0.25, 2)
    ends = np.arcsinh((np.array([low, high]) - middle) / width)
    knots = middle + width * np.sinh(np.linspace(ends[0], ends[1], 65))
    return Index(0.0, [float(low), *knots[1:-1].tolist(), float(high)], np.linspace(0, 1, 65).tolist())
