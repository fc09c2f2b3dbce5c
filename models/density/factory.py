"""From a sample to a PyMC model."""

import numpy as np
import pymc as pm
import xarray as xr

from bvmzoo.models import checks, planning
from bvmzoo.models._graph.plan import Plan
from bvmzoo.models._robust.rule import calibrates
from bvmzoo.models._terms import index, theta_priors
from bvmzoo.models._terms.function import Function, Ladder, Processes
from bvmzoo.models._terms.levels import Level
from bvmzoo.models._terms.term import Blocked, Normal
from bvmzoo.models._truths.functionals import is_squared_norm
from bvmzoo.models.aliases import Tensor
from bvmzoo.models.density.family import DensityFamily
from bvmzoo.models.density.inputs import Details, Grid
from bvmzoo.priors import Prior, RLProcess

DEFAULT_PRIOR = RLProcess(1.5, scale="learn")
_SIZES = (16, 32, 64, 128, 256, 512)
_SCALE = Normal(np.log(100), 2.0)


@checks.checks_keywords
def model(
    data: xr.Dataset,
    prior: Prior | None = None,
    theta_prior: Tensor | None = None,
    *,
    robust: bool | None = None,
    power: float = 1.0,
) -> pm.Model:
    """p = exp(w)/∫exp(w), with a Gaussian process prior on w.

    Args:
        data: From `data` or `simulate`.
        prior: The prior on w, such as `RLProcess(alpha)` or `RLProcess.brownian()`. By default it is
            `RLProcess(1.5, scale="learn")`. A learned scale comes with an index that compresses long tails.
        theta_prior: Must be None, because the prior on w sets that of θ.
        robust: Whether `compare` judges the fit against the robust Gaussian, as it does under a learned scale.
            The posterior is the same, because a density of free shape already has the robust variance.
        power: Below 1, the likelihood is raised to this power, which widens θ by about 1/√power.

    Returns:
        A model with the variables `coef` and `theta`, and `scale` if it is learned. If the sample has point
        masses, `atom_log_odds` holds the log odds of each against the values that are not at one.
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
    grid = Grid.of(data)
    x, edges = data["x"].values, grid.edges
    continuous = x[~np.isin(x, grid.atoms)]
    processes = Processes.of(prior, default=DEFAULT_PRIOR, n=len(x))
    ends = edges[0], edges[-1]
    axis = index.tapering(continuous, *ends) if processes.follows_data else index.plain(*ends)
    terms: list[Blocked] = [
        Function(
            processes=processes,
            ladder=Ladder(_SIZES, resolution=min(len(edges) / 2, len(np.unique(continuous)))),
            scale_prior=_SCALE,
            index=axis,
            points=axis((edges[1:] + edges[:-1]) / 2),
        )
    ]
    if len(grid.atoms):
        terms.append(Level(name="atom_log_odds", loc=-2.0, sd=3.0, along={"atom": grid.atoms}))
    family = DensityFamily(
        x, grid, functional=data["functional"].values, is_squared_norm=is_squared_norm(data)
    )
    solution = planning.solve(data, terms, family)._replace(calibrated=calibrates(robust, processes))
    return planning.finish(
        "density", data, planning.temper(solution, power), details=Details(data["x"].attrs["long_name"])
    )


def paper_prior(alpha: float, brownian: bool = False) -> RLProcess:
    """The Riemann–Liouville type prior. With `brownian`, its polynomial is a constant alone, as in Remark 3."""
    return RLProcess(alpha, degree=0 if brownian else None)
