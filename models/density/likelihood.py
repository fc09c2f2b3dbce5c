"""The observed sample. The density is constant on cells, so the data reduce to one count per cell."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bvmzoo.models._core.kernel import Fused
from bvmzoo.models._core.latent import on_grid
from bvmzoo.models._core.logistic import logistic_log_likelihood
from bvmzoo.models._core.observed import Observed, draw_from_cells
from bvmzoo.models._core.reduction import derive


def counts(x: np.ndarray, edges: np.ndarray) -> list[np.ndarray]:
    """The number of points in each cell, and the logarithm of its width."""
    if x.min() < edges[0] or x.max() > edges[-1]:
        raise ValueError("The sample lies outside the support.")
    return [
        np.bincount(np.searchsorted(edges[1:-1], x), minlength=len(edges) - 1).astype(float),
        np.log(np.diff(edges)),
    ]


class LogisticDensity(Observed):
    """x has the density exp(w)/∫exp(w). The parameters are w on the cells, their edges, and the sample's size."""

    @classmethod
    def draw(cls, rng: Any, *parameters: Any) -> tuple[Any, Any]:
        w, edges, n = parameters
        return draw_from_cells(rng, w + pt.log(pt.diff(edges)), edges, n)

    @classmethod
    def rows(cls, value: Any, *parameters: Any) -> Any:
        w, edges, _ = parameters
        inside = w[pt.searchsorted(edges[1:-1], value)] - pt.logsumexp(w + pt.log(pt.diff(edges)))
        return pt.where((value >= edges[0]) & (value <= edges[-1]), inside, -np.inf)

    @staticmethod
    def total(value: Any, *parameters: Any) -> Any:
        w, edges, _ = parameters
        data = derive(counts, value, edges)
        return data and Fused(logistic_log_likelihood, 1)(w, *data)


def likelihood(v: dict[str, Any]) -> None:
    """Add θ and the observed sample to the current model."""
    w, n = on_grid(v), pm.modelcontext(None).dim_lengths["point"]
    mass = pt.exp(w - w.max()) * (v["edges"][1:] - v["edges"][:-1])
    pm.Deterministic("theta", (mass * v["functional"]).sum() / mass.sum())
    LogisticDensity.observe("x", v["x_data"], w, v["edges"], n, dims="point")
