"""The fitted symmetric signal."""

from typing import Any

import xarray as xr

from bvmzoo.models import checks
from bvmzoo.models._core import fits
from bvmzoo.models._periodic import prediction


@checks.checks_keywords
def predict(idata: xr.DataTree, t: Any = None, *, ci_prob: float = 0.95) -> xr.Dataset:
    """The signal level + f((t − θ)/period) with bands, at any times. By default they cover one period."""
    fits.recipe(idata, "symmetry")
    period, start = float(fits.constant(idata, "period")), float(fits.constant(idata, "y_t").min())
    return prediction.predict(
        idata, {"y": lambda at, theta: (at - theta) / period}, t, (start, start + period), 201, ci_prob
    )
