"""The log-likelihood of a density proportional to exp(w), normalised on a grid."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from bvmzoo.models._core.laplace import Quadratic
from bvmzoo.models._core.vector import dot, exp, jit

_EMPTY = np.zeros(0)


class Logistic(NamedTuple):
    """statistic′x − n log Σ width × exp(design x), where `statistic` sums the design over the sample."""

    statistic: np.ndarray
    n: int
    design: np.ndarray
    log_widths: np.ndarray

    def values(self, x: np.ndarray) -> np.ndarray:
        """The log-likelihood of each row of x."""
        logs = x @ self.design.T + self.log_widths
        top = logs.max(axis=1)
        return np.vecdot(self.statistic, x) - self.n * (top + np.log(np.exp(logs - top[:, None]).sum(axis=1)))

    def derivatives(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradient and minus the Hessian for each row of x."""
        mass = softmax(x @ self.design.T + self.log_widths, axis=1)
        mean = mass @ self.design
        centred = (self.design - mean[:, None]) * np.sqrt(self.n * mass)[..., None]
        return self.statistic - self.n * mean, centred.mT @ centred

    def value(self, theta: np.ndarray, x: np.ndarray) -> float:
        return self.values(x).item()

    def expand(self, theta: np.ndarray, x: np.ndarray) -> Quadratic:
        gradient, hessian = self.derivatives(x)
        return Quadratic(self.value(theta, x), _EMPTY, gradient, np.eye(0), np.zeros((*x.shape, 0)), hessian)


@jit
def logistic_log_likelihood(
    w: np.ndarray, counts: np.ndarray, log_widths: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """counts′w − n log Σ width × exp(w), and its gradient in w."""
    top, n, mass = -np.inf, 0.0, np.empty(len(w))
    for i in range(len(w)):
        top, n = max(top, w[i] + log_widths[i]), n + counts[i]
    total = 0.0
    for i in range(len(w)):
        mass[i] = exp(w[i] + log_widths[i] - top)
        total += mass[i]
    return np.asarray(dot(counts, w) - n * (top + np.log(total))), counts - n / total * mass
