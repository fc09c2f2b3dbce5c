"""Hazards that are constant on cells, and their integrals, for NumPy arrays and PyTensor's tensors alike."""

from dataclasses import dataclass
from functools import cached_property
from types import ModuleType

import numpy as np

from bvmzoo.models.aliases import Array
from bvmzoo.models.cox.ties import TOLERANCE


def cell_of(edges: Array, time: Array, xp: ModuleType = np) -> Array:
    """The cell (left, right] that holds each time. The outer cells reach on without end."""
    return xp.searchsorted(edges[1:-1], time * (1 - TOLERANCE))


@dataclass(frozen=True)
class Hazards:
    """Several hazards on the same cells: one for each stratum, or one for each posterior draw.

    Attributes:
        edges: The ends of the cells.
        rate: The hazards, as (cell, curve).
        xp: NumPy or `pytensor.tensor`.
    """

    edges: Array
    rate: Array
    xp: ModuleType = np

    @cached_property
    def at_edges(self) -> Array:
        """The cumulative hazards Λ, as (edge, curve)."""
        steps = self.rate * self.xp.diff(self.edges)[:, None]
        return self.xp.concatenate([self.xp.zeros_like(steps[:1]), steps.cumsum(axis=0)])

    def cumulative(self, time: Array, curve: Array | None = None) -> Array:
        """Λ of one curve for each time, or by default of all, as (time, curve). It is 0 before the first edge."""
        cell = cell_of(self.edges, time, self.xp)
        spent = self.xp.maximum(time - self.edges[cell], 0)
        if curve is None:
            return self.at_edges[cell] + self.rate[cell] * spent[:, None]
        return self.at_edges[cell, curve] + self.rate[cell, curve] * spent

    @cached_property
    def _shares(self) -> Array:
        """Each curve's Λ, mapped into a unit interval of its own, so that one search serves all curves."""
        shares = self.at_edges[1:] / self.at_edges[-1]
        return (shares + self.xp.arange(self.rate.shape[1])).T.ravel()

    def time_to(self, level: Array, curve: Array) -> Array:
        """When each curve's Λ reaches a level. Past the last edge, the last cell's hazard goes on."""
        n_cells = self.rate.shape[0]
        share = self.xp.minimum(level / self.at_edges[-1][curve], 1)
        cell = self.xp.clip(
            self.xp.searchsorted(self._shares, curve + share) - curve * n_cells, 0, n_cells - 1
        )
        return self.edges[cell] + (level - self.at_edges[cell, curve]) / self.rate[cell, curve]

    def restricted_mean(self, relative: np.ndarray, horizon: float) -> np.ndarray:
        """∫₀^horizon exp(−relative × Λ), in closed form. The last axis of `relative` is the curve."""
        total = np.full(relative.shape, min(self.edges[0], horizon))
        for cell in np.flatnonzero(self.edges[:-1] < horizon):
            length = min(self.edges[cell + 1], horizon) - self.edges[cell]
            step = np.maximum(relative * (self.rate[cell] * length), 1e-300)
            total -= np.exp(-relative * self.at_edges[cell]) * np.expm1(-step) * (length / step)
        return total
