"""From regression data to a PyMC model, or to θ's exact posterior."""

from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np
import pymc as pm
import xarray as xr

from bvmzoo.models import checks, planning
from bvmzoo.models._approx import exact
from bvmzoo.models._approx.approximation import UNSCALED
from bvmzoo.models._approx.conjugate import Hyperparameters
from bvmzoo.models._approx.laplace import Noise
from bvmzoo.models._families.gaussian import GaussianFamily
from bvmzoo.models._graph.plan import Plan
from bvmzoo.models._graph.trees import Stored
from bvmzoo.models._robust.calibration import Calibration
from bvmzoo.models._robust.clustering import design_effect
from bvmzoo.models._robust.rule import calibrates_sample
from bvmzoo.models._robust.units import Units
from bvmzoo.models._terms.designs import Interpolation
from bvmzoo.models._terms.function import Function
from bvmzoo.models._terms.levels import Level
from bvmzoo.models._terms.linear import Linear
from bvmzoo.models._terms.smooth import Smooth
from bvmzoo.models._terms.term import Blocked
from bvmzoo.models.aliases import Tensor
from bvmzoo.models.partially_linear.efficiency import influence
from bvmzoo.models.partially_linear.guard import GuardedLinear
from bvmzoo.models.partially_linear.inputs import Details, RegressionRows, effective_weights
from bvmzoo.models.planning import Solution
from bvmzoo.models.records import ExactPosterior
from bvmzoo.priors import Prior, RLProcess

DEFAULT_PRIOR = RLProcess(1, scale="learn")


@checks.checks_keywords
def model(
    data: xr.Dataset,
    prior: Prior | None = None,
    theta_prior: Tensor | None = None,
    *,
    robust: bool | None = None,
    power: float = 1.0,
) -> pm.Model:
    """y = θ′z + f(x) + noise, with a Gaussian process prior on f and unknown noise.

    Args:
        data: From `data` or `simulate`.
        prior: A `Process` or a mixture. By default it is `RLProcess(1, scale="learn")`. A learned scale comes
            with a free level, an index that follows the data, and a mean for f that moves with θ along an
            estimate of E[z | x], so that smoothing f does not bias θ.
        theta_prior: A PyMC distribution made with `.dist`, for one coefficient or for all. By default
            θ ~ N(0, 100 Var(y) Cov(z)⁻¹).
        robust: Whether to calibrate the posterior to the robust variance, which allows for unequal variances,
            clusters and sampling weights. By default it is, unless the prior has a fixed scale.
        power: Below 1, the likelihood is raised to this power, which widens θ by about 1/√power.

    Returns:
        A model with the variables `theta`, `coef` and `noise`, and `scale` and `level` if learned.
    """
    return plan(data, prior, theta_prior, robust=robust, power=power).build()


class _Specification(NamedTuple):
    linear: GuardedLinear
    function: Function
    family: GaussianFamily

    @property
    def terms(self) -> list[Blocked]:
        return [self.linear, self.function, *[Level()] * self.function.processes.needs_level]

    def solve(self, data: xr.Dataset, *, robust: bool | None, with_functions: bool) -> Solution:
        units = Units.of(data)
        if not calibrates_sample(robust, self.function.processes, units):
            return planning.solve(data, self.terms, self.family)
        effect = design_effect(data, self.terms, self.family, units)
        solution = planning.solve(data, self.terms, self.family, design_effect=effect)
        calibration = Calibration(influence(data), units, design_effect=effect)
        return planning.calibrate(solution, calibration, with_functions=with_functions)


def _specify(data: xr.Dataset, prior: Prior | None, theta_prior: Tensor | None) -> _Specification:
    rows = RegressionRows.of(data)
    weights = effective_weights(data)
    smooth = Smooth("x", DEFAULT_PRIOR if prior is None else prior, prefix="")
    function = smooth.function(data)
    processes = function.processes
    centre = np.average(rows.covariates, axis=0, weights=weights) * processes.centres_covariates
    linear = Linear(prior=theta_prior, centre=centre, weights=weights)
    guarded = GuardedLinear.of(
        data, linear, cast(Interpolation, function.design), is_on=processes.learns_scale
    )
    return _Specification(guarded, function, GaussianFamily(rows.y, offset=guarded.offset, weights=weights))


def plan(
    data: xr.Dataset,
    prior: Prior | None = None,
    theta_prior: Tensor | None = None,
    *,
    robust: bool | None = None,
    power: float = 1.0,
) -> Plan:
    """The arrays of `model`."""
    specified = _specify(data, prior, theta_prior)
    return planning.finish(
        "partially_linear",
        data,
        planning.temper(specified.solve(data, robust=robust, with_functions=True), power),
        details=Details(names=[data[name].attrs["long_name"] for name in ("x", "y")]),
        extras=[Stored("pilot", specified.linear.pilot)],
    )


@checks.checks_keywords
def exact_posterior(
    data: xr.Dataset, prior: Prior | None = None, *, robust: bool | None = None, power: float = 1.0
) -> ExactPosterior:
    """θ's posterior under `model` with the same arguments, with all else integrated out."""
    specified = _specify(data, prior, None)
    specified.function.processes.require_gaussian()
    solution = planning.temper(specified.solve(data, robust=robust, with_functions=False), power)
    noise = cast(Noise, solution.family.noise)
    each = []
    for found in solution.each:
        theta, function, *level = found.blocks
        blocks = [theta, *level, function]
        picks_theta = exact.Functional(constant=0.0, on_others=np.eye(theta.size, theta.size + len(level)))
        start = Hyperparameters(scale=found.scales[1], noise=found.noise[0], ratio=UNSCALED)
        each.append(
            exact.integrate(
                solution.family.likelihood(blocks),
                blocks,
                noise=noise,
                n_rows=noise.n_rows,
                theta=picks_theta,
                start=start,
            )
        )
    posterior = exact.posterior(each, specified.function.processes, list(data["covariate"].values))
    return replace(posterior, calibrated=solution.calibrated)


def paper_prior(alpha: float) -> RLProcess:
    """The Riemann–Liouville type prior that the paper uses for Cox's model."""
    return RLProcess(alpha)
