"""θ's marginal posterior. Given θ the model is linear and Gaussian, so f integrates out exactly."""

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
from bvmzoo.models._core.regression import Gram, Regression, data_priors
from bvmzoo.models._harmonic.curves import Signal, Terms
from bvmzoo.models.records import ExactPosterior
from bvmzoo.priors import Prior, Process

MAX_FREQUENCY, _MAX_IRREGULAR = 512, 128
_WEAK = 30.0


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

    def grams(self, thetas: np.ndarray) -> list[Gram]:
        terms = Terms(slots(self.size, even=self.signal.even), self.process.sd(self.size))
        level = self.hyper.level and self.hyper.level.loc
        return [
            curve.grams(thetas if curve.moves else thetas[:1], terms, level) for curve in self.signal.curves
        ]

    def _chunks(self, thetas: np.ndarray) -> list[np.ndarray]:
        return np.array_split(thetas, min(1 + len(thetas) * (self.size + 64) ** 2 // 4_000_000, len(thetas)))

    def at_centre(self, thetas: np.ndarray) -> np.ndarray:
        """log p(y, θ) at the central hyperparameters."""
        logs = [
            self.regression.at_centre(self.grams(some), self.found).log_density[0]
            for some in self._chunks(thetas)
        ]
        return np.concatenate(logs) + self.log_prior(thetas)

    def integrated(self, thetas: np.ndarray) -> np.ndarray:
        """log p(y, θ), with the hyperparameters integrated out."""
        logs = [
            self.regression.on_grid(self.grams(some), self.found)[1].log_density
            for some in self._chunks(thetas)
        ]
        return logsumexp(np.concatenate(logs, axis=1), axis=0) + self.log_prior(thetas)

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
        evidence += (
            scan.log_integral(knots, values) - self.regression.at_centre(grams, self.found).log_density.item()
        )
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
        """For a weak signal, the hyperparameters' posterior over all θ."""
        thetas = np.linspace(*window, 34)[1:-1]
        wide = [x._replace(sd=2 * x.sd) for x in self.found]
        return replace(self, found=self.regression.search(self.grams(np.append(thetas, self.theta)), wide)[0])

    def table(self, window: tuple[float, float], *, exact: bool) -> tuple[np.ndarray, np.ndarray]:
        """θ's log marginal on fine knots. Unless `exact` or the signal is weak, at the central hyperparameters."""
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
        return Part(
            self.process,
            self.hyper,
            self.found[0],
            self.evidence,
            *frame,
            self.regression.noise_posterior(self.found),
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
    if movable:
        window = _cut(max(fits, key=lambda fit: fit.evidence))
    return [fit.averaged(window) if fit.weak else fit for fit in fits], weights, window


def _climb(signal: Signal, process: Process, log_prior: Any, window: tuple[float, float]) -> Marginal:
    y, weight = (
        np.concatenate([getattr(curve, name) for curve in signal.curves]) for name in ("y", "weight")
    )
    scale, level, noise = data_priors(y, weight)
    hyper = nuisance.hyperprior(process, scale, level)
    counts, precision = [len(curve.y) for curve in signal.curves], np.array([[hyper.level_precision]])
    regression = Regression(counts, hyper.scale, None if signal.known_noise else noise, precision)

    def rung(size: int, below: Marginal | None) -> Marginal:
        if below is not None:
            return replace(below, size=size).refitted(window)
        fit = Marginal(
            signal, process, hyper, regression, log_prior, size, regression.first_guess(), y[:0], y[:0]
        )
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
    return nuisance.climb(process, [int(k if signal.even else 2 * k + 1) for k in frequencies], rung)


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
