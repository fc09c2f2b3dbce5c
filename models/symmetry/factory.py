"""From a sampled signal to a PyMC model, or to θ's exact posterior."""

import numpy as np
import pymc as pm
import xarray as xr

from bvmzoo.models import checks
from bvmzoo.models._graph.plan import Plan
from bvmzoo.models._periodic import factory
from bvmzoo.models.aliases import Tensor
from bvmzoo.models.records import ExactPosterior
from bvmzoo.models.symmetry.inputs import signal
from bvmzoo.priors import Prior, SeriesProcess

DEFAULT_PRIOR = SeriesProcess(2, basis="cosine", scale="learn")


@checks.checks_keywords
def model(
    data: xr.Dataset,
    prior: Prior | None = None,
    theta_prior: Tensor | None = None,
    *,
    robust: bool | None = None,
    power: float = 1.0,
) -> pm.Model:
    """y(t) = level + f((t − θ)/period) + noise, with a cosine series prior on the even function f.

    Args:
        data: From `data` or `simulate`.
        prior: A cosine `SeriesProcess`, or a mixture of them. By default α = 2 and the scale is learned.
        theta_prior: A PyMC distribution made with `.dist`. By default θ is uniform over half a period,
            because θ + period/2 is a centre too.
        robust: Whether to learn the noise from the residuals (a factor and jitter on quoted errors, and serial
            noise) and calibrate θ's width to them. None does so unless the prior has a fixed scale.
        power: Below 1, the likelihood is raised to this power, which widens θ by about 1/√power.

    Returns:
        A model with the variables `theta` and `coef`, and `scale`, `level` and `noise` where they are unknown.
    """
    return plan(data, prior, theta_prior, robust=robust, power=power).build()


def plan(
    data: xr.Dataset,
    prior: Prior | None = None,
    theta_prior: Tensor | None = None,
    *,
    robust: bool | None = None,
    power: float = 1.0,
) -> Plan:
    """The arrays of `model`."""
    return factory.plan(
        "symmetry",
        data,
        signal(data),
        prior,
        default=DEFAULT_PRIOR,
        theta_prior=theta_prior,
        robust=robust,
        power=power,
    )


@checks.checks_keywords
def exact_posterior(
    data: xr.Dataset,
    prior: Prior | None = None,
    theta_prior: Tensor | None = None,
    *,
    robust: bool | None = None,
    power: float = 1.0,
) -> ExactPosterior:
    """θ's posterior under `model` with the same arguments, with all else integrated out."""
    return factory.exact_posterior(
        signal(data), prior, default=DEFAULT_PRIOR, theta_prior=theta_prior, robust=robust, power=power
    )


def paper_prior(alpha: float, truncated: bool = False) -> SeriesProcess:
    """The cosine prior of the paper's equation (10), infinite or truncated at k(n)."""
    return SeriesProcess(alpha, basis="cosine", n_terms="k(n)" if truncated else None)


def in_proved_region(alpha: float, beta: float, truncated: bool = False) -> bool:
    """Whether β > 3/2, α > 1 + √3/2 (3/2 if truncated) and, for β < 2, α < (3β − 2)/(4 − 2β)."""
    lowest = 1.5 if truncated else 1 + np.sqrt(3) / 2
    return bool(beta > 1.5 and alpha > lowest and (beta >= 2 or alpha < (3 * beta - 2) / (4 - 2 * beta)))
