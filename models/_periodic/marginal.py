"""θ's marginal posterior. Given θ the model is linear and Gaussian, so f integrates out exactly."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.special import logsumexp

from bvmzoo.models._core import nuisance, scan
from bvmzoo.models._core import theta as theta_priors
from bvmzoo.models._core.laplace import prior_precision
from bvmzoo.models._core.nuisance import Hyperprior, Normal
from bvmzoo.models._core.part import Part, scanned
from bvmzoo.models._core.regression import Gram, Hyperparameters, Regression, data_priors
from bvmzoo.models._periodic import windows
from bvmzoo.models._periodic.curves import Signal, Terms
from bvmzoo.models.records import ExactPosterior
from bvmzoo.priors import Prior, Process

MAX_FREQUENCY, _MAX_IRREGULAR = 512, 128
_WEAK = 30.0
_SURVEY_ACCURACY = (0.002, 12.0)


def slots(size: int, *, even: bool) -> np.ndarray:
    """The slot of each coefficient of a series prior."""
    return 2 * np.arange(size) + 1 if even else np.arange(size)


@dataclass(frozen=True)
class Marginal:
    """The model at one basis size, with the hyperparameters' posterior `found` and a rough table of θ's."""

    signal: Signal
    process: Process
    hyper: Hyperprior
    regression: Regression
    log_prior: Callable[[np.ndarray], np.ndarray]
    size: int
    found: list[Normal]
    knots: np.ndarray
    values: np.ndarray
    theta: Any = None
    theta_sd: Any = None
    evidence: float = 0.0
    freedom: float = 0.0
    surveyed: Hyperparameters | None = None

    def grams(self, thetas: np.ndarray) -> list[Gram]:
        terms = Terms(slots(self.size, even=self.signal.even), self.process.sd(self.size))
        level = self.hyper.level and self.hyper.level.loc
        return [
            curve.grams(thetas if curve.moves else thetas[:1], terms, level)
            for curve in self.signal.by_length
        ]

    def _chunks(self, thetas: np.ndarray, nodes: int = 1) -> list[np.ndarray]:
        each = max((self.size + 64) ** 2, nodes)
        return np.array_split(thetas, min(1 + len(thetas) * each // 4_000_000, len(thetas)))

    def log_likelihood(self, thetas: np.ndarray) -> np.ndarray:
        """log p(y | θ) at the central hyperparameters."""
        logs = [self.regression.at_centre(self.grams(some), self.found) for some in self._chunks(thetas)]
        return np.concatenate(logs)

    def at_centre(self, thetas: np.ndarray) -> np.ndarray:
        """log p(y, θ) at the central hyperparameters."""
        return self.log_likelihood(thetas) + self.log_prior(thetas)

    def integrated(self, thetas: np.ndarray) -> np.ndarray:
        """log p(y, θ), with the hyperparameters integrated out."""
        axes = self.surveyed or Hyperparameters.around(self.found)
        chunks = self._chunks(thetas, nodes=math.prod(map(len, axes)))
        logs = [logsumexp(self.regression.on_grid(self.grams(some), axes), axis=0) for some in chunks]
        return np.concatenate(logs) + self.log_prior(thetas)

    @property
    def weak(self) -> bool:
        """Whether the whole window holds mass, so that no single θ can stand for it."""
        return bool(self.values.max() - np.median(self.values) < _WEAK and np.ptp(self.values) < 2 * _WEAK)

    def coarse(self, window: tuple[float, float]) -> np.ndarray:
        return self.signal.curves[-1].scan_points(
            *window, self.size if self.signal.even else max(self.size // 2, 1)
        )

    def refitted(self, window: tuple[float, float]) -> "Marginal":
        """Scan θ at the present hyperparameters, and then update them."""
        knots, values = scan.tabulate(self.at_centre, self.coarse(window), scan.ROUGH)
        theta, sd = scan.peak(knots, values, self.theta)
        at = np.array([theta])
        grams = self.grams(at)
        found, evidence = self.regression.search(grams, self.found)
        evidence += scan.log_integral(knots, values) - self.regression.at_centre(grams, self.found).item()
        freedom = self.regression.freedom(grams, found)
        return replace(
            self,
            found=found,
            knots=knots,
            values=values,
            theta=theta,
            theta_sd=sd,
            evidence=evidence,
            freedom=freedom,
        )

    def averaged(self, window: tuple[float, float]) -> "Marginal":
        """With the hyperparameters' posterior over all θ, where that at the best θ cannot stand for it."""
        if self.needs_survey:
            return self.resurveyed(window)
        if not self.weak:
            return self
        thetas = np.linspace(*window, 34)[1:-1]
        wide = [x._replace(sd=2 * x.sd) for x in self.found]
        return replace(self, found=self.regression.search(self.grams(np.append(thetas, self.theta)), wide)[0])

    @property
    def needs_survey(self) -> bool:
        """Few points fit almost exactly at some θ and loosely at most, so each θ has a noise of its own."""
        return self.regression.has_few_rows and any(x.sd for x in self.found)

    def resurveyed(self, window: tuple[float, float]) -> "Marginal":
        """Scan θ with the hyperparameters integrated over all of their range. This starts from the present table."""
        # The probes are too sparse for their weights to be known, so all get the same.
        probes = np.union1d(scan.quantiles(self.knots, self.values, 24), np.linspace(*window, 42)[1:-1])
        axes, _ = self.regression.survey(self.grams(probes), self.log_prior(probes))
        integrated = replace(self, surveyed=axes).integrated
        knots, values = scan.tabulate(integrated, self.coarse(window), _SURVEY_ACCURACY)
        typical = scan.quantiles(knots, values, 32)
        _, found = self.regression.survey(self.grams(typical), self.log_prior(typical) - integrated(typical))
        theta = np.array([knots[values.argmax()]])
        return replace(
            self,
            found=found,
            surveyed=axes,
            knots=knots,
            values=values,
            theta=theta.item(),
            # The highest of several broad modes is no guide to the basis size, so the ladder goes by the rest.
            theta_sd=np.inf,
            evidence=scan.log_integral(knots, values),
            freedom=self.regression.freedom(self.grams(theta), found),
        )

    def table(self, window: tuple[float, float], *, exact: bool) -> tuple[np.ndarray, np.ndarray]:
        """θ's log marginal on fine knots. Unless `exact` or the signal is weak, at the central hyperparameters."""
        if self.surveyed:
            return self.knots, self.values
        inside = (self.knots > window[0]) & (self.knots < window[1])
        start = (
            np.unique([*window, *self.knots[inside]])
            if inside.all() or not self.signal.circular
            else self.coarse(window)
        )
        start = start[np.append(True, np.diff(start) > 1e-13 * np.abs(start).max())]
        knots, values = scan.tabulate(self.at_centre, start, scan.FINE)
        if not any(x.sd for x in self.found) or not (exact or self.weak):
            return knots, values
        # Integrating only fattens the tails, as from a normal law to Student's, so this bound is safe.
        count = sum(self.regression.counts) + 4
        near = count / 2 * np.log1p(2 * (values.max() - values) / count) < _WEAK
        # What integrating adds is smooth along the knots, so it is computed at one in six and interpolated.
        index = np.flatnonzero(near)
        ends = index[np.diff(index, prepend=-2) > 1], index[np.diff(index, append=len(knots) + 1) > 1]
        chosen = np.unique(np.concatenate([index[::6], *ends]))
        added = np.nan_to_num(self.integrated(knots[chosen]) - values[chosen], neginf=0)
        better = values[near] + PchipInterpolator(knots[chosen], added)(knots[near])
        values = np.minimum(values - values.max() + better.max(), better.max() - _WEAK)
        values[near] = better
        return knots, values

    def part(self, window: tuple[float, float]) -> Part:
        """The whitening."""
        ridge = prior_precision(self.hyper, self.found[0].loc, self.size)

        def conditional(thetas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            hessian, natural = self.regression.information(self.grams(thetas), self.found)
            if (hessian == hessian[0]).all():
                return hessian, np.linalg.solve(hessian[0] + np.diag(ridge), natural.T).T
            return hessian, np.linalg.solve(hessian + np.diag(ridge), natural[..., None])[..., 0]

        frame = scanned(*self.table(window, exact=False), conditional, ridge)
        noise = self.regression.noise_posterior(self.found)
        return Part(
            self.process,
            self.hyper,
            self.found[0],
            self.evidence,
            *frame,
            noise if self.signal.by_length[0] is self.signal.curves[0] else noise[::-1],
        )


def solve(
    signal: Signal, prior: Prior | None, default: Process, theta_prior: Any
) -> tuple[list[Marginal], np.ndarray, tuple[float, float]]:
    """Each component of the prior at the basis size that suffices, their weights, and θ's range."""
    processes, weights = nuisance.components(prior, default, signal.n)
    nuisance.require_series(processes, even=signal.even)
    log_prior: Any = np.zeros_like
    window = signal.window
    if theta_prior is not None:
        log_prior, window = (
            theta_priors.log_density(theta_prior),
            theta_priors.window(theta_prior, window, signal.circular),
        )
    movable = signal.circular and theta_prior is None
    margin = movable * (window[1] - window[0]) / 16
    fits = [
        _climb(signal, process, log_prior, (window[0] - margin, window[1] + margin)) for process in processes
    ]
    best = max(fits, key=lambda fit: fit.evidence)
    if movable:
        window = _cut(best)
    fits = [fit.averaged(window) for fit in fits]
    if not movable:
        best = max(fits, key=lambda fit: fit.evidence)
        windows.warn_if_too_narrow(
            signal, window, (best.knots, best.values), best.log_likelihood, best.coarse
        )
    return fits, weights, window


def _climb(signal: Signal, process: Process, log_prior: Any, window: tuple[float, float]) -> Marginal:
    y, weight = (
        np.concatenate([getattr(curve, name) for curve in signal.curves]) for name in ("y", "weight")
    )
    scale, level, noise = data_priors(y, weight)
    hyper = nuisance.hyperprior(process, scale, level)
    counts, precision = [len(curve.y) for curve in signal.by_length], np.array([[hyper.level_precision]])
    regression = Regression(counts, hyper.scale, None if signal.known_noise else noise, precision)

    def rung(size: int, below: Marginal | None) -> Marginal:
        if below is not None:
            larger = replace(below, size=size)
            return larger.resurveyed(window) if larger.needs_survey else larger.refitted(window)
        fit = Marginal(
            signal, process, hyper, regression, log_prior, size, regression.first_guess(), y[:0], y[:0]
        )
        if fit.needs_survey:
            knots, values = scan.tabulate(fit.at_centre, fit.coarse(window), scan.ROUGH)
            return replace(fit, knots=knots, values=values).resurveyed(window)
        fit = fit.refitted(window)
        return replace(fit, theta=None).refitted(window) if any(x.sd for x in fit.found) else fit

    lowest = 1 if process.n_terms else signal.clear_frequency(_MAX_IRREGULAR)
    regular = (
        process.scale != "learn"
        and signal.circular
        and all(x.is_regular(MAX_FREQUENCY) for x in signal.curves)
    )
    top = MAX_FREQUENCY if regular or process.n_terms else _MAX_IRREGULAR
    frequencies = [k for k in 8 * 2 ** np.arange(7) if lowest <= k <= top]
    sizes = [int(k if signal.even else 2 * k + 1) for k in frequencies]
    return nuisance.climb(process, sizes, rung, resolution=4 * max(counts))


def _cut(fit: Marginal) -> tuple[float, float]:
    """The usual window, unless its ends hold mass. Then the circle is cut where the density is least."""
    (low, high), mode = fit.signal.window, fit.signal.wrap(fit.theta)
    if np.interp(low, fit.knots, fit.values) < fit.values.max() - 20 or np.ptp(fit.values) < 1:
        return low, high
    start = mode - (mode - fit.knots[fit.values.argmin()]) % (high - low)
    return start, start + high - low


def exact(signal: Signal, prior: Prior | None, default: Process, theta_prior: Any) -> ExactPosterior:
    """θ's posterior with f, the scale, the noise and the component all integrated out."""
    fits, weights, window = solve(signal, prior, default, theta_priors.checked(theta_prior))
    tables = [fit.table(window, exact=True) for fit in fits]
    knots = np.unique(np.concatenate([own for own, _ in tables]))
    logs = np.array([np.interp(knots, *table) for table in tables]) + np.log(weights)[:, None]
    shares = scan.mixture_weights(
        [fit.process for fit in fits], np.array([scan.log_integral(knots, row) for row in logs])
    )
    return ExactPosterior.of(knots, logsumexp(logs, axis=0), period=signal.theta_period, weights=shares)
