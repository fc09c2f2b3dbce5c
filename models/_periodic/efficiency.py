"""Efficient Gaussians for a periodic curve with Gaussian noise, on any design."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from bvmzoo.models._approx import scan
from bvmzoo.models._approx.conjugate import pooled
from bvmzoo.models._approx.influence import Form, Influence
from bvmzoo.models._inputs import alerts
from bvmzoo.models._periodic.curves import Harmonics, Signal
from bvmzoo.models._periodic.fourier import Truth
from bvmzoo.models._periodic.kernels import inner_products, series, trig_sums
from bvmzoo.models._truths import functions

_MAX_FREQUENCY = 128


def _limit(signal: Signal) -> int:
    """The highest frequency that least squares can afford."""
    count = sum(len(curve.t) for curve in signal.curves)
    return max(min(_MAX_FREQUENCY, count // (3 if signal.even else 5), signal.curves[-1].resolution()), 1)


def _regress(
    signal: Signal, theta: float, highest: int, gains: Sequence[float], targets: Sequence[np.ndarray]
) -> functions.Function:
    """The series, with a constant, that fits each curve's target best. A curve's weights are times its gain."""
    terms = Harmonics(np.append(0, Harmonics.up_to(highest, even=signal.even).slots))
    gram, cross = 0, 0
    for curve, gain, target in zip(signal.curves, gains, targets, strict=True):
        own = np.ascontiguousarray(curve.sums(np.array([theta]), 2 * highest)[:, 0])
        gram = gram + gain * inner_products(own, terms.frequency, terms.amplitude)[0]
        cross = (
            cross
            + terms.project(trig_sums(curve.phase(theta), (gain * curve.weight * target)[None], highest))[0]
        )
    full = np.zeros(2 * highest + 1)
    full[terms.slots] = cho_solve(cho_factor(gram + 1e-11 * np.max(gram) * np.eye(len(terms.slots))), cross)
    return partial(series, full=full)


def _influence(
    form: Form,
    signal: Signal,
    theta: float,
    function: functions.Function,
    highest: int,
    gains: Sequence[float],
) -> Influence:
    """A point's efficient score is r e, where r is the residual of ∂mean/∂θ on the basis and e the noise."""
    phases = [curve.phase(theta) for curve in signal.curves]
    slopes = [
        functions.slope(function, phase) * curve.rate(theta) if curve.moves else 0 * phase
        for curve, phase in zip(signal.curves, phases, strict=True)
    ]
    explained = _regress(signal, theta, highest, gains, slopes)
    scores, information = [], 0.0
    for curve, gain, phase, slope in zip(signal.curves, gains, phases, slopes, strict=True):
        residual = slope - explained(phase)
        scores.append(gain * curve.weight * residual * (curve.y - function(phase)))
        information += gain * curve.weight @ residual**2
    variance = 1 / information if information > 0 else np.nan
    return Influence.from_scores(form, at=theta, scores=np.concatenate(scores), covariance=variance)


def influence(signal: Signal, truth: Truth | None) -> Influence:
    """At the truth, or else at the least-squares estimate. It is NaN if the curve has no slope."""
    if truth is None:
        found = least_squares(signal).influence
        return replace(found, centre=signal.wrap(np.ravel(found.centre)[0]))
    # The basis is rich enough to hold all but 0.1% of ‖f₀′‖².
    function = partial(functions.values, truth.function)
    energy = np.cumsum(np.abs(np.fft.rfft(function(np.arange(2048) / 2048)) * np.arange(1025)) ** 2)
    highest = max(
        int(np.searchsorted(energy, 0.999 * energy[-1])), round(len(signal.curves[-1].t) ** (1 / 3))
    )
    gains = [1.0] * len(signal.curves)
    return _influence("oracle", signal, truth.theta, function, min(highest, _limit(signal)), gains)


def _criteria(signal: Signal, highest: int, gains: Sequence[float], thetas: np.ndarray) -> np.ndarray:
    """−BIC/2 at each θ for each number of frequencies, from one Cholesky factor per θ."""
    terms, results = Harmonics.up_to(highest, even=signal.even), []
    count, each = sum(len(curve.t) for curve in signal.curves), 1 if signal.even else 2
    for some in scan.in_batches(thetas, values_each=len(terms.slots) ** 2):
        grams = [
            curve.grams(some if curve.moves else some[:1], terms, signal.curves[0].mean)
            for curve in signal.curves
        ]
        gram = pooled(grams, gains)
        (_, xr, rr), ridge = gram, 1e-9 * gram.rr[0, 0, 0] * np.eye(len(terms.slots))
        whole = np.block(
            [
                [rr[:, :1, :1], xr[..., :1].mT, rr[:, :1, 1:]],
                [xr[..., :1], gram.dense() + ridge, xr[..., 1:]],
                [rr[:, 1:, :1], xr[..., 1:].mT, 2 * rr[:, 1:, 1:]],
            ]
        )
        misfit = rr[:, 1:, 1] - np.cumsum(np.linalg.cholesky(whole)[:, -1, :-1] ** 2, axis=1)[:, each::each]
        fit = misfit if signal.known_noise else count * np.log(np.maximum(misfit, 1e-14 * rr[:, 1:, 1]))
        results.append(-0.5 * (fit + each * np.arange(1, highest + 1) * np.log(count)))
    return np.concatenate(results)


def _search(signal: Signal, highest: int, gains: Sequence[float]) -> tuple[float, int]:
    """The θ and the number of frequencies with the best BIC. Of exact aliases, the longest period wins."""
    low, high = signal.window
    margin = signal.circular * (high - low) / 16

    def best(thetas: np.ndarray) -> np.ndarray:
        return _criteria(signal, highest, gains, thetas).max(axis=1) + (
            0 if signal.circular else np.log(thetas)
        )

    points = signal.curves[-1].scan_points(low - margin, high + margin, highest)
    theta = scan.tabulate(best, points, scan.Accuracy(tolerance=0.05, depth=1.0)).peak().loc
    if not signal.circular:
        # Every multiple of a period fits too, so one is kept only if it wins by 10 in BIC.
        fractions = theta / np.arange(1, min(theta / low, highest) + 1e-9)
        scores = best(fractions)
        theta = fractions[scores > scores[0] - 5][-1]
    return theta, int(_criteria(signal, highest, gains, np.array([theta])).argmax()) + 1


class LeastSquares(NamedTuple):
    """θ̂, the fitted function of the phase, and each point's pull on θ̂."""

    theta: float
    function: functions.Function
    influence: Influence


def least_squares(signal: Signal) -> LeastSquares:
    """Least squares over θ and K frequencies, with K chosen by BIC. The variance is the θθ entry of (J′J)⁻¹."""
    limit, count = _limit(signal), sum(len(curve.t) for curve in signal.curves)
    highest, gains = min(max(8, 2 * signal.clear_frequency(limit)), limit), [1.0] * len(signal.curves)
    reweigh = len(gains) > 1 and not signal.known_noise
    while True:
        theta, chosen = _search(signal, highest, gains)
        kept = 1 - (2 + chosen * (1 if signal.even else 2)) / count
        for _ in range(20):
            function = _regress(signal, theta, chosen, gains, [curve.y for curve in signal.curves])
            if not signal.known_noise:
                misfits = [x.weight @ (x.y - function(x.phase(theta))) ** 2 / len(x.y) for x in signal.curves]
                gains = [
                    kept / max(misfit, 1e-20 * x.y.var())
                    for misfit, x in zip(misfits, signal.curves, strict=True)
                ]
            found = _influence("plug-in", signal, theta, function, chosen, gains)
            step, variance = found.pulls.sum(), np.ravel(found.covariance)[0]
            theta += float(np.clip(step, -np.sqrt(variance), np.sqrt(variance))) if variance > 0 else 0.0
            if not step**2 > 1e-6 * variance:
                break
        if reweigh:
            reweigh = False
        elif 2 * chosen > highest and highest < limit:
            highest = min(2 * highest, limit)
        else:
            if step**2 > 0.25 * variance:
                alerts.warn_unconverged("the least-squares estimate")
            return LeastSquares(
                theta, function, found if np.isnan(variance) else replace(found, centre=theta)
            )
