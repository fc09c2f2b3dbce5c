"""The efficient Gaussian of a functional of a density: N(mean a(Xᵢ), Var a(X)/n). For ∫p², a = 2p − θ."""

from dataclasses import replace

import numpy as np
import xarray as xr

from bvmzoo.models import checks
from bvmzoo.models._approx.influence import Influence
from bvmzoo.models._robust.sandwich import of_equal_pulls
from bvmzoo.models._truths.functionals import is_squared_norm
from bvmzoo.models.density import squared_norm
from bvmzoo.models.density.inputs import Grid
from bvmzoo.models.density.truths import POINTS, Truth
from bvmzoo.models.records import Form, Gaussian


def efficient_gaussian(data: xr.Dataset, truth: Truth | None = None) -> Gaussian:
    """The oracle form takes the variance from the truth, and the plug-in form from the sample."""
    return influence(data, truth).gaussian()


def influence(data: xr.Dataset, truth: Truth | None = None) -> Influence:
    """Each value's pull, (a(X) − θ)/n. The plug-in form is NaN if a is constant on the sample."""
    x = checks.variables(data, ["x"], "density")["x"]
    form: Form = "plug-in" if truth is None else "oracle"
    # The variance of the influence values over the one that θ̂ has.
    excess = 1.0
    if truth is not None:
        a = truth.influence(x) if is_squared_norm(data) else data["influence"].values
        theta = truth.theta
        variance = truth.masses @ (truth.influence(POINTS) - theta) ** 2
    elif is_squared_norm(data):
        a, variance = squared_norm.estimate(x, Grid.of(data))
        theta, excess = a.mean(), a.var(ddof=1) / variance
    else:
        a = checks.variables(data, ["influence"], "density")["influence"]
        theta, variance = a.mean(), a.var(ddof=1) if np.ptp(a) else np.nan
    found = Influence.from_scores(form, at=theta, scores=(a - theta) / variance, covariance=variance / len(a))
    return replace(found, robust=of_equal_pulls(found.pulls / np.sqrt(excess)))
