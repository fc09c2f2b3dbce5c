"""Tied and rounded times. A recorded time that several events share stands for the interval that ends there."""

from types import ModuleType
from typing import NamedTuple

import numpy as np
import xarray as xr

from bvmzoo.models._robust.units import Units
from bvmzoo.models.aliases import Array

# For looking a time up among edges that were computed from it.
TOLERANCE = 1e-12


def people(data: xr.Dataset) -> np.ndarray:
    """How many people each row stands for. On evenly spaced times, `weights` are counts even if they are not whole."""
    gaps = np.diff(np.unique(data["time"].values[data["event"].values > 0]))
    is_table = len(gaps) > 1 and np.allclose(gaps, gaps[0], rtol=1e-6, atol=0)
    if is_table and not data.attrs.get("sampling_weights"):
        return np.maximum(data["weight"].values.round(), 1)
    return Units.of(data).copies


class Rounding(NamedTuple):
    """The intervals (start, end] that recorded times stand for.

    Attributes:
        intervals: The starts and the ends, as two rows. The last interval is empty and lies past all times.
        zero: What a recorded time of 0 stands for, if an event has it.
    """

    intervals: Array
    zero: Array

    def read(
        self, time: Array, event: Array, entry: Array, xp: ModuleType = np
    ) -> tuple[Array, Array, Array]:
        """Each row's time at risk without an event, (entry, exit], and the width of its event's interval.

        The width is 0 for an exact time. An entry or a censoring inside an interval moves to the interval's
        start, which keeps the risk sets of the partial likelihood. `xp` is NumPy or `pytensor.tensor`.
        """
        time = xp.where(time > 0, time, self.zero)
        start, end = self.around(time, xp)
        grouped = (event > 0) & (time > start * (1 + TOLERANCE))
        exit_ = xp.where(grouped, start, self._floor(time, start, end, xp))
        return self._floor(entry, *self.around(entry, xp), xp), exit_, xp.where(grouped, end - start, 0.0)

    def record(self, time: np.ndarray) -> np.ndarray:
        """Exact event times as they would have been recorded."""
        start, end = self.around(time)
        return np.where(time > start, end, time)

    def around(self, time: Array, xp: ModuleType = np) -> tuple[Array, Array]:
        """The start and the end of the first interval that ends at or after each time."""
        index = xp.searchsorted(self.intervals[1][:-1], time * (1 - TOLERANCE))
        return self.intervals[0][index], self.intervals[1][index]

    @staticmethod
    def _floor(time: Array, start: Array, end: Array, xp: ModuleType) -> Array:
        return xp.where((time > start) & (time < end * (1 - TOLERANCE)), start, time)


def mostly_tied(times: np.ndarray, counts: np.ndarray) -> bool:
    """Whether most events share their time with another, which shows that the times were rounded."""
    tied = np.bincount(np.unique(times, return_inverse=True)[1], counts)
    return bool(tied[tied > 1].sum() > tied.sum() / 2)


def rounding(time: np.ndarray, events: np.ndarray, origin: float) -> Rounding:
    """Infer the intervals from the times, given each row's number of events.

    A tied time reaches back to the event time before it, but no further than the next one lies ahead. If
    most events are tied, the times were rounded, and a lone event also stands for the finest step seen.
    """
    distinct, inverse = np.unique(time[events > 0], return_inverse=True)
    counts = np.bincount(inverse, events[events > 0])
    step = np.diff(distinct).min(initial=np.inf)
    zero = time[time > 0].min() / 2 if distinct[0] == 0 else 0.0
    distinct[0] = max(distinct[0], zero)
    before = np.diff(distinct, prepend=origin)
    after = np.append(before[1:], 2 * before[-2] if len(before) > 1 else np.inf)
    lone = step if mostly_tied(distinct, counts) else 0.0
    # Among very many events a few tie by chance, and their intervals would change nothing but the speed.
    is_tied = counts > (1 if lone else max(1, 1e-5 * counts.sum()))
    width = np.minimum(before, np.where(is_tied, after, lone))
    intervals = np.array([distinct - width, distinct])[:, width > 0]
    return Rounding(np.append(intervals, np.full((2, 1), 1e300), axis=1), zero)
