"""The log-likelihood of a density proportional to exp(w), normalised on a grid."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import block_diag
from scipy.special import softmax

from bvmzoo.models._approx.quadratic import Quadratic


def _log_sum_exp(logs: np.ndarray) -> np.ndarray:
    top = logs.max(axis=-1)
    return top + np.log(np.exp(logs - top[..., None]).sum(axis=-1))


class Intervals(NamedTuple):
    """Σ count × log Σ weight × exp(design x): rounded values, each with exp(w) averaged over nodes in its interval.

    Attributes:
        counts: The number of values in each interval.
        design: The design at the nodes, as (row of x, interval, node, term).
        log_weights: The nodes' weights, as (row of x, interval, node).
    """

    counts: np.ndarray
    design: np.ndarray
    log_weights: np.ndarray

    def _logs(self, x: np.ndarray) -> np.ndarray:
        return (self.design @ x[:, None, :, None])[..., 0] + self.log_weights

    def values(self, x: np.ndarray) -> np.ndarray:
        """Its value for each row of x."""
        return _log_sum_exp(self._logs(x)) @ self.counts

    def derivatives(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Its gradient and its Hessian, which is the information that rounding loses."""
        shares = softmax(self._logs(x), axis=-1)
        means = shares[:, :, None] @ self.design
        centred = (self.design - means) * np.sqrt(self.counts[:, None] * shares)[..., None]
        centred = centred.reshape(len(x), -1, x.shape[1])
        return self.counts @ means[:, :, 0], centred.mT @ centred


class Logistic(NamedTuple):
    """statistic′x − n log Σ width × exp(design x), where `statistic` sums the design over the exact values.

    Rounded values count in n too, and add their `intervals`.
    """

    statistic: np.ndarray
    n: float
    design: np.ndarray
    log_widths: np.ndarray
    intervals: Intervals | None = None

    def for_rows(self, rows: np.ndarray) -> Self:
        """The likelihood of some rows of x, where each has a `statistic` of its own."""
        some = self.intervals and self.intervals._replace(
            design=self.intervals.design[rows], log_weights=self.intervals.log_weights[rows]
        )
        return self._replace(statistic=self.statistic[rows], intervals=some)

    def values(self, x: np.ndarray) -> np.ndarray:
        """The log-likelihood of each row of x."""
        exact = np.vecdot(self.statistic, x) - self.n * _log_sum_exp(x @ self.design.T + self.log_widths)
        return exact if self.intervals is None else exact + self.intervals.values(x)

    def derivatives(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradient and minus the Hessian for each row of x."""
        mass = softmax(x @ self.design.T + self.log_widths, axis=1)
        mean = mass @ self.design
        centred = (self.design - mean[:, None]) * np.sqrt(self.n * mass)[..., None]
        gradient, information = self.statistic - self.n * mean, centred.mT @ centred
        if self.intervals is None:
            return gradient, information
        pull, lost = self.intervals.derivatives(x)
        # With rounding the log-likelihood need not be concave, and Newton's method needs it to look so.
        values, vectors = np.linalg.eigh(information - lost)
        return gradient + pull, vectors * np.abs(values)[:, None] @ vectors.mT


class Factors(NamedTuple):
    """A `Likelihood` that is a product of logistic ones, with a factor for each block."""

    factors: list[Logistic]

    def value(self, coefs: Sequence[np.ndarray]) -> float:
        return sum(own.values(coef[None]).item() for own, coef in zip(self.factors, coefs, strict=True))

    def expand(self, coefs: Sequence[np.ndarray]) -> Quadratic:
        found = [own.derivatives(coef[None]) for own, coef in zip(self.factors, coefs, strict=True)]
        gradient = np.concatenate([gradient[0] for gradient, _ in found])
        information = block_diag(*(information[0] for _, information in found))
        return Quadratic.ungrouped(self.value(coefs), gradient, information)
