"""A Gaussian process and a truth along the principal axes that the process has in L²[0, 1]."""

import math
import warnings
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from bvmzoo.priors import _checks
from bvmzoo.priors._bases import stationary, trigonometric
from bvmzoo.priors._bases.karhunen_loeve import gauss_legendre
from bvmzoo.priors._checks import Array
from bvmzoo.priors._expansion import Expansion
from bvmzoo.priors._theory.l2_ball import Spectrum
from bvmzoo.priors.matern import MaternProcess
from bvmzoo.priors.process import SUMMED_TERMS, Process
from bvmzoo.priors.series import SeriesProcess
from bvmzoo.priors.wavelet import WaveletProcess

type Truth = Callable[[Array], ArrayLike] | ArrayLike

_SAMPLES = 2**18  # of a function, under a series prior
_PANELS = 1024  # of the quadrature under other priors
_MOST_TERMS = 1024  # of a user's process
_ROUNDING = 1e-12  # a coefficient or a standard deviation below this share of the largest counts as 0


class Coordinates(NamedTuple):
    """A process at scale 1 and a truth.

    Attributes:
        spectrum: All of the process's variances.
        sd: The standard deviation along each of the first axes.
        coefficients: The truth along those axes.
        rest: The squared norm of the rest of the truth.
        is_cut: Whether the truth is a function that goes on along axes that are left out.
    """

    spectrum: Spectrum
    sd: Array
    coefficients: Array
    rest: float
    is_cut: bool


def coordinates(process: Process, f0: Truth, rest: float) -> Coordinates:
    """`f0` is a function, or coefficients in the process's basis with the squared norm `rest` beyond them."""
    if isinstance(process, SeriesProcess):
        return _of_series(process, f0, rest)
    if not callable(f0):
        coefficients = _checks.vector("f0", f0)
        if isinstance(process, Expansion):
            return _of_coefficients(process, coefficients, rest)
        found = coordinates(process, lambda t: process.evaluate(coefficients, t), 0)
        return found._replace(rest=found.rest + rest, is_cut=found.is_cut and rest == 0)
    t, weight = _quadrature()
    sd, axes = _principal_axes(process)
    values = np.sqrt(weight) * values_of(f0, t)
    coefficients = axes.T @ values
    norm = np.linalg.norm(values)
    beyond = np.linalg.norm(values - axes @ coefficients)
    return Coordinates(
        spectrum=_spectrum(process, sd),
        sd=sd,
        coefficients=np.where(np.abs(coefficients) > _ROUNDING * norm, coefficients, 0),
        rest=float(beyond**2) if beyond > 1e3 * _ROUNDING * norm else 0.0,
        is_cut=process.fixed_terms is None,
    )


def values_of(f0: Callable[[Array], ArrayLike], t: Array) -> Array:
    """A truth's values, checked."""
    values = _checks.finite("f0(t)", f0(t))
    if values.shape not in ((), t.shape):
        raise ValueError(
            f"f0 must return one value for each of its {t.size} points, not shape {values.shape}."
        )
    return np.broadcast_to(values, t.shape)


def _of_coefficients(process: Expansion, coefficients: Array, rest: float) -> Coordinates:
    """A built-in basis is the process's principal axes, so coefficients in it need no projection."""
    _checks.integer("The number of coefficients in f0", coefficients.size, 1, process.max_terms)
    sd = process.sd(process.fixed_terms or SUMMED_TERMS)
    kept, beyond = np.split(coefficients, [sd.size])
    return Coordinates(
        spectrum=_spectrum(process, sd),
        sd=sd,
        coefficients=np.pad(kept, (0, sd.size - kept.size)),
        rest=rest + float(beyond @ beyond),
        is_cut=process.fixed_terms is None and rest == 0,
    )


def _of_series(process: SeriesProcess, f0: Truth, rest: float) -> Coordinates:
    if callable(f0):
        coefficients, rest = _fourier_coefficients(f0, process.basis)
    else:
        coefficients = _checks.vector("f0", f0)
        _checks.integer("The number of coefficients in f0", coefficients.size, 1, process.max_terms)
    kept = coefficients[: process.fixed_terms]
    return Coordinates(
        spectrum=_series_spectrum(process),
        sd=process.sd(kept.size),
        coefficients=kept,
        rest=rest + float(np.sum(coefficients[kept.size :] ** 2)),
        is_cut=callable(f0) and rest == 0 and process.fixed_terms is None,
    )


def _series_spectrum(process: SeriesProcess) -> Spectrum:
    terms = process.fixed_terms or math.inf
    power = trigonometric.variance_decay(process.fixed_alpha)
    if process.basis != "fourier":
        return Spectrum(np.zeros(0), power=power, length=terms)
    pairs = (terms - 1) // 2 if terms < math.inf else terms
    head = [1, (pairs + 1) ** -power] if terms < math.inf and terms % 2 == 0 else [1]
    return Spectrum(np.array(head), power=power, copies=2, length=pairs)


def _fourier_coefficients(f0: Callable[[Array], ArrayLike], basis: str) -> tuple[Array, float]:
    """A function's coefficients by the midpoint rule, and the squared norm of what the basis cannot reach."""
    values = values_of(f0, (np.arange(_SAMPLES) + 0.5) / _SAMPLES)
    spectrum = fft.rfft(values)[:-1] / _SAMPLES * np.exp(-1j * np.pi * np.arange(_SAMPLES // 2) / _SAMPLES)
    pairs = math.sqrt(2) * np.c_[spectrum.real, -spectrum.imag][1:]
    coefficients = np.r_[spectrum[0].real, pairs.ravel()]
    # The RKHS norm would inflate rounding errors.
    coefficients[np.abs(coefficients) < 1e-14 * np.abs(values).max()] = 0
    if basis == "cosine":
        return coefficients[1::2], float(np.sum(coefficients[::2] ** 2))
    return coefficients, 0.0


@lru_cache(maxsize=1)
def _quadrature() -> tuple[Array, Array]:
    """Panels that end at the wavelets' knots, and crowd at both ends as the waves of a polynomial do."""
    even = np.linspace(0, 1, _PANELS + 1)
    edges = np.union1d(even, np.sin(np.pi / 2 * even) ** 2)
    nodes, weights = gauss_legendre(7)
    widths = np.diff(edges)[:, None]
    return (edges[:-1, None] + widths * nodes).ravel(), (widths * weights).ravel()


def _principal_axes(process: Process) -> tuple[Array, Array]:
    """The first standard deviations, and their functions at the nodes times the roots of the weights."""
    t, weight = _quadrature()
    size = _checks.integer("n_terms, for the theory,", process.fixed_terms or SUMMED_TERMS, 1, _MOST_TERMS)
    sd, design = process.sd(size), np.sqrt(weight)[:, None] * process.design(t, size)
    if isinstance(process, Expansion):
        return sd, design
    axes, sd, _ = np.linalg.svd(design * sd, full_matrices=False)
    is_resolved = sd > _ROUNDING * sd[0]
    if process.fixed_terms is None and is_resolved.all():
        warnings.warn(
            f"{type(process).__name__} has no last term, so the theory is that of its first {size}. Radii "
            f"below about {sd[-1] * size:.1g} times the scale are not to be trusted.",
            skip_file_prefixes=(str(Path(__file__).parents[1]),),
        )
    return sd[is_resolved], axes[:, is_resolved]


def _spectrum(process: Process, sd: Array) -> Spectrum:
    if process.fixed_terms is None and isinstance(process, WaveletProcess):
        power = 2 * process.fixed_alpha + 1
        levels = np.arange(math.ceil(400 / power))  # down to a variance of 2⁻⁴⁰⁰
        counts = 2.0**levels + (process.degree + 1) * (levels == 0)
        return Spectrum(0.5 ** (power * levels), head_counts=counts)
    if process.fixed_terms is None and isinstance(process, MaternProcess):
        # Far out, the k-th variance is 2π S(πk), and S is a power law.
        power, far = 2 * process.fixed_alpha + 1, np.array(1e9)
        log_density = stationary.log_spectral_density(np.pi * far, process.fixed_alpha, process.length_scale)
        factor = 2 * math.pi * math.exp(log_density + power * math.log(far))
        return Spectrum.continuing(sd[: sd.size // 2] ** 2, factor=factor, power=power)
    return Spectrum(sd**2)
