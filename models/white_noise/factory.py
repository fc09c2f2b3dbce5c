"""From noisy coefficients to a PyMC model, or to θ's exact posterior."""

from dataclasses import replace

import numpy as np
import pymc as pm
import xarray as xr

from bvmzoo.models import checks, planning
from bvmzoo.models._approx import exact
from bvmzoo.models._graph.plan import Plan
from bvmzoo.models._robust.rule import calibrates
from bvmzoo.models._terms import theta_priors
from bvmzoo.models.aliases import Tensor
from bvmzoo.models.records import ExactPosterior
from bvmzoo.models.white_noise import squared_norm
from bvmzoo.models.white_noise.efficiency import efficient_gaussian
from bvmzoo.models.white_noise.family import Stretch
from bvmzoo.models.white_noise.inputs import Details
from bvmzoo.models.white_noise.specification import Specification
from bvmzoo.priors import Prior, SeriesProcess


@checks.checks_keywords
def model(
    data: xr.Dataset,
    prior: Prior | None = None,
    theta_prior: Tensor | None = None,
    *,
    robust: bool | None = None,
    power: float = 1.0,
) -> pm.Model:
    """Xⱼ = fⱼ + ξⱼ/√n, with a series prior on f.

    Args:
        data: From `data` or `simulate`.
        prior: A trigonometric or fourier `SeriesProcess`, or a mixture of them. By default it is trigonometric
            with α = 1 and a learned scale.
        theta_prior: Must be None, because the prior on f sets that of θ.
        robust: Whether to widen θ and the bands to the robust variance, which allows for noise that is larger
            than `noise` says, or that changes over time. By default it does, unless the prior has a fixed scale.
        power: Below 1, the likelihood is raised to this power, which widens θ by about 1/√power.

    Returns:
        A model with the variables `coef` and `theta`, and `scale`, `level` and `noise` where they are unknown.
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
    theta_priors.refuse_for_functional(theta_prior)
    specified = Specification.of(data, prior)
    details = Details(float(data.attrs["start"]), float(data.attrs["length"]), list(data.attrs["names"]))
    family = specified.family
    solution = planning.solve(data, specified.terms, family, estimand=family.with_theta)
    solution = planning.temper(solution, power)
    if calibrates(robust, specified.function.processes):
        stretch = _stretch(data, centre=float(family.with_theta(planning.likeliest(solution.each)).theta))
        solution = solution._replace(family=replace(family, stretch=stretch), calibrated=True)
    return planning.finish("white_noise", data, solution, details=details)


def _stretch(data: xr.Dataset, *, centre: float) -> Stretch:
    gaussian = efficient_gaussian(data)
    return Stretch(centre, float(gaussian.robust_sd / gaussian.sd))


@checks.checks_keywords
def exact_posterior(
    data: xr.Dataset, prior: Prior | None = None, *, robust: bool | None = None, power: float = 1.0
) -> ExactPosterior:
    """θ's posterior under `model`. With a fixed scale and known noise it uses every coefficient.

    The squared norm's law, given the scale and the noise, is the gamma law that has its first three moments.
    """
    specified = Specification.of(data, prior, power=checks.power(power))
    if specified.family.is_squared_norm:
        plain = squared_norm.posterior(specified)
    else:
        each = [specified.integrate(blocks) for blocks in specified.exact_blocks()]
        plain = exact.posterior(each, specified.function.processes)
    if not calibrates(robust, specified.function.processes):
        return plain
    grid = _stretch(data, centre=float(plain.mean))(plain.grid.values)
    with np.errstate(divide="ignore"):
        return ExactPosterior.of(grid, np.log(plain.density), weights=plain.weights, calibrated=True)


def paper_prior(alpha: float) -> SeriesProcess:
    """The trigonometric prior of the lower-bound paper's equation (5)."""
    return SeriesProcess(alpha, basis="trigonometric")
