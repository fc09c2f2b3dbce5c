"""How far the posterior lies from the true density, and how far the theory says it should."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import xarray as xr
from scipy.special import softmax

from bvmzoo.models._results.fit import Fit
from bvmzoo.models._truths import cells
from bvmzoo.models._truths.bounds import theory_bounds
from bvmzoo.models.aliases import Seed
from bvmzoo.models.density.prediction import fitted_law
from bvmzoo.models.density.truths import Truth
from bvmzoo.priors import Prior, RLProcess


def distances(
    data: xr.Dataset,
    truth: Truth,
    prior: Prior | None = None,
    fit: xr.DataTree | None = None,
    draws: int = 1000,
    seed: Seed = None,
) -> xr.Dataset:
    """Posterior draws of the distances to the true density: `l2`, `hellinger` (‖√p − √p₀‖₂) and `sup`.

    The terms of a fixed prior past the last fitted one are drawn from that prior, as the data hardly touch them.

    Args:
        data: From `simulate`.
        truth: The truth behind the data.
        prior: Not used: the fit records it.
        fit: A fit of `model(data, prior)`. This model has no exact posterior, so it is needed.
        draws: Not used: every draw of the fit is.
        seed: For those terms.
    """
    if fit is None:
        raise ValueError(
            "The density model has no exact posterior. Pass fit=sample(density.model(data, prior))."
        )
    view = Fit(fit, "density")
    w = fitted_law(view).log_density(cells.MIDDLES)
    rng = np.random.default_rng(seed)
    for process, size, own in view.components():
        if isinstance(process, RLProcess) and process.scale != "learn" and process.n_terms is None:
            w[:, own] += _tail(process, size) @ rng.standard_normal((cells.COUNT, own.sum()))
    p, true = softmax(w, axis=0).T * cells.COUNT, truth.density(cells.MIDDLES)
    found = {
        "l2": np.sqrt(np.mean((p - true) ** 2, axis=1)),
        "hellinger": np.sqrt(np.mean((np.sqrt(p) - np.sqrt(true)) ** 2, axis=1)),
        "sup": np.abs(p - true).max(axis=1),
    }
    return xr.Dataset({name: ("draw", values) for name, values in found.items()})


@lru_cache(maxsize=4)
def _tail(process: RLProcess, size: int) -> np.ndarray:
    """A square root of the covariance of the process less its first terms."""
    kept = cells.basis(process, size) * (process.fixed_scale * process.sd(size))
    values, vectors = np.linalg.eigh(
        process.covariance(cells.MIDDLES[:, None], cells.MIDDLES) - kept @ kept.T
    )
    return vectors * np.sqrt(np.maximum(values, 0))


def rate_bounds(truth: Truth, prior: Prior | None, n: Sequence[int]) -> xr.Dataset:
    """εₙ as `upper` and ζₙ as `lower`, with the theory's `exponent`. For a density only their order is proved."""
    return theory_bounds(prior, lambda x: np.log(truth.density(x)), truth.beta, n)
