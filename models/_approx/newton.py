"""Newton's method with step halving, for one problem or for a batch of independent ones."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_MOST_STEPS = 200
_MOST_HALVINGS = 30
# A step that promises less than this is taken on trust, because rounding error could hide its gain.
_NEGLIGIBLE_GAIN = 1e-3


class Step[S](NamedTuple):
    """Newton's step from a point. With a batch, the point, `direction`, `gain` and `height` have a row for each.

    Attributes:
        direction: The full step.
        gain: The gradient times the step, which is twice the rise that a quadratic would give.
        height: The objective at the point.
        objective: The objective at any point.
        is_last: Whether the point is close enough.
        state: What the caller wants back, at the next step or at the end.
    """

    direction: np.ndarray
    gain: np.ndarray | float
    height: np.ndarray | float
    objective: Callable[[np.ndarray], np.ndarray | float]
    is_last: bool
    state: S


def maximise[S](
    propose: Callable[[np.ndarray, S], Step[S]], start: np.ndarray, state: S
) -> tuple[np.ndarray, Step[S]]:
    """The last point, and the step that was proposed from it. `is_last` is false if the search gave up."""
    point = start
    step = propose(point, state)
    for _ in range(_MOST_STEPS):
        if step.is_last:
            break
        length = _length(point, step)
        if not length.all() and np.all((length == 0) | (step.gain < _NEGLIGIBLE_GAIN)):
            break
        point = point + length[..., None] * step.direction
        step = propose(point, step.state)
    return point, step


def _length(point: np.ndarray, step: Step) -> np.ndarray:
    """The share of each step that gives a tenth of the rise that its slope promises. It is 0 if none does."""
    length = np.ones(np.shape(step.gain))
    is_good = np.asarray(step.gain < _NEGLIGIBLE_GAIN)
    for _ in range(_MOST_HALVINGS):
        if is_good.all():
            break
        with np.errstate(all="ignore"):
            reached = step.objective(point + length[..., None] * step.direction)
        is_good = is_good | (np.isfinite(reached) & (reached >= step.height + 0.1 * length * step.gain))
        length = np.where(is_good, length, length / 2)
    return np.asarray(length * is_good)
