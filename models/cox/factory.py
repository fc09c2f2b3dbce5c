"""From survival data to a PyMC model."""

import json
import warnings
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from bvmzoo.models._core import checks, laplace, nuisance, theta
from bvmzoo.models._core.index import plain
from bvmzoo.models._core.nuisance import Normal
from bvmzoo.models._core.part import Part, effects, linear_natural
from bvmzoo.models._core.plan import Plan, assemble, row_labels
from bvmzoo.models._core.reduction import reduced
from bvmzoo.models.cox import grid
from bvmzoo.models.cox.curvature import Curvature
from bvmzoo.models.cox.inputs import ROW_VARIABLES
from bvmzoo.models.cox.layout import Layout, arrange
from bvmzoo.models.cox.likelihood import GRID_VARIABLES, likelihood
from bvmzoo.models.cox.ties import rounding
from bvmzoo.priors import Prior, Process, RLProcess

DEFAULT_PRIOR = RLProcess(1.6, scale="learn")
MAX_CELLS = 4_096
_SIZES = (16, 32, 64, 128, 256)
# A small scale would shrink the baseline's trend, and θ with it. So the hyperprior leans towards undersmoothing.
_SCALE, _LEVEL_SD, _EFFECT_SD = Normal(np.log(30), 1.25), 10.0, 4.0
# A stratum with no events has only this prior to bound its level from below.
_STRATUM_SD = 3.0


@checks.checks_keywords
def model(
    data: xr.Dataset, prior: Prior | None = None, theta_prior: Any = None, *, cells: int | None = None
) -> pm.Model:
    """Cox's model, λ(t | z) = exp(θ′z + r(t)), with a Gaussian process prior on the log hazard r.

    Args:
        data: From `data` or `simulate`.
        prior: The prior on r. By default it is `RLProcess(1.6, scale="learn")`. A learned scale comes with a
            free level, centred covariates and a clock that follows the events. A fixed scale gives the
            paper's prior, on time rescaled to [0, 1].
        theta_prior: A PyMC distribution made with `.dist`, for one coefficient or for all. By default
            θ ~ N(0, 16 Cov(z)⁻¹).
        cells: The number of cells on which the hazard is constant. By default there are 64, or 128 from
            10,000 events and 256 from 200,000.

    Returns:
        A model with the variables `theta` (log hazard ratios), `coef`, and `scale` and `level` if learned.
    """
    return plan(data, prior, theta_prior, cells=cells).build()


def plan(
    data: xr.Dataset, prior: Prior | None = None, theta_prior: Any = None, *, cells: int | None = None
) -> Plan:
    """The arrays of `model`."""
    rows = checks.variables(data, ROW_VARIABLES, "cox")
    time, event, z, entry, weight, offset, _ = rows.values()
    labels, n_strata = list(data["covariate"].values), data.sizes.get("stratum", 1)
    if n_strata > 10 and weight @ event < 3 * n_strata:
        raise ValueError(
            f"{n_strata} strata have only {weight @ event:g} events. A baseline for each would bias θ, as in matched "
            "pairs. Merge strata, or use cox.efficient_gaussian(data), whose partial likelihood needs no baselines."
        )
    processes, weights = nuisance.components(prior, DEFAULT_PRIOR, len(time))
    theta_prior, learned = theta.checked(theta_prior, len(labels)), processes[0].scale == "learn"
    cells = checks.count(
        64 << int(np.digitize(event.sum(), [1e4, 2e5])) if cells is None else cells, "cells", MAX_CELLS
    )

    origin, end = float(entry.min()), float(data.attrs.get("horizon", time.max()))
    rounded = rounding(time, event, origin)
    spacing = grid.event_clock(np.maximum(time[event > 0], rounded.zero), origin, end, logarithmic=learned)
    clock, edges = spacing if learned else plain(0, end), grid.cell_edges(spacing, cells, rounded)
    centre = weight @ z / weight.sum() if learned else np.zeros(len(labels))
    fixed = dict(zip(GRID_VARIABLES, (centre, edges, *map(np.array, (*rounded, n_strata))), strict=True))
    layout = Layout(*reduced(arrange, *rows.values(), *fixed.values()))
    log_span = np.log(end - clock.knots[0])
    crude = np.log(weight @ event / (weight * np.exp(offset) @ (time - entry))) + log_span
    default = theta.effects_precision(z, _EFFECT_SD, weight)

    def fit(process: Process) -> tuple[Part, np.ndarray]:
        hyper = nuisance.hyperprior(
            process, _SCALE, Normal(crude, _LEVEL_SD if n_strata == 1 else _STRATUM_SD)
        )
        curvature = Curvature(layout, (crude if hyper.level else 0.0) - log_span)
        index = grid.cell_index(clock, edges)
        mode, basis, frame = _fit(process, hyper, curvature, index, n_strata, default, theta_prior, labels)
        part = Part(
            process,
            hyper,
            mode.scale,
            mode.evidence,
            mode.quadratic.hessian,
            linear_natural(mode),
            frame,
            (),
            basis,
        )
        return part, np.append(mode.theta, curvature.log_rate(mode.x))

    parts, anchors = zip(*map(fit, processes), strict=True)
    fixed |= {"log_span": log_span, "anchor": anchors[np.argmax([part.evidence for part in parts])]}
    if labels and theta_prior is None:
        fixed["theta_root"] = np.linalg.cholesky(default, upper=True)
    coords = {dim: data[dim].values for dim in ("covariate", "stratum") if dim in data.coords}
    coords |= row_labels(data)
    containers = {"time_data" if name == "time" else name: (data[name].dims, x) for name, x in rows.items()}
    recipe = {"source": json.loads(data.attrs["source"]), "clock": clock}
    return assemble(
        "cox",
        likelihood,
        parts,
        weights,
        data=containers,
        fixed=fixed,
        coords=coords,
        recipe=recipe,
        theta_prior=theta_prior,
    )


def _fit(
    process: Process,
    hyper: nuisance.Hyperprior,
    curvature: Curvature,
    index: np.ndarray,
    n_strata: int,
    default: np.ndarray,
    theta_prior: Any,
    labels: list[str],
) -> tuple[laplace.Mode, np.ndarray, dict[str, np.ndarray]]:
    """The mode at the basis size that suffices, the basis on the cells, and the arrays that place θ."""

    def use(size: int) -> np.ndarray:
        basis = nuisance.interval_design(process, index, size)
        curvature.design = laplace.design(basis, process, hyper)
        return basis

    def rung(size: int, below: laplace.Mode | None) -> laplace.Mode:
        use(size)
        return laplace.find_mode(curvature, hyper, laplace.start(below, len(labels), n_strata, size), default)

    mode = nuisance.climb(process, _SIZES, rung)
    basis = use(mode.x.shape[1] - 1)
    _warn_if_prior_drives(mode, default, labels)
    centre, frame = effects(mode.theta, mode.theta_gradient, mode.theta_precision, default, theta_prior)
    for _ in range(0 if theta_prior is None else 2):
        mode = laplace.find_mode(
            curvature, hyper, (centre, mode.x, mode.scale.loc), default, move_theta=False
        )
        centre, frame = effects(mode.theta, mode.theta_gradient, mode.theta_precision, default, theta_prior)
    return mode, basis, frame


def _warn_if_prior_drives(mode: laplace.Mode, default: np.ndarray, labels: list[str]) -> None:
    """If a group has no events, the prior supplies about 1/(1 + |θ|) of the posterior's precision."""
    covariance = np.linalg.inv(mode.theta_precision + default)
    driven = np.diag(covariance @ default @ covariance) > 0.07 * np.diag(covariance)
    if driven.any():
        names = checks.listed(repr(str(label)) for label in np.array(labels)[driven])
        warnings.warn(
            f"The prior drives the coefficient of {names}: the data hardly bound it, as when a group has no "
            "events. Its interval depends on theta_prior.",
            stacklevel=7,
        )


def paper_prior(alpha: float) -> RLProcess:
    """The Riemann–Liouville type prior of the paper's equation (14)."""
    return RLProcess(alpha)


def in_proved_region(alpha: float, beta: float) -> bool:
    """Whether β > 3/2 and 3/2 < α < 4β/3 − 1/2. The theorem also needs γ to be 2β/3-Hölder, as it is in `Truth`."""
    return bool(beta > 1.5 and 1.5 < alpha < 4 * beta / 3 - 0.5)
