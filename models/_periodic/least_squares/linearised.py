"""The model, linearised about one θ and one function. Values at the points are one vector, curve after curve."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from bvmzoo.models._approx.conjugate import pooled
from bvmzoo.models._periodic.curves import Curve, Harmonics
from bvmzoo.models._periodic.kernels import series, trig_sums
from bvmzoo.models._periodic.signal import Signal
from bvmzoo.models._truths import functions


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
        return self.basis.signal.values - self._fitted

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
