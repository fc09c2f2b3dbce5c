"""The fitted density, distribution function and quantiles."""

from typing import Literal, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy.special import logsumexp

from bvmzoo.models import checks
from bvmzoo.models._results import bands
from bvmzoo.models._results.fit import Fit
from bvmzoo.models.density.inputs import Details

_KINDS = ("density", "cdf", "quantile")


class _Law(NamedTuple):
    """Draws of the fitted law.

    Attributes:
        log_density: The log density of its continuous part.
        edges: The ends of its cells. An atom is a cell of no width.
        masses: The probabilities, as (cell, draw).
    """

    log_density: bands.Curve
    edges: np.ndarray
    masses: np.ndarray


def fitted_law(fit: Fit) -> _Law:
    """Read the law's draws from a fit."""
    function = fit.function()
    edges = fit.constant("edges")
    has_atoms = fit.has("atom_log_odds")
    widths = fit.constant("open_widths") if has_atoms else np.diff(edges)
    w = function((edges[1:] + edges[:-1]) / 2)
    total = logsumexp(w, b=widths[:, None], axis=0)
    masses = np.exp(w - total) * widths[:, None]
    if has_atoms:
        odds, atoms = np.exp(fit.draws("atom_log_odds")).T, fit.constant("atoms")
        total += np.log1p(odds.sum(axis=0))
        at = np.searchsorted(edges, atoms)
        masses = np.insert(masses, at, odds, axis=0) / (1 + odds.sum(axis=0))
        edges = np.insert(edges, at, atoms)
    return _Law(lambda x: function(x) - total, edges, masses)


@checks.checks_keywords
def predict(
    idata: xr.DataTree,
    x: ArrayLike | None = None,
    *,
    kind: Literal["density", "cdf", "quantile"] = "density",
    ci_prob: float = 0.95,
) -> xr.Dataset:
    """The density, the distribution function or the quantile function, with bands.

    Args:
        idata: A fit of `density.model`.
        x: Points within the support, or probabilities for the quantiles. By default they cover the range.
        kind: Which curve. Quantiles are along the dim `probability`, and the others along `x`. Point
            masses are jumps of the distribution function, and are left out of the density.
        ci_prob: The probability of both bands.
    """
    if kind not in _KINDS:
        raise ValueError(f"There is no kind {kind!r}. {checks.nearest(kind, _KINDS)}")
    fit = Fit(idata, "density")
    name = fit.details(Details).name
    curve, edges, masses = fitted_law(fit)
    reference = np.unique(edges)
    if kind == "density":
        # The square root steadies the variance, and keeps the band narrow where the density vanishes.
        return bands.curve_dataset(
            lambda at: np.exp(curve(at) / 2), x, reference, "x", (name, kind), ci_prob, bands.square
        )
    below = np.pad(masses.cumsum(axis=0), [(1, 0), (0, 0)])
    if kind == "quantile":

        def quantiles(at: np.ndarray) -> np.ndarray:
            return np.transpose([np.interp(at, cdf, edges) for cdf in below.T]).copy()

        return bands.curve_dataset(
            quantiles,
            x,
            np.linspace(0, 1, 101),
            "probability",
            ("probability", name),
            ci_prob,
            lambda q: q.clip(edges[0], edges[-1]),
        )

    def angle(at: np.ndarray) -> np.ndarray:
        cell = np.searchsorted(edges[1:-1], at, side="right")
        width = np.diff(edges)[cell]
        share = np.divide(at - edges[cell], width, out=np.ones_like(at), where=width > 0)
        cdf = below[cell] + masses[cell] * share[:, None]
        return np.arcsin(np.sqrt(cdf.clip(0, 1)))

    return bands.curve_dataset(
        angle, x, reference, "x", (name, "probability"), ci_prob, lambda a: np.sin(a.clip(0, np.pi / 2)) ** 2
    )
