"""From survival data to a PyMC model."""

import numpy as np
import pymc as pm
import xarray as xr

from bvmzoo.models import checks, planning
from bvmzoo.models._approx.approximation import Approximation
from bvmzoo.models._graph.plan import Plan
from bvmzoo.models._inputs import alerts
from bvmzoo.models._terms.function import Function, Ladder, Processes
from bvmzoo.models._terms.levels import Level
from bvmzoo.models._terms.linear import Linear
from bvmzoo.models._terms.term import Blocked, Normal
from bvmzoo.models.aliases import Tensor
from bvmzoo.models.cox import grid, jumps
from bvmzoo.models.cox._family.family import CoxFamily
from bvmzoo.models.cox.inputs import Details, Source, SurvivalRows
from bvmzoo.models.cox.ties import frequencies
from bvmzoo.priors import Prior, RLProcess

DEFAULT_PRIOR = RLProcess(1.6, scale="learn")
_SIZES = (16, 32, 64, 128, 256)
# A small scale would shrink the baseline's trend, and θ with it. So the hyperprior leans towards undersmoothing.
_SCALE = Normal(np.log(30), 1.25)
_EFFECT_SD = 4.0
_LEVEL_SD = 10.0
# A stratum with no events has only this prior to bound its level from below.
_STRATUM_SD = 3.0


@checks.checks_keywords
def model(
    data: xr.Dataset,
    prior: Prior | None = None,
    theta_prior: Tensor | None = None,
    *,
    cells: int | None = None,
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
    data: xr.Dataset,
    prior: Prior | None = None,
    theta_prior: Tensor | None = None,
    *,
    cells: int | None = None,
) -> Plan:
    """The arrays of `model`."""
    rows = SurvivalRows.of(data)
    n_strata = data.sizes.get("stratum", 1)
    _refuse_thin_strata(n_strata, n_events=float(rows.weight @ rows.event))
    processes = Processes.of(prior, default=DEFAULT_PRIOR, n=frequencies(rows.weight).sum())
    time_grid = grid.for_data(data, cells=cells, follows_data=processes.follows_data)
    centre = rows.weight @ rows.covariates / rows.weight.sum() * processes.centres_covariates
    family = CoxFamily(rows=rows, centre=centre, grid=time_grid, n_strata=n_strata)

    strata = {"stratum": data["stratum"].values} if "stratum" in data.coords else {}
    terms: list[Blocked] = [
        Linear(prior=theta_prior, spread=_EFFECT_SD, centre=centre, weights=rows.weight),
        Function(
            processes=processes,
            ladder=Ladder(_SIZES, resolution=4 * (len(time_grid.edges) - 1)),
            scale_prior=_SCALE,
            index=time_grid.clock,
            points=time_grid.middles,
            by=strata,
        ),
    ]
    if processes.needs_level:
        exposure = rows.weight * np.exp(rows.offset) @ (rows.time - rows.entry)
        crude = np.log(rows.weight @ rows.event / exposure) + time_grid.log_span
        terms.append(Level(loc=crude, sd=_LEVEL_SD if n_strata == 1 else _STRATUM_SD, by=strata))
    if len(time_grid.jump_cells):
        mean_offset = rows.weight @ rows.offset / rows.weight.sum()
        loc = jumps.PRIOR.loc - mean_offset - np.log(np.diff(time_grid.edges)[time_grid.jump_cells])
        along = {"jump": time_grid.jumps.ends}
        terms.append(Level(name="jump_rate", loc=loc, sd=jumps.PRIOR.sd, by=strata, along=along))

    found = planning.plan("cox", data, terms, family, details=Details(Source.of(data)))
    _warn_if_prior_drives(found.approximation, labels=data["covariate"].values)
    return found


def _refuse_thin_strata(n_strata: int, *, n_events: float) -> None:
    if n_strata > 10 and n_events < 3 * n_strata:
        raise ValueError(
            f"{n_strata} strata have only {n_events:g} events. A baseline for each would bias θ, as in matched "
            "pairs. Merge strata, or use cox.efficient_gaussian(data), whose partial likelihood needs no baselines."
        )


def _warn_if_prior_drives(found: Approximation, *, labels: np.ndarray) -> None:
    """If a group has no events, the prior supplies about 1/(1 + |θ|) of the posterior's precision."""
    theta = found.conditionals[0]
    variances = theta.rotation[0] ** 2 / theta.precision[0]
    driven = (variances / theta.precision[0]).sum(axis=1) > 0.07 * variances.sum(axis=1)
    if driven.any():
        names = checks.listed(repr(str(label)) for label in labels[driven])
        alerts.warn(
            f"The prior drives the coefficient of {names}: the data hardly bound it, as when a group has no "
            "events. Its interval depends on theta_prior."
        )


def paper_prior(alpha: float) -> RLProcess:
    """The Riemann–Liouville type prior of the paper's equation (14)."""
    return RLProcess(alpha)


def in_proved_region(alpha: float, beta: float) -> bool:
    """Whether β > 3/2 and 3/2 < α < 4β/3 − 1/2. The theorem also needs γ to be 2β/3-Hölder, as it is in `Truth`."""
    return bool(beta > 1.5 and 1.5 < alpha < 4 * beta / 3 - 0.5)
