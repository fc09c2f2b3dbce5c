"""The fitted periodic signal."""

from typing import Any

import xarray as xr

from bvmzoo.models import checks
from bvmzoo.models._core import fits
from bvmzoo.models._periodic import prediction


@checks.checks_keywords
def predict(idata: xr.DataTree, t: Any = None, *, ci_prob: float = 0.95) -> xr.Dataset:
    """The signal with bands, at any times. By default they cover the data, as the simultaneous band does."""
    fits.recipe(idata, "period")
    origin, times = float(fits.constant(idata, "origin")), fits.constant(idata, "y_t")
    phases = {"y": lambda at, theta: (at - origin) / theta}
    return prediction.predict(idata, phases, t, (times.min(), times.max()), 701, ci_prob)
