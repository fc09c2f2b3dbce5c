"""The LAN expansion of a periodic curve, for a design that covers the cycle evenly, as `simulate` does."""

import numpy as np
import xarray as xr

from bvmzoo.models._periodic.fourier import Truth
from bvmzoo.models._periodic.kernels import trig_sums
from bvmzoo.models._periodic.signal import Signal
from bvmzoo.models._results.fit import Fit
from bvmzoo.models._truths import functions
from bvmzoo.models.lan import Local

_COUNT = 1024
_POINTS = np.arange(_COUNT) / _COUNT


def _coefficients(values: np.ndarray) -> np.ndarray:
    """The cₖ of f(t) = Re Σ cₖ exp(2πikt), below the grid's Nyquist frequency."""
    spectrum = np.fft.rfft(values)[:-1] / len(values)
    return np.append(spectrum[0], 2 * spectrum[1:])


def local(signal: Signal, truth: Truth) -> Local:
    """‖h, a‖² is the weighted mean of (a + h f₀′ ∂phase/∂θ)² over the curves."""
    n, f0 = signal.curves[0].weight.sum(), functions.values(truth.function, _POINTS)
    slope, total = functions.slope(truth.function, _POINTS), sum(x.weight.sum() for x in signal.curves)
    moving = signal.curves[-1]
    phase, rate = moving.phase(truth.theta), moving.rate(truth.theta)
    noises = [
        x.weight * (x.y - functions.values(truth.function, x.phase(truth.theta))) for x in signal.curves
    ]
    sums = sum(
        trig_sums(x.phase(truth.theta), noise[None], _COUNT // 2 - 1)[0]
        for x, noise in zip(signal.curves, noises, strict=True)
    )
    # An even f has an odd slope, and a centred window has a rate that averages 0. Either way nothing is lost.
    shared = 0.0 if len(signal.curves) == 1 else rate * moving.weight.sum() / total

    def log_likelihood(theta: float, f: np.ndarray) -> float:
        value = 0.0
        for x in signal.curves:
            centred = np.fft.irfft(np.fft.rfft(f - x.mean)[:-1], 2 * _COUNT) * 2
            plain, with_y = x.sums(np.array([theta]), _COUNT - 1)[0]
            value += (_coefficients(centred) @ with_y - _coefficients(centred**2) @ plain / 2).real
        return value

    def draws(idata: xr.DataTree) -> np.ndarray:
        fit = Fit(idata)
        return fit.level() + fit.function()(_POINTS)

    true = log_likelihood(truth.theta, f0)
    return Local(
        n=n,
        theta=np.array([truth.theta]),
        points=_POINTS,
        function=f0,
        weight=np.full(_COUNT, total / n / _COUNT),
        gamma=shared * slope[:, None],
        known_information=np.array([[np.sum(moving.weight * rate**2) / n * np.mean(slope**2)]]),
        theta_score=np.array(
            [np.sum(noises[-1] * rate * functions.slope(truth.function, phase)) / np.sqrt(n)]
        ),
        function_score=np.fft.irfft(np.conj(sums), _COUNT) / np.sqrt(n),
        log_ratio=lambda theta, f: log_likelihood(theta[0], f) - true,
        basis=lambda process, size: process.design(_POINTS, size),
        draws=draws,
    )
