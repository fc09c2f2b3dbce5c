"""The fitted smooth term."""

from typing import Any

import numpy as np
import xarray as xr
from scipy.interpolate import make_interp_spline

from bvmzoo.models import checks
from bvmzoo.models._core import fits
from bvmzoo.models._core.index import Index
from bvmzoo.models._core.nuisance import interval_design
from bvmzoo.models._results import bands


def smooth_term(idata: xr.DataTree) -> bands.Curve:
    """The draws of f, as the expected response where every covariate is 0."""
    index, path, theta = (
        Index(*fits.recipe(idata)["index"]),
        fits.paths(idata, interval_design),
        fits.draws(idata, "theta"),
    )
    knots, gamma, pilot, centre = (
        fits.constant(idata, name) for name in ("knots", "gamma", "pilot", "centre")
    )
    direction = make_interp_spline(knots, gamma, k=1)
    return lambda x: path(index(x)) - direction(x) @ (theta - pilot).T - theta @ centre


@checks.checks_keywords
def predict(idata: xr.DataTree, x: Any = None, *, at: Any = None, ci_prob: float = 0.95) -> xr.Dataset:
    """The expected response θ′z + f(x) with bands, at points within the range of the data.

    Args:
        idata: A fit of `partially_linear.model`.
        x: The points. By default they cover the data.
        at: A dict from labels of `covariate` to their values. Any other covariate is at its average.
        ci_prob: The probability of both bands.
    """
    recipe, constants = fits.recipe(idata, "partially_linear"), idata["constant_data"].dataset
    values = dict(
        zip(map(str, constants["covariate"].values), constants["covariates"].values.mean(axis=0), strict=True)
    )
    for name in (at or {}).keys() - values.keys():
        raise ValueError(f"There is no covariate {name!r}. {checks.nearest(name, values)}")
    z = np.concatenate([checks.points(value, name) for name, value in (values | (at or {})).items()])
    index, f, effect = Index(*recipe["index"]), smooth_term(idata), fits.draws(idata, "theta") @ z
    reference = np.union1d(index.spaced(128), np.linspace(index.knots[0], index.knots[-1], 65))
    return bands.curve_dataset(lambda points: f(points) + effect, x, reference, "x", recipe["names"], ci_prob)
