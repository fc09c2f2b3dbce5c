"""The fit that calibration starts from: least squares under the noise that its own residuals prefer.

No prior enters it, so it serves both the robust Gaussian and the calibrated posterior.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bvmzoo.models._approx.conjugate import FEW_ROWS
from bvmzoo.models._periodic.calibration import cosines
from bvmzoo.models._periodic.least_squares.linearised import Estimate
from bvmzoo.models._periodic.noise import selection
from bvmzoo.models._periodic.noise.shape import AS_QUOTED, NoiseShape
from bvmzoo.models._periodic.signal import Signal
from bvmzoo.models._robust.variance import RobustVariance, student_factor
from bvmzoo.models._terms.term import Normal

type Shapes = tuple[NoiseShape, ...]

_MOST_REFITS = 4
# Past this many cells, the design is too costly to allow for, and takes up a small share of the noise.
_LARGEST_DESIGN = 50_000


def as_quoted(signal: Signal) -> Shapes:
    return (AS_QUOTED,) * len(signal.curves)


def has_few_points(signal: Signal) -> bool:
    """Whether a curve is too short for its residuals to show more than the size of its noise."""
    return min(len(curve.t) for curve in signal.curves) <= FEW_ROWS


def _preferred(signal: Signal, found: Estimate, *, present: Shapes) -> Shapes:
    """The shape that each curve's residuals prefer."""
    basis = found.basis
    is_small = signal.n_points * len(basis.terms.slots) <= _LARGEST_DESIGN
    design = np.array([*basis.columns(), found.slopes[0]]) if is_small else np.zeros((0, signal.n_points))
    each = zip(signal.curves, basis.by_curve(found.residuals), basis.by_curve(design.T), present, strict=True)
    return tuple(
        selection.preferred(curve.t, curve.weight**-0.5, residuals, fitted=columns.T, present=shape)
        for curve, residuals, columns, shape in each
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class Pilot:
    """Each curve's shape of noise, and the flexible model's estimate under them."""

    shapes: Shapes
    estimate: Estimate

    @classmethod
    def of(cls, signal: Signal, fit: Callable[[Shapes], Estimate]) -> Pilot:
        """Alternate between the fit and the noise.

        `fit` must seek θ over its whole range each time: independent noise can take a drift for a signal.
        """
        shapes = as_quoted(signal)
        found = fit(shapes)
        for _ in range(0 if has_few_points(signal) else _MOST_REFITS):
            better = _preferred(signal, found, present=shapes)
            if better == shapes:
                break
            shapes, found = better, fit(better)
        return cls(shapes=shapes, estimate=found)

    @property
    def _noise_freedom(self) -> float:
        """The degrees of freedom of the shortest curve's noise."""
        signal = self.estimate.basis.signal
        kept = 1 - self.estimate.n_parameters / signal.n_points
        return max(kept * min(len(curve.t) for curve in signal.curves), 1.0)

    @cached_property
    def _inflation(self) -> cosines.Inflation:
        if has_few_points(self.estimate.basis.signal) or not self.estimate.variance > 0:
            return cosines.Inflation(ratio=1.0, freedom=self._noise_freedom)
        return cosines.inflation(self.estimate)

    @property
    def robust_variance(self) -> RobustVariance:
        ratio, freedom = self._inflation
        return RobustVariance(np.array([[ratio * self.estimate.variance]]), np.array([freedom]))

    @property
    def resolution(self) -> float:
        """The highest frequency that f may have. Serial noise that is smoother than its model would pass for more."""
        is_serial = any(shape.serial_sd for shape in self.shapes)
        return 4 * self.estimate.basis.highest if is_serial else np.inf

    def widening(self, peak: Normal) -> float:
        """κ, for a likelihood of θ that has this peak.

        It is the robust interval's width over the model's, which has Student's tails already. A peak that is sharper
        than the estimate's owes that to noise in f, and is widened further. A blunter one shows a weak signal.
        """
        ratio, freedom = self._inflation
        student = student_factor(freedom) / student_factor(max(freedom, self._noise_freedom))
        signal, sd = self.estimate.basis.signal, np.sqrt(self.estimate.variance)
        is_same_mode = abs(signal.difference(peak.loc, self.estimate.theta)) < 5 * sd
        return float(np.sqrt(ratio) * student * (max(sd / peak.sd, 1) if is_same_mode else 1))
