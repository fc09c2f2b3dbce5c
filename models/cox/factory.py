"""From survival data to a PyMC model."""

import json
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from bvmzoo.models import checks
from bvmzoo.models._core import nuisance, theta
from bvmzoo.models._core.nuisance import Normal
from bvmzoo.models._core.plan import Plan, assemble, row_labels
from bvmzoo.models._graph.reduction import reduced
from bvmzoo.models.cox import grid
from bvmzoo.models.cox._family.layout import Layout, arrange
from bvmzoo.models.cox._family.likelihood import GRID_VARIABLES, likelihood
from bvmzoo.models.cox.inputs import ROW_VARIABLES
from bvmzoo.models.cox.mode import ModeSearch
from bvmzoo.models.cox.ties import frequencies
from bvmzoo.priors import Prior, RLProcess

DEFAULT_PRIOR = RLProcess(1.6, scale="learn")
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
        If the survival curve jumps, `jump_rate` is the log hazard across each jump.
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
    processes, weights = nuisance.components(prior, DEFAULT_PRIOR, frequencies(weight).sum())
    theta_prior, learned = theta.checked(theta_prior, len(labels)), processes[0].scale == "learn"

    time_grid = grid.for_data(data, cells=cells, learned=learned)
    centre = weight @ z / weight.sum() if learned else np.zeros(len(labels))
    on_grid = (centre, time_grid.edges, *map(np.array, (*time_grid.rounding, n_strata)))
    fixed = dict(zip(GRID_VARIABLES, on_grid, strict=True))
    log_span = np.log(time_grid.edges[-1] - time_grid.clock.knots[0])
    exposure = weight * np.exp(offset) @ (time - entry)
    search = ModeSearch(
        layout=Layout(*reduced(arrange, *rows.values(), *fixed.values())),
        grid=time_grid,
        labels=labels,
        n_strata=n_strata,
        log_span=log_span,
        mean_offset=weight @ offset / weight.sum(),
        default_precision=theta.effects_precision(z, _EFFECT_SD, weight),
        theta_prior=theta_prior,
    )
    level = Normal(np.log(weight @ event / exposure) + log_span, _LEVEL_SD if n_strata == 1 else _STRATUM_SD)
    found = [search.run(process, nuisance.hyperprior(process, _SCALE, level)) for process in processes]
    best = max(found, key=lambda own: own.part.evidence)

    fixed |= {"log_span": log_span, "anchor": best.anchor} | best.jump_arrays
    if labels and theta_prior is None:
        fixed["theta_root"] = np.linalg.cholesky(search.default_precision, upper=True)
    coords = {dim: data[dim].values for dim in ("covariate", "stratum") if dim in data.coords}
    coords |= row_labels(data)
    if best.jump_arrays:
        coords["jump"] = time_grid.jumps.ends
    containers = {"time_data" if name == "time" else name: (data[name].dims, x) for name, x in rows.items()}
    recipe = {"source": json.loads(data.attrs["source"]), "clock": time_grid.clock}
    return assemble(
        "cox",
        likelihood,
        [own.part for own in found],
        weights,
        data=containers,
        fixed=fixed,
        coords=coords,
        recipe=recipe,
        theta_prior=theta_prior,
        event_flags={"time": "event"},
    )


def paper_prior(alpha: float) -> RLProcess:
    """The Riemann–Liouville type prior of the paper's equation (14)."""
    return RLProcess(alpha)


def in_proved_region(alpha: float, beta: float) -> bool:
    """Whether β > 3/2 and 3/2 < α < 4β/3 − 1/2. The theorem also needs γ to be 2β/3-Hölder, as it is in `Truth`."""
    return bool(beta > 1.5 and 1.5 < alpha < 4 * beta / 3 - 0.5)
