"""The efficient Gaussian of a linear functional in white noise: N(Σ aⱼXⱼ, ‖a‖²/n)."""

import numpy as np
import xarray as xr

from bvmzoo.models import checks
from bvmzoo.models.records import Gaussian
from bvmzoo.models.white_noise.inputs import VARIABLES
from bvmzoo.models.white_noise.truths import Truth, padded


def efficient_gaussian(data: xr.Dataset, truth: Truth | None = None) -> Gaussian:
    """The oracle form given a truth. Without one, unknown noise is estimated from the upper half of the spectrum."""
    x, sd, functional = checks.variables(data, VARIABLES, "white_noise").values()
    variance = sd[0] ** 2 if data.attrs["known_noise"] else np.mean(x[len(x) // 2 :] ** 2)
    if truth is None:
        return Gaussian.of(functional @ x, variance * functional @ functional)
    centre = truth.theta + functional @ (x - padded(truth.coefficients, len(x)))
    return Gaussian.of(centre, variance * functional @ functional, form="oracle")
