"""The LAN expansion of the symmetric density: ‖h, a‖² = h² ∫ f₀′²/f₀ + Var a(X), so γ = 0."""

import numpy as np
import xarray as xr
from scipy.special import logsumexp

from bvmzoo.models import checks
from bvmzoo.models._results.fit import Fit
from bvmzoo.models._truths import cells
from bvmzoo.models.lan import Local
from bvmzoo.models.symmetric_density.truths import POINTS, Truth


def local(data: xr.Dataset, truth: Truth) -> Local:
    """The expansion about the truth that simulated the data. f is the log density at distances from the centre."""
    x, (width, power, unit) = checks.variables(data, ["x"], "symmetric_density")["x"], data.attrs["base"]
    n, points = len(x), unit * np.tan(np.pi / 2 * cells.MIDDLES)
    base = -power * np.log1p((points / width) ** 2)
    f0 = np.maximum(truth.function(points), truth.function(points).max() - 200)

    def place(centred: np.ndarray) -> np.ndarray:
        return 2 / np.pi * np.arctan(np.abs(centred) / unit)

    def spread(centred: np.ndarray, mass: np.ndarray | float) -> np.ndarray:
        """Each point's mass, shared between the two grid points around it as linear interpolation does."""
        share, left = np.modf(np.clip(place(centred) * cells.COUNT - 0.5, 0, cells.COUNT - 1 - 1e-9))
        lower = np.bincount(left.astype(int), mass * (1 - share), cells.COUNT)
        return lower + np.bincount(left.astype(int) + 1, mass * share, cells.COUNT)

    weight, true = spread(POINTS, truth.masses), truth.function(x - truth.theta).sum()

    def log_ratio(theta: np.ndarray, f: np.ndarray) -> float:
        bend = spread(x - theta[0], 1.0) @ (f - f0) - n * logsumexp(f - f0, b=weight)
        return truth.function(x - theta[0]).sum() - true + bend

    return Local(
        n=n,
        theta=np.array([truth.theta]),
        points=points,
        function=f0,
        weight=weight,
        gamma=np.zeros((cells.COUNT, 1)),
        known_information=np.array([[truth.information]]),
        theta_score=truth.score(x - truth.theta).sum(keepdims=True) / np.sqrt(n),
        function_score=(spread(x - truth.theta, 1.0) - n * weight) / np.sqrt(n),
        log_ratio=log_ratio,
        basis=cells.basis,
        draws=lambda idata: Fit(idata).function()(cells.MIDDLES) + base[:, None],
        centred=True,
        offset=base,
    )
