"""The posterior of up to three log scales, found on a grid that zooms in on their evidence."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from bvmzoo.models._terms.term import Normal

_OFFSETS = (np.linspace(-6, 6, 17), np.linspace(-6, 6, 13), np.linspace(-5, 5, 11))
_MOST_ZOOMS = 60
_WIDEST = 3.0


class Found(NamedTuple):
    """Each log scale's posterior, the log of the integral over all, and whether the grid came to rest."""

    laws: list[Normal]
    log_integral: float
    settled: bool


def axes_around(laws: Sequence[Normal]) -> list[np.ndarray]:
    """Values that cover each law. A law whose sd is 0 has just one."""
    pairs = zip(laws, _OFFSETS, strict=False)
    return [law.loc + law.sd * offsets if law.sd else np.array([law.loc]) for law, offsets in pairs]


def log_cell_volume(axes: Sequence[np.ndarray]) -> float:
    return sum(np.log(axis[1] - axis[0]) for axis in axes if len(axis) > 1)


def log_normal(law: Normal, values: np.ndarray | float) -> np.ndarray | float:
    """A normal law's log density."""
    return -0.5 * ((values - law.loc) / law.sd) ** 2 - np.log(law.sd * np.sqrt(2 * np.pi))


def search(log_density: Callable[..., np.ndarray], start: Sequence[Normal]) -> Found:
    """`log_density` takes an axis for each scale, and gives its values on their grid."""
    laws = list(start)
    for _ in range(_MOST_ZOOMS):
        axes = axes_around(laws)
        logs = log_density(*axes)
        mass = np.exp(logs - logs.max())
        log_integral = float(logs.max() + np.log(mass.sum()) + log_cell_volume(axes))
        moments = [_moments(axis, np.moveaxis(mass, at, 0)) for at, axis in enumerate(axes)]
        zoomed = [_zoomed(*each) for each in zip(laws, moments, axes, strict=True)]
        if not any(zoomed):
            return Found(moments, log_integral, settled=True)
        laws = [new or kept for new, kept in zip(zoomed, moments, strict=True)]
    return Found(laws, log_integral, settled=False)


def _moments(axis: np.ndarray, mass: np.ndarray) -> Normal:
    weights = mass.reshape(len(axis), -1).sum(axis=1)
    weights /= weights.sum()
    mean = weights @ axis
    return Normal(float(mean), float(np.sqrt(weights @ (axis - mean) ** 2)))


def _zoomed(old: Normal, new: Normal, axis: np.ndarray) -> Normal | None:
    """The law to cover next. None if the axis held the posterior and resolved it."""
    if not old.sd:
        return None
    step = axis[1] - axis[0]
    moved = abs(new.loc - old.loc)
    if 0.55 * step <= new.sd <= 1.3 * old.sd and moved <= old.sd:
        return None
    # A peak at the grid's edge widens the grid, and one inside it narrows it.
    sd = 2 * old.sd if moved > 4 * old.sd else max(new.sd, 0.3 * step)
    return Normal(new.loc, min(sd, max(_WIDEST, old.sd)))
