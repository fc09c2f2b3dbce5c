"""The theory's radii for a contraction experiment."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from bvmzoo import priors
from bvmzoo.models._truths.functions import Function


def theory_bounds(
    prior: priors.Prior | None,
    f0: Function | np.ndarray,
    beta: float | None,
    n: Sequence[int],
    rest: float = 0,
) -> xr.Dataset:
    """εₙ, ζₙ and the exponent min(α, β)/(2α + 1). They are NaN but for one whole, fixed, built-in process."""
    upper, lower, exponent = np.full(len(n), np.nan), np.full(len(n), np.nan), np.nan
    if (
        isinstance(
            prior, priors.RLProcess | priors.SeriesProcess | priors.MaternProcess | priors.WaveletProcess
        )
        and "learn" not in (prior.alpha, prior.scale)
        and prior.n_terms is None
    ):
        upper, lower = (
            rate(prior, f0, n, rest=rest).values for rate in (priors.upper_rate, priors.lower_rate)
        )
        exponent = np.nan if beta is None else priors.closed_form_rate(prior, beta, 2).exponent
    return xr.Dataset({"upper": ("n", upper), "lower": ("n", lower), "exponent": exponent}, {"n": list(n)})
