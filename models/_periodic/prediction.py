"""Bands for a fitted periodic curve."""

from collections.abc import Callable

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from bvmzoo.models import checks
from bvmzoo.models._periodic.calibration.stretch import UNSTRETCHED, Stretch
from bvmzoo.models._periodic.curves import slots
from bvmzoo.models._periodic.factory import Details
from bvmzoo.models._periodic.kernels import each_series
from bvmzoo.models._results import bands
from bvmzoo.models._results.fit import Fit

Phase = Callable[[np.ndarray, np.ndarray], np.ndarray]


def _of_curve(fit: Fit, name: str, full: np.ndarray) -> np.ndarray:
    """Draws of f's coefficients, one for each slot, with a curve's level and amplitude put in."""
    factor, level = np.ones(fit.n_draws), fit.level()
    if fit.has(f"{name}_centre"):
        factor = np.exp(fit.draws("log_amplitude") * (1 if name == "z" else -1))
        level = fit.constant(f"{name}_centre") + factor * fit.draws("offset")
    own = factor[:, None] * full
    own[:, 0] += level
    return own


def predict(
    fit: Fit,
    phases: dict[str, Phase],
    t: ArrayLike | None,
    domain: tuple[float, float],
    count: int,
    ci_prob: float,
) -> xr.Dataset:
    """Summaries of f(phase(t, θ)) for each named curve. `count` points on `domain` are the default t.

    A calibrated fit's curves are taken at the θ that its likelihood saw, and then widened as θ was, if it was.
    """
    details = fit.details(Details)
    coef = fit.function().coef
    stretch, widening = UNSTRETCHED, 1.0
    if fit.description.calibrated:
        stretch = Stretch(fit.constant("stretch_knots"), fit.constant("stretch_shifts"))
        widening = max(float(fit.constant("widening")), 1.0)
    theta = stretch(fit.draws("theta"))
    places = slots(coef.shape[1], even=details.even)
    full = np.zeros((len(coef), 2 * ((places[-1] + 1) // 2) + 1))
    full[:, places] = coef
    reference = np.linspace(*domain, count)
    points = reference if t is None else checks.points(t, "t")

    def summarise(name: str, phase: Phase) -> np.ndarray:
        own = _of_curve(fit, name, full)

        def curve(at: np.ndarray) -> np.ndarray:
            draws = each_series(phase(at, theta[:, None]) + np.zeros((len(theta), 1)), own).T.copy()
            return draws + (widening - 1) * (draws - draws.mean(axis=1, keepdims=True))

        return bands.summarise(curve, points, reference, ci_prob)

    summaries = np.stack([summarise(name, phase) for name, phase in phases.items()], axis=1)
    coords = {"curve": list(phases)} | bands.axis("t", points, details.names[0])
    result = bands.labelled(summaries, coords, details.names[1], ci_prob)
    return result if len(phases) > 1 else result.squeeze("curve", drop=True)
