"""The cells on which the hazard is constant, and the clock that maps time to the prior's index."""

from typing import NamedTuple

import numpy as np
from scipy.interpolate import PchipInterpolator

from bvmzoo.models.cox.ties import Rounding

_LEVELS = np.array([0.005, 0.02, 0.05, *np.linspace(0.1, 0.9, 9), 0.96, 0.99])


class Clock(NamedTuple):
    """A smooth increasing map from time to [0, 1], through knots, in the variable log(1 + (t − origin)/unit)."""

    unit: float
    times: list[float]
    index: list[float]

    def __call__(self, time: np.ndarray) -> np.ndarray:
        if not self.unit:
            return np.interp(time, self.times, self.index)
        return PchipInterpolator(self._log(np.array(self.times)), self.index)(self._log(time))

    def _log(self, time: np.ndarray) -> np.ndarray:
        return np.log1p((np.clip(time, self.times[0], self.times[-1]) - self.times[0]) / self.unit)


def plain_clock(end: float) -> Clock:
    """The paper's index: time rescaled to [0, 1]."""
    return Clock(0.0, [0.0, end], [0.0, 1.0])


def event_clock(events: np.ndarray, origin: float, end: float, *, logarithmic: bool = True) -> Clock:
    """The average of log time and the share of events so far.

    Log time resolves a sharp early hazard, and the share of events resolves a burst wherever it falls.
    """
    quantiles = np.quantile(events, _LEVELS, method="inverted_cdf")
    inner = quantiles[(quantiles > origin) & (quantiles < end * (1 - 1e-9))]
    times = np.array([origin, *inner[np.diff(inner, prepend=origin) > 1e-9 * inner], end])
    share = np.searchsorted(np.sort(events), times * (1 + 1e-9), side="right") / len(events)
    share[0] = 0
    unit = float(quantiles[2] - origin) if logarithmic else 0.0
    elapsed = np.log1p((times - origin) / unit) if unit else times - origin
    return Clock(unit, times.tolist(), ((elapsed / elapsed[-1] + share) / 2).tolist())


def cell_edges(clock: Clock, cells: int, rounding: Rounding) -> np.ndarray:
    """Edges that are evenly spaced on the clock. None falls inside an interval of rounding."""
    origin, end = clock.times[0], clock.times[-1]
    fine = np.interp(np.linspace(0, len(clock.times) - 1, 4097), np.arange(len(clock.times)), clock.times)
    inner = rounding.record(np.interp(np.arange(1, cells) / cells, clock(fine), fine))
    return np.unique([origin, *inner[inner < end * (1 - 1e-9)], end])


def cell_index(clock: Clock, edges: np.ndarray) -> np.ndarray:
    """The prior's index at the middle of each cell."""
    return clock((edges[:-1] + edges[1:]) / 2)
