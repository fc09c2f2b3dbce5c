"""Generalised least squares for θ and a Fourier series. Values at the points are one vector, curve after curve."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from bvmzoo.models._approx import scan
from bvmzoo.models._approx.conjugate import Gram, pooled, side_by_side
from bvmzoo.models._approx.scan import Window
from bvmzoo.models._periodic.curves import Curve, Harmonics, Signal
from bvmzoo.models._periodic.kernels import series, trig_sums
from bvmzoo.models._truths import functions

_MAX_FREQUENCY = 128
_MOST_STEPS = 20
# A search near a given θ moves no point's phase by more than this.
_NEARBY_PHASE = 0.1


def frequency_limit(signal: Signal) -> int:
    """The highest frequency that least squares can afford."""
    affordable = signal.n_points // (3 if signal.even else 5)
    return max(min(_MAX_FREQUENCY, affordable, signal.curves[-1].resolution()), 1)


@dataclass(frozen=True, eq=False, kw_only=True)
class Basis:
    """A constant and the terms up to the frequency `highest`, at one θ. A curve's weights are times its gain."""

    signal: Signal
    theta: float
    highest: int
    gains: Sequence[float]

    @cached_property
    def terms(self) -> Harmonics:
        return Harmonics(np.append(0, Harmonics.up_to(self.highest, even=self.signal.even).slots))

    @cached_property
    def phases(self) -> list[np.ndarray]:
        return [curve.phase(self.theta) for curve in self.signal.curves]

    def by_curve(self, values: np.ndarray) -> list[np.ndarray]:
        return np.split(values, np.cumsum([len(curve.t) for curve in self.signal.curves[:-1]], dtype=int))

    def _each(
        self, method: Callable[[Curve, np.ndarray], np.ndarray], values: np.ndarray, power: float
    ) -> np.ndarray:
        each = zip(self.signal.curves, self.gains, self.by_curve(values), strict=True)
        return np.concatenate([gain**power * method(curve, own) for curve, gain, own in each])

    def whitened(self, values: np.ndarray) -> np.ndarray:
        return self._each(Curve.whitened, values, power=0.5)

    def weighted(self, values: np.ndarray) -> np.ndarray:
        return self._each(Curve.weighted, values, power=1)

    def at_points(self, function: functions.Function) -> np.ndarray:
        return np.concatenate([function(phase) for phase in self.phases])

    def columns(self) -> Iterator[np.ndarray]:
        """Each term at the points, one at a time."""
        step = np.exp(2j * np.pi * np.concatenate(self.phases))
        wave = np.ones_like(step)
        yield wave.real
        for _ in range(self.highest):
            wave = wave * step
            yield np.sqrt(2) * wave.real
            if not self.signal.even:
                yield np.sqrt(2) * wave.imag

    @cached_property
    def _factor(self) -> tuple[np.ndarray, bool]:
        grams = [curve.grams(np.array([self.theta]), self.terms, None) for curve in self.signal.curves]
        gram = pooled(grams, self.gains).dense()[0]
        return cho_factor(gram + 1e-11 * np.max(gram) * np.eye(len(gram)))

    def solve(self, products: np.ndarray) -> np.ndarray:
        """The inverse of the terms' Gram matrix, times some inner products with them."""
        return cho_solve(self._factor, products)

    def fit(self, values: np.ndarray) -> functions.Function:
        """The series that fits the values best."""
        pairs = zip(self.phases, self.by_curve(self.weighted(values)), strict=True)
        sums = np.sum(
            [trig_sums(phase, weighted[None], self.highest)[0] for phase, weighted in pairs], axis=0
        )
        full = np.zeros(2 * self.highest + 1)
        full[self.terms.slots] = self.solve(self.terms.project(sums))
        return partial(series, full=full)

    def residual(self, values: np.ndarray) -> np.ndarray:
        return values - self.at_points(self.fit(values))


@dataclass(frozen=True, eq=False, kw_only=True)
class Estimate:
    """The model, linearised about a θ and a function.

    Attributes:
        basis: Holds the data, θ and the noise.
        function: The function of the phase.
        amplitude: What the last curve's values were divided by, to give them the first one's amplitude.
        converged: Whether the search for θ came to rest.
    """

    basis: Basis
    function: functions.Function
    amplitude: float = 1.0
    converged: bool = True

    @property
    def theta(self) -> float:
        return self.basis.theta

    @cached_property
    def _fitted(self) -> np.ndarray:
        return self.basis.at_points(self.function)

    @cached_property
    def residuals(self) -> np.ndarray:
        return _values(self.basis.signal) - self._fitted

    @cached_property
    def slopes(self) -> list[np.ndarray]:
        """∂mean/∂θ, and if the last curve is rescaled, the slopes in its level and its log amplitude."""
        signal = self.basis.signal
        in_theta = [
            functions.slope(self.function, phase) * curve.rate(self.theta) if curve.moves else 0 * phase
            for curve, phase in zip(signal.curves, self.basis.phases, strict=True)
        ]
        if not signal.is_rescaled:
            return [np.concatenate(in_theta)]
        is_last = np.arange(signal.n_points) >= len(signal.curves[0].t)
        return [np.concatenate(in_theta), 1.0 * is_last, is_last * (self._fitted - signal.curves[-1].mean)]

    @cached_property
    def _directions(self) -> np.ndarray:
        """What the basis leaves of each slope. A change of the function can stand in for the rest."""
        return np.array([self.basis.residual(slope) for slope in self.slopes])

    @cached_property
    def _weighted_directions(self) -> np.ndarray:
        return np.array([self.basis.weighted(direction) for direction in self._directions])

    @cached_property
    def _covariance(self) -> np.ndarray:
        information = self._weighted_directions @ self._directions.T
        if not np.all(np.diag(information) > 0):
            return np.full_like(information, np.nan)
        units = np.sqrt(np.outer(np.diag(information), np.diag(information)))
        return np.linalg.pinv(information / units) / units

    @property
    def variance(self) -> float:
        """The variance that the model gives θ̂. It is NaN if the curve has no slope."""
        return float(self._covariance[0, 0])

    @property
    def direction(self) -> np.ndarray:
        """The efficient direction, scaled so that θ̂ − θ is its weighted inner product with the noise."""
        return self._covariance[0] @ self._directions

    @property
    def pulls(self) -> np.ndarray:
        return self._covariance[0] @ self._weighted_directions * self.residuals

    @property
    def step(self) -> np.ndarray:
        """The Gauss–Newton step along each of the slopes."""
        return self._covariance @ (self._weighted_directions @ self.residuals)

    @property
    def is_at_rest(self) -> bool:
        """Whether that step is negligible."""
        return bool(np.all(self.step**2 <= 1e-6 * np.diag(self._covariance)))

    @property
    def n_parameters(self) -> int:
        """The number of parameters of the mean."""
        return len(self.basis.terms.slots) + 1 + 2 * self.basis.signal.is_rescaled

    @property
    def bic(self) -> float:
        """BIC in the data's own units, up to a constant. The noise's shape is not counted."""
        signal = self.basis.signal
        deviance = self.residuals @ self.basis.weighted(self.residuals)
        for curve, gain in zip(signal.curves, self.basis.gains, strict=True):
            deviance += curve.log_det - len(curve.t) * np.log(gain)
        deviance += 2 * len(signal.curves[-1].t) * np.log(self.amplitude)
        return deviance + (self.n_parameters + signal.learns_noise * len(signal.curves)) * np.log(
            signal.n_points
        )

    def with_own_noise(self, *, n_fitted: int) -> Estimate:
        """With the gains that the residuals give, after so many parameters were fitted to them."""
        signal = self.basis.signal
        kept, gains = 1 - n_fitted / signal.n_points, []
        for curve, residuals in zip(signal.curves, self.basis.by_curve(self.residuals), strict=True):
            misfit = residuals @ curve.weighted(residuals) / len(residuals)
            gains.append(kept / max(misfit, 1e-20 * curve.y.var() * curve.weight.mean()))
        return replace(self, basis=replace(self.basis, gains=gains))


def _values(signal: Signal) -> np.ndarray:
    return np.concatenate([curve.y for curve in signal.curves])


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
        found = Estimate(basis=basis, function=basis.fit(_values(basis.signal)), amplitude=amplitude)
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
