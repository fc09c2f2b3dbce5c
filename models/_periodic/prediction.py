"""Bands for a fitted periodic curve."""

from collections.abc import Callable

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from bvmzoo.models import checks
from bvmzoo.models._periodic.curves import slots
from bvmzoo.models._periodic.factory import Details
from bvmzoo.models._periodic.kernels import each_series
from bvmzoo.models._results import bands
from bvmzoo.models._results.fit import Fit

Phase = Callable[[np.ndarray, np.ndarray], np.ndarray]


def predict(
    fit: Fit,
    phases: dict[str, Phase],
    t: ArrayLike | None,
    domain: tuple[float, float],
    count: int,
    ci_prob: float,
) -> xr.Dataset:
    """Summaries of f(phase(t, θ)) for each named curve. `count` points on `domain` are the default t."""
    details = fit.details(Details)
    coef = fit.function().coef
    theta = fit.draws("theta")
    places = slots(coef.shape[1], even=details.even)
    full = np.zeros((len(coef), 2 * ((places[-1] + 1) // 2) + 1))
    full[:, places] = coef
    full[:, 0] += fit.level()
    reference = np.linspace(*domain, count)
    points = reference if t is None else checks.points(t, "t")

    def summarise(phase: Phase) -> np.ndarray:
        def curve(at: np.ndarray) -> np.ndarray:
            return each_series(phase(at, theta[:, None]) + np.zeros((len(theta), 1)), full).T.copy()

        return bands.summarise(curve, points, reference, ci_prob)

    summaries = np.stack([summarise(phase) for phase in phases.values()], axis=1)
    coords = {"curve": list(phases)} | bands.axis("t", points, details.names[0])
    result = bands.labelled(summaries, coords, details.names[1], ci_prob)
    return result if len(phases) > 1 else result.squeeze("curve", drop=True)
