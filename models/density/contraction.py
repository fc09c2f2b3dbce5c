"""How far the posterior lies from the true density, and how far the theory says it should."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from bvmzoo.models._core.bounds import theory_bounds
from bvmzoo.models.density.prediction import log_density
from bvmzoo.models.density.truths import Truth
from bvmzoo.priors import Prior


def distances(
    data: xr.Dataset,
    truth: Truth,
    prior: Prior | None = None,
    fit: xr.DataTree | None = None,
    draws: int = 1000,
    seed: Any = None,
) -> xr.Dataset:
    """Posterior draws of the distances to the true density: `l2`, `hellinger` (‖√p − √p₀‖₂) and `sup`.

    Args:
        data: From `simulate`.
        truth: The truth behind the data.
        prior: Not used: the fit records it.
        fit: A fit of `model(data, prior)`. This model has no exact posterior, so it is needed.
        draws: Not used: every draw of the fit is.
        seed: Not used.
    """
    if fit is None:
        raise ValueError(
            "The density model has no exact posterior. Pass fit=sample(density.model(data, prior))."
        )
    edges = data["edges"].values
    widths, true = np.diff(edges), truth.density((edges[1:] + edges[:-1]) / 2)
    p = log_density(fit, edges)[1].T / widths
    found = {
        "l2": np.sqrt((p - true) ** 2 @ widths),
        "hellinger": np.sqrt((np.sqrt(p) - np.sqrt(true)) ** 2 @ widths),
        "sup": np.abs(p - true).max(axis=1),
    }
    return xr.Dataset({name: ("draw", values) for name, values in found.items()})


def rate_bounds(truth: Truth, prior: Prior | None, n: Sequence[int]) -> xr.Dataset:
    """εₙ as `upper` and ζₙ as `lower`, with the theory's `exponent`. For a density only their order is proved."""
    return theory_bounds(prior, lambda x: np.log(truth.density(x)), truth.beta, n)
