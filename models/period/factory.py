"""From a sampled signal to a PyMC model, or to θ's exact posterior."""

from typing import Any

import pymc as pm
import xarray as xr

from bvmzoo.models import checks
from bvmzoo.models._core.plan import Plan
from bvmzoo.models._periodic import likelihood, marginal
from bvmzoo.models.period.inputs import signal
from bvmzoo.models.records import ExactPosterior
from bvmzoo.priors import Prior, SeriesProcess

DEFAULT_PRIOR = SeriesProcess(2, basis="fourier", scale="learn")


@checks.checks_keywords
def model(data: xr.Dataset, prior: Prior | None = None, theta_prior: Any = None) -> pm.Model:
    """y(t) = f((t − t̄)/θ) + noise, with a series prior on f. t̄ is the middle of the times.

    Args:
        data: From `data` or `simulate`.
        prior: A fourier or trigonometric `SeriesProcess`, or a mixture of them. By default it is fourier
            with α = 2 and a learned scale.
        theta_prior: A PyMC distribution made with `.dist`. By default θ is uniform on the search range.

    Returns:
        A model with the variables `theta` and `coef`, and `scale`, `level` and `noise` where they are unknown.
    """
    return plan(data, prior, theta_prior).build()


def plan(data: xr.Dataset, prior: Prior | None = None, theta_prior: Any = None) -> Plan:
    """The arrays of `model`."""
    return likelihood.plan(
        "period",
        _observe,
        data,
        signal(data),
        prior,
        DEFAULT_PRIOR,
        theta_prior,
        ("origin",),
    )


def _observe(v: dict[str, Any]) -> None:
    likelihood.observe(likelihood.StretchedNormal, v, "y", v["origin"], v["theta"])


@checks.checks_keywords
def exact_posterior(data: xr.Dataset, prior: Prior | None = None, theta_prior: Any = None) -> ExactPosterior:
    """θ's posterior under `model(data, prior, theta_prior)`, with all else integrated out."""
    return marginal.exact(signal(data), prior, DEFAULT_PRIOR, theta_prior)


def paper_prior(alpha: float) -> SeriesProcess:
    """The truncated fourier prior that the paper uses for alignment."""
    return SeriesProcess(alpha, basis="fourier", n_terms="k(n)")
