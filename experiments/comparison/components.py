"""Pair each component of a fit's θ with the same component of a Gaussian."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from bvmzoo.experiments.comparison.distance import Normal
from bvmzoo.experiments.comparison.marginals import Marginal, Sampled, Tabulated
from bvmzoo.experiments.comparison.quantity import VarName, draws_of, labels_of
from bvmzoo.models import is_calibrated
from bvmzoo.models.records import ExactPosterior, Gaussian

type Fit = xr.DataTree | ExactPosterior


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


def theta_draws(fit: xr.DataTree, var_name: VarName = "theta") -> tuple[xr.DataArray, float]:
    """θ's draws with the dims chain and draw last, and the share of transitions that diverged."""
    if not isinstance(fit, xr.DataTree):
        raise TypeError(f"Expected a DataTree of draws or an ExactPosterior, got {type(fit).__name__}.")
    theta, stats = draws_of(fit, var_name), fit.children.get("sample_stats")
    recorded = stats is not None and "diverging" in stats.data_vars
    diverging = float(np.asarray(fit["sample_stats/diverging"]).mean()) if recorded else 0.0
    return theta, diverging


def marginals(fit: Fit, gaussian: Gaussian, var_name: VarName = "theta") -> Sequence[Marginal]:
    """The posterior of each component, in the Gaussian's order."""
    laws = normals(gaussian)
    if isinstance(fit, ExactPosterior):
        if var_name != "theta":
            raise ValueError(f"An exact posterior holds only theta, not {var_name!r}.")
        grid, density = np.atleast_2d(fit.grid.values, fit.density.values)
        mean, sd = fit.mean.values.ravel(), fit.sd.values.ravel()
        pairs = zip(positions(fit.mean, gaussian), laws, strict=True)
        return [Tabulated.of(grid[at], density[at], mean[at], sd[at], law) for at, law in pairs]
    theta, diverging = theta_draws(fit, var_name)
    chains = theta.values.reshape(-1, *theta.shape[-2:])
    pairs = zip(positions(theta, gaussian), laws, strict=True)
    return [Sampled.of(chains[at], law, diverging) for at, law in pairs]


def reference_for(fit: Fit, gaussian: Gaussian) -> Gaussian:
    """The Gaussian by which a fit is judged: the robust one if the fit is calibrated."""
    return gaussian.robust if claims_robustness(fit) else gaussian
