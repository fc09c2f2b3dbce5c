"""Bands for a fitted periodic curve."""

from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr

from bvmzoo.models import checks
from bvmzoo.models._core import fits
from bvmzoo.models._periodic.kernels import each_series
from bvmzoo.models._periodic.marginal import slots
from bvmzoo.models._results import bands

Phase = Callable[[np.ndarray, np.ndarray], np.ndarray]


def predict(
    idata: xr.DataTree,
    phases: dict[str, Phase],
    t: Any,
    domain: tuple[float, float],
    count: int,
    ci_prob: float,
) -> xr.Dataset:
    """Summaries of f(phase(t, θ)) for each named curve. `count` points on `domain` are the default t."""
    recipe, coef, theta = fits.recipe(idata), fits.coefficients(idata), fits.draws(idata, "theta")
    places = slots(coef.shape[1], even=recipe["even"])
    full = np.zeros((len(coef), 2 * ((places[-1] + 1) // 2) + 1))
    full[:, places] = coef
    full[:, 0] += fits.level(idata)
    reference = np.linspace(*domain, count)
    points = reference if t is None else checks.points(t, "t")

    def summarise(phase: Phase) -> np.ndarray:
        def curve(at: np.ndarray) -> np.ndarray:
            return each_series(phase(at, theta[:, None]) + np.zeros((len(theta), 1)), full).T.copy()

        return bands.summarise(curve, points, reference, ci_prob)

    summaries = np.stack([summarise(phase) for phase in phases.values()], axis=1)
    coords = {"curve": list(phases)} | bands.axis("t", points, recipe["names"][0])
    result = bands.labelled(summaries, coords, recipe["names"][1], ci_prob)
    return result if len(phases) > 1 else result.squeeze("curve", drop=True)
