"""The fitted smooth term."""

from collections.abc import Mapping

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy.interpolate import make_interp_spline

from bvmzoo.models import checks
from bvmzoo.models._additive.prediction import covering
from bvmzoo.models._results import bands
from bvmzoo.models._results.fit import Fit
from bvmzoo.models.partially_linear.inputs import Details


def smooth_term(fit: Fit) -> bands.Curve:
    """The draws of f, as the expected response where every covariate is 0."""
    process = fit.function()
    theta = fit.draws("theta")
    gamma = make_interp_spline(fit.constant("knots"), fit.constant("gamma"), k=1)
    level = fit.level() - theta @ fit.constant("centre")
    return lambda x: level + process(x) - gamma(x) @ (theta - fit.constant("pilot")).T


@checks.checks_keywords
def predict(
    idata: xr.DataTree,
    x: ArrayLike | None = None,
    *,
    at: Mapping[str, float] | None = None,
    ci_prob: float = 0.95,
) -> xr.Dataset:
    """The expected response θ′z + f(x) with bands, at points within the range of the data.

    Args:
        idata: A fit of `partially_linear.model`.
        x: The points. By default they cover the data.
        at: A dict from labels of `covariate` to their values. Any other covariate is at its average.
        ci_prob: The probability of both bands.
    """
    fit = Fit(idata, "partially_linear")
    weights = fit.constant("weight") if fit.has("weight") else None
    averages = np.average(fit.constant("covariates"), axis=0, weights=weights)
    values = dict(zip(map(str, fit.labels("covariate")), averages, strict=True))
    for name in (at or {}).keys() - values.keys():
        raise ValueError(f"There is no covariate {name!r}. {checks.nearest(name, values)}")
    z = np.concatenate([checks.points(value, name) for name, value in {**values, **(at or {})}.items()])
    f = smooth_term(fit)
    effect = fit.draws("theta") @ z
    names = fit.details(Details).names
    return bands.curve_dataset(
        lambda points: f(points) + effect, x, covering(fit.function()), "x", names, ci_prob
    )
