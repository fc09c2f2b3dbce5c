"""From survival data to a PyMC model."""

from functools import partial

import numpy as np
import pymc as pm
import xarray as xr

from bvmzoo.models import checks, planning
from bvmzoo.models._approx.approximation import Approximation
from bvmzoo.models._graph.plan import Plan
from bvmzoo.models._inputs import alerts
from bvmzoo.models._robust.calibration import Calibration
from bvmzoo.models._robust.clustering import design_effect
from bvmzoo.models._robust.rule import calibrates_sample
from bvmzoo.models._robust.units import Units
from bvmzoo.models._terms.function import Function, Ladder, Processes
from bvmzoo.models._terms.levels import Level
from bvmzoo.models._terms.linear import Linear
from bvmzoo.models._terms.term import Blocked, Normal
from bvmzoo.models.aliases import Tensor
from bvmzoo.models.cox import direction, grid, jumps
from bvmzoo.models.cox._family.family import CoxFamily
from bvmzoo.models.cox.efficiency import influence
from bvmzoo.models.cox.inputs import Details, Source, SurvivalRows
from bvmzoo.priors import Prior, RLProcess

DEFAULT_PRIOR = RLProcess(1.6, scale="learn")
_SIZES = (16, 32, 64, 128, 256)
# Trials and cohorts have scales from about 1 to 15.
_SCALE = Normal(np.log(5), 1.0)
_EFFECT_SD = 4.0
_LEVEL_SD = 2.0
# A stratum with no events has only this prior to bound its level from below.
_STRATUM_SD = 3.0


@checks.checks_keywords
def model(
    data: xr.Dataset,
    prior: Prior | None = None,
    theta_prior: Tensor | None = None,
    *,
    robust: bool | None = None,
    power: float = 1.0,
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
        robust: Whether to calibrate the posterior to the robust variance. By default it is if the data have
            clusters or sampling weights, as in R's `coxph`, unless the prior has a fixed scale.
        power: Below 1, the likelihood is raised to this power, which widens θ by about 1/√power.
        cells: The number of cells on which the hazard is constant. By default there are 64, or 128 from
            10,000 events and 256 from 200,000, and more if so few would bias θ.

    Returns:
        A model with the variables `theta` (log hazard ratios), `coef`, and `scale` and `level` if learned.
        If the survival curve jumps, `jump_rate` is the log hazard across each jump. If θ needs it,
        `gamma_coef` weighs the covariates' mean over the risk set as a further part of r.
    """
    return plan(data, prior, theta_prior, robust=robust, power=power, cells=cells).build()


def plan(
    data: xr.Dataset,
    prior: Prior | None = None,
    theta_prior: Tensor | None = None,
    *,
    robust: bool | None = None,
    power: float = 1.0,
    cells: int | None = None,
) -> Plan:
    """The arrays of `model`."""
    events = SurvivalRows.of(data).event
    units = Units.of(data)
    _refuse_thin_strata(data.sizes.get("stratum", 1), n_events=float(units.copies @ events))
    processes = Processes.of(prior, default=DEFAULT_PRIOR, n=units.copies.sum())
    is_calibrated = calibrates_sample(robust, processes, units, by_default=not units.is_simple)
    if is_calibrated and units.sampling_weights is not None:
        data = data.assign(weight=("row", units.effective_weights)).assign_attrs(sampling_weights=1)

    terms, family = _specify(data, processes, theta_prior, cells=cells)
    effect = design_effect(data, terms, family, units) if is_calibrated else 1.0
    if processes.learns_scale:
        solve = partial(direction.solve, data, design_effect=effect)
        solution = solve(terms, family)
        if cells is None:
            specify = partial(_specify, data, processes, theta_prior)
            solution = direction.refined(solution, lambda more: solve(*specify(cells=more)))
        solution.warn_of_small_bases()
    else:
        solution = planning.solve(data, terms, family)
    _warn_if_prior_drives(planning.likeliest(solution.each), labels=data["covariate"].values)

    if is_calibrated:
        solution = planning.calibrate(solution, Calibration(influence(data), units, design_effect=effect))
    details = Details(Source.of(data), sampling_weights=bool(data.attrs.get("sampling_weights")))
    return planning.finish("cox", data, planning.temper(solution, power), details=details)


def _specify(
    data: xr.Dataset, processes: Processes, theta_prior: Tensor | None, *, cells: int | None
) -> tuple[list[Blocked], CoxFamily]:
    """The terms and the family, on so many cells."""
    time_grid = grid.for_data(data, cells=cells, follows_data=processes.follows_data)
    rows = SurvivalRows.of(data)
    n_strata = data.sizes.get("stratum", 1)
    centre = rows.weight @ rows.covariates / rows.weight.sum() * processes.centres_covariates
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
            centred=processes.learns_scale,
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
    return terms, CoxFamily(rows=rows, centre=centre, grid=time_grid, n_strata=n_strata)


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
