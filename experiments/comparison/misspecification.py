"""Whether θ's robust variance shows that a posterior is too narrow because the model is wrong."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import chdtri, ndtr

from bvmzoo.models import student_factor
from bvmzoo.models.records import Gaussian


class RobustSpread(NamedTuple):
    """One component's robust sd, the degrees of freedom of its variance, and the model's own sd."""

    sd: float
    freedom: float
    model_sd: float

    def exceeds(self, other_sd: float, tolerance: float) -> bool:
        """Whether it is above another sd by more than the tolerance allows, and by more than its own noise."""
        by_chance = 1.0
        if np.isfinite(self.freedom):
            by_chance = float(student_factor(self.freedom)) * np.sqrt(
                chdtri(self.freedom, 0.025) / self.freedom
            )
        return bool(self.sd > max(by_chance, tolerated_ratio(tolerance)) * other_sd)

    def blames_model(self, posterior_sd: float, tolerance: float) -> bool:
        """Whether it exceeds the model's sd too. If not, a narrow posterior is the prior's doing."""
        return self.exceeds(posterior_sd, tolerance) and self.exceeds(self.model_sd, tolerance)


def robust_spreads(gaussian: Gaussian) -> list[RobustSpread]:
    """The record of each component."""
    # A prior narrows the jackknife more than the posterior, so there only the model can be to blame.
    model_sd = 0.0 if gaussian.form == "jackknife" else np.ravel(gaussian.sd)
    columns = np.broadcast_arrays(np.ravel(gaussian.robust_sd), gaussian.robust_freedom, model_sd)
    return [RobustSpread(*map(float, row)) for row in zip(*columns, strict=True)]


@cache
def tolerated_ratio(tolerance: float) -> float:
    """The ratio of sds at which two normal laws with one centre are that far apart in total variation."""

    def distance(log_ratio: float) -> float:
        crossing = np.sqrt(2 * log_ratio / -np.expm1(-2 * log_ratio))
        return 2 * (ndtr(crossing) - ndtr(crossing * np.exp(-log_ratio)))

    return float(np.exp(brentq(lambda log_ratio: distance(log_ratio) - tolerance, 1e-300, 50)))
