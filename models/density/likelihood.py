"""The observed sample. The density is constant on cells, so exact values reduce to one count per cell.

A rounded value contributes the density's average over its interval. A point mass, or atom, has its own odds
against all other values, and if values are rounded, its interval is closed to them.
"""

from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bvmzoo.models._core.latent import on_grid
from bvmzoo.models._core.nuisance import Normal
from bvmzoo.models._graph.kernel import Fused
from bvmzoo.models._graph.machine_code import jit
from bvmzoo.models._graph.observed import Observed, draw_from_cells
from bvmzoo.models._graph.reduction import derive
from bvmzoo.models._graph.vector import dot, exp
from bvmzoo.models._graph.whitened import Linear
from bvmzoo.models._inputs.recording import Rounding

GRID_VARIABLES = ("edges", "open_widths", "marks", "steps", "atoms")
_ATOM_PRIOR = Normal(-2.0, 3.0)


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


def counts(
    x: np.ndarray,
    edges: np.ndarray,
    open_widths: np.ndarray,
    marks: np.ndarray,
    steps: np.ndarray,
    atoms: np.ndarray,
) -> Counts:
    """Count the values in each cell, in each interval of rounding and at each atom."""
    if x.min() < edges[0] or x.max() > edges[-1]:
        raise ValueError("The sample lies outside the support.")
    at_atoms, x = np.array([np.sum(x == atom) for atom in atoms], dtype=float), x[~np.isin(x, atoms)]
    rounding, n_cells = Rounding(marks, steps), len(open_widths)
    is_rounded = rounding.intervals(x)[1] > 0 if steps.any() else np.zeros(len(x), dtype=bool)
    exact = np.bincount(np.searchsorted(edges[1:-1], x[~is_rounded]), minlength=n_cells).astype(float)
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


def _probabilities(w: Any, log_odds: Any, open_widths: Any) -> tuple[Any, Any, Any]:
    """The log density on each cell, each cell's probability, and each atom's log probability."""
    log_rest = -pt.log1p(pt.exp(log_odds).sum())
    log_density = w - w.max() - pt.log((pt.exp(w - w.max()) * open_widths).sum()) + log_rest
    return log_density, pt.exp(log_density) * open_widths, log_odds + log_rest


class LogisticDensity(Observed):
    """x has the density exp(w)/∫exp(w). The parameters are w, the atoms' log odds, `GRID_VARIABLES` and n.

    Draws are not rounded.
    """

    @classmethod
    def draw(cls, rng: Any, *parameters: Any) -> tuple[Any, Any]:
        w, log_odds, edges, open_widths, _, _, atoms, n = parameters
        _, of_cells, of_atoms = _probabilities(w, log_odds, open_widths)
        masses = pt.concatenate([of_cells, pt.exp(of_atoms)])
        ends, widths = pt.concatenate([edges[1:], atoms]), pt.concatenate([open_widths, 0 * atoms])
        return draw_from_cells(rng, masses, ends, widths, n)

    @classmethod
    def rows(cls, value: Any, *parameters: Any) -> Any:
        w, log_odds, edges, open_widths, marks, steps, atoms, _ = parameters
        log_density, of_cells, of_atoms = _probabilities(w, log_odds, open_widths)

        def above(x: Any) -> Any:
            cell = pt.searchsorted(edges[1:-1], x)
            share = pt.clip((x - edges[cell]) / pt.diff(edges)[cell], 0, 1)
            return of_cells[::-1].cumsum()[::-1][cell] - share * of_cells[cell]

        centre, width = Rounding(marks, steps).intervals(value, pt)
        at_atom = pt.eq(value[..., None], atoms)
        is_rounded = (width > 0) & ~at_atom.any(axis=-1)
        chance = pt.where(is_rounded, above(centre - width / 2) - above(centre + width / 2), 1.0)
        exact = log_density[pt.searchsorted(edges[1:-1], value)]
        inside = pt.where(is_rounded, pt.log(chance / pt.where(is_rounded, width, 1.0)), exact)
        inside = pt.where(at_atom.any(axis=-1), (at_atom * of_atoms).sum(axis=-1), inside)
        return pt.where((value >= edges[0]) & (value <= edges[-1]), inside, -np.inf)

    @staticmethod
    def total(value: Any, *parameters: Any) -> Any:
        w, log_odds, *grid, _ = parameters
        data = derive(counts, value, *grid)
        return data and Fused(density_log_likelihood, 2)(w, log_odds, *data)


def likelihood(v: dict[str, Any]) -> None:
    """Add θ and the observed sample to the current model."""
    w, lengths, log_odds = on_grid(v), pm.modelcontext(None).dim_lengths, v["atoms"]
    if "atom" in lengths:
        prior = pm.Normal.dist(*_ATOM_PRIOR, size=[lengths["atom"]])
        loc, sd = v["atom_whitening"][0], v["atom_whitening"][1]
        log_odds = Linear.add("atom_log_odds", prior, loc, sd, dims=["atom"])
    _, of_cells, of_atoms = _probabilities(w, log_odds, v["open_widths"])
    pm.Deterministic("theta", (pt.concatenate([of_cells, pt.exp(of_atoms)]) * v["functional"]).sum())
    grid = (v[name] for name in GRID_VARIABLES)
    LogisticDensity.observe("x", v["x_data"], w, log_odds, *grid, lengths["point"], dims="point")
