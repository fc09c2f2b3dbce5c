"""Tied and rounded times. A recorded time that several events share stands for the interval that ends there."""

from typing import Any, NamedTuple

import numpy as np

TOLERANCE = 1e-12


def merged(*columns: np.ndarray) -> list[np.ndarray]:
    """The columns, with times that differ only by floating-point error made equal."""
    distinct, inverse = np.unique(np.concatenate(columns), return_inverse=True)
    first = np.append(True, np.diff(distinct) > TOLERANCE * distinct[1:])
    return np.split(distinct[first][np.cumsum(first) - 1][inverse], len(columns))


class Rounding(NamedTuple):
    """The intervals (start, end] that recorded times stand for.

    Attributes:
        intervals: The starts and the ends, as two rows. The last interval is empty and lies past all times.
        zero: What a recorded time of 0 stands for, if an event has it.
    """

    intervals: Any
    zero: Any

    def read(self, time: Any, event: Any, entry: Any, xp: Any = np) -> tuple[Any, Any, Any]:
        """Each row's time at risk without an event, (entry, exit], and the width of its event's interval.

        The width is 0 for an exact time. An entry or a censoring inside an interval moves to the interval's
        start, which keeps the risk sets of the partial likelihood. `xp` is NumPy or `pytensor.tensor`.
        """
        time = xp.where(time > 0, time, self.zero)
        start, end = self._around(time, xp)
        grouped = (event > 0) & (time > start * (1 + TOLERANCE))
        exit_ = xp.where(grouped, start, self._floor(time, start, end, xp))
        return self._floor(entry, *self._around(entry, xp), xp), exit_, xp.where(grouped, end - start, 0.0)

    def record(self, time: np.ndarray) -> np.ndarray:
        """Exact event times as they would have been recorded."""
        start, end = self._around(time, np)
        return np.where(time > start, end, time)

    def _around(self, time: Any, xp: Any) -> tuple[Any, Any]:
        index = xp.searchsorted(self.intervals[1][:-1], time * (1 - TOLERANCE))
        return self.intervals[0][index], self.intervals[1][index]

    @staticmethod
    def _floor(time: Any, start: Any, end: Any, xp: Any) -> Any:
        return xp.where((time > start) & (time < end * (1 - TOLERANCE)), start, time)


def rounding(time: np.ndarray, event: np.ndarray, origin: float) -> Rounding:
    """Infer the intervals from the event times.

    A tied time reaches back to the event time before it, but no further than the next one lies ahead. If
    most events are tied, the times were rounded, and a lone event also stands for the finest step seen.
    """
    distinct, counts = np.unique(merged(time[event > 0])[0], return_counts=True)
    step = np.diff(distinct).min(initial=np.inf)
    zero = time[time > 0].min() / 2 if distinct[0] == 0 else 0.0
    distinct[0] = max(distinct[0], zero)
    before = np.diff(distinct, prepend=origin)
    after = np.append(before[1:], 2 * before[-2] if len(before) > 1 else np.inf)
    lone = step if counts[counts > 1].sum() > counts.sum() / 2 else 0.0
    width = np.minimum(before, np.where(counts > 1, after, lone))
    intervals = np.array([distinct - width, distinct])[:, width > 0]
    return Rounding(np.append(intervals, np.full((2, 1), 1e300), axis=1), zero)
