"""Sampled curves, and how θ moves each one's phase."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.fft import next_fast_len, rfft

from bvmzoo.models._approx.conjugate import Gram
from bvmzoo.models._periodic.kernels import inner_products, stretched_sums, trig_sums, whitened_products
from bvmzoo.models._periodic.noise import kalman
from bvmzoo.models._periodic.noise.shape import AS_QUOTED, Filter, NoiseShape

_SCAN_BUDGET = 10_000_000


def slots(size: int, *, even: bool) -> np.ndarray:
    """The slot of each coefficient of a series prior."""
    return 2 * np.arange(size) + 1 if even else np.arange(size)


class Harmonics(NamedTuple):
    """Terms of a Fourier series by their slots, each multiplied by a factor."""

    slots: np.ndarray
    factor: np.ndarray | float = 1.0

    @classmethod
    def up_to(cls, highest: int, *, even: bool) -> Harmonics:
        """All terms that are not constant, up to a frequency."""
        return cls(np.arange(1, 2 * highest + 1, 2 if even else 1))

    @property
    def frequency(self) -> np.ndarray:
        return (self.slots + 1) // 2

    @property
    def amplitude(self) -> np.ndarray:
        """Each term is Re(amplitude × exp(2πi frequency t))."""
        return self.factor * np.where(self.slots == 0, 1, np.sqrt(2) * np.where(self.slots % 2, 1, -1j))

    def project(self, sums: np.ndarray) -> np.ndarray:
        """The inner products with the terms, from `trig_sums`."""
        return (self.amplitude * sums[..., self.frequency]).real


@dataclass(frozen=True, eq=False)
class Curve:
    """y = f(phase) + noise, with weights 1/noise² up to a factor. Here the phase is (t − moves × θ)/period.

    If the noise is serial, `serial` whitens it, and the weights hold only its variances.
    """

    t: np.ndarray
    y: np.ndarray
    weight: np.ndarray
    period: float = 1.0
    moves: bool = True
    serial: Filter | None = None
    _sums: dict[int, np.ndarray] = field(default_factory=dict, init=False, repr=False)
    _products: dict[int, np.ndarray] = field(default_factory=dict, init=False, repr=False)

    def with_noise(self, shape: NoiseShape) -> Self:
        """The curve under the noise that a shape makes of its quoted errors."""
        if shape == AS_QUOTED:
            return self
        sd = self.weight**-0.5
        return replace(
            self, weight=1 / (shape.nugget(sd) + shape.serial_sd**2), serial=shape.filter(self.t, sd)
        )

    def whitened(self, values: np.ndarray) -> np.ndarray:
        """L⁻¹ values, where LL′ is the noise's covariance."""
        return self.serial.apply(kalman.whiten, values) if self.serial else self._precision * values

    def weighted(self, values: np.ndarray) -> np.ndarray:
        """(LL′)⁻¹ values."""
        return self.serial.apply(kalman.weigh, values) if self.serial else self.weight * values

    @cached_property
    def _precision(self) -> np.ndarray:
        return np.sqrt(self.weight)

    @cached_property
    def log_det(self) -> float:
        """log |LL′|."""
        return float(-2 * np.log(self.serial.steps[2] if self.serial else self._precision).sum())

    @cached_property
    def mean(self) -> float:
        return float(self.weight @ self.y / self.weight.sum())

    @property
    def spread(self) -> float:
        """y's weighted standard deviation."""
        return float(np.sqrt(self._squares / self.weight.sum()))

    def phase(self, theta: float) -> np.ndarray:
        return (self.t - self.moves * theta) / self.period

    def rate(self, theta: float) -> np.ndarray | float:
        """∂phase/∂θ."""
        return -self.moves / self.period

    def sums(self, thetas: np.ndarray, highest: int) -> np.ndarray:
        """`trig_sums` of the weights and of the weighted, centred y, as (θ, 2, frequency)."""
        if max(self._sums, default=-1) < highest:
            self._sums[highest] = trig_sums(self.phase(0), self._columns(), highest)
        turns = np.exp(-2j * np.pi * np.outer(self.moves * thetas / self.period, np.arange(highest + 1)))
        return self._sums[max(self._sums)][:, : highest + 1] * turns[:, None, :]

    def _columns(self) -> np.ndarray:
        return np.array([self.weight, self.weight * (self.y - self.mean)])

    def scan_points(self, low: float, high: float, highest: int) -> np.ndarray:
        """Values of θ that are close enough to see every mode, with frequencies up to `highest`."""
        return np.linspace(low, high, 33 + int(8 * highest * (high - low) / self.period))

    def grams(self, thetas: np.ndarray, terms: Harmonics, level: float | None) -> Gram:
        """The inner products of the terms, a constant and y − level. With no level, the constant is 0."""
        xx, xr, rr = (
            self._serial_grams(self.serial, thetas, terms) if self.serial else self._grams(thetas, terms)
        )
        # This takes the constant and y − mean to the two columns that are wanted.
        change = np.array([[level is not None, self.mean - (level or 0.0)], [0.0, 1.0]])
        rr = change.T @ rr @ change
        # This keeps a perfect fit's residual above the rounding error.
        rr[:, 1, 1] *= 1 + 1e-13
        return Gram(xx, xr @ change, rr)

    def _grams(self, thetas: np.ndarray, terms: Harmonics) -> Gram:
        """The inner products of the terms, a constant and y − mean, under independent noise."""
        sums = self.sums(thetas, 2 * int(terms.frequency[-1]))
        total = sums[0, 0, 0].real
        if np.abs(sums[:, 0, 1:]).max(initial=0) < 1e-11 * total:
            sums[:, 0, 1:] = 0
            xx = np.broadcast_to(total * np.square(terms.factor), (len(thetas), len(terms.slots)))
        else:
            xx = inner_products(np.ascontiguousarray(sums[:, 0]), terms.frequency, terms.amplitude)
        return Gram(xx, terms.project(sums).mT, np.tile(np.diag([total, self._squares]), (len(thetas), 1, 1)))

    def _serial_grams(self, serial: Filter, thetas: np.ndarray, terms: Harmonics) -> Gram:
        """The same under serial noise."""
        products = self._whitened_products(serial, thetas, int(terms.frequency[-1]))
        factor, ends = np.broadcast_to(terms.factor, terms.slots.shape), [0, -1]
        of_terms = products[:, terms.slots] * factor[:, None]
        return Gram(of_terms[..., terms.slots] * factor, of_terms[..., ends], products[:, ends][..., ends])

    def _filtered(self, serial: Filter, periods: np.ndarray, highest: int) -> np.ndarray:
        order, steps = serial
        return whitened_products(self.t[order], periods, self.y[order] - self.mean, steps, highest)

    def _whitened_products(self, serial: Filter, thetas: np.ndarray, highest: int) -> np.ndarray:
        """`whitened_products` at each θ. A shift only turns each frequency's cosine and sine into each other."""
        if highest not in self._products:
            self._products[highest] = self._filtered(serial, np.array([self.period]), highest)
        turns = np.exp(-2j * np.pi * np.outer(self.moves * thetas / self.period, np.arange(1, highest + 1)))
        products = np.repeat(self._products[highest], len(thetas), axis=0)
        for _ in ("columns", "rows"):
            products[..., 1:-1].view(complex)[:] *= turns[:, None]
            products = products.mT.copy()
        return products

    @cached_property
    def _squares(self) -> float:
        return float(self.weight @ (self.y - self.mean) ** 2)

    def explained(self, theta: float, highest: int) -> np.ndarray:
        """About the share of y's variance that each frequency from 1 explains on its own."""
        sums = self.sums(np.array([theta]), highest)[0]
        return 2 * np.abs(sums[1, 1:]) ** 2 / (sums[0, 0].real * self._squares)

    def is_regular(self, highest: int) -> bool:
        """Whether the terms up to that frequency are orthogonal on these points."""
        return all(
            np.abs(self.sums(np.zeros(1), k)[0, 0, 1:]).max() < 1e-11 * self.weight.sum()
            for k in (2, 2 * highest)
        )

    @cached_property
    def n_phases(self) -> int:
        """The number of distinct points of the cycle that the times fall on."""
        return len(np.unique(np.round(self.phase(0) % 1, 9) % 1))

    def resolution(self) -> int:
        """The highest frequency that the distinct phases can tell from the lower ones."""
        return max((self.n_phases - 1) // 2, 1)


class StretchedCurve(Curve):
    """A curve whose phase is t/θ."""

    def phase(self, theta: float) -> np.ndarray:
        return self.t / theta

    def rate(self, theta: float) -> np.ndarray:
        return -self.t / theta**2

    def sums(self, thetas: np.ndarray, highest: int) -> np.ndarray:
        return stretched_sums(self.t, np.ascontiguousarray(thetas), self._columns(), highest)

    def _whitened_products(self, serial: Filter, thetas: np.ndarray, highest: int) -> np.ndarray:
        return self._filtered(serial, np.ascontiguousarray(thetas), highest)

    def scan_points(self, low: float, high: float, highest: int) -> np.ndarray:
        """Even steps in 1/θ. Of a long scan, only the points where a periodogram is high, and a sparse cover."""
        span = np.ptp(self.t)
        rates = np.linspace(1 / low, 1 / high, 33 + int(3 * highest * span * (1 / low - 1 / high)))
        most = min(max(_SCAN_BUDGET // (len(self.t) * highest) * 8, 300), 6_000)
        if len(rates) > most:
            step = low / 24
            bins = np.rint((self.t - self.t.min()) / step).astype(int)
            binned = np.bincount(bins, self.weighted(self.y - self.mean))
            length = next_fast_len(12 * len(binned))
            power = np.abs(rfft(binned, length)) ** 2
            score = sum(power[np.rint(k * rates * step * length).astype(int)] / k**0.5 for k in range(1, 5))
            rates = rates[
                np.union1d(np.argsort(-score)[:most], np.linspace(0, len(rates) - 1, 65).astype(int))
            ]
        return np.concatenate([[low], 1 / rates[1:-1], [high]])

    def resolution(self) -> int:
        return len(self.t)
