"""Jumps of the survival curve: a time that holds far more events than its surroundings, as a cap on times does.

No smooth hazard can follow a jump, so each one's interval gets a hazard of its own in every stratum.
"""

from typing import NamedTuple

import numpy as np

from bvmzoo.models._terms.term import Normal
from bvmzoo.models.cox.ties import TOLERANCE, Rounding

# The prior of the log of the cumulative hazard across a jump, for an average row.
PRIOR = Normal(-2.0, 3.0)
_MOST_JUMPS = 50
_NEIGHBOURS = 10
_EXCESS = 5
# The width of a jump that is an instant, relative to its time.
INSTANT = 1e-7


class Jumps(NamedTuple):
    """The interval (start, end] of each jump."""

    starts: np.ndarray
    ends: np.ndarray

    def hold(self, times: np.ndarray) -> np.ndarray:
        """Whether each time lies in a jump."""
        times = times * (1 - TOLERANCE)
        return np.searchsorted(self.starts, times) > np.searchsorted(self.ends, times)


NONE = Jumps(np.zeros(0), np.zeros(0))


def find(
    times: np.ndarray, counts: np.ndarray, rounding: Rounding, *, n_strata: int, ends_in_events: bool
) -> Jumps:
    """The tied times whose events are `_EXCESS` times as dense as those on both sides.

    Args:
        times: The times of the events.
        counts: The number of events that each stands for.
        rounding: The intervals of tied times.
        n_strata: Each stratum needs a few events in a jump, or the many new parameters would bias θ.
        ends_in_events: Whether every row that reaches the last time has its event there. The curve then
            falls to 0, so that time is a jump whatever its neighbours hold.
    """
    if rounding.intervals.shape[1] == 1:
        return NONE
    distinct, inverse = np.unique(times, return_inverse=True)
    tied = np.bincount(inverse, counts)
    so_far, last = np.cumsum(tied), len(distinct) - 1
    # A tie matters if it is not small beside the standard error of the curve there, counted in events.
    error = np.sqrt(np.minimum(so_far, so_far[-1] - so_far + tied))
    heavy = np.flatnonzero(tied >= np.maximum(error / 2, max(5, 3 * n_strata)))
    starts, ends = rounding.around(distinct[heavy])
    # Each side reaches as far as it must to hold `_NEIGHBOURS` events.
    before = so_far[heavy] - tied[heavy]
    left = np.searchsorted(so_far, np.maximum(before - _NEIGHBOURS, 0), side="right")
    right = np.minimum(np.searchsorted(so_far, so_far[heavy] + _NEIGHBOURS), last)
    sides = [
        (before - so_far[left] + tied[left], distinct[heavy] - distinct[left]),
        (so_far[right] - so_far[heavy], distinct[right] - distinct[heavy]),
    ]
    around = np.max([events / np.maximum(length, ends - starts) for events, length in sides], axis=0)
    is_jump = (tied[heavy] / (ends - starts) > _EXCESS * around) | (ends_in_events & (heavy == last))
    chosen = np.flatnonzero(is_jump)
    chosen = np.sort(chosen[np.argsort(-tied[heavy[chosen]], kind="stable")[:_MOST_JUMPS]])
    # The smooth hazard needs some events of its own.
    return NONE if len(chosen) > last else Jumps(starts[chosen], ends[chosen])


def as_instants(jumps: Jumps, rounding: Rounding) -> tuple[Jumps, Rounding]:
    """Narrow the jumps, and their intervals, for data whose other times are exact and so were not rounded."""
    starts, ends = rounding.intervals
    narrowed = np.where(np.isin(ends, jumps.ends), ends * (1 - INSTANT), starts)
    instants = Jumps(jumps.ends * (1 - INSTANT), jumps.ends)
    return instants, rounding._replace(intervals=np.array([narrowed, ends]))
