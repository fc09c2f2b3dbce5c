"""The efficient Gaussian of a linear functional of a density: N(mean a(Xᵢ), Var a(X)/n)."""

from dataclasses import replace

import numpy as np
import xarray as xr

from bvmzoo.models import checks
from bvmzoo.models._approx.influence import Influence
from bvmzoo.models._robust.sandwich import of_equal_pulls
from bvmzoo.models._truths import functions
from bvmzoo.models.density.truths import POINTS, Truth
from bvmzoo.models.records import Form, Gaussian


def efficient_gaussian(data: xr.Dataset, truth: Truth | None = None) -> Gaussian:
    """The oracle form takes the variance from the truth, and the plug-in form from the sample."""
    return influence(data, truth).gaussian()


def influence(data: xr.Dataset, truth: Truth | None = None) -> Influence:
    """Each value's pull, (a(X) − θ)/n. The plug-in form is NaN if a is constant on the sample."""
    a = checks.variables(data, ["influence"], "density")["influence"]
    form: Form
    if truth is None:
        form, theta, variance = "plug-in", a.mean(), a.var(ddof=1) if np.ptp(a) else np.nan
    else:
        form, theta = "oracle", truth.theta
        variance = truth.masses @ (functions.values(truth.functional or np.asarray, POINTS) - theta) ** 2
    found = Influence.from_scores(form, at=theta, scores=(a - theta) / variance, covariance=variance / len(a))
    return replace(found, robust=of_equal_pulls(found.pulls))
