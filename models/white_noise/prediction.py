"""The fitted signal."""

from typing import Any

import numpy as np
import xarray as xr

from bvmzoo.models import checks
from bvmzoo.models._core import fits
from bvmzoo.models._core.nuisance import interval_design
from bvmzoo.models._results import bands


@checks.checks_keywords
def predict(idata: xr.DataTree, t: Any = None, *, ci_prob: float = 0.95) -> xr.Dataset:
    """The signal with bands, at times within the sampled window. By default they cover it."""
    recipe, path = fits.recipe(idata, "white_noise"), fits.paths(idata, interval_design)
    start, length = recipe["start"], recipe["length"]
    reference = np.linspace(start, start + length, max(201, 2 * idata["posterior"].sizes["term"]))
    return bands.curve_dataset(
        lambda at: path((at - start) / length), t, reference, "t", recipe["names"], ci_prob
    )
