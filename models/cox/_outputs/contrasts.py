"""Contrasts between two groups, standardised over a population of covariates."""

from collections.abc import Hashable, Sequence

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from bvmzoo.models import checks
from bvmzoo.models._inputs import frames
from bvmzoo.models._results import bands
from bvmzoo.models.aliases import Duration, Frame
from bvmzoo.models.cox._outputs.posterior import Posterior, Rows
from bvmzoo.models.table import Table

_NODES, _STEP = 24, 0.25


@checks.checks_keywords
def contrast(
    idata: xr.DataTree,
    population: Frame,
    column: Hashable,
    values: Sequence[object] = (0, 1),
    times: ArrayLike | None = None,
    *,
    horizon: Duration | None = None,
    weights: Hashable | None = None,
    ci_prob: float = 0.95,
) -> Table:
    """The population's average survival with `column` set to the second value, less that with the first.

    The population's other covariates stay as they are, and are taken as fixed.

    Args:
        idata: A fit of `cox.model`.
        population: A frame with one row per person, usually the fitted one.
        column: The column that defines the groups. It may be in a formula, an interaction or the strata.
        values: The reference value, and the value that is compared with it.
        times: Times up to the last follow-up.
        horizon: Where the restricted mean ends. By default, at the last of `times`.
        weights: A column of `population` that weighs its rows.
        ci_prob: The probability of the intervals.

    Returns:
        The difference in survival along `time`, summarised as `predict` does, and the difference in restricted
        mean survival as `rmst`, `rmst_lower` and `rmst_upper`.
    """
    fit, frame = Posterior(idata), frames.table(population)
    used = [*map(frames.key, fit.encoding.columns), *fit.strata_columns]
    if column not in used:
        raise ValueError(f"The model does not use a column {column!r}. {checks.nearest(column, used)}")
    if len(values) != 2:
        raise ValueError(f"values must be two values of {column!r}, not {values!r}.")
    at = fit.times(times)
    end = at.max() if horizon is None else fit.times(horizon)[-1]
    mass = (
        np.ones(len(frame))
        if weights is None
        else checks.columns({"weights": frames.column(frame, weights)})["weights"]
    )
    checks.refuse_rows(mass < 0, frame.index, f"Column {weights!r} is negative", "Correct them.")
    groups = []
    for sign, value in zip((-1, 1), values, strict=True):
        group = frame.copy(deep=False)
        group[column] = value
        groups.append((fit.rows(group), sign * mass / mass.sum()))
    area, summaries = np.zeros(fit.n_draws), np.empty((len(bands.SUMMARIES), len(at)))
    for some, points in fit.batches(at):
        survival = np.zeros((len(points), fit.n_draws))
        for rows, signed in groups:
            for stratum in np.unique(rows.stratum):
                baseline, own = fit.baseline(stratum), np.flatnonzero(rows.stratum == stratum)
                cumulative = baseline.cumulative(points)
                for relative, share in zip(*_compressed(fit, rows, own, signed[own]), strict=True):
                    survival += share * np.exp(-relative * cumulative)
                    if some.start == 0:
                        area += share * baseline.restricted_mean(relative, end)
        asked, reference = fit.split(len(points))
        summaries[:, some] = bands.summarise(survival.__getitem__, asked, reference, ci_prob)
    name = f"survival with {column} = {values[1]}, less {column} = {values[0]}"
    result = bands.labelled(summaries, bands.axis("time", at, fit.source.time), name, ci_prob)
    lower, upper = np.quantile(area, [bands.tail(ci_prob), 1 - bands.tail(ci_prob)])
    result = result.assign(rmst=area.mean(), rmst_lower=lower, rmst_upper=upper)
    return Table(result.data_vars, result.coords, result.attrs | {"horizon": end})


def _compressed(
    fit: Posterior, rows: Rows, own: np.ndarray, mass: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A few relative risks and weights, each (node, draw), that stand for many rows.

    Survival is smooth in the linear predictor, so cubic interpolation between nodes 0.25 apart
    errs by under 2e-4. That moves each row's weight onto four nodes.
    """
    if len(own) <= _NODES:
        return np.exp(fit.predictor(rows, own)), mass[:, None]
    covariates, offset = rows.covariates[own], rows.offset[own]
    shares, lows = [], np.empty(fit.n_draws)
    for draw, theta in enumerate(fit.theta):
        eta = covariates @ theta + offset
        lows[draw] = eta.min() - _STEP
        x, left = np.modf((eta - lows[draw]) / _STEP + 1e-9)
        lagrange = (
            -x * (x - 1) * (x - 2) / 6,
            (x * x - 1) * (x - 2) / 2,
            -x * (x + 1) * (x - 2) / 2,
            x * (x * x - 1) / 6,
        )
        nodes = left.astype(int) + np.arange(-1, 3)[:, None]
        shares.append(np.bincount(nodes.ravel(), (mass * np.array(lagrange)).ravel()))
    count = max(map(len, shares))
    weights = np.array([np.append(share, np.zeros(count - len(share))) for share in shares]).T
    return np.exp(lows + _STEP * np.arange(count)[:, None]), weights
