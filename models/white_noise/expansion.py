"""The LAN expansion of white noise, which is exact: ‖a‖ is the L² norm and the remainder is 0."""

import numpy as np
import xarray as xr

from bvmzoo.models._results.fit import Fit
from bvmzoo.models._truths.functionals import is_squared_norm
from bvmzoo.models.lan import Local
from bvmzoo.models.white_noise.inputs import Spectrum
from bvmzoo.models.white_noise.truths import Truth, padded

_MOST_TERMS = 2049


def local(data: xr.Dataset, truth: Truth) -> Local:
    """The expansion in sequence space: `points` are the indices j. γ is −a/‖a‖² for the functional a."""
    x, sd, functional = (values[:_MOST_TERMS] for values in Spectrum.of(data))
    n, f0 = sd[0] ** -2, padded(truth.coefficients, len(x))
    if is_squared_norm(data):
        functional = padded(truth.weights, len(x))

    def draws(idata: xr.DataTree) -> np.ndarray:
        fit = Fit(idata)
        coef = fit.function().coef.T
        coef[0] += fit.level()
        return np.pad(coef, [(0, len(x) - len(coef)), (0, 0)])

    return Local(
        n=n,
        theta=np.array([truth.theta]),
        points=np.arange(1, len(x) + 1),
        function=f0,
        weight=np.ones(len(x)),
        gamma=-functional[:, None] / (functional @ functional),
        known_information=None,
        theta_score=np.zeros(1),
        function_score=np.sqrt(n) * (x - f0),
        log_ratio=lambda theta, f: n * (np.sum((x - f0) ** 2) - np.sum((x - f) ** 2)) / 2,
        basis=lambda process, size: np.eye(len(x), size),
        draws=draws,
    )
