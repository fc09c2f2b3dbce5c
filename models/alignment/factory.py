"""From two sampled curves to a PyMC model, or to θ's exact posterior."""

from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from bvmzoo.models import checks
from bvmzoo.models._core.plan import Plan
from bvmzoo.models._periodic import likelihood, marginal
from bvmzoo.models.alignment.inputs import signal
from bvmzoo.models.records import ExactPosterior
from bvmzoo.priors import Prior, SeriesProcess

DEFAULT_PRIOR = SeriesProcess(2, basis="fourier", scale="learn")


@checks.checks_keywords
def model(data: xr.Dataset, prior: Prior | None = None, theta_prior: Any = None) -> pm.Model:
    """y(t) = f(t/period) + noise and z(t) = f((t − θ)/period) + noise, with a series prior on f.

    Args:
        data: From `data` or `simulate`.
        prior: A fourier or trigonometric `SeriesProcess`, or a mixture of them. By default it is fourier
            with α = 2 and a learned scale.
        theta_prior: A PyMC distribution made with `.dist`. By default θ is uniform over one period.

    Returns:
        A model with the variables `theta` and `coef`, and `scale`, `level` and `noise` where they are unknown.
    """
    return plan(data, prior, theta_prior).build()


def plan(data: xr.Dataset, prior: Prior | None = None, theta_prior: Any = None) -> Plan:
    """The arrays of `model`."""
    return likelihood.plan(
        "alignment",
        _observe,
        data,
        signal(data),
        prior,
        DEFAULT_PRIOR,
        theta_prior,
        ("period",),
    )


def _observe(v: dict[str, Any]) -> None:
    for index, (name, shift) in enumerate({"y": np.float64(0), "z": v["theta"]}.items()):
        noise = v["noise"][index] if "noise" in v else None
        likelihood.observe(likelihood.PeriodicNormal, v, name, shift, v["period"], noise)


@checks.checks_keywords
def exact_posterior(data: xr.Dataset, prior: Prior | None = None, theta_prior: Any = None) -> ExactPosterior:
    """θ's posterior under `model(data, prior, theta_prior)`, with all else integrated out."""
    return marginal.exact(signal(data), prior, DEFAULT_PRIOR, theta_prior)


def paper_prior(alpha: float, tied: bool = True) -> SeriesProcess:
    """The truncated fourier prior of the paper's equation (13).

    With `tied=False`, the infinite trigonometric prior. Its cosine and sine of one frequency have different
    variances, so a shift changes it, and a large α biases θ.
    """
    return (
        SeriesProcess(alpha, basis="fourier", n_terms="k(n)")
        if tied
        else SeriesProcess(alpha, basis="trigonometric")
    )


def in_proved_region(alpha: float, beta: float) -> bool:
    """Whether β > 3/2 and 3/2 < α < 2β − 3/2."""
    return bool(beta > 1.5 and 1.5 < alpha < 2 * beta - 1.5)
