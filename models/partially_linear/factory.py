"""From regression data to a PyMC model, or to θ's exact posterior."""

from typing import NamedTuple, cast

import numpy as np
import pymc as pm
import xarray as xr

from bvmzoo.models import checks, planning
from bvmzoo.models._approx import exact
from bvmzoo.models._approx.approximation import UNSCALED
from bvmzoo.models._approx.conjugate import Hyperparameters
from bvmzoo.models._families.gaussian import GaussianFamily
from bvmzoo.models._graph.plan import Plan
from bvmzoo.models._graph.trees import Stored
from bvmzoo.models._terms.designs import Interpolation
from bvmzoo.models._terms.function import Function
from bvmzoo.models._terms.levels import Level
from bvmzoo.models._terms.linear import Linear
from bvmzoo.models._terms.smooth import Smooth
from bvmzoo.models._terms.term import Blocked
from bvmzoo.models.aliases import Tensor
from bvmzoo.models.partially_linear.guard import GuardedLinear
from bvmzoo.models.partially_linear.inputs import Details, RegressionRows
from bvmzoo.models.records import ExactPosterior
from bvmzoo.priors import Prior, RLProcess

DEFAULT_PRIOR = RLProcess(1, scale="learn")


@checks.checks_keywords
def model(data: xr.Dataset, prior: Prior | None = None, theta_prior: Tensor | None = None) -> pm.Model:
    """y = θ′z + f(x) + noise, with a Gaussian process prior on f and unknown noise.

    Args:
        data: From `data` or `simulate`.
        prior: A `Process` or a mixture. By default it is `RLProcess(1, scale="learn")`. A learned scale comes
            with a free level, an index that follows the data, and a mean for f that moves with θ along an
            estimate of E[z | x], so that smoothing f does not bias θ.
        theta_prior: A PyMC distribution made with `.dist`, for one coefficient or for all. By default
            θ ~ N(0, 100 Var(y) Cov(z)⁻¹).

    Returns:
        A model with the variables `theta`, `coef` and `noise`, and `scale` and `level` if learned.
    """
    return plan(data, prior, theta_prior).build()


class _Specification(NamedTuple):
    linear: GuardedLinear
    function: Function
    family: GaussianFamily

    @property
    def terms(self) -> list[Blocked]:
        return [self.linear, self.function, *[Level()] * self.function.processes.needs_level]


def _specify(data: xr.Dataset, prior: Prior | None, theta_prior: Tensor | None) -> _Specification:
    rows = RegressionRows.of(data)
    smooth = Smooth("x", DEFAULT_PRIOR if prior is None else prior, prefix="")
    function = smooth.function(data)
    processes = function.processes
    linear = Linear(prior=theta_prior, centre=rows.covariates.mean(axis=0) * processes.centres_covariates)
    guarded = GuardedLinear.of(
        data, linear, cast(Interpolation, function.design), is_on=processes.learns_scale
    )
    return _Specification(guarded, function, GaussianFamily(rows.y, offset=guarded.offset))


def plan(data: xr.Dataset, prior: Prior | None = None, theta_prior: Tensor | None = None) -> Plan:
    """The arrays of `model`."""
    specified = _specify(data, prior, theta_prior)
    return planning.plan(
        "partially_linear",
        data,
        specified.terms,
        specified.family,
        details=Details(names=[data[name].attrs["long_name"] for name in ("x", "y")]),
        extras=[Stored("pilot", specified.linear.pilot)],
    )


@checks.checks_keywords
def exact_posterior(data: xr.Dataset, prior: Prior | None = None) -> ExactPosterior:
    """θ's posterior under `model(data, prior)`, with all else integrated out."""
    specified = _specify(data, prior, None)
    family = specified.family
    each = []
    for found in planning.approximate(data, specified.terms, family):
        theta, function, *level = found.blocks
        blocks = [theta, *level, function]
        picks_theta = exact.Functional(constant=0.0, on_others=np.eye(theta.size, theta.size + len(level)))
        start = Hyperparameters(scale=found.scales[1], noise=found.noise[0], ratio=UNSCALED)
        each.append(
            exact.integrate(
                family.likelihood(blocks),
                blocks,
                noise=family.noise,
                n_rows=len(family.y),
                theta=picks_theta,
                start=start,
            )
        )
    return exact.posterior(each, specified.function.processes, list(data["covariate"].values))


def paper_prior(alpha: float) -> RLProcess:
    """The Riemann–Liouville type prior that the paper uses for Cox's model."""
    return RLProcess(alpha)
