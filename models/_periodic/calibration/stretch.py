"""The calibration of a θ with several modes: the likelihood sees mode + (θ − mode)/κ about each of them."""

from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import pytensor.tensor as pt
from scipy.signal import find_peaks

from bvmzoo.models._approx.scan import Tabulated, Window
from bvmzoo.models._terms.term import Normal
from bvmzoo.models.aliases import Array, Tensor

# A mode counts if it is no further than this below the highest, and rises this far above its valleys.
_DEPTH = 10.0
_PROMINENCE = 3.0
# The share of the way from a mode to its basin's edge on which the slope is 1/κ.
_CORE = 0.8
# A basin at an end of the range reaches past it, to this many sds from its mode.
_REACH = 10.0


class Stretch(NamedTuple):
    """An increasing map from θ to the value that the likelihood sees, which is θ + shift.

    The shift is linear between the knots and constant beyond them. It is 0 at each mode and at each basin's edges,
    so every mode is widened alike and keeps its weight.
    """

    knots: Array
    shifts: Array

    @classmethod
    def about_modes(cls, likelihood: Tabulated, widening: float) -> Self:
        """For a period. A mode near an end of the table is cut off there, but is widened as any other."""
        modes, valleys = _basins(likelihood)
        low, high = likelihood.knots[[0, -1]]
        reach = _REACH * max(widening, 1)
        first = np.clip(modes[0].loc - reach * modes[0].sd, low / 2, low * (1 - 1e-9))
        last = np.clip(modes[-1].loc + reach * modes[-1].sd, high * (1 + 1e-9), 2 * high)
        return cls._within(modes, [first, *valleys, last], widening)

    @classmethod
    def on_circle(cls, likelihood: Tabulated, widening: float, *, window: Window) -> Self:
        """For a shift, from a table of one turn that starts in a valley. The map repeats to cover the window."""
        modes, valleys = _basins(likelihood)
        start, end = likelihood.knots[[0, -1]]
        once = cls._within(modes, [start, *valleys, end], widening)
        first, last = np.floor((np.array(window) - start) / (end - start))
        turns = (end - start) * np.arange(first, last + 1)
        knots = (once.knots[:-1] + turns[:, None]).ravel()
        return cls(np.append(knots, end + turns[-1]), np.append(np.tile(once.shifts[:-1], len(turns)), 0))

    @classmethod
    def _within(cls, modes: list[Normal], edges: list[float], widening: float) -> Self:
        knots, shifts = [edges[0]], [0.0]
        for mode, (low, high) in zip(modes, pairwise(edges), strict=True):
            core = _CORE * min(widening, 1) * (np.array([low, high]) - mode.loc)
            knots += [*(mode.loc + core), high]
            shifts += [*(core / widening - core), 0.0]
        distinct, kept = np.unique(knots, return_index=True)
        return cls(distinct, np.array(shifts)[kept])

    def __call__(self, thetas: np.ndarray) -> np.ndarray:
        return thetas + np.interp(thetas, self.knots, self.shifts)

    def inverse(self, seen: np.ndarray) -> np.ndarray:
        return seen - np.interp(seen, self.knots + self.shifts, self.shifts)

    def in_graph(self, theta: Tensor) -> Tensor:
        """The same map of one symbolic θ."""
        passed = pt.clip((theta - self.knots[:-1]) / pt.diff(self.knots), 0, 1)
        return theta + self.shifts[0] + (passed * pt.diff(self.shifts)).sum()


UNSTRETCHED = Stretch(np.array([0.0, 1.0]), np.zeros(2))


def _basins(table: Tabulated) -> tuple[list[Normal], list[float]]:
    """The modes in order, and the lowest point between each and the next."""
    knots, values = table
    padded = np.pad(values, 1, constant_values=-np.inf)
    peaks = find_peaks(padded, height=values.max() - _DEPTH, prominence=_PROMINENCE)[0] - 1
    valleys = [left + values[left:right].argmin() for left, right in pairwise(peaks)]
    modes = []
    for left, right in pairwise([0, *valleys, len(knots) - 1]):
        basin = slice(max(min(left, right - 2), 0), max(right, left + 2) + 1)
        mode = Tabulated(knots[basin], values[basin]).peak()
        modes.append(mode._replace(loc=float(np.clip(mode.loc, knots[left], knots[right]))))
    return modes, list(knots[valleys])
