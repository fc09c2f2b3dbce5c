"""The observed sample. The density is constant on cells, so exact values reduce to one count per cell.

A rounded value contributes the density's average over its interval. A point mass, or atom, has its own odds
against all other values, and if values are rounded, its interval is closed to them.
"""

from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bvmzoo.models._graph.kernel import fused
from bvmzoo.models._graph.machine_code import jit
from bvmzoo.models._graph.observed import draw_from_cells, observe
from bvmzoo.models._graph.reduction import Irreducible, derive
from bvmzoo.models._graph.variables import Variables, on_points
from bvmzoo.models._graph.vector import dot, exp
from bvmzoo.models.aliases import Array, Tensor
from bvmzoo.models.density.inputs import Grid


class Counts(NamedTuple):
    """A sample, reduced.

    Attributes:
        exact: The number of exact values in each cell.
        open_widths: Each cell's width, or 0 if an atom has closed it.
        rounded: The number of values in each distinct interval.
        cells: The cells that each interval reaches, as (interval, position).
        shares: The share of the interval that lies in each of those, and is open.
        atoms: The number of values at each atom.
    """

    exact: np.ndarray
    open_widths: np.ndarray
    rounded: np.ndarray
    cells: np.ndarray
    shares: np.ndarray
    atoms: np.ndarray


def counts(x: np.ndarray, grid: Grid) -> Counts:
    """Count the values in each cell, in each interval of rounding and at each atom."""
    edges, open_widths, rounding = grid.edges, grid.open_widths, grid.rounding
    if x.min() < edges[0] or x.max() > edges[-1]:
        raise Irreducible("The sample lies outside the support.")
    at_atoms = np.array([np.sum(x == atom) for atom in grid.atoms], dtype=float)
    x = x[~np.isin(x, grid.atoms)]
    is_rounded = rounding.intervals(x)[1] > 0 if grid.steps.any() else np.zeros(len(x), dtype=bool)
    exact = np.bincount(np.searchsorted(edges[1:-1], x[~is_rounded]), minlength=len(open_widths)).astype(
        float
    )
    centres, widths, rounded = rounding.tally(x[is_rounded])
    low, high = (centres - widths / 2)[:, None], (centres + widths / 2)[:, None]
    first, last = np.searchsorted(edges[1:-1], low), np.searchsorted(edges[1:-1], high)
    reached = first + np.arange(1 + (last - first).max(initial=0))
    cells = np.minimum(reached, last)
    overlap = np.minimum(high, edges[cells + 1]) - np.maximum(low, edges[cells])
    shares = overlap * (reached <= last) * (open_widths[cells] > 0) / (high - low)
    return Counts(exact, open_widths, rounded, cells.astype(np.int64), shares.clip(0), at_atoms)


@jit
def density_log_likelihood(
    w: np.ndarray,
    log_odds: np.ndarray,
    exact: np.ndarray,
    open_widths: np.ndarray,
    rounded: np.ndarray,
    cells: np.ndarray,
    shares: np.ndarray,
    atoms: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The log-likelihood of `Counts`, and its gradients in w and in the atoms' log odds."""
    top, height = w.max(), np.empty(len(w))
    for i in range(len(w)):
        height[i] = exp(w[i] - top)
    n, total = exact.sum() + rounded.sum(), dot(height, open_widths)
    value, gradient = dot(exact, w) - n * (top + np.log(total)), np.empty(len(w))
    for i in range(len(w)):
        gradient[i] = exact[i] - n / total * height[i] * open_widths[i]
    for j in range(len(rounded)):
        average = 0.0
        for k in range(cells.shape[1]):
            average += shares[j, k] * height[cells[j, k]]
        value += rounded[j] * (top + np.log(average))
        for k in range(cells.shape[1]):
            gradient[cells[j, k]] += rounded[j] / average * shares[j, k] * height[cells[j, k]]
    odds, everyone = np.exp(log_odds), n + atoms.sum()
    value += dot(atoms, log_odds) - everyone * np.log1p(odds.sum())
    return np.asarray(value), gradient, atoms - everyone * odds / (1 + odds.sum())


class DensityLaw(NamedTuple):
    """n values with the density exp(w)/∫exp(w), and atoms with these log odds. Draws are not rounded."""

    w: Tensor
    log_odds: Tensor
    grid: Grid
    n: Tensor

    @property
    def _log_rest(self) -> Tensor:
        """The log probability of a value that is no atom."""
        return -pt.log1p(pt.exp(self.log_odds).sum())

    @property
    def _log_density(self) -> Tensor:
        lowered = self.w - self.w.max()
        return lowered - pt.log((pt.exp(lowered) * self.grid.open_widths).sum()) + self._log_rest

    @property
    def _cell_masses(self) -> Tensor:
        return pt.exp(self._log_density) * self.grid.open_widths

    @property
    def masses(self) -> Tensor:
        """The probability of each cell, and then of each atom."""
        return pt.concatenate([self._cell_masses, pt.exp(self.log_odds + self._log_rest)])

    def draw(self, rng: Tensor) -> tuple[Tensor, Tensor]:
        ends = pt.concatenate([self.grid.edges[1:], self.grid.atoms])
        widths = pt.concatenate([self.grid.open_widths, 0 * self.grid.atoms])
        return draw_from_cells(rng, self.masses, ends=ends, widths=widths, n=self.n)

    def _above(self, x: Tensor) -> Tensor:
        """The probability of the cells above x."""
        edges = self.grid.edges
        cell = pt.searchsorted(edges[1:-1], x)
        share = pt.clip((x - edges[cell]) / pt.diff(edges)[cell], 0, 1)
        return self._cell_masses[::-1].cumsum()[::-1][cell] - share * self._cell_masses[cell]

    def rows(self, value: Tensor) -> Tensor:
        edges = self.grid.edges
        centre, width = self.grid.rounding.intervals(value, pt)
        at_atom = pt.eq(value[..., None], self.grid.atoms)
        is_rounded = (width > 0) & ~at_atom.any(axis=-1)
        chance = pt.where(is_rounded, self._above(centre - width / 2) - self._above(centre + width / 2), 1.0)
        exact = self._log_density[pt.searchsorted(edges[1:-1], value)]
        inside = pt.where(is_rounded, pt.log(chance / pt.where(is_rounded, width, 1.0)), exact)
        inside = pt.where(
            at_atom.any(axis=-1), (at_atom * self.log_odds).sum(axis=-1) + self._log_rest, inside
        )
        return pt.where((value >= edges[0]) & (value <= edges[-1]), inside, -np.inf)

    def total(self, value: Tensor) -> Tensor | None:
        return fused(density_log_likelihood, [self.w, self.log_odds], derive(counts, value, self.grid))


class DensityData(NamedTuple):
    """The sample, its grid, w's basis on the cells, and the functional's average on each cell and at each atom.

    For the squared norm, `functional` is 1 over each cell's width.
    """

    x: Array
    grid: Grid
    basis: Array
    functional: Array
    is_squared_norm: bool

    def add(self, variables: Variables) -> None:
        law = DensityLaw(
            w=on_points(variables.coefs["coef"], self.basis, variables.component),
            # With no atoms, both are empty.
            log_odds=variables.coefs.get("atom_log_odds", self.grid.atoms),
            grid=self.grid,
            n=pm.modelcontext(None).dim_lengths["point"],
        )
        masses = law.masses**2 if self.is_squared_norm else law.masses
        pm.Deterministic("theta", (masses * self.functional).sum())
        observe("x", self.x, law, dim="point", power=variables.power)
