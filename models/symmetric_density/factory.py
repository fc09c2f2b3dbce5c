"""From a sample to a PyMC model."""

from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from bvmzoo.models import checks
from bvmzoo.models._core import nuisance, theta
from bvmzoo.models._core.plan import Plan, assemble
from bvmzoo.models.symmetric_density.efficiency import efficient_gaussian
from bvmzoo.models.symmetric_density.likelihood import likelihood, nodes, tally
from bvmzoo.models.symmetric_density.marginal import Marginal
from bvmzoo.priors import Prior, SeriesProcess

DEFAULT_PRIOR = SeriesProcess(2, basis="cosine", scale="learn")


@checks.checks_keywords
def model(data: xr.Dataset, prior: Prior | None = None, theta_prior: Any = None) -> pm.Model:
    """x has the density f(x − θ), where f is Student's density times the exponential of an even process.

    Args:
        data: From `data` or `simulate`.
        prior: A cosine `SeriesProcess`, or a mixture of them. By default α = 2 and the scale is learned.
        theta_prior: A PyMC distribution made with `.dist`. By default θ is uniform. Either way, θ is kept
            within the range of the sample.

    Returns:
        A model with the variables `theta` and `coef`, and `scale` if it is learned.
    """
    return plan(data, prior, theta_prior).build()


def plan(data: xr.Dataset, prior: Prior | None = None, theta_prior: Any = None) -> Plan:
    """The arrays of `model`."""
    x = checks.variables(data, ["x"], "symmetric_density")["x"]
    base, width = tuple(data.attrs["base"]), np.ptp(np.quantile(x, [0.2, 0.8]))
    processes, weights = nuisance.components(prior, DEFAULT_PRIOR, len(x))
    nuisance.require_series(processes, even=True)
    theta_prior, window = theta.checked(theta_prior), (x.min(), x.max())
    log_prior: Any = np.zeros_like
    fixed: dict[str, Any] = {"base": base} | ({"theta_range": window} if theta_prior is None else {})
    if theta_prior is not None:
        window, log_prior = theta.window(theta_prior, window, False), theta.log_density(theta_prior)
    # The midpoints of opposite quantiles find the centre even where it lies in a gap of the sample.
    quantiles = np.quantile(x, np.linspace(0.05, 0.95, 13))
    guess = float(np.median(quantiles + quantiles[::-1]) / 2)
    around = guess + width / np.sqrt(len(x)) * np.sinh(np.linspace(-4, 4, 13))
    knots = np.unique(np.clip([*window, *quantiles, *around], *window))
    knots = knots[np.append(True, np.diff(knots) > 1e-9 * width)]
    marks, steps = (np.array([data.attrs[name]]) for name in ("mark", "step"))
    fixed |= {"marks": marks, "steps": steps, "nodes": nodes(steps.item(), base[2])}
    centres, counts = tally(x, marks, steps)
    # The shortest wave is πunit/size long, and one shorter than the step averages to nothing.
    resolution = np.pi * base[2] / steps.item() if steps.item() else len(np.unique(x)) / 3
    parts = [
        Marginal(centres, counts, fixed["nodes"], base, resolution, process, log_prior).part(
            knots, float(np.clip(guess, *window))
        )
        for process in processes
    ]
    if theta_prior is not None:
        gaussian = efficient_gaussian(data)
        theta.warn_if_excluded(theta_prior, gaussian.mean.values[None], gaussian.sd.values[None], ["theta"])
    recipe = {"name": data["x"].attrs["long_name"]}
    return assemble(
        "symmetric_density",
        likelihood,
        parts,
        weights,
        data={"x_data": (("point",), x)},
        fixed=fixed,
        coords={},
        recipe=recipe,
        theta_prior=theta_prior,
    )


def paper_prior(alpha: float) -> SeriesProcess:
    """The cosine prior that the paper uses for the centre of a signal."""
    return SeriesProcess(alpha, basis="cosine")
