"""Cox's partial likelihood with Efron's rule for ties: the plug-in estimate, and its score against time."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy.linalg import eigh
from scipy.special import digamma, gammaln, polygamma

from bvmzoo.models._approx import newton
from bvmzoo.models._approx.influence import Influence
from bvmzoo.models._inputs import alerts
from bvmzoo.models._robust.sandwich import sandwich
from bvmzoo.models._robust.units import Units
from bvmzoo.models.cox.inputs import SurvivalRows
from bvmzoo.models.records import Form


class Estimate(NamedTuple):
    """The maximiser, and which of its components run off to infinity."""

    theta: np.ndarray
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
    def of(cls, m: np.ndarray, share: np.ndarray) -> _Efron:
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


class _Risk(NamedTuple):
    """The risk sets at one θ.

    Attributes:
        value: The log partial likelihood.
        rows: Each row's weight times its relative risk.
        at_risk: Their sum over each tie's risk set.
        in_tie: Their sum over its events.
        efron: Its sums of Efron's rule.
    """

    value: float
    rows: np.ndarray
    at_risk: np.ndarray
    in_tie: np.ndarray
    efron: _Efron


class Derivatives(NamedTuple):
    """The partial likelihood's derivatives at one θ. The k-th event of a tie sees mean + (rₖ − 1) × gap.

    Attributes:
        risk: The risk sets.
        mean: The covariates' mean over each risk set, as (covariate, tie).
        gap: That mean less the one over the tie's events, for the ties that have several.
        residuals: Each tie's Schoenfeld residual, as (covariate, tie).
    """

    risk: _Risk
    mean: np.ndarray
    gap: np.ndarray
    residuals: np.ndarray


class Scores(NamedTuple):
    """For each row in the data's order, and times its weight.

    Attributes:
        residuals: Its score residual ∫ (z − mean) dM, as (row, covariate).
        compensators: The part ∫ (z − mean) dΛ that is taken off in that.
        expected: Its expected number of events, ∫ dΛ.
    """

    residuals: np.ndarray
    compensators: np.ndarray
    expected: np.ndarray


class PartialLikelihood:
    """The risk sets of a data set. θ is in units of each covariate's standard deviation, `spread`.

    Attributes:
        times: The time of each tie. A tie is all the events of one stratum at one time, be it only one.
        counts: The number of its events.
        masses: Their total weight.
        units: How the rows were sampled.
    """

    def __init__(self, data: xr.Dataset) -> None:
        time, event, z, entry, weight, offset, stratum = SurvivalRows.of(data)
        self.units = Units.of(data)
        self.order = order = np.lexsort((time, stratum))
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
        self.counts = self._in_tie(self.units.copies[order])
        self.masses = self._in_tie(self.weight)
        self.tied = np.flatnonzero(self.counts > 1)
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

    def _risk(self, theta: np.ndarray) -> _Risk:
        eta = theta @ self.z + self.offset
        eta -= eta.max()
        rows = self.weight * np.exp(eta)
        at_risk = self._at_risk(rows)
        in_tie = np.maximum(self._in_tie(rows), 1e-300)
        efron = _Efron.of(self.counts, in_tie / at_risk)
        value = self.weight[self.events] @ eta[self.events] - self.masses @ np.log(at_risk)
        return _Risk(value + self.masses / self.counts @ efron.log, rows, at_risk, in_tie, efron)

    def derivatives(self, theta: np.ndarray) -> Derivatives:
        """What the score and the information at θ are made from."""
        risk = self._risk(theta)
        mean = self._each_covariate(self._at_risk, risk.rows) / risk.at_risk
        gap = mean[:, self.tied]
        if len(self.tied):
            gap -= self._each_covariate(self._in_tie, risk.rows)[:, self.tied] / risk.in_tie[self.tied]
        residuals = self.event_sums - self.masses * mean
        residuals[:, self.tied] -= (self.masses / self.counts * risk.efron.excess)[self.tied] * gap
        return Derivatives(risk, mean, gap, residuals)

    def _exposure(self, risk: _Risk, whole: np.ndarray, excess: np.ndarray) -> np.ndarray:
        """Each row's sum of `whole`/(risk at the tie) over its ties. An event has left for `excess` of its own."""
        cumulative = np.append(0, np.cumsum(whole / risk.at_risk))
        exposure = cumulative[self.last] - cumulative[self.first]
        exposure[self.events] -= (excess / risk.in_tie)[self.tie]
        return risk.rows * exposure

    def information(self, at: Derivatives, factor: np.ndarray | float = 1.0) -> np.ndarray:
        """The information, with each tie's term multiplied by a factor."""
        mass = factor * self.masses
        excess = mass / self.counts * at.risk.efron.excess
        squares = mass / self.counts * at.risk.efron.squares
        mixed = at.mean[:, self.tied] * excess[self.tied] @ at.gap.T
        of_means = at.mean * mass @ at.mean.T + mixed + mixed.T + at.gap * squares[self.tied] @ at.gap.T
        return self.z * self._exposure(at.risk, mass + excess, excess) @ self.z.T - of_means

    def scores(self, at: Derivatives, factor: np.ndarray | float = 1.0) -> Scores:
        """Each row's score, with each tie's term multiplied by a factor."""
        mass = factor * self.masses
        shift = at.risk.efron.excess / self.counts
        excess = mass * shift
        squares = mass / self.counts * at.risk.efron.squares
        expected = self._exposure(at.risk, mass + excess, excess)
        event_weight = self.weight[self.events] * (mass / self.masses)[self.tie]
        residuals, compensators = np.empty((2, *self.z.shape))
        for j, (z, mean, gap_of_tied) in enumerate(zip(self.z, at.mean, at.gap, strict=True)):
            gap = np.zeros_like(mean)
            gap[self.tied] = gap_of_tied
            seen = mean + shift * gap
            left = excess * mean + squares * gap
            compensators[j] = z * expected - self._exposure(at.risk, mass * seen + left, left)
            residuals[j] = -compensators[j]
            residuals[j, self.events] += event_weight * (z[self.events] - seen[self.tie])
        place = np.empty_like(self.order)
        place[self.order] = np.arange(len(place))
        return Scores(residuals.T[place], compensators.T[place], expected[place])

    def _step(self, theta: np.ndarray, _: np.ndarray) -> newton.Step[np.ndarray]:
        """Newton's step, no longer than 5 sd of a covariate, with the covariance as its state."""
        at = self.derivatives(theta)
        covariance = np.linalg.inv(self.information(at) + 1e-13 * self.masses.sum() * np.eye(len(theta)))
        score = at.residuals.sum(axis=1)
        direction = covariance @ score
        direction *= 5 / np.abs(direction).max(initial=5)
        return newton.Step(
            direction=direction,
            gain=score @ direction,
            height=at.risk.value,
            objective=lambda trial: self._risk(trial).value,
            is_last=score @ direction < 1e-7,
            state=covariance,
        )

    def maximise(self) -> Estimate:
        """A component is infinite if it keeps moving once the likelihood is flat."""
        theta, last = newton.maximise(self._step, np.zeros(len(self.z)), np.eye(0))
        if not last.gain < 1e-2:
            alerts.warn_unconverged("the partial likelihood's maximum")
        infinite = (np.abs(last.direction) > 0.01) | (np.diag(last.state) > 1e6)
        return Estimate(theta + last.direction * ~infinite, infinite)

    def influence(self) -> Influence:
        """The plug-in form, in the covariates' own units. A component that is infinite is NaN."""
        theta, infinite = self.maximise()
        return self._influence("plug-in", theta, infinite)

    def influence_at(self, theta: np.ndarray) -> Influence:
        """One Newton step from a true θ, which is in the covariates' own units."""
        found = self._influence("oracle", theta * self.spread, np.zeros(len(theta), dtype=bool))
        return replace(found, centre=theta + found.pulls.sum(axis=0))

    def _influence(self, form: Form, theta: np.ndarray, infinite: np.ndarray) -> Influence:
        at = self.derivatives(theta)
        ridge = 1e-13 * self.masses.sum() * np.eye(len(theta))
        information = self.information(at) + infinite.any() * ridge
        inverse = np.linalg.inv(information)
        units = np.where(infinite, np.nan, 1 / self.spread)
        scores = self.scores(at)
        pulls = scores.residuals @ (inverse * units)
        covariance = inverse * np.outer(units, units)

        # A row's information is taken to lie along its mean distance from the risk sets.
        roots = scores.compensators / np.sqrt(np.maximum(scores.expected, 1e-300))[:, None]
        roots = roots @ (_completion(roots.T @ roots + ridge, information + ridge) * self.spread)
        # The baseline takes up the mean of the clusters' residuals.
        absorbed = 0.0 if self.units.clusters is None else 1 / self.units.count
        robust = sandwich(
            pulls=pulls, roots=roots, covariance=covariance, units=self.units, absorbed=absorbed
        )
        return Influence(form=form, centre=theta * units, pulls=pulls, covariance=covariance, robust=robust)


def _completion(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """The matrix M with M′ part M = whole that changes least."""
    if not len(part):
        return part
    ratios, axes = eigh(whole, part)
    return axes * np.sqrt(np.abs(ratios)) @ axes.T @ part
