"""From a regularly sampled signal to its noisy coefficients in the trigonometric basis."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from bvmzoo.models import checks
from bvmzoo.models._inputs import wild
from bvmzoo.models._truths import functionals, functions
from bvmzoo.models._truths.functionals import Functional, SquaredNorm


class Spectrum(NamedTuple):
    """The coefficients Xⱼ, the sd of each at a noise of 1, and the functional's coefficients.

    For the squared norm, `functional` is an estimate of its gradient 2f.
    """

    x: np.ndarray
    sd: np.ndarray
    functional: np.ndarray

    @classmethod
    def of(cls, data: xr.Dataset) -> Self:
        return cls(**checks.variables(data, cls._fields, "white_noise"))

    @property
    def n(self) -> float:
        return self.sd[0] ** -2


@dataclass(frozen=True)
class Details:
    """What a fit records for its outputs: the sampled window, and the names of the two axes."""

    start: float
    length: float
    names: list[str]


@checks.checks_keywords
def data(
    y: ArrayLike,
    t: ArrayLike | None = None,
    *,
    noise: float | None = None,
    functional: Functional | None = None,
) -> xr.Dataset:
    """Check a regularly sampled signal. N samples with noise σ are white noise with n = N/σ².

    Args:
        y: The samples.
        t: Their evenly spaced times, in any order. By default they are 0, 1/N, 2/N and so on.
        noise: The standard deviation σ of each sample's noise. By default it is unknown.
        functional: A function a of the times. θ is the average of a × f. By default a = 1, and θ is f's mean.
            `SquaredNorm()` makes θ the average of f².
    """
    columns = checks.columns({"y": y} | ({} if t is None else {"t": t}))
    count = len(columns["y"])
    if count < 5:
        raise ValueError(f"y has {count} samples, and a signal needs at least 5.")
    times = columns.get("t", np.arange(count) / count)
    order = np.argsort(times)
    values, times, step = columns["y"][order], times[order], np.ptp(times) / (count - 1)
    uneven = np.abs(np.diff(times) - np.median(np.diff(times))) >= 0.05 * step
    # Times that were rounded for printing step unevenly, but each stays close to its place.
    uneven &= np.abs(times - np.linspace(times[0], times[-1], count)).max() > 0.15 * step
    checks.refuse_rows(
        uneven, order[1:], "t is not evenly spaced", "This model needs regular samples with no gaps."
    )
    if checks.is_constant(values):
        raise ValueError("y is constant, so there is no signal to estimate.")
    wild.warn_of_codes(values, "y")
    sd = (1.0 if noise is None else checks.positive(noise, "noise")) / np.sqrt(count)
    axis = {"start": times[0], "length": count * step, "names": [checks.label(t, "t"), checks.label(y, "f")]}
    weights = _weights(functional, times)
    return assemble(coefficients(values), sd, weights, known_noise=noise is not None).assign_attrs(axis)


def _weights(functional: Functional | None, times: np.ndarray) -> np.ndarray | SquaredNorm:
    functionals.checked(functional)
    if isinstance(functional, SquaredNorm):
        return functional
    weights = coefficients(functions.values(functional or np.ones_like, times))
    if not weights.any():
        raise ValueError("functional is 0 at every time, so θ is 0.")
    return weights


def noise_variance(x: np.ndarray, sd: float, *, known_noise: bool) -> float:
    """That of one coefficient. If it is unknown, the upper half of the spectrum gives it."""
    return sd**2 if known_noise else float(np.mean(x[len(x) // 2 :] ** 2))


def _squared_norms_gradient(x: np.ndarray, sd: float, *, known_noise: bool) -> np.ndarray:
    """2Xⱼ for the first 8√n coefficients, with n in units of the signal's variance, and then zeros.

    Those left out add a bias of order n^(−β), which is negligible if β > 1/2.
    """
    signal_to_noise = np.sum(x[1:] ** 2 / noise_variance(x, sd, known_noise=known_noise) - 1)
    count = min(int(8 * np.sqrt(max(signal_to_noise, 4))), len(x) if known_noise else len(x) // 2)
    return 2 * x * (np.arange(len(x)) < count)


def coefficients(values: np.ndarray) -> np.ndarray:
    """The coefficients of 1, √2 cos 2πu, √2 sin 2πu, ... from samples at u = i/N, below the Nyquist frequency."""
    spectrum = np.fft.rfft(values)[: (len(values) + 1) // 2] / len(values)
    return np.append(spectrum[0].real, np.sqrt(2) * spectrum[1:].conj().view(float))


def samples(coefficients: np.ndarray) -> np.ndarray:
    """The function at as many even points as it has coefficients. This undoes `coefficients`."""
    waves = (coefficients[1::2] - 1j * coefficients[2::2]) / np.sqrt(2)
    return np.fft.irfft(np.append(coefficients[0], waves), len(coefficients)) * len(coefficients)


def assemble(
    x: np.ndarray, sd: float, functional: np.ndarray | SquaredNorm, *, known_noise: bool = True
) -> xr.Dataset:
    """The Dataset that every function of the model reads: Xⱼ, its noise, and the functional's coefficients."""
    attrs = {"start": 0.0, "length": 1.0, "names": ["t", "f"], "known_noise": int(known_noise)}
    if isinstance(functional, SquaredNorm):
        functional = _squared_norms_gradient(x, sd, known_noise=known_noise)
        attrs["squared_norm"] = 1
    columns = x, np.full(len(x), sd), functional
    return xr.Dataset(
        {name: ("coefficient", column) for name, column in zip(Spectrum._fields, columns, strict=True)},
        attrs=attrs,
    )
