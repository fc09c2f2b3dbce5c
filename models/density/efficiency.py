"""The efficient Gaussian of a linear functional of a density: N(mean a(Xᵢ), Var a(X)/n)."""

import numpy as np
import xarray as xr

from bvmzoo.models import checks
from bvmzoo.models._truths import functions
from bvmzoo.models.density.inputs import VARIABLES
from bvmzoo.models.density.truths import POINTS, Truth
from bvmzoo.models.records import Gaussian


def efficient_gaussian(data: xr.Dataset, truth: Truth | None = None) -> Gaussian:
    """The oracle form takes the variance from the truth, and the plug-in form from the sample."""
    a = checks.variables(data, VARIABLES, "density")["influence"]
    if truth is None:
        return Gaussian.of(a.mean() if np.ptp(a) else np.nan, (a.var(ddof=1) or np.nan) / len(a))
    variance = truth.masses @ (functions.values(truth.functional or np.asarray, POINTS) - truth.theta) ** 2
    return Gaussian.of(a.mean(), variance / len(a), form="oracle")
