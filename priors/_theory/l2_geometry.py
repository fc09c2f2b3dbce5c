"""The concentration function's parts for a series prior, in L²."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft, optimize

from bvmzoo.priors import _checks
from bvmzoo.priors._bases import trigonometric
from bvmzoo.priors._checks import Array
from bvmzoo.priors._theory.l2_ball import Spectrum
from bvmzoo.priors.series import SeriesProcess

type Truth = Callable[[Array], ArrayLike] | ArrayLike

_SAMPLES = 2**18  # of a truth that is a function
_BIN = 0.01  # in log variance


class L2Geometry:
    """A series prior and a truth, in the prior's coordinates."""

    norm = "L2"

    def __init__(self, process: SeriesProcess, f0: Truth, rest: float) -> None:
        self.process, self.scale = process, process.fixed_scale
        self.sampled = callable(f0)
        if callable(f0):
            coefficients, rest = _project(f0, process.basis)
        else:
            coefficients = _checks.vector("f0", f0)
            _checks.integer("The number of coefficients in f0", coefficients.size, 1, process.max_terms)
        self.squares = coefficients[: process.fixed_terms] ** 2
        self.rest = rest + float(np.sum(coefficients[self.squares.size :] ** 2))
        self.log_variances = 2 * np.log(process.sd(self.squares.size))

        terms = process.fixed_terms or math.inf
        power = trigonometric.variance_decay(process.alpha)
        self.spectrum = Spectrum(np.zeros(0), 1, power, 1, 1, terms)
        if process.basis == "fourier":
            pairs = (terms - 1) // 2 if terms < math.inf else terms
            head = [1, (pairs + 1) ** -power] if terms < math.inf and terms % 2 == 0 else [1]
            self.spectrum = Spectrum(np.array(head), 1, power, 1, 2, pairs)

    def small_ball(self, eps: float) -> tuple[float, float]:
        return self.spectrum.minus_log_probability(eps / self.scale), 0.0

    def squared_norms(self) -> tuple[float, float]:
        """‖f₀‖²_H, and the same at half the resolution if f₀ is a function."""
        if self.rest > 0:
            return math.inf, math.inf
        terms = self.squares * np.exp(-self.log_variances) / self.scale**2
        resolved = np.flatnonzero(terms).max(initial=0)
        cut = self.sampled and resolved > _SAMPLES // 8
        return terms.sum(), terms[: resolved // 2 if cut else None].sum()

    def approximation(self, eps: float) -> float:
        """The nearest h shrinks coefficient k by λₖ/(λₖ + μ). Find the μ that puts it at distance ε."""
        variances, squares = self._binned
        allowed = eps**2 - self.rest
        if allowed <= 0:
            return math.inf
        if allowed >= squares.sum() * (1 - 1e-13):
            return 0.0
        ridge = math.exp(
            optimize.brentq(
                lambda x: math.log(squares @ (1 + variances * math.exp(-x)) ** -2.0 / allowed),
                math.log(variances.min()) + math.log(allowed / squares.sum()) / 2 - 1,
                40,
            )
        )
        return float(squares @ (variances / (variances + ridge) / (variances + ridge))) / self.scale**2

    def check_resolution(self, eps: float) -> None:
        """Nothing to check: what the coefficients leave out is in `rest`, and makes φᴬ infinite."""

    @cached_property
    def _binned(self) -> tuple[Array, Array]:
        """Two variances for each narrow bin of log λ, which keep two moments of the truth's mass in it."""
        used = self.squares > 0
        x, mass = self.log_variances[used], self.squares[used]
        starts = np.flatnonzero(np.diff(x // _BIN, prepend=np.inf))
        total = np.add.reduceat(mass, starts)
        mean = np.add.reduceat(mass * x, starts) / total
        deviation = x - np.repeat(mean, np.diff(starts, append=x.size))
        sd = np.sqrt(np.add.reduceat(mass * deviation**2, starts) / total)
        return np.exp(np.r_[mean - sd, mean + sd]), np.r_[total, total] / 2


def values_of(f0: Callable[[Array], ArrayLike], t: Array) -> Array:
    """A truth's values, checked."""
    values = _checks.finite("f0(t)", f0(t))
    if values.shape not in ((), t.shape):
        raise ValueError(
            f"f0 must return one value for each of its {t.size} points, not shape {values.shape}."
        )
    return np.broadcast_to(values, t.shape)


def _project(f0: Callable[[Array], ArrayLike], basis: str) -> tuple[Array, float]:
    """A function's coefficients by the midpoint rule, and the squared norm of what the basis cannot reach."""
    values = values_of(f0, (np.arange(_SAMPLES) + 0.5) / _SAMPLES)
    spectrum = fft.rfft(values)[:-1] / _SAMPLES * np.exp(-1j * np.pi * np.arange(_SAMPLES // 2) / _SAMPLES)
    pairs = math.sqrt(2) * np.c_[spectrum.real, -spectrum.imag][1:]
    coefficients = np.r_[spectrum[0].real, pairs.ravel()]
    coefficients[np.abs(coefficients) < 1e-14 * np.abs(values).max()] = (
        0  # rounding, which the RKHS norm would inflate
    )
    if basis == "cosine":
        return coefficients[1::2], float(np.sum(coefficients[::2] ** 2))
    return coefficients, 0.0
