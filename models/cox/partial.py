"""Cox's partial likelihood with Efron's rule for ties: the plug-in estimate, and its score against time."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from bvmzoo.models._core import checks
from bvmzoo.models.cox.inputs import ROW_VARIABLES
from bvmzoo.models.cox.ties import merged


class Estimate(NamedTuple):
    """The maximiser, its covariance, and which of its components run off to infinity."""

    theta: np.ndarray
    covariance: np.ndarray
    infinite: np.ndarray


class PartialLikelihood:
    """The risk sets of a data set. θ is in units of each covariate's standard deviation, `spread`."""

    def __init__(self, data: xr.Dataset) -> None:
        time, event, z, entry, weight, offset, stratum = checks.variables(data, ROW_VARIABLES, "cox").values()
        time, entry = merged(time, entry) if entry.any() else (*merged(time), entry)
        order = np.lexsort((time, stratum))
        time, entry, stratum = time[order], entry[order], stratum[order].astype(np.int64)
        self.spread = z.std(axis=0)
        self.z = np.ascontiguousarray(((z - z.mean(axis=0)) / self.spread)[order].T)
        self.weight, self.offset, self.events = weight[order], offset[order], np.flatnonzero(event[order])
        # Event times are numbered through all strata. A row is at risk at those from `first` up to `last`.
        distinct = np.unique(time[self.events])
        base = stratum * (len(distinct) + 1)
        exits = base + np.searchsorted(distinct, time, side="right")
        keys, start, self.tie, counts = np.unique(exits[self.events], True, True, True)
        self.last = np.searchsorted(keys, exits, side="right")
        self.first = np.searchsorted(
            keys, base + np.searchsorted(distinct, entry, side="right") * (entry > 0), side="right"
        )
        self.fraction = (np.arange(len(self.events)) - start[self.tie]) / counts[self.tie]
        self.share = (np.bincount(self.tie, self.weight[self.events]) / counts)[self.tie]
        self.times, self.n_ties = time[self.events], len(keys)

    def _at_risk(self, values: np.ndarray) -> np.ndarray:
        """For each event, the sum over its risk set, less Efron's fraction of the sum over its ties."""
        leaving = np.bincount(self.last, values, self.n_ties + 1)
        if self.first.any():
            leaving -= np.bincount(self.first, values, self.n_ties + 1)
        total = np.cumsum(leaving[:0:-1])[::-1]
        return total[self.tie] - self.fraction * np.bincount(self.tie, values[self.events])[self.tie]

    def terms(
        self, theta: np.ndarray, *factors: np.ndarray | float
    ) -> tuple[float, np.ndarray, list[np.ndarray]]:
        """The log partial likelihood, each event's Schoenfeld residual, and the information under each factor.

        A factor gives each event's term a weight, and 1 gives the usual information.
        """
        eta = theta @ self.z + self.offset
        eta -= eta.max()
        risk, own = self.weight * np.exp(eta), self.weight[self.events]
        size = self._at_risk(risk)
        means = np.reshape([self._at_risk(risk * row) for row in self.z], (len(theta), len(size))) / size
        informations = []
        for factor in factors:
            jumps = factor * self.share / size
            cumulative = np.append(0, np.cumsum(np.bincount(self.tie, jumps)))
            exposure = cumulative[self.last] - cumulative[self.first]
            exposure[self.events] -= np.bincount(self.tie, jumps * self.fraction)[self.tie]
            informations.append(
                self.z * (risk * exposure) @ self.z.T - means * (factor * self.share) @ means.T
            )
        value = own @ eta[self.events] - self.share @ np.log(size)
        return value, own * self.z[:, self.events] - self.share * means, informations

    def maximise(self) -> Estimate:
        """Newton's method with halving. A component is infinite if it keeps moving once the likelihood is flat."""
        theta = np.zeros(len(self.z))
        value, residuals, (information,) = self.terms(theta, 1.0)
        ridge = 1e-13 * self.share.sum() * np.eye(len(theta))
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
        infinite = (np.abs(step) > 0.01) | (np.diag(covariance) > 1e6)
        theta = theta + step * ~infinite
        if not infinite.any():
            covariance = np.linalg.inv(self.terms(theta, 1.0)[2][0])
        return Estimate(theta, covariance, infinite)
