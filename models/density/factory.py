"""From a sample to a PyMC model."""

from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from bvmzoo.models import checks
from bvmzoo.models._core import index, laplace, nuisance, theta
from bvmzoo.models._core.logistic import Intervals, Logistic
from bvmzoo.models._core.nuisance import Hyperprior, Normal
from bvmzoo.models._core.part import Part, linear_natural
from bvmzoo.models._core.plan import Plan, assemble
from bvmzoo.models._graph.reduction import reduced
from bvmzoo.models.density.inputs import VARIABLES
from bvmzoo.models.density.likelihood import GRID_VARIABLES, Counts, counts, likelihood
from bvmzoo.priors import Prior, Process, RLProcess

DEFAULT_PRIOR = RLProcess(1.5, scale="learn")
_SIZES, _SCALE = (16, 32, 64, 128, 256, 512), Normal(np.log(100), 2.0)


@checks.checks_keywords
def model(data: xr.Dataset, prior: Prior | None = None, theta_prior: Any = None) -> pm.Model:
    """p = exp(w)/∫exp(w), with a Gaussian process prior on w.

    Args:
        data: From `data` or `simulate`.
        prior: The prior on w, such as `RLProcess(alpha)` or `RLProcess.brownian()`. By default it is
            `RLProcess(1.5, scale="learn")`. A learned scale comes with an index that compresses long tails.
        theta_prior: Must be None, because the prior on w sets that of θ.

    Returns:
        A model with the variables `coef` and `theta`, and `scale` if it is learned. If the sample has point
        masses, `atom_log_odds` holds the log odds of each against the values that are not at one.
    """
    return plan(data, prior, theta_prior).build()


def plan(data: xr.Dataset, prior: Prior | None = None, theta_prior: Any = None) -> Plan:
    """The arrays of `model`."""
    theta.refuse_for_functional(theta_prior)
    x, _, edges, functional = checks.variables(data, VARIABLES, "density").values()
    grid = checks.variables(data, GRID_VARIABLES, "density")
    processes, weights = nuisance.components(prior, DEFAULT_PRIOR, len(x))
    ends, continuous = (edges[0], edges[-1]), x[~np.isin(x, grid["atoms"])]
    axis = index.tapering(continuous, *ends) if processes[0].scale == "learn" else index.plain(*ends)
    middles, tally = axis((edges[1:] + edges[:-1]) / 2), Counts(*reduced(counts, x, *grid.values()))
    resolution = min(len(edges) / 2, len(np.unique(continuous)))
    with np.errstate(divide="ignore"):
        log_widths, log_shares = np.log(tally.open_widths), np.log(tally.shares)

    def fit(process: Process) -> Part:
        hyper = Hyperprior(nuisance.hyperprior(process, _SCALE, None).scale, None)

        def rung(size: int, below: laplace.Mode | None) -> laplace.Mode:
            design = laplace.design(nuisance.interval_design(process, middles, size), process, hyper)
            intervals = Intervals(tally.rounded, design[tally.cells][None], log_shares[None])
            target = Logistic(
                statistic=tally.exact @ design,
                n=len(continuous),
                design=design,
                log_widths=log_widths,
                intervals=intervals if len(tally.rounded) else None,
            )
            return laplace.find_mode(target, hyper, laplace.start(below, 0, 1, size), np.eye(0))

        mode = nuisance.climb(process, _SIZES, rung, resolution=resolution)
        basis = nuisance.interval_design(process, middles, mode.x.shape[1] - 1)
        return Part(
            process,
            hyper,
            mode.scale,
            mode.evidence,
            mode.quadratic.hessian,
            linear_natural(mode),
            basis=basis,
        )

    fixed = grid | {"functional": functional}
    if len(tally.atoms):
        odds, variance = tally.atoms / len(continuous), 1 / tally.atoms + 1 / len(continuous)
        fixed["atom_whitening"] = np.array([np.log(odds), np.sqrt(variance)])
    return assemble(
        "density",
        likelihood,
        [fit(process) for process in processes],
        weights,
        data={"x_data": (("point",), x)},
        fixed=fixed,
        coords={"atom": grid["atoms"]} if len(tally.atoms) else {},
        recipe={"index": axis, "name": data["x"].attrs["long_name"]},
    )


def paper_prior(alpha: float, brownian: bool = False) -> RLProcess:
    """The Riemann–Liouville type prior. With `brownian`, its polynomial is a constant alone, as in Remark 3."""
    return RLProcess(alpha, degree=0 if brownian else None)
