"""The least favourable direction γ(t), the covariates' mean over the risk set, as a term of the log hazard.

With split rows or shared entry times γ jumps, and with a very large effect it changes fast. No smooth baseline can
follow it then, so condition (E) fails and θ is biased. Adding γ̂ with free coefficients removes that bias. It also
roughens the hazard, so it is added only where it moves θ.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Self, cast

import numpy as np
import xarray as xr
from numpy.lib.stride_tricks import sliding_window_view

from bvmzoo.models import planning
from bvmzoo.models._approx.approximation import Approximation
from bvmzoo.models._terms.levels import Level
from bvmzoo.models._terms.term import Blocked
from bvmzoo.models.cox._family.family import CoxFamily, FreeCells
from bvmzoo.models.cox._family.observed import DIRECTION
from bvmzoo.models.cox.grid import MAX_CELLS
from bvmzoo.models.cox.hazard import cell_of
from bvmzoo.models.cox.ties import TOLERANCE
from bvmzoo.models.planning import Solution

# In posterior standard deviations of θ: the move that calls for the term, and that which calls for a new γ̂.
_LEAST_MOVE = 0.15
_STALE = 1.0
_MOST_ROUNDS = 4
# The estimated bias at which more cells are tried.
_LEAST_BIAS = 0.05


class _Mode(NamedTuple):
    found: Approximation
    free: FreeCells

    @classmethod
    def of(cls, solution: Solution) -> Self:
        found = planning.likeliest(solution.each)
        likelihood = cast(CoxFamily, solution.family).likelihood(found.blocks)
        return cls(found, likelihood.with_free_cells(found.coefs))

    @property
    def prior_precision(self) -> np.ndarray:
        root = np.asarray(self.found.blocks[0].precision_root)
        return root.T @ root

    def move(self, gradient: np.ndarray) -> float:
        """The furthest that such a gradient moves a component of θ, in its standard deviations."""
        step = np.linalg.solve(self.free.information + self.prior_precision, gradient)
        return float(np.abs(step / self.found.theta_sd).max(initial=0))


def solve(data: xr.Dataset, terms: list[Blocked], family: CoxFamily, *, design_effect: float) -> Solution:
    """Where the posterior lies, with the term if θ needs it. θ's term is the first."""
    trial = partial(planning.solve, data, design_effect=design_effect, is_trial=True)
    plain = trial(terms, family)
    mode = _Mode.of(plain)
    # Freeing every cell is a quick test, which errs towards trying the term.
    if mode.move(mode.free.gradient - mode.prior_precision @ mode.found.theta) <= _LEAST_MOVE:
        return plain

    # In these units the coefficients have θ's own wide prior.
    units = mode.found.blocks[0].prior_roots(1)[0][0]
    term = Level(name=DIRECTION, sd=1.0, along={"direction": np.arange(len(units))})
    found = mode.found
    for _ in range(_MOST_ROUNDS):
        with_term = replace(family, gamma=risk_set_means(family, np.asarray(found.theta)) @ units)
        solution = trial([terms[0], term, *terms[1:]], with_term)
        before, found = found, planning.likeliest(solution.each)
        if _distance(found, before) < _STALE:
            break
    return solution


def _distance(found: Approximation, other: Approximation) -> float:
    """The largest gap between their θ, in standard deviations."""
    return float(np.abs((found.theta - other.theta) / found.theta_sd).max())


def risk_set_means(family: CoxFamily, theta: np.ndarray) -> np.ndarray:
    """γ̂ less the centre at the start of each cell, as (stratum, cell, covariate). It is 0 if no one is at risk.

    An average over the cell would know who fails there, and in small risk sets that would bias θ.
    """
    rows, edges = family.rows, family.grid.edges
    z = rows.covariates - family.centre
    eta = z @ theta + rows.offset
    risk = rows.weight * np.exp(eta - eta.max())
    entry = family.grid.rounding.read(rows.time, rows.event, rows.entry)[0]
    start = rows.stratum_index.astype(np.int64) * len(edges)
    first = start + np.searchsorted(edges[:-1], entry * (1 - TOLERANCE))
    last = start + cell_of(edges, rows.time) + 1

    def at_risk(values: np.ndarray) -> np.ndarray:
        size = family.n_strata * len(edges)
        leaving = np.bincount(last, values, size) - np.bincount(first, values, size)
        return leaving.reshape(family.n_strata, -1)[:, :0:-1].cumsum(axis=1)[:, ::-1]

    totals = np.stack([at_risk(risk * column) for column in z.T], axis=2)
    mass = np.where(at_risk(np.ones(len(z))) > 0, at_risk(risk), np.inf)
    return np.clip(totals / np.maximum(mass, 1e-300)[..., None], z.min(axis=0), z.max(axis=0))


def refined(solution: Solution, solve_on: Callable[[int], Solution]) -> Solution:
    """The solution on enough cells. `solve_on` takes their number, which grows fourfold for as long as θ moves."""
    mode = _Mode.of(solution)
    free = mode.free
    cells = free.events.shape[1]
    if cells < 4:
        return solution
    # If the log hazard and γ change by r and g across a cell, each of its events takes r g/12 off θ's score.
    lost = (free.events * _change_across(free.log_rate))[..., None] * _change_across(free.gamma) / 12
    if mode.move(lost.sum(axis=(0, 1))) <= _LEAST_BIAS:
        return solution
    while cells < MAX_CELLS:
        cells = min(4 * cells, MAX_CELLS)
        finer = solve_on(cells)
        if _distance(planning.likeliest(finer.each), planning.likeliest(solution.each)) <= _LEAST_MOVE:
            break
        solution = finer
    return solution


def _change_across(values: np.ndarray) -> np.ndarray:
    """The median of the four steps around each cell, so that a jump at an edge does not count."""
    steps = np.diff(values, axis=1)
    padded = np.pad(steps, [(0, 0), (2, 2), *[(0, 0)] * (values.ndim - 2)], mode="reflect")
    return np.median(sliding_window_view(padded, 4, axis=1), axis=-1)
