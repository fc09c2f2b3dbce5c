"""The fitted periodic signal."""

import xarray as xr
from numpy.typing import ArrayLike

from bvmzoo.models import checks
from bvmzoo.models._periodic import prediction
from bvmzoo.models._results.fit import Fit


@checks.checks_keywords
def predict(idata: xr.DataTree, t: ArrayLike | None = None, *, ci_prob: float = 0.95) -> xr.Dataset:
    """The signal with bands, at any times. By default they cover the data, as the simultaneous band does."""
    fit = Fit(idata, "period")
    origin, times = float(fit.constant("origin")), fit.constant("y_t")
    phases = {"y": lambda at, theta: (at - origin) / theta}
    return prediction.predict(fit, phases, t, (times.min(), times.max()), 701, ci_prob)
