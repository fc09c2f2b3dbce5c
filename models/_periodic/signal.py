"""The data of a periodic model: its curves, θ's range, and what the model assumes of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bvmzoo.models._periodic.curves import Curve
from bvmzoo.models._periodic.noise.shape import NoiseShape


class Signal(NamedTuple):
    """The data of a model, with θ's range.

    Attributes:
        curves: One or two. θ moves the last.
        window: The range of θ's default prior.
        circular: Whether θ is periodic, with the window's length as its period.
        even: Whether f is even.
        known_noise: Whether the weights come from quoted errors.
        n: The sample size that a truncated prior uses.
        flexible: Whether quoted errors are right only up to a factor, each curve has a level and an amplitude of
            its own, and a period's default prior is log-uniform.
    """

    curves: Sequence[Curve]
    window: tuple[float, float]
    circular: bool
    even: bool
    known_noise: bool
    n: float
    flexible: bool = False

    @property
    def learns_noise(self) -> bool:
        """Whether each curve's noise has an unknown factor."""
        return self.flexible or not self.known_noise

    @property
    def is_rescaled(self) -> bool:
        """Whether there is a second curve with a level and an amplitude of its own."""
        return self.flexible and len(self.curves) > 1

    @property
    def is_log_uniform(self) -> bool:
        """Whether θ's default prior is log-uniform, and not uniform."""
        return self.flexible and not self.circular

    @property
    def n_points(self) -> int:
        return sum(len(curve.t) for curve in self.curves)

    @property
    def values(self) -> np.ndarray:
        """All values, curve after curve."""
        return np.concatenate([curve.y for curve in self.curves])

    def with_noise(self, shapes: Sequence[NoiseShape]) -> Signal:
        """The flexible model of these data, under a shape of noise for each curve."""
        curves = [curve.with_noise(shape) for curve, shape in zip(self.curves, shapes, strict=True)]
        return self._replace(curves=curves, flexible=True)

    @property
    def by_length(self) -> list[Curve]:
        """The curves, the one with the most points first."""
        return sorted(self.curves, key=lambda curve: -len(curve.t))

    @property
    def longest(self) -> int:
        """The place of that curve in `curves`."""
        return self.curves.index(self.by_length[0])

    @property
    def theta_period(self) -> float | None:
        return self.window[1] - self.window[0] if self.circular else None

    def wrap(self, theta: float) -> float:
        """θ moved into the window, if it is circular."""
        return self.window[0] + (theta - self.window[0]) % self.theta_period if self.theta_period else theta

    def difference(self, first: float, second: float) -> float:
        """One value of θ less another, the short way round if it is circular."""
        gap, turn = first - second, self.theta_period
        return float((gap + turn / 2) % turn - turn / 2 if turn else gap)

    def clear_frequency(self, highest: int) -> int:
        """The highest frequency that stands out from a curve's whole variance. Smaller bases would miss it."""
        if not self.circular:
            return 1
        shares = [len(x.t) * x.explained(0, min(highest, x.resolution())) for x in self.curves]
        return max(int(np.flatnonzero(share > 40).max(initial=0)) + 1 for share in shares)
