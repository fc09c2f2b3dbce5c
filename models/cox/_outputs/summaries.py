"""Hazard ratios, median survival and restricted mean survival."""

from collections.abc import Callable

import numpy as np
import xarray as xr

from bvmzoo.models import checks
from bvmzoo.models._results import bands
from bvmzoo.models.aliases import Duration, Frame
from bvmzoo.models.cox._outputs.posterior import Posterior
from bvmzoo.models.cox.efficiency import efficient_gaussian
from bvmzoo.models.cox.hazard import Hazards
from bvmzoo.models.table import Table


@checks.checks_keywords
def hazard_ratios(idata: xr.DataTree, *, ci_prob: float = 0.95) -> Table:
    """exp(θ) for one unit of each covariate, beside the partial-likelihood estimate.

    Returns:
        The posterior median `hazard_ratio` with its `lower` and `upper` limits, and the partial-likelihood
        estimate `partial` with its Wald limits `partial_lower` and `partial_upper`. Those are robust if the fit is
        calibrated.
    """
    fit, side = Posterior(idata), bands.tail(ci_prob)
    gaussian, levels = efficient_gaussian(fit.data()), (0.5, side, 1 - side)
    if fit.description.calibrated:
        gaussian = gaussian.robust
    logs = [*np.quantile(fit.theta, levels, axis=0), *(gaussian.quantile(level).values for level in levels)]
    names = ("hazard_ratio", "lower", "upper", "partial", "partial_lower", "partial_upper")
    with np.errstate(over="ignore"):
        columns = {name: ("covariate", np.exp(values)) for name, values in zip(names, logs, strict=True)}
    return Table(columns, gaussian.mean.coords, {"ci_prob": ci_prob})


@checks.checks_keywords
def median_survival(idata: xr.DataTree, rows: Frame | None = None, *, ci_prob: float = 0.95) -> Table:
    """The time at which each row's survival falls to one half.

    Returns:
        The posterior `median` with its `lower` and `upper` limits. Infinity means "not within the follow-up".
    """

    def crossing(baseline: Hazards, relative: np.ndarray) -> np.ndarray:
        time = baseline.time_to(np.log(2) / relative, np.arange(len(relative)))
        return np.where(time <= baseline.edges[-1], time, np.inf)

    return _per_row(Posterior(idata), rows, crossing, "median", ci_prob)


@checks.checks_keywords
def restricted_mean(
    idata: xr.DataTree, rows: Frame | None = None, horizon: Duration | None = None, *, ci_prob: float = 0.95
) -> Table:
    """Each row's expected time alive up to `horizon`, which is the last follow-up by default.

    Returns:
        The posterior `mean` with its `lower` and `upper` limits.
    """
    fit = Posterior(idata)
    end = fit.times(horizon)[-1]
    result = _per_row(
        fit, rows, lambda baseline, relative: baseline.restricted_mean(relative, end), "mean", ci_prob
    )
    return result.assign_attrs(horizon=end)


def _per_row(
    fit: Posterior,
    rows: Frame | None,
    statistic: Callable[[Hazards, np.ndarray], np.ndarray],
    centre: str,
    ci_prob: float,
) -> Table:
    new, side = fit.rows(rows), bands.tail(ci_prob)

    def summarise(row: int) -> np.ndarray:
        draws = statistic(fit.baseline(new.stratum[row]), np.exp(fit.predictor(new, row)))
        middle, *limits = np.quantile(draws, [0.5, side, 1 - side], method="inverted_cdf")
        return np.array([draws.mean() if centre == "mean" else middle, *limits])

    values = np.transpose(bands.in_threads(summarise, range(len(new.labels))))
    columns = {name: ("row", column) for name, column in zip((centre, "lower", "upper"), values, strict=True)}
    return Table(columns, {"row": new.labels}, {"ci_prob": ci_prob, "long_name": fit.source.time})
