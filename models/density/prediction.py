"""The fitted density, distribution function and quantiles."""

from typing import Any, Literal

import numpy as np
import xarray as xr
from scipy.special import logsumexp

from bvmzoo.models._core import bands, checks, fits
from bvmzoo.models._core.index import Index
from bvmzoo.models._core.nuisance import interval_design

_KINDS = ("density", "cdf", "quantile")


def log_density(idata: xr.DataTree, edges: np.ndarray) -> tuple[bands.Curve, np.ndarray]:
    """The draws of log p as a curve, and the draws of each cell's probability."""
    index, path = Index(*fits.recipe(idata, "density")["index"]), fits.paths(idata, interval_design)
    log_masses = path(index((edges[1:] + edges[:-1]) / 2)) + np.log(np.diff(edges))[:, None]
    total = logsumexp(log_masses, axis=0)
    return lambda x: path(index(x)) - total, np.exp(log_masses - total)


@checks.checks_keywords
def predict(
    idata: xr.DataTree,
    x: Any = None,
    *,
    kind: Literal["density", "cdf", "quantile"] = "density",
    ci_prob: float = 0.95,
) -> xr.Dataset:
    """The density, the distribution function or the quantile function, with bands.

    Args:
        idata: A fit of `density.model`.
        x: Points within the support, or probabilities for the quantiles. By default they cover the range.
        kind: Which curve. Quantiles are along the dim `probability`, and the others along `x`.
        ci_prob: The probability of both bands.
    """
    if kind not in _KINDS:
        raise ValueError(f"There is no kind {kind!r}. {checks.nearest(kind, _KINDS)}")
    name, edges = fits.recipe(idata, "density")["name"], fits.constant(idata, "edges")
    curve, masses = log_density(idata, edges)
    if kind == "density":
        # The square root steadies the variance, and keeps the band narrow where the density vanishes.
        return bands.curve_dataset(
            lambda at: np.exp(curve(at) / 2), x, edges, "x", (name, kind), ci_prob, bands.square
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
        cell = np.searchsorted(edges[1:-1], at)
        cdf = below[cell] + masses[cell] * ((at - edges[cell]) / np.diff(edges)[cell])[:, None]
        return np.arcsin(np.sqrt(cdf.clip(0, 1)))

    return bands.curve_dataset(
        angle, x, edges, "x", (name, "probability"), ci_prob, lambda a: np.sin(a.clip(0, np.pi / 2)) ** 2
    )
