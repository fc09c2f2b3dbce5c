"""How a sample was recorded: exactly, rounded, or with point masses, as many exact zeros are.

A density that took tied values at their word would put a spike on each.
"""

from types import ModuleType
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import maximum_filter, median_filter

from bvmzoo.models import checks
from bvmzoo.models._inputs import wild
from bvmzoo.models._inputs.near_ties import merged
from bvmzoo.models.aliases import Array

_POSITIONS_IN_A_STEP = 16
_MOST_ATOMS = 20


class Rounding(NamedTuple):
    """A value stands for the interval about it that is as wide as the step at the nearest mark.

    Attributes:
        marks: Increasing values that were rounded to.
        steps: The step of rounding at each. It is 0 where values are exact.
    """

    marks: Array
    steps: Array

    def intervals(self, x: Array, xp: ModuleType = np) -> tuple[Array, Array]:
        """The centre and the width of each value's interval. `xp` is NumPy or `pytensor.tensor`.

        Values between the marks move by at most 1/32 of a step, so that few distinct intervals remain.
        """
        nearest = xp.searchsorted((self.marks[1:] + self.marks[:-1]) / 2, x)
        mark, step = self.marks[nearest], self.steps[nearest]
        fine = xp.where(step > 0, step / _POSITIONS_IN_A_STEP, 1.0)
        return xp.where(step > 0, mark + fine * xp.floor((x - mark) / fine + 0.5), x), step

    def tally(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The distinct intervals' centres and widths, and the number of values in each."""
        centres, widths = self.intervals(x)
        pairs, counts = np.unique(centres + 1j * widths, return_counts=True)
        return pairs.real, pairs.imag, counts.astype(float)

    def spread(self, x: np.ndarray) -> np.ndarray:
        """The sample in order, with tied values spread evenly over their interval."""
        values, counts = np.unique(x, return_counts=True)
        rank = np.arange(len(x)) - np.repeat(counts.cumsum() - counts, counts)
        place = (rank + 0.5) / np.repeat(counts, counts) - 0.5
        return np.sort(np.repeat(values, counts) + place * np.repeat(self.intervals(values)[1], counts))


EXACT = Rounding(np.zeros(1), np.zeros(1))


class Sample(NamedTuple):
    """A sample's values, their rounding, and the values that are point masses."""

    values: np.ndarray
    rounding: Rounding
    atoms: np.ndarray


def sample(x: ArrayLike, missing: checks.Missing) -> Sample:
    """Check a sample that a density is to be fitted to, and infer how it was recorded."""
    x = checks.columns({"x": x}, missing)["x"]
    if checks.is_constant(x):
        raise ValueError(f"The sample is constant: all {len(x)} values equal {x[0]:g}, so it has no density.")
    if len(x) < 5:
        raise ValueError(f"The sample has {len(x)} points, and a density needs at least 5.")
    wild.warn_of_codes(x, "x")
    # Measured from the median, rounding errors are judged against the spread, wherever the sample lies.
    _, first, tie, counts = np.unique(merged(x, origin=float(np.median(x)))[0], True, True, True)
    x, values = x[first][tie], x[first]
    if len(values) < min(12, len(x) / 4):
        raise ValueError(f"The sample takes only {len(values)} values, so it is discrete and has no density.")
    rounding = _by_gaps(values, counts)
    spread = np.ptp(np.quantile(x, [0.15, 0.85]))
    while (heaps := _regular_heaps(values, counts, len(x), widest=0.6 * spread)) is not None:
        values, counts = values[heaps], counts[heaps]
        rounding = Rounding(values[[counts.argmax()]], np.median(np.diff(values), keepdims=True))
    atoms = np.flatnonzero(_stands_out(counts, factor=3, reach=4) & (counts >= max(5, np.sqrt(len(x)) / 2)))
    largest = atoms[np.argsort(-counts[atoms], kind="stable")[:_MOST_ATOMS]]
    return Sample(x, rounding, np.sort(values[largest]))


def _by_gaps(values: np.ndarray, counts: np.ndarray) -> Rounding:
    """If ties are common, each tied value stands for the gap to its nearer neighbour."""
    tied = counts > 1
    if tied.sum() < 3 or counts[tied].sum() < 0.2 * counts.sum():
        return EXACT
    gaps = np.diff(values, prepend=-np.inf, append=np.inf)
    steps = np.minimum(gaps[:-1], gaps[1:])[tied]
    # In a sparse tail, the nearer neighbour may be several steps away.
    return Rounding(values[tied], np.minimum(steps, median_filter(steps, size=7, mode="mirror")))


def _stands_out(counts: np.ndarray, *, factor: float, reach: int) -> np.ndarray:
    """Whether each count exceeds all others within reach by that factor, and by more than chance would give."""
    others = np.arange(-reach, reach + 1) != 0
    beside = maximum_filter(counts, footprint=others, mode="constant", cval=1)
    beyond_chance = np.where(beside == 1, counts >= 3, counts - beside > 2 * np.sqrt(counts + beside))
    return (counts > factor * beside) & beyond_chance


def _regular_heaps(values: np.ndarray, counts: np.ndarray, n: int, *, widest: float) -> np.ndarray | None:
    """Evenly spaced heaps, which show that some values were rounded more coarsely than others."""
    # Slight heaps show among common values. Among rare ones chance makes those too, and only tall ones count.
    for heaps in (_stands_out(counts, factor=1.25, reach=1), _stands_out(counts, factor=3, reach=4)):
        if heaps.sum() < 3 or counts[heaps].sum() < 0.05 * n:
            continue
        gaps = np.diff(values[heaps])
        step = np.median(gaps)
        if np.mean(np.abs(gaps / step - 1) < 0.02) > 0.6 and step <= widest:
            return heaps
    return None
