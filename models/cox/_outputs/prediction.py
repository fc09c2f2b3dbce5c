"""Survival, hazard and cumulative hazard curves."""

from functools import partial
from typing import Literal

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from bvmzoo.models import checks
from bvmzoo.models._results import bands
from bvmzoo.models.aliases import Frame
from bvmzoo.models.cox._outputs.posterior import Posterior

MAX_POINTS = 100_000_000


def _survival(log_cumulative: np.ndarray) -> np.ndarray:
    values = np.exp(log_cumulative)
    return np.exp(np.negative(values, out=values), out=values)


_LINKS: dict[str, bands.Curve] = {"survival": _survival, "hazard": np.exp, "cumulative_hazard": np.exp}


@checks.checks_keywords
def predict(
    idata: xr.DataTree,
    rows: Frame | None = None,
    times: ArrayLike | None = None,
    *,
    kind: Literal["survival", "hazard", "cumulative_hazard"] = "survival",
    ci_prob: float = 0.95,
) -> xr.Dataset:
    """Curves for new rows, with pointwise and simultaneous bands.

    With delayed entry, survival is conditional on reaching the first entry time.

    Args:
        idata: A fit of `cox.model`.
        rows: A frame, or a dict, with the columns that the model uses. By default, the average covariates
            in each stratum, which give the baseline.
        times: Times up to the last follow-up, in the units of the data.
        kind: Which curve.
        ci_prob: The probability of both bands.

    Returns:
        `mean`, the pointwise `lower` and `upper`, and `band_lower` and `band_upper`, which hold over the whole
        follow-up at once. The dims are `row` and `time`.
    """
    if kind not in _LINKS:
        raise ValueError(f"There is no kind {kind!r}. {checks.nearest(kind, _LINKS)}")
    fit = Posterior(idata)
    new, at = fit.rows(rows), fit.times(times)
    checks.at_most(len(new.labels) * len(at), MAX_POINTS, "predictions (rows × times)")
    distinct = np.column_stack([new.stratum, new.offset, new.covariates])
    _, first, inverse = np.unique(distinct, axis=0, return_index=True, return_inverse=True)

    def summarise(logs: np.ndarray, row: int) -> np.ndarray:
        eta, (asked, reference) = fit.predictor(new, row), fit.split(len(logs))
        return bands.summarise(lambda index: logs[index] + eta, asked, reference, ci_prob, _LINKS[kind])

    results = np.empty((len(first), len(bands.SUMMARIES), len(at)))
    for stratum in np.unique(new.stratum):
        own = np.flatnonzero(new.stratum[first] == stratum)
        for some, points in fit.batches(at):
            with np.errstate(divide="ignore"):
                is_hazard = kind == "hazard"
                logs = (
                    fit.log_hazard(stratum, points)
                    if is_hazard
                    else np.log(fit.baseline(stratum).cumulative(points))
                )
            results[own, :, some] = bands.in_threads(partial(summarise, logs), first[own])
    coords = {"row": new.labels} | bands.axis("time", at, fit.source.time)
    return bands.labelled(results[inverse].swapaxes(0, 1), coords, kind.replace("_", " "), ci_prob)
