"""Each row's score along changes of the log hazard: ∫ change(t) dM(t), where M is the row's martingale."""

import numpy as np
from scipy import sparse

from bvmzoo.models._families.family import RowScores
from bvmzoo.models.cox.grid import TimeGrid
from bvmzoo.models.cox.hazard import cell_of
from bvmzoo.models.cox.inputs import SurvivalRows


def row_scores(
    rows: SurvivalRows, grid: TimeGrid, *, eta: np.ndarray, log_rate: np.ndarray, changes: np.ndarray
) -> RowScores:
    """`log_rate` is (stratum, cell), and `changes` is (stratum, cell, axis).

    The table holds the changes in each cell, and below them their integrals ∫ change dΛ up to each cell.
    """
    edges = grid.edges
    rate = np.exp(log_rate)
    steps = changes * (rate * np.diff(edges))[..., None]
    table = np.concatenate([changes, steps.cumsum(axis=1) - steps]).reshape(2 * rate.size, changes.shape[2])

    stratum = rows.stratum_index.astype(np.int64)
    first = stratum * rate.shape[1]
    risk = np.exp(eta)
    entry, exit_, width = grid.rounding.read(rows.time, rows.event, rows.entry)
    event_cell = cell_of(edges, exit_ + width / 2)
    # An event in an interval has the score x/(eˣ − 1), where x is the interval's cumulative hazard.
    across = np.clip(risk * rate[stratum, event_cell] * width, 1e-300, 700)
    columns, values = [first + event_cell], [rows.event * across / np.expm1(across)]
    for sign, time in [(-1, exit_), (1, entry)][: 1 + np.any(entry != edges[0])]:
        cell = cell_of(edges, time)
        columns += [first + cell, rate.size + first + cell]
        values += [sign * risk * rate[stratum, cell] * (time - edges[cell]), sign * risk]
    entries = (rows.weight * np.array(values)).T.ravel(), np.transpose(columns).ravel()
    matrix = sparse.csr_array(
        (*entries, len(columns) * np.arange(len(eta) + 1)), shape=(len(eta), len(table))
    )
    return RowScores(matrix, table, strata=stratum)
