"""Derivatives of a log-likelihood along one direction, as central differences of its values and its gradient.

So a model needs only the first derivatives that NUTS needs.
"""

from typing import NamedTuple, Self

import numpy as np

from bvmzoo.experiments.generic.likelihood import Differentiable, Evaluation

# The usual step, in standard errors.
STEP = 0.01
_MOST_ASYMMETRY = 0.003
_MOST_TRIES = 4


class Along(NamedTuple):
    """The log-likelihood at a point, and at `step` times a direction on either side of it."""

    below: Evaluation
    centre: Evaluation
    above: Evaluation
    step: float

    @classmethod
    def of(
        cls,
        rows: Differentiable,
        point: np.ndarray,
        centre: Evaluation,
        direction: np.ndarray,
        *,
        step: float,
    ) -> Self:
        """The step is cut until the curvature is about the same on both sides."""
        for _ in range(_MOST_TRIES):
            found = cls(rows(point - step * direction), centre, rows(point + step * direction), step)
            asymmetry = found._asymmetry(direction)
            if asymmetry <= _MOST_ASYMMETRY:
                break
            step *= max(_MOST_ASYMMETRY / (3 * asymmetry), 1e-3)
        return found

    def _asymmetry(self, direction: np.ndarray) -> float:
        """The curvature's relative change over one step. It is infinite if a step leaves the likelihood's support."""
        with np.errstate(all="ignore"):
            ratio = abs(self.step * (self.second.gradient @ direction) / (self.first.gradient @ direction))
        if not np.isfinite(self.first.values).all():
            return np.inf
        return 0.0 if np.isnan(ratio) else float(ratio)

    @property
    def first(self) -> Evaluation:
        """The first derivatives of the rows' values, and of the gradient."""
        with np.errstate(invalid="ignore"):
            return Evaluation(
                *(
                    (above - below) / (2 * self.step)
                    for below, above in zip(self.below, self.above, strict=True)
                )
            )

    @property
    def second(self) -> Evaluation:
        """Their second derivatives."""
        each = zip(self.below, self.centre, self.above, strict=True)
        return Evaluation(*((above - 2 * centre + below) / self.step**2 for below, centre, above in each))


def slope(
    rows: Differentiable,
    point: np.ndarray,
    direction: np.ndarray,
    *,
    step: float,
    weights: np.ndarray | None = None,
) -> Evaluation:
    """The first derivatives alone, at a step that is known to serve."""
    below, above = (rows(point + side * step * direction, weights) for side in (-1, 1))
    return Along(below, below, above, step).first
