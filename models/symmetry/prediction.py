"""The fitted symmetric signal."""

import xarray as xr
from numpy.typing import ArrayLike

from bvmzoo.models import checks
from bvmzoo.models._periodic import prediction
from bvmzoo.models._results.fit import Fit


@checks.checks_keywords
def predict(idata: xr.DataTree, t: ArrayLike | None = None, *, ci_prob: float = 0.95) -> xr.Dataset:
    """The signal level + f((t − θ)/period) with bands, at any times. By default they cover one period."""
    fit = Fit(idata, "symmetry")
    period, start = float(fit.constant("period")), float(fit.constant("y_t").min())
    return prediction.predict(
        fit, {"y": lambda at, theta: (at - theta) / period}, t, (start, start + period), 201, ci_prob
    )
