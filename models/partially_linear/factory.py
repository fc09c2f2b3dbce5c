"""From regression data to a PyMC model, or to θ's exact posterior."""

from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from bvmzoo.models import checks
from bvmzoo.models._core import linear, theta
from bvmzoo.models._core.plan import Plan, assemble, row_labels
from bvmzoo.models.partially_linear.design import Design
from bvmzoo.models.partially_linear.inputs import ROW_VARIABLES
from bvmzoo.models.partially_linear.likelihood import likelihood
from bvmzoo.models.records import ExactPosterior
from bvmzoo.priors import Prior, RLProcess

DEFAULT_PRIOR = RLProcess(1, scale="learn")


@checks.checks_keywords
def model(data: xr.Dataset, prior: Prior | None = None, theta_prior: Any = None) -> pm.Model:
    """y = θ′z + f(x) + noise, with a Gaussian process prior on f and unknown noise.

    Args:
        data: From `data` or `simulate`.
        prior: An `RLProcess`, a `SeriesProcess` or a mixture. By default it is `RLProcess(1, scale="learn")`.
            A learned scale comes with a free level, an index that follows the data, and a mean for f that
            moves with θ along an estimate of E[z | x], so that smoothing f does not bias θ.
        theta_prior: A PyMC distribution made with `.dist`, for one coefficient or for all. By default
            θ ~ N(0, 100 Var(y) Cov(z)⁻¹).

    Returns:
        A model with the variables `theta`, `coef` and `noise`, and `scale` and `level` if learned.
    """
    return plan(data, prior, theta_prior).build()


def plan(data: xr.Dataset, prior: Prior | None = None, theta_prior: Any = None) -> Plan:
    """The arrays of `model`."""
    design = Design(data, prior, DEFAULT_PRIOR)
    theta_prior = theta.checked(theta_prior, len(design.centre))
    parts = [design.part(process, theta_prior) for process in design.processes]
    fixed = {
        "centre": design.centre,
        "knots": design.knots,
        "gamma": design.gamma,
        "pilot": design.pilot,
        "noise_prior": design.noise,
    }
    fixed |= {"theta_root": np.linalg.cholesky(design.default, upper=True)} if theta_prior is None else {}
    containers = {
        "y_data" if name == "y" else name: (data[name].dims, data[name].values) for name in ROW_VARIABLES
    }
    coords = {"covariate": data["covariate"].values} | row_labels(data)
    recipe = {"index": design.index, "names": [data[name].attrs["long_name"] for name in ("x", "y")]}
    return assemble(
        "partially_linear",
        likelihood,
        parts,
        design.weights,
        data=containers,
        fixed=fixed,
        coords=coords,
        recipe=recipe,
        theta_prior=theta_prior,
    )


@checks.checks_keywords
def exact_posterior(data: xr.Dataset, prior: Prior | None = None) -> ExactPosterior:
    """θ's posterior under `model(data, prior)`, with all else integrated out."""
    design = Design(data, prior, DEFAULT_PRIOR)
    fits = [design.fit(process) for process in design.processes]
    return linear.exact(fits, design.processes, design.weights, list(data["covariate"].values))


def paper_prior(alpha: float) -> RLProcess:
    """The Riemann–Liouville type prior that the paper uses for Cox's model."""
    return RLProcess(alpha)
