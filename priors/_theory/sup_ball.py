"""−log P(sup |X| < ε) for the RL-type process at scale 1.

Brownian motion has a closed form. For other processes, the ball in sup norm of radius ε has the same
probability as the ball in L² of some radius ε/ρ. That probability is exact, and ρ varies slowly between two
finite limits. So Monte Carlo estimates of ρ, at several radii and on three grids, are fitted by one smooth
curve and a term for the grid's step. The curve at step 0 serves every ε.

For rough paths that term is too nearly constant over the grids to be fitted. It is then measured on its own, by
`missed_peaks`, and the fit is left with the next one.
"""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy import interpolate, linalg, special

from bvmzoo.priors._bases.karhunen_loeve import gauss_legendre
from bvmzoo.priors._checks import Array
from bvmzoo.priors._theory import box, missed_peaks
from bvmzoo.priors._theory.l2_ball import Spectrum
from bvmzoo.priors.rl import RLProcess

type Curve = Callable[[float], tuple[float, float]]

_GRIDS = (128, 256, 512)  # intervals
_RADII = 10
_ROUGH = 0.25  # the α below which the missed peaks are measured
_EXACT_TERMS = 40  # of the spectrum, before its power law


@lru_cache(maxsize=16)
def grid_factor(process: RLProcess, intervals: int) -> Array:
    """The covariance's Cholesky factor at scale 1, on an even grid. It leaves out t = 0 if X(0) = 0."""
    return process._factor(np.linspace(0, 1, intervals + 1)[process.degree == -1 :])


def curve(process: RLProcess, seed: int) -> Curve:
    """The function from ε to −log P and its standard error."""
    if process.fixed_alpha == 0.5 and process._degree <= 0:
        return lambda eps: (_brownian(eps, released=process.degree == 0), 0.0)
    if not 0.1 <= process.fixed_alpha <= 10:
        raise ValueError(f"Small balls in sup norm need alpha from 0.1 to 10, not {process.fixed_alpha}.")
    return estimated_curve(process, seed)


def _brownian(eps: float, released: bool) -> float:
    """By the heat kernel's eigenfunctions for a narrow band, and by reflections for a wide one."""
    nodes, weights = gauss_legendre(96)
    start, mass = np.zeros(1), np.ones(1)
    if released:
        reach = min(eps, 40)
        start = reach * nodes
        mass = reach * weights * np.exp(-(start**2) / 2) * math.sqrt(2 / math.pi)
    odd, sign = np.arange(1, 24, 2)[:, None], (-1) ** np.arange(12)
    if eps < 1.5:
        decay = math.pi**2 / (8 * eps**2)
        modes = np.exp(-(odd**2 - 1) * decay) * np.cos(odd * np.pi * start / (2 * eps)) / odd
        return decay - math.log(4 / math.pi * sign @ modes @ mass)
    leaves = 2 * sign @ (special.ndtr(start - odd * eps) + special.ndtr(-start - odd * eps))
    return -math.log1p(-leaves @ mass - released * 2 * special.ndtr(-eps))


def _level(phi: float) -> float:
    """asinh(−Φ⁻¹(P)), which is linear in log ε at both ends."""
    return np.arcsinh(-special.ndtri_exp(-phi))


def _phi(level: Array | float) -> Array:
    return -special.log_ndtr(-np.sinh(level))


def _l2_table(process: RLProcess) -> tuple[Array, Array]:
    """Rising levels, and the logs of the radii in L² that have them."""
    head, order = process.sd(_EXACT_TERMS + 1) ** 2, process.fixed_alpha + 0.5
    factor = (math.gamma(order) / math.pi**order) ** 2
    spectrum = Spectrum.continuing(head, factor=factor, power=2 * order)
    log_radii, step = [math.log(math.sqrt(process.covariance(1, 1)) + 12 * math.sqrt(head[0]))], 0.1
    levels = [_level(spectrum.minus_log_probability(math.exp(log_radii[0])))]
    while levels[-1] < 10:
        log_radii.append(log_radii[-1] - step)
        levels.append(_level(spectrum.minus_log_probability(math.exp(log_radii[-1]))))
        step *= min(1.5, 0.15 / (levels[-1] - levels[-2]))
    return np.array(levels), np.array(log_radii)


@lru_cache(maxsize=32)
def estimated_curve(process: RLProcess, seed: int) -> Curve:
    """`curve` by Monte Carlo."""
    alpha, rng = process.fixed_alpha, np.random.default_rng(seed)
    levels, log_radii = _l2_table(process)
    log_radius = interpolate.CubicSpline(levels, log_radii)
    is_rough = alpha < _ROUGH
    peaks, peaks_error = missed_peaks.constant(alpha, rng) if is_rough else (0.0, 0.0)
    # The smallest ball constrains a few dozen directions, and stays well above rounding error.
    top = min(_level(80 * max(alpha, _ROUGH)), np.interp(-math.log(1e-11), -log_radii, levels))

    # Far out, each norm's tail is that of its most variable direction. This limit anchors the curve, loosely.
    limit = math.sqrt(process.covariance(1, 1)) / process.sd(1)[0]
    rows: list[tuple] = [(levels[0], limit, 0.01 * limit / min(alpha, 1) ** 2, 0)]
    for intervals in _GRIDS:
        factor = grid_factor(process, intervals)
        singular = linalg.svdvals(factor)
        # The ratio of the radii on the grid. For rough paths it starts well above the limit.
        ratio = limit * (1.5 if is_rough else 1)
        for target in np.linspace(_level(0.03), top, _RADII):
            eps = ratio * math.exp(log_radius(target))
            phi, error = box.minus_log_probability(
                factor / eps, singular / eps, rng, least_steps=32 * is_rough
            )
            radius = math.exp(log_radius(_level(phi)))
            ratio = eps / radius
            spread = ratio * (log_radius(_level(phi)) - log_radius(_level(phi + error)))
            # A grid misses peaks whose height goes with this power of its step, on the paths' own time scale.
            power = alpha - math.log2(missed_peaks.FADING) if is_rough else min(alpha, 2)
            missed = (intervals * radius ** (1 / alpha)) ** -power
            rows.append((_level(phi), ratio + peaks * intervals**-alpha / radius, spread, missed))

    ratios, errors = _fit(np.array(rows), at=levels, knee=8 * (0.5 + alpha))
    errors = np.hypot(
        errors, peaks_error * _GRIDS[-1] ** -alpha / np.exp(np.maximum(log_radii, log_radius(top)))
    )
    log_eps = (log_radii + np.log(ratios))[::-1]
    spline = interpolate.CubicSpline(log_eps, levels[::-1])

    def level(x: float) -> float:
        inside = np.clip(x, log_eps[0], log_eps[-1])
        return spline(inside) + (x - inside) * spline(inside, 1)

    def value_and_error(eps: float) -> tuple[float, float]:
        x = math.log(eps)
        shift = np.interp(x, log_eps, (errors / ratios)[::-1])
        return float(_phi(level(x))), float(_phi(level(x - shift)) - _phi(level(x + shift))) / 2

    return value_and_error


def _fit(rows: Array, at: Array, knee: float) -> tuple[Array, Array]:
    """ρ at step 0, and its error: the standard error, and the changes under two other forms of the fit."""
    level, ratio, spread, missed = rows.T

    def fit(level_terms: int, step_terms: int) -> tuple[Array, Array]:
        def powers(level: Array) -> Array:
            z = np.sinh(level)
            return np.vander(z / np.sqrt(z**2 + knee), level_terms)

        design = (
            np.c_[powers(level), np.vander(missed / missed.max(), 1 + step_terms)[:, :-1]] / spread[:, None]
        )
        inverse = np.linalg.pinv(design)
        residual = ratio / spread - design @ (inverse @ (ratio / spread))
        misfit = max(1, residual @ residual / np.subtract(*design.shape))
        weights = powers(at) @ inverse[:level_terms]
        return weights @ (ratio / spread), misfit * np.sum(weights**2, axis=1)

    value, variance = fit(5, 1)
    return value, np.sqrt(variance + (fit(4, 1)[0] - value) ** 2 + (fit(5, 2)[0] - value) ** 2)
