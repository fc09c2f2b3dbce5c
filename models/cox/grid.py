"""The cells on which the hazard is constant, and the clock that maps time to the prior's index."""

import numpy as np

from bvmzoo.models._core.index import Index, following
from bvmzoo.models.cox.ties import Rounding

_LEVELS = np.array([0.005, 0.02, 0.05, *np.linspace(0.1, 0.9, 9), 0.96, 0.99])


def event_clock(events: np.ndarray, origin: float, end: float, *, logarithmic: bool) -> Index:
    """The average of (log) time and the share of events so far.

    Log time resolves a sharp early hazard, and the share of events resolves a burst wherever it falls.
    """
    unit = float(np.quantile(events, 0.05) - origin) if logarithmic else 0.0
    return following(events, origin, end, _LEVELS, unit)


def cell_edges(clock: Index, cells: int, rounding: Rounding) -> np.ndarray:
    """Edges that are evenly spaced on the clock. None falls inside an interval of rounding."""
    origin, *inner, end = clock.spaced(cells)
    moved = rounding.record(np.array(inner))
    return np.unique([origin, *moved[moved < end * (1 - 1e-9)], end])


def cell_index(clock: Index, edges: np.ndarray) -> np.ndarray:
    """The prior's index at the middle of each cell."""
    return clock((edges[:-1] + edges[1:]) / 2)
