"""The cells on which the hazard is constant, and the clock that maps time to the prior's index."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from bvmzoo.models import checks
from bvmzoo.models._terms.index import Index, following, plain, quantiles
from bvmzoo.models.cox import jumps, ties
from bvmzoo.models.cox.hazard import cell_of
from bvmzoo.models.cox.jumps import Jumps
from bvmzoo.models.cox.ties import TOLERANCE, Rounding

MAX_CELLS = 4_096
_FEWEST_ENTRIES = 5
_LEAST_ENTRY_SHARE = 0.004
_LEVELS = np.array([0.005, 0.02, 0.05, *np.linspace(0.1, 0.9, 9), 0.96, 0.99])


class TimeGrid(NamedTuple):
    """How a model divides the follow-up.

    Attributes:
        edges: The ends of the cells.
        clock: The map from time to the prior's index.
        rounding: The intervals that tied times stand for.
        jumps: The cells that have a hazard of their own.
    """

    edges: np.ndarray
    clock: Index
    rounding: Rounding
    jumps: Jumps

    @property
    def middles(self) -> np.ndarray:
        """The prior's index at the middle of each cell."""
        return self.clock((self.edges[:-1] + self.edges[1:]) / 2)

    @property
    def jump_cells(self) -> np.ndarray:
        return cell_of(self.edges, self.jumps.ends)

    @property
    def log_span(self) -> float:
        """The log of the follow-up's length, which is the prior's unit of time."""
        return np.log(self.edges[-1] - self.clock.knots[0])


def for_data(data: xr.Dataset, *, cells: int | None, follows_data: bool) -> TimeGrid:
    """A grid that follows the data, or else the paper's, which has a plain clock and no jumps."""
    time, event = data["time"].values, data["event"].values
    people = ties.people(data)
    events = event * people
    cells = checks.count(default_cell_count(events.sum()) if cells is None else cells, "cells", MAX_CELLS)
    origin, end = float(data["entry"].min()), float(data.attrs.get("horizon", time.max()))
    rounding = ties.rounding(time, events, origin)
    times, counts = np.maximum(time[event > 0], rounding.zero), events[event > 0]
    found = jumps.NONE
    if follows_data:
        n_strata, ends_in_events = data.sizes.get("stratum", 1), bool(event[time == time.max()].all())
        found = jumps.find(times, counts, rounding, n_strata=n_strata, ends_in_events=ends_in_events)
    smooth = ~found.hold(times)
    if len(found.ends) and not ties.mostly_tied(times[smooth], counts[smooth]):
        found, rounding = jumps.as_instants(found, rounding)
    spacing = event_clock(times[smooth], counts[smooth], origin, end, logarithmic=follows_data)
    entries = (
        shared_entries(rounding.read(time, event, data["entry"].values)[0], people) if follows_data else []
    )
    return TimeGrid(
        edges=cell_edges(spacing, cells, rounding, [*found.starts, *found.ends, *entries]),
        clock=spacing if follows_data else plain(0, end),
        rounding=rounding,
        jumps=found,
    )


def default_cell_count(n_events: float) -> int:
    """64 cells, or 128 from 10,000 events and 256 from 200,000."""
    return 64 if n_events < 10_000 else 128 if n_events < 200_000 else 256


def event_clock(
    events: np.ndarray, counts: np.ndarray, origin: float, end: float, *, logarithmic: bool
) -> Index:
    """The average of (log) time and the share of events so far.

    Log time resolves a sharp early hazard, and the share of events resolves a burst wherever it falls.
    """
    unit = float(quantiles(events, 0.05, counts) - origin) if logarithmic else 0.0
    return following(events, origin, end, levels=_LEVELS, unit=unit, counts=counts)


def shared_entries(entry: np.ndarray, people: np.ndarray) -> list[float]:
    """The times at which many rows enter. The risk set changes at once there, so no cell may hold one."""
    late = entry > entry.min()
    times, which = np.unique(entry[late], return_inverse=True)
    counts = np.bincount(which, people[late])
    return times[counts >= max(_FEWEST_ENTRIES, _LEAST_ENTRY_SHARE * people.sum())].tolist()


def cell_edges(clock: Index, cells: int, rounding: Rounding, required: list[float]) -> np.ndarray:
    """The required edges, and others that are evenly spaced on the clock but lie in no interval of rounding."""
    origin, end = clock.knots[0], clock.knots[-1]
    edges = np.unique([*rounding.record(clock.spaced(cells)[1:-1]), *required])
    distinct = np.diff(edges, prepend=origin) > 10 * TOLERANCE * edges
    return np.array([origin, *edges[distinct & (edges < end * (1 - 10 * TOLERANCE))], end])
