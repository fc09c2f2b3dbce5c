"""Pair each component of a fit's θ with the same component of a Gaussian."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from bvmzoo.experiments.comparison.distance import Normal
from bvmzoo.experiments.comparison.marginals import Marginal, Sampled, Tabulated
from bvmzoo.models import is_calibrated
from bvmzoo.models.records import ExactPosterior, Gaussian

type Fit = xr.DataTree | ExactPosterior


def labels_of(array: xr.DataArray) -> list[str] | None:
    """The labels of θ's components, or None for a scalar θ."""
    dims = [dim for dim in array.dims if dim not in ("chain", "draw")]
    if len(dims) > 1:
        raise ValueError(f"theta must be a number or a vector, but it has the dims {dims}.")
    return [str(label) for label in array[dims[0]].values] if dims else None


def normals(gaussian: Gaussian) -> list[Normal]:
    """The law of each component."""
    if not isinstance(gaussian, Gaussian):
        raise TypeError(
            f"Expected a Gaussian, got {type(gaussian).__name__}. "
            "Use a model's efficient_gaussian(data), or bvmzoo.models.Gaussian.of(mean, covariance)."
        )
    pairs = zip(gaussian.mean.values.ravel(), gaussian.sd.values.ravel(), strict=True)
    return [
        Normal(mean, sd, gaussian.period)
        if np.isfinite(mean) and 0 < sd < np.inf
        else Normal(np.nan, np.nan, gaussian.period)
        for mean, sd in pairs
    ]


def positions(array: xr.DataArray, gaussian: Gaussian) -> list[int]:
    """Where each of the Gaussian's components lies in `array`: by label, or in order if it has none."""
    found, wanted = labels_of(array) or ["0"], labels_of(gaussian.mean)
    if wanted is not None and sorted(found) == sorted(wanted) and len(set(found)) == len(found):
        return [found.index(label) for label in wanted]
    unlabelled = found == [str(index) for index in range(len(found))]
    if len(found) == gaussian.mean.size and (unlabelled or wanted in (None, found)):
        return list(range(len(found)))
    raise ValueError(
        f"The components of theta are {labels_of(array) or 'one number'} in the fit and "
        f"{wanted or 'one number'} in the Gaussian. Build both from the same data."
    )


def claims_robustness(fit: Fit) -> bool:
    """Whether a fit is calibrated, and so is to be judged against the robust Gaussian."""
    return fit.calibrated if isinstance(fit, ExactPosterior) else is_calibrated(fit)


def theta_draws(fit: xr.DataTree) -> tuple[xr.DataArray, float]:
    """θ's draws with the dims chain and draw last, and the share of transitions that diverged."""
    if not isinstance(fit, xr.DataTree):
        raise TypeError(f"Expected a DataTree of draws or an ExactPosterior, got {type(fit).__name__}.")
    posterior, stats = fit.children.get("posterior"), fit.children.get("sample_stats")
    if posterior is None or "theta" not in posterior.data_vars:
        held = f"variables {list(posterior.data_vars)}" if posterior else f"groups {list(fit.children)}"
        raise ValueError(f"The fit needs a posterior with the variable 'theta'. It has the {held}.")
    theta = posterior.data_vars["theta"]
    if not (theta.sizes.get("chain") and theta.sizes.get("draw")):
        raise ValueError(f"theta needs draws along the dims chain and draw. It has {dict(theta.sizes)}.")
    recorded = stats is not None and "diverging" in stats.data_vars
    diverging = float(np.asarray(fit["sample_stats/diverging"]).mean()) if recorded else 0.0
    return theta.transpose(..., "chain", "draw"), diverging


def marginals(fit: Fit, gaussian: Gaussian) -> Sequence[Marginal]:
    """The posterior of each component, in the Gaussian's order."""
    laws = normals(gaussian)
    if isinstance(fit, ExactPosterior):
        grid, density = np.atleast_2d(fit.grid.values, fit.density.values)
        mean, sd = fit.mean.values.ravel(), fit.sd.values.ravel()
        pairs = zip(positions(fit.mean, gaussian), laws, strict=True)
        return [Tabulated.of(grid[at], density[at], mean[at], sd[at], law) for at, law in pairs]
    theta, diverging = theta_draws(fit)
    chains = theta.values.astype(float).reshape(-1, *theta.shape[-2:])
    pairs = zip(positions(theta, gaussian), laws, strict=True)
    return [Sampled.of(chains[at], law, diverging) for at, law in pairs]


def reference_for(fit: Fit, gaussian: Gaussian) -> Gaussian:
    """The Gaussian by which a fit is judged: the robust one if the fit is calibrated."""
    return gaussian.robust if claims_robustness(fit) else gaussian
