"""The LAN expansion of Cox's model: ‖h, a‖² = ∫ (h′M₂h + 2a h′M₁ + a²M₀) dΛ₀."""

import numpy as np
import xarray as xr

from bvmzoo.models._truths import cells, functions
from bvmzoo.models.cox._outputs.posterior import Posterior
from bvmzoo.models.cox.efficiency import population
from bvmzoo.models.cox.inputs import SurvivalRows
from bvmzoo.models.cox.truths import Truth
from bvmzoo.models.lan import Local


def local(data: xr.Dataset, truth: Truth) -> Local:
    """The expansion about the truth that simulated the data. f is the log baseline hazard."""
    time, event, z, *_ = SurvivalRows.of(data)
    known, n, cell = population(truth), len(time), cells.index(time)
    at_edges, level = (np.interp(t, *truth.cumulative) for t in (cells.EDGES, time))
    steps, middle, spent = np.diff(at_edges), (at_edges[1:] + at_edges[:-1]) / 2, level - at_edges[cell]
    f0, deaths = functions.values(truth.function, cells.MIDDLES), np.bincount(cell, event, cells.COUNT)

    def expected(theta: np.ndarray) -> np.ndarray:
        """The number of events that each cell expects under the true baseline."""
        risk = np.exp(z @ theta)
        leaving = np.bincount(cell, risk, cells.COUNT)
        return steps * (leaving.sum() - leaving.cumsum()) + np.bincount(cell, risk * spent, cells.COUNT)

    true, event_sum = expected(truth.theta), event @ z

    def log_ratio(theta: np.ndarray, f: np.ndarray) -> float:
        return (
            event_sum @ (theta - truth.theta)
            + deaths @ (f - f0)
            - expected(theta) @ np.exp(f - f0)
            + true.sum()
        )

    return Local(
        n=n,
        theta=truth.theta,
        points=cells.MIDDLES,
        function=f0,
        weight=known.risk(middle) * (1 - cells.MIDDLES / 2) * steps,
        gamma=known.gamma(middle),
        known_information=known.known,
        theta_score=(event_sum - (np.exp(z @ truth.theta) * level) @ z) / np.sqrt(n),
        function_score=(deaths - true) / np.sqrt(n),
        log_ratio=log_ratio,
        basis=cells.basis,
        draws=lambda idata: (fit := Posterior(idata)).log_hazard(0, cells.MIDDLES) - fit.theta @ fit.centre,
    )
