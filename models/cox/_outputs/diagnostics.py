"""Checks of a Cox fit: replicated data against Kaplan–Meier, and proportional hazards."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from scipy.stats import chi2

from bvmzoo.models import checks
from bvmzoo.models._inputs import frames, labels
from bvmzoo.models._results import bands
from bvmzoo.models._robust.units import Units
from bvmzoo.models.aliases import Seed
from bvmzoo.models.cox._outputs.posterior import Posterior
from bvmzoo.models.cox.hazard import Hazards
from bvmzoo.models.cox.inputs import SurvivalRows
from bvmzoo.models.cox.partial import PartialLikelihood
from bvmzoo.models.cox.ties import Rounding
from bvmzoo.models.table import Table

MAX_GROUPS = 20


def _product_limit(
    time: np.ndarray, event: np.ndarray, entry: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The distinct exit times, and Kaplan and Meier's estimate before the first and just after each."""
    times, index = np.unique(time, return_inverse=True)
    late = np.searchsorted(times, entry, side="right") * (entry > 0)
    at_risk = (np.bincount(index, weight) - np.bincount(late, weight, len(times) + 1)[1:])[::-1].cumsum()[
        ::-1
    ]
    return times, np.append(
        1, np.cumprod(1 - np.bincount(index, weight * event) / np.maximum(at_risk, 1e-300)).clip(0)
    )


def _kaplan_meier(at: np.ndarray, *columns: np.ndarray) -> np.ndarray:
    times, survival = _product_limit(*columns)
    return survival[np.searchsorted(times, at, side="right")]


def _groups(fit: Posterior, data: xr.Dataset, by: Hashable | ArrayLike | None) -> pd.Categorical:
    if by is None:
        return pd.Categorical.from_codes(data["stratum_index"].values.astype(int), fit.strata or ["all"])
    if isinstance(by, str) or (isinstance(by, tuple) and by in map(frames.key, fit.encoding.columns)):
        by = str(by)
        names, levels = list(map(str, data["covariate"].values)), fit.encoding.levels.get(by, [])
        dummies = [f"{by}[T.{level}]" for level in levels[1:]]
        if by in names:
            values = pd.Series(data["covariates"].sel(covariate=by).values)
        elif dummies and set(dummies) <= set(names):
            codes = data["covariates"].sel(covariate=dummies).values @ np.arange(1, len(levels))
            values = pd.Series(pd.Categorical.from_codes(codes.astype(int), levels))
        else:
            raise ValueError(
                f"{by!r} is no covariate. {checks.nearest(by, names)} Or pass the column: by=df[{by!r}]."
            )
        values.name = by
    else:
        values = checks.series(by, "by")
        if len(values) != fit.source.frame_rows:
            raise ValueError(f"by has {len(values)} rows, but the fitted frame had {fit.source.frame_rows}.")
        values = values.iloc[data["row"].values]
    groups = labels.of(values)
    checks.complete_rows({"by": frames.gaps(groups)}, values.index, None)
    checks.at_most(len(groups.categories), MAX_GROUPS, "groups")
    return groups.rename_categories(lambda level: f"{values.name}={level}" if values.name else level)


@checks.checks_keywords
def check_survival(
    idata: xr.DataTree,
    by: Hashable | ArrayLike | None = None,
    *,
    replications: int = 400,
    seed: Seed = 0,
    ci_prob: float = 0.95,
) -> Table:
    """A posterior predictive check: the Kaplan–Meier curve of the data among those of replicated data.

    Each replication gives every row a new event time from one posterior draw, after its own entry, and
    rounds it as the data were rounded. A censored row keeps its censoring time. A row with an event gets one
    from the Kaplan–Meier estimate of the group's censoring distribution, given that it lies past the event.

    Args:
        idata: A fit of `cox.model`.
        by: The groups: a covariate's name, or a column of the fitted frame. By default, the strata.
        replications: The number of replicated data sets.
        seed: For the replications.
        ci_prob: The probability of the bands.

    Returns:
        Along `group` and `time`, `kaplan_meier` and the replicated curves' summaries as `predict` names them.
        For each group, `p_value` is the share of replications that stray further from `mean` than the data do.
    """
    fit, rng = Posterior(idata), np.random.default_rng(seed)
    data, at = fit.data(), np.linspace(fit.edges[0], fit.edges[-1], 201)
    groups, rounding = _groups(fit, data, by), Rounding(fit.constant("intervals"), 0.0)
    chosen = np.linspace(0, len(fit.theta) - 1, checks.count(replications, "replications", 10_000)).astype(
        int
    )
    observed, summaries, p_values = [], [], []
    for code in range(len(groups.categories)):
        own, weight = np.flatnonzero(groups.codes == code), data["weight"].values
        counted = Units.of(data).sampling_weights is None and weight.sum() <= max(len(weight), 1_000_000)
        own = np.repeat(own, weight[own].astype(int)) if counted else own
        time, event, z, entry, weight, offset, stratum = (column[own] for column in SurvivalRows.of(data))
        weight = np.ones(len(own)) if counted else weight
        ends, uncensored = _product_limit(time, 1 - event, entry, weight)
        still = uncensored[np.searchsorted(ends, time)]
        present, curve = np.unique(stratum.astype(int), return_inverse=True)
        curves = []
        for draw in chosen:
            hazards = Hazards(fit.edges, np.column_stack([fit.baseline(s).rate[:, draw] for s in present]))
            wait = rng.exponential(size=len(own)) * np.exp(-(z - fit.centre) @ fit.theta[draw] - offset)
            failure = hazards.time_to(hazards.cumulative(entry, curve) + wait, curve)
            failure[failure > fit.edges[-1]] = 1e299
            drawn = np.append(ends, fit.edges[-1])[
                np.searchsorted(-uncensored[1:], -still * rng.random(len(own)))
            ]
            censoring, failure = np.where(event > 0, np.maximum(drawn, time), time), rounding.record(failure)
            curves.append(
                _kaplan_meier(at, np.minimum(failure, censoring), failure <= censoring, entry, weight)
            )
        replicated, seen = np.transpose(curves), _kaplan_meier(at, time, event, entry, weight)
        index = np.arange(len(at))
        summaries.append(bands.summarise(replicated.__getitem__, index, index, ci_prob).clip(0, 1))
        mean, sd = replicated.mean(axis=1), replicated.std(axis=1) + 1 / len(own)
        p_values.append(
            np.mean((np.abs(replicated.T - mean) / sd).max(axis=1) >= (np.abs(seen - mean) / sd).max())
        )
        observed.append(seen)
    coords = {"group": np.array(groups.categories.tolist())} | bands.axis("time", at, fit.source.time)
    result = bands.labelled(np.swapaxes(summaries, 0, 1), coords, "survival", ci_prob)
    result["kaplan_meier"] = ("group", "time"), observed
    curves_only = {name: variable.assign_attrs(curve=1) for name, variable in result.data_vars.items()}
    return Table(curves_only | {"p_value": ("group", p_values)}, attrs=result.attrs)


@checks.checks_keywords
def check_proportional_hazards(fit: xr.DataTree | xr.Dataset, *, level: float = 0.05) -> Table:
    """Test each coefficient for a drift over time, by Grambsch and Therneau's score test.

    The alternative is θ(t) = θ + trend × g(t), where g is the centred rank of t among the events, running
    from −1/2 to 1/2. It uses the partial likelihood, so it does not depend on the prior. With clusters or
    sampling weights, the score's variance is a robust one.

    Args:
        fit: A fit of `cox.model`, or the result of `cox.data`.
        level: The chance of any false alarm. Holm's method shares it among the covariates.

    Returns:
        For each covariate, the `trend` (the change in log hazard ratio from the first event to the last), its
        `trend_sd`, the `p_value`, and whether proportionality is `violated`. `global_p_value` tests them all.
    """
    data = Posterior(fit).data() if isinstance(fit, xr.DataTree) else fit
    partial = PartialLikelihood(data)
    theta, infinite = partial.maximise()
    moment = np.unique(partial.times, return_inverse=True)[1]
    share = np.bincount(moment, partial.counts) / partial.counts.sum()
    g = (share.cumsum() - share / 2 - 0.5)[moment]
    at = partial.derivatives(theta)
    plain, mixed, drift = (
        partial.information(at, g**power)[np.ix_(~infinite, ~infinite)] for power in range(3)
    )
    score = (at.residuals @ g)[~infinite]
    variance = drift - mixed @ np.linalg.solve(plain, mixed)
    information = np.diag(variance)
    if not partial.units.is_simple:
        of_theta, of_trend = (partial.scores(at, g**power).residuals[:, ~infinite] for power in range(2))
        totals = partial.units.totals(of_trend - of_theta @ np.linalg.solve(plain, mixed))
        variance = totals.T @ totals
    trend, sd = np.full((2, len(theta)), np.nan)
    with np.errstate(divide="ignore", invalid="ignore"):
        trend[~infinite], sd[~infinite] = score / information, np.sqrt(np.diag(variance)) / information
        p_value = chi2.sf((trend / sd) ** 2, 1)
    order = np.argsort(p_value)
    violated = np.empty(len(theta), dtype=bool)
    violated[order] = np.logical_and.accumulate(p_value[order] * (len(score) - np.arange(len(theta))) < level)
    columns = {
        "trend": trend / partial.spread,
        "trend_sd": sd / partial.spread,
        "p_value": p_value,
        "violated": violated,
    }
    overall = chi2.sf(score @ np.linalg.pinv(variance) @ score, len(score))
    variables = {name: ("covariate", values) for name, values in columns.items()}
    return Table(variables | {"global_p_value": overall}, {"covariate": data["covariate"].values})
