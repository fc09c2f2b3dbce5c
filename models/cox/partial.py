"""Cox's partial likelihood with Efron's rule for ties: the plug-in estimate, and its score against time."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy.special import digamma, gammaln, polygamma

from bvmzoo.models import checks
from bvmzoo.models._core import convergence
from bvmzoo.models.cox.inputs import ROW_VARIABLES
from bvmzoo.models.cox.ties import frequencies


class Estimate(NamedTuple):
    """The maximiser, its covariance, and which of its components run off to infinity."""

    theta: np.ndarray
    covariance: np.ndarray
    infinite: np.ndarray


class _Efron(NamedTuple):
    """Sums over the m events of a tie, of which the k-th sees the risk set shrunk by 1/rₖ = 1 − share × k/m."""

    log: np.ndarray
    """Σ log rₖ."""
    excess: np.ndarray
    """Σ (rₖ − 1)."""
    squares: np.ndarray
    """Σ (rₖ − 1)²."""

    @classmethod
    def of(cls, m: np.ndarray, share: np.ndarray) -> "_Efron":
        """In closed form, since a life table's tie can hold millions. `share` is the tie's part of the risk."""
        step = np.minimum(share, 1) / m
        linear, quadratic = step * m * (m - 1) / 2, step**2 * m * (m - 1) * (2 * m - 1) / 6
        sums = cls(log=linear + quadratic / 2, excess=linear + quadratic, squares=quadratic)
        # For a small share that series is exact to 1e-12, and the special functions would cancel.
        large = (share > 1e-4) & (m > 1)
        m, a = m[large], 1 / step[large]
        plain = a * (digamma(a + 1) - digamma(a - m + 1))
        sums.log[large] = m * np.log(a) - gammaln(a + 1) + gammaln(a - m + 1)
        sums.excess[large] = plain - m
        sums.squares[large] = a**2 * (polygamma(1, a - m + 1) - polygamma(1, a + 1)) - 2 * plain + m
        return sums


class PartialLikelihood:
    """The risk sets of a data set. θ is in units of each covariate's standard deviation, `spread`.

    Attributes:
        times: The time of each tie. A tie is all the events of one stratum at one time, be it only one.
        counts: The number of its events.
        masses: Their total weight.
    """

    def __init__(self, data: xr.Dataset) -> None:
        time, event, z, entry, weight, offset, stratum = checks.variables(data, ROW_VARIABLES, "cox").values()
        order = np.lexsort((time, stratum))
        time, entry, stratum = time[order], entry[order], stratum[order].astype(np.int64)
        self.spread = z.std(axis=0)
        self.z = np.ascontiguousarray(((z - z.mean(axis=0)) / self.spread)[order].T)
        self.weight, self.offset, self.events = weight[order], offset[order], np.flatnonzero(event[order])
        # Ties are numbered through all strata. A row is at risk at those from `first` up to `last`.
        distinct = np.unique(time[self.events])
        base = stratum * (len(distinct) + 1)
        exits = base + np.searchsorted(distinct, time, side="right")
        entries = base + np.searchsorted(distinct, entry, side="right") * (entry > 0)
        keys, start, self.tie = np.unique(exits[self.events], return_index=True, return_inverse=True)
        self.first, self.last = np.searchsorted(keys, [entries, exits], side="right")
        self.times = time[self.events[start]]
        self.counts = self._in_tie(frequencies(self.weight))
        self.masses = self._in_tie(self.weight)
        self.event_sums = self._each_covariate(self._in_tie, self.weight)

    def _in_tie(self, values: np.ndarray) -> np.ndarray:
        """The sum over each tie's events."""
        return np.bincount(self.tie, values[self.events])

    def _at_risk(self, values: np.ndarray) -> np.ndarray:
        """The sum over each tie's risk set."""
        leaving = np.bincount(self.last, values, len(self.times) + 1)
        if self.first.any():
            leaving -= np.bincount(self.first, values, len(self.times) + 1)
        return np.cumsum(leaving[:0:-1])[::-1]

    def _each_covariate(self, total: Callable[[np.ndarray], np.ndarray], weight: np.ndarray) -> np.ndarray:
        """A total of weight × z, as (covariate, tie)."""
        return np.reshape([total(weight * row) for row in self.z], (len(self.z), len(self.times)))

    def terms(
        self, theta: np.ndarray, *factors: np.ndarray | float
    ) -> tuple[float, np.ndarray, list[np.ndarray]]:
        """The log partial likelihood, each tie's Schoenfeld residual, and the information under each factor.

        A factor gives each tie's term a weight, and 1 gives the usual information.
        """
        eta = theta @ self.z + self.offset
        eta -= eta.max()
        risk = self.weight * np.exp(eta)
        size, own_size = self._at_risk(risk), np.maximum(self._in_tie(risk), 1e-300)
        efron, each = _Efron.of(self.counts, own_size / size), self.masses / self.counts
        # The k-th event of a tie sees the covariates' mean at mean + (rₖ − 1) × gap.
        mean = self._each_covariate(self._at_risk, risk) / size
        tied = np.flatnonzero(self.counts > 1)
        gap = mean[:, tied]
        if len(tied):
            gap -= self._each_covariate(self._in_tie, risk)[:, tied] / own_size[tied]
        informations = []
        for factor in factors:
            mass, excess = factor * self.masses, factor * each * efron.excess
            cumulative = np.append(0, np.cumsum((mass + excess) / size))
            exposure = cumulative[self.last] - cumulative[self.first]
            exposure[self.events] -= (excess / own_size)[self.tie]
            mixed = mean[:, tied] * excess[tied] @ gap.T
            of_means = (
                mean * mass @ mean.T + mixed + mixed.T + gap * (factor * each * efron.squares)[tied] @ gap.T
            )
            informations.append(self.z * (risk * exposure) @ self.z.T - of_means)
        value = self.weight[self.events] @ eta[self.events] - self.masses @ np.log(size) + each @ efron.log
        residuals = self.event_sums - self.masses * mean
        residuals[:, tied] -= (each * efron.excess)[tied] * gap
        return value, residuals, informations

    def maximise(self) -> Estimate:
        """Newton's method with halving. A component is infinite if it keeps moving once the likelihood is flat."""
        theta = np.zeros(len(self.z))
        value, residuals, (information,) = self.terms(theta, 1.0)
        ridge = 1e-13 * self.masses.sum() * np.eye(len(theta))
        for _ in range(60):
            score = residuals.sum(axis=1)
            covariance = np.linalg.inv(information + ridge)
            step = covariance @ score
            if score @ step < 1e-7:
                break
            for length in 0.5 ** np.arange(30) * min(1, 5 / np.abs(step).max()):
                with np.errstate(all="ignore"):
                    trial = self.terms(theta + length * step, 1.0)
                if np.isfinite(trial[0]) and trial[0] >= value - 1e-12 * abs(value):
                    theta, (value, residuals, (information,)) = theta + length * step, trial
                    break
            else:
                break
        else:
            convergence.warn_unconverged("the partial likelihood's maximum")
        infinite = (np.abs(step) > 0.01) | (np.diag(covariance) > 1e6)
        theta = theta + step * ~infinite
        if not infinite.any():
            covariance = np.linalg.inv(self.terms(theta, 1.0)[2][0])
        return Estimate(theta, covariance, infinite)
