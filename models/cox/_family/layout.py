"""The rows sorted by cell and stored by column, as the kernel reads them."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from bvmzoo.models._graph.reduction import Irreducible, same_length
from bvmzoo.models.aliases import Array
from bvmzoo.models.cox.hazard import cell_of
from bvmzoo.models.cox.inputs import SurvivalRows
from bvmzoo.models.cox.ties import Rounding


class Layout(NamedTuple):
    """Survival data in the kernel's order. Cells are numbered through all strata.

    The kernel's covariates are standardised: θ′(z − centre) = (root θ)′z̃ + θ′shift.

    Attributes:
        standardiser: `root`, with `shift` as a last row.
        widths: The length of each cell of one stratum.
        linear: The weighted sum of z̃ over exact events, their weight in each cell, and a constant.
        risk: One column for each exit and, with a negative weight, each delayed entry. The rows are z̃, the
            weight times exp(offset), and the time spent in the cell.
        grouped: One column for each event in an interval. The rows are z̃, the weight, and the offset plus
            the logarithm of the interval's width.
        starts: Where each cell begins in `risk` and in `grouped`, as two rows.
    """

    standardiser: np.ndarray
    widths: np.ndarray
    linear: np.ndarray
    risk: np.ndarray
    grouped: np.ndarray
    starts: np.ndarray


class Cells(NamedTuple):
    """How a model reads its rows.

    Attributes:
        centre: What is taken off the covariates.
        edges: The ends of the cells on which each stratum's hazard is constant.
        rounding: The intervals that tied times stand for.
        n_strata: The number of strata.
    """

    centre: Array
    edges: Array
    rounding: Rounding
    n_strata: Array


def arrange(given: SurvivalRows, cells: Cells) -> Layout:
    """Sort the rows."""
    same_length(*given)
    time, event, covariates, entry, weight, offset, stratum = given
    centre, edges, rounding, n_strata = cells
    has_strata = 0 <= stratum.min() <= stratum.max() < n_strata
    if covariates.shape[1] != len(centre) or (time < entry).any() or not has_strata:
        raise Irreducible("The data do not fit the model's covariates, entry times or strata.")
    entry, exit_, width = rounding.read(time, event, entry)
    mean = covariates.mean(axis=0)
    z = np.subtract(covariates.T, mean[:, None], order="C")
    covariance = z @ z.T / len(time)
    root = np.linalg.cholesky(covariance + np.diag(1e-13 * np.diag(covariance) + 1e-300), upper=True)
    z = solve_triangular(root, np.eye(len(root))).T @ z
    first, n_cells = stratum.astype(int) * (len(edges) - 1), int(n_strata) * (len(edges) - 1)

    late = np.flatnonzero(entry != edges[0])
    rows, moment = np.append(np.arange(len(time)), late), np.append(exit_, entry[late])
    cell, signed = cell_of(edges, moment), weight * np.exp(offset)
    columns = np.append(signed, -signed[late]), moment - edges[cell]
    risk, risk_starts = _by_cell(z, rows, first[rows] + cell, n_cells, columns)

    rows, event_cell = np.flatnonzero(width), first + cell_of(edges, exit_ + width / 2)
    columns = weight[rows], offset[rows] + np.log(width[rows])
    grouped, grouped_starts = _by_cell(z, rows, event_cell[rows], n_cells, columns)

    exact = weight * ((event > 0) & (width == 0))
    constant = exact @ offset - weight[rows] @ np.log(width[rows])
    linear = np.concatenate([z @ exact, np.bincount(event_cell, exact, n_cells), [constant]])
    standardiser = np.vstack([root, mean - centre])
    return Layout(
        standardiser, np.diff(edges), linear, risk, grouped, np.array([risk_starts, grouped_starts])
    )


def _by_cell(
    z: np.ndarray, rows: np.ndarray, cell: np.ndarray, n_cells: int, columns: tuple[np.ndarray, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    order = np.argsort(cell.astype(np.min_scalar_type(n_cells)), kind="stable")
    table = np.empty((len(z) + 2, len(rows)))
    np.take(z, rows[order], axis=1, out=table[:-2], mode="clip")
    table[-2], table[-1] = columns[0][order], columns[1][order]
    return table, np.append(0, np.cumsum(np.bincount(cell, minlength=n_cells)))
