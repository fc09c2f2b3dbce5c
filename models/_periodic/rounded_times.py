"""Times that were rounded. The curve moves within a step of rounding, which adds noise where it is steep.

The steep points are the ones that locate θ, so intervals that ignored this would be too narrow.
"""

import numpy as np
import xarray as xr

from bvmzoo.models._inputs import alerts
from bvmzoo.models._inputs.near_ties import merged
from bvmzoo.models._periodic.least_squares import estimation
from bvmzoo.models._periodic.signal import Signal

_FEWEST_POINTS = 20
# A step below this share of the period adds too little noise to matter.
_FINEST_STEP = 2e-4
_MOST_GAPS = 2_000


def allowed_for(data: xr.Dataset, signal: Signal, period: float) -> xr.Dataset:
    """The data, with each point's noise widened by what the rounding of its time adds.

    Times on a lattice may also be exact, as those of a monthly series are. The residuals of a least-squares fit
    decide between the two, for each curve. `period` is the shortest that the curve may have.
    """
    steps = [_lattice_step(curve.t, finest=_FINEST_STEP * period) for curve in signal.curves]
    if not any(steps):
        return data
    pilot = estimation.estimate(signal._replace(known_noise=False))
    if not pilot.converged:
        alerts.warn_unconverged("the least-squares estimate")
    offsets, weights = np.polynomial.legendre.leggauss(4)
    for name, curve, step in zip("yz", signal.curves, steps, strict=False):
        if not step or np.isnan(pilot.variance):
            continue
        phase, width = curve.phase(pilot.theta), step / (period if signal.circular else pilot.theta)
        within = np.array([pilot.function(phase + width * offset / 2) for offset in offsets])
        added = weights / 2 @ (within - weights / 2 @ within) ** 2
        squares = curve.weight * (curve.y - pilot.function(phase)) ** 2
        ratio = _noise_ratio(squares, curve.weight * added, known_noise=signal.known_noise)
        if ratio is not None:
            widened = data[f"{name}_sd"] * np.sqrt(ratio)
            data = data.assign({f"{name}_sd": widened}).assign_attrs({f"{name}_time_step": step})
    return data


def _lattice_step(t: np.ndarray, *, finest: float) -> float:
    """The step of which all gaps are multiples. It is 0 if there is none, or if each step has just one point."""
    gaps = np.diff(np.unique(t))
    gaps = np.sort(gaps[gaps > finest / 2])
    if len(t) < _FEWEST_POINTS or not len(gaps):
        return 0.0
    some = gaps[:_MOST_GAPS]
    sizes = np.unique(merged(np.append(0, some))[0])
    # Among few times no two need be neighbours on the lattice, but then two gaps differ by one step.
    for step in (np.median(gaps[gaps < 1.5 * gaps[0]]), np.diff(sizes).min()):
        if step >= finest and np.abs(some / step - np.round(some / step)).max() < 0.02:
            is_complete = len(gaps) == len(t) - 1 and gaps[-1] < 1.5 * step
            return 0.0 if is_complete else float(step)
    return 0.0


def _noise_ratio(squares: np.ndarray, added: np.ndarray, *, known_noise: bool) -> np.ndarray | None:
    """Each point's variance over that of its noise alone. None if exact times fit the residuals better.

    Args:
        squares: The squared residuals, in units of each point's stated noise.
        added: The variance that rounding would add, in the same units.
        known_noise: Whether the stated noise is right as it stands, and not only up to a factor.
    """

    def deviance(variance: np.ndarray | float) -> float:
        return float(np.sum(squares / variance + np.log(variance)))

    if not squares.any():
        return None
    plain = squares.mean() * np.geomspace(0.01, 1, 33)
    candidates = np.ones(1) if known_noise else plain
    noise = min(candidates, key=lambda variance: deviance(variance + added))
    return 1 + added / noise if deviance(noise + added) < deviance(candidates[-1]) else None
