"""An estimate of θ̂'s covariance that does not trust the model, and its small-sample correction."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit


class RobustVariance(NamedTuple):
    """An estimated covariance, with the degrees of freedom of each component's variance."""

    covariance: np.ndarray
    freedom: np.ndarray

    @property
    def corrected(self) -> np.ndarray:
        """The covariance whose normal 95% intervals are as wide as Student's."""
        factor = student_factor(self.freedom)
        return self.covariance * np.outer(factor, factor)


def student_factor(freedom: np.ndarray | float) -> np.ndarray:
    """t(0.975)/1.96."""
    return stdtrit(freedom, 0.975) / ndtri(0.975)
