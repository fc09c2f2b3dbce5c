"""The fitted signal."""

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from bvmzoo.models import checks
from bvmzoo.models._results import bands
from bvmzoo.models._results.fit import Fit
from bvmzoo.models.white_noise.family import Stretch
from bvmzoo.models.white_noise.inputs import Details


@checks.checks_keywords
def predict(idata: xr.DataTree, t: ArrayLike | None = None, *, ci_prob: float = 0.95) -> xr.Dataset:
    """The signal with bands, at times within the sampled window. By default they cover it."""
    fit = Fit(idata, "white_noise")
    window = fit.details(Details)
    function = fit.function()

    def curve(times: np.ndarray) -> np.ndarray:
        values = fit.level() + function((times - window.start) / window.length)
        if not fit.has("stretch"):
            return values
        return Stretch(values.mean(axis=1, keepdims=True), fit.constant("stretch"))(values)

    reference = window.start + np.linspace(0, window.length, max(201, 2 * function.coef.shape[1]))
    return bands.curve_dataset(curve, t, reference, "t", window.names, ci_prob)
