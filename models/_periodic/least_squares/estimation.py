"""The least-squares estimate of θ, with the number of frequencies chosen by BIC."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bvmzoo.models._approx import scan
from bvmzoo.models._approx.conjugate import Gram, pooled, side_by_side
from bvmzoo.models._approx.scan import Window
from bvmzoo.models._periodic.curves import Harmonics
from bvmzoo.models._periodic.least_squares.linearised import Basis, Estimate
from bvmzoo.models._periodic.signal import Signal

_MAX_FREQUENCY = 128
_MOST_STEPS = 20
# A search near a given θ moves no point's phase by more than this.
_NEARBY_PHASE = 0.1


def frequency_limit(signal: Signal) -> int:
    """The highest frequency that least squares can afford."""
    affordable = signal.n_points // (3 if signal.even else 5)
    return max(min(_MAX_FREQUENCY, affordable, signal.curves[-1].resolution()), 1)


def _misfits(gram: Gram) -> np.ndarray:
    """The inner products of the residuals, as (θ, number of terms, values, values), from one Cholesky factor per θ.

    The first half of R's columns are constants, and the second half are values.
    """
    (_, xr, rr), half = gram, gram.rr.shape[-1] // 2
    ridge = 1e-9 * rr[0, 0, 0] * np.eye(xr.shape[1])
    constants, values = slice(half), slice(half, None)
    whole = np.block(
        [
            [rr[:, constants, constants], xr[..., constants].mT, rr[:, constants, values]],
            [xr[..., constants], gram.dense() + ridge, xr[..., values]],
            [rr[:, values, constants], xr[..., values].mT, 2 * rr[:, values, values]],
        ]
    )
    parts = np.linalg.cholesky(whole)[:, -half:, :-half].mT
    explained = np.cumsum(parts[..., None] * parts[..., None, :], axis=1)
    return rr[:, None, values, values] - explained[:, half:]


def _deviances(signal: Signal, grams: Sequence[Gram], gains: Sequence[float]) -> np.ndarray:
    """−2 log-likelihood, as (θ, number of terms), with all that is unknown at its best."""
    count = signal.n_points
    gram = pooled(side_by_side(*grams) if signal.is_rescaled else grams, gains)
    misfits, least = _misfits(gram), 1e-14 * gram.rr[:, -1:, -1]
    if not signal.is_rescaled:
        misfit = misfits[..., 0, 0]
        return count * np.log(np.maximum(misfit, least)) if signal.learns_noise else misfit
    # The last curve's values are multiplied by u, whose best value solves a quadratic.
    zz, zy, yy = (
        np.maximum(misfits[..., 0, 0], least),
        misfits[..., 0, 1],
        np.maximum(misfits[..., 1, 1], least),
    )
    n_y, n_z = (len(curve.t) for curve in signal.curves)
    linear = (n_y - n_z) * zy
    u = (np.sqrt(linear**2 + 4 * n_y * n_z * zz * yy) - linear) / (2 * n_y * zz)
    return count * np.log(np.maximum(yy + u * (2 * zy + u * zz), least)) - 2 * n_z * np.log(u)


def _criteria(signal: Signal, highest: int, gains: Sequence[float], thetas: np.ndarray) -> np.ndarray:
    """−BIC/2 at each θ for each number of frequencies."""
    terms, results = Harmonics.up_to(highest, even=signal.even), []
    each = 1 if signal.even else 2
    # The spectrum of serial noise is only estimated, so a frequency must stand out from it twice as far.
    penalty = each * np.log(signal.n_points) * (2 if any(curve.serial for curve in signal.curves) else 1)
    for some in scan.in_batches(thetas, values_each=len(terms.slots) ** 2):
        grams = [
            curve.grams(some if curve.moves else some[:1], terms, signal.curves[0].mean)
            for curve in signal.curves
        ]
        deviances = _deviances(signal, grams, gains)[:, each - 1 :: each]
        results.append(-0.5 * (deviances + penalty * np.arange(1, highest + 1)))
    return np.concatenate(results)


def best_frequency(signal: Signal, theta: float, *, highest: int, gains: Sequence[float]) -> int:
    """The number of frequencies, up to `highest`, with the best BIC at one θ."""
    return int(_criteria(signal, highest, gains, np.array([theta])).argmax()) + 1


def _search(signal: Signal, window: Window, highest: int, gains: Sequence[float]) -> float:
    """The θ with the best BIC. Of exact aliases, the longest period wins."""
    low, high = window
    margin = signal.circular * (high - low) / 16

    def best(thetas: np.ndarray) -> np.ndarray:
        return _criteria(signal, highest, gains, thetas).max(axis=1) + (
            0 if signal.circular else np.log(thetas)
        )

    points = signal.curves[-1].scan_points(low - margin, high + margin, highest)
    theta = scan.tabulate(best, points, scan.Accuracy(tolerance=0.05, depth=1.0)).peak().loc
    if signal.circular:
        return theta
    # Every multiple of a period fits too, so one is kept only if it wins by 10 in BIC.
    fractions = theta / np.arange(1, min(theta / low, highest) + 1e-9)
    scores = best(fractions)
    return fractions[scores > scores[0] - 5][-1]


def _nearby(signal: Signal, theta: float) -> Window:
    reach = _NEARBY_PHASE / np.abs(signal.curves[-1].rate(theta)).max()
    return theta - reach, theta + reach


def _rescaled(signal: Signal, *, level: float, amplitude: float) -> Signal:
    """The data, with the last curve's level lowered and its deviations from its mean divided by an amplitude."""
    first, last = signal.curves
    return signal._replace(
        curves=[first, replace(last, y=last.mean + (last.y - last.mean - level) / amplitude)]
    )


def _polished(basis: Basis, amplitude: float) -> Estimate:
    """Gauss–Newton steps from a θ that is close to the best."""
    for _ in range(_MOST_STEPS):
        found = Estimate(basis=basis, function=basis.fit(basis.signal.values), amplitude=amplitude)
        if basis.signal.learns_noise:
            found = found.with_own_noise(n_fitted=found.n_parameters)
        if not found.variance > 0:
            return found
        sd, (step, *rescaling) = np.sqrt(found.variance), found.step
        basis = replace(found.basis, theta=basis.theta + float(np.clip(step, -sd, sd)))
        if rescaling:
            level, factor = rescaling[0], float(np.clip(1 + rescaling[1], 0.5, 2))
            basis = replace(basis, signal=_rescaled(basis.signal, level=level, amplitude=factor))
            amplitude *= factor
        if found.is_at_rest:
            break
    return found if abs(step) < 0.5 * sd else replace(found, converged=False)


def estimate(signal: Signal, *, near: float | None = None) -> Estimate:
    """Least squares over θ and K frequencies, with K chosen by BIC. θ is sought `near` a value, or in all its range."""
    limit = frequency_limit(signal)
    highest = min(max(8, 2 * signal.clear_frequency(limit)), limit)
    window = signal.window if near is None else _nearby(signal, near)
    gains: Sequence[float] = [1.0] * len(signal.curves)
    amplitude = 1.0
    if signal.is_rescaled:
        first, last = signal.curves
        amplitude = last.spread / first.spread
        signal = _rescaled(signal, level=last.mean - first.mean, amplitude=amplitude)
        gains = [1 / curve.weight.mean() for curve in signal.curves]
    reweigh = len(gains) > 1 and signal.learns_noise
    while True:
        theta = _search(signal, window, highest, gains)
        chosen = best_frequency(signal, theta, highest=highest, gains=gains)
        found = _polished(Basis(signal=signal, theta=theta, highest=chosen, gains=gains), amplitude)
        signal, gains, amplitude = found.basis.signal, found.basis.gains, found.amplitude
        if reweigh:
            reweigh = False
        elif 2 * chosen > highest and highest < limit:
            highest = min(2 * highest, limit)
        else:
            return found
