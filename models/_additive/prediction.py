"""The fitted predictor of an additive model, and its smooth terms."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from bvmzoo.models import checks
from bvmzoo.models._results import bands
from bvmzoo.models._results.fit import Fit, FunctionDraws
from bvmzoo.models._terms.smooth import Smooth
from bvmzoo.models._terms.term import Term


def at_rows(
    fit: Fit, terms: Sequence[Term], rows: xr.Dataset, *, link: bands.Curve, name: str, ci_prob: float
) -> xr.Dataset:
    """Summaries of link(the terms' sum) at encoded rows."""

    def predictor(positions: np.ndarray) -> np.ndarray:
        some = rows.isel(row=positions)
        return sum((term.evaluate(fit, some) for term in terms), np.zeros((len(positions), fit.n_draws)))

    positions = np.arange(rows.sizes["row"])
    summaries = bands.summarise(predictor, positions, positions, ci_prob, link)
    return bands.labelled(summaries, {"row": rows["row"].values}, name, ci_prob)


def covering(function: FunctionDraws) -> np.ndarray:
    """Points over a smooth's range, which are closer where its index gives it detail."""
    assert function.index is not None
    knots = function.index.knots
    return np.union1d(function.index.spaced(128), np.linspace(knots[0], knots[-1], 65))


def smooth(fit: Fit, term: Smooth, x: ArrayLike | None, *, group: object, ci_prob: float) -> xr.Dataset:
    """Summaries of one smooth, centred on its fitted rows."""
    fitted = fit.constant(term.named("x"))
    code = None
    if term.grouping is not None:
        groups = fit.labels(term.grouping.dim).tolist()
        if group not in groups:
            raise ValueError(
                f"Pass group=, one of the labels of {term.by!r}: {checks.listed(map(repr, groups), 12)}."
            )
        code = groups.index(group)
        fitted = fitted[fit.constant(f"{term.grouping.dim}_index") == code]
    elif group is not None:
        raise ValueError(f"The smooth of {term.column!r} has no by=, so leave out group=.")
    function = fit.function(term.named("coef"), group=code)
    typical = fitted if len(fitted) <= 512 else np.quantile(fitted, (np.arange(512) + 0.5) / 512)
    average = function(typical).mean(axis=0)
    names = str(term.column), f"s({term.column})"
    return bands.curve_dataset(lambda at: function(at) - average, x, covering(function), "x", names, ci_prob)
