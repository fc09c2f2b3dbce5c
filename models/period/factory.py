"""From a sampled signal to a PyMC model, or to θ's exact posterior."""

import pymc as pm
import xarray as xr

from bvmzoo.models import checks
from bvmzoo.models._graph.plan import Plan
from bvmzoo.models._periodic import factory
from bvmzoo.models.aliases import Tensor
from bvmzoo.models.period.inputs import signal
from bvmzoo.models.records import ExactPosterior
from bvmzoo.priors import Prior, SeriesProcess

DEFAULT_PRIOR = SeriesProcess(2, basis="fourier", scale="learn")


@checks.checks_keywords
def model(
    data: xr.Dataset,
    prior: Prior | None = None,
    theta_prior: Tensor | None = None,
    *,
    robust: bool | None = None,
    power: float = 1.0,
) -> pm.Model:
    """y(t) = f((t − t̄)/θ) + noise, with a series prior on f. t̄ is the middle of the times.

    Args:
        data: From `data` or `simulate`.
        prior: A fourier or trigonometric `SeriesProcess`, or a mixture of them. By default it is fourier
            with α = 2 and a learned scale.
        theta_prior: A PyMC distribution made with `.dist`. By default θ is log-uniform on the search range,
            or uniform if the model is not calibrated.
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
        "period",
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


def paper_prior(alpha: float) -> SeriesProcess:
    """The truncated fourier prior that the paper uses for alignment."""
    return SeriesProcess(alpha, basis="fourier", n_terms="k(n)")
