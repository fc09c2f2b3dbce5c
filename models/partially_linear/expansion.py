"""The LAN expansion of the partially linear model: ‖h, a‖² = E (h′z + a(x))²/σ²."""

import numpy as np
import xarray as xr

from bvmzoo.models._results.fit import Fit
from bvmzoo.models._truths import cells, functions
from bvmzoo.models.lan import Local
from bvmzoo.models.partially_linear.inputs import RegressionRows
from bvmzoo.models.partially_linear.prediction import smooth_term
from bvmzoo.models.partially_linear.truths import Truth


def local(data: xr.Dataset, truth: Truth) -> Local:
    """The expansion about the truth that simulated the data, with the noise held at its true value."""
    y, z, x = RegressionRows.of(data)
    (n, p), cell, gain = z.shape, cells.index(x), truth.noise**-2
    f0, gamma = (functions.values(function, cells.MIDDLES) for function in (truth.function, truth.gamma))
    noise = y - z @ truth.theta - functions.values(truth.function, x)

    def log_ratio(theta: np.ndarray, f: np.ndarray) -> float:
        change = z @ (theta - truth.theta) + (f - f0)[cell]
        return gain * change @ (noise - change / 2)

    return Local(
        n=n,
        theta=truth.theta,
        points=cells.MIDDLES,
        function=f0,
        weight=np.full(cells.COUNT, gain / cells.COUNT),
        gamma=np.tile(gamma[:, None], p),
        known_information=gain * (np.eye(p) + np.mean(gamma**2)),
        theta_score=gain * noise @ z / np.sqrt(n),
        function_score=gain * np.bincount(cell, noise, cells.COUNT) / np.sqrt(n),
        log_ratio=log_ratio,
        basis=cells.basis,
        draws=lambda idata: smooth_term(Fit(idata))(cells.MIDDLES),
    )
