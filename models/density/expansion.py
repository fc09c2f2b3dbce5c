"""The LAN expansion of the density model: ‖a‖² = Var a(X), where a perturbs the log density."""

import numpy as np
import xarray as xr
from scipy.special import logsumexp

from bvmzoo.models import checks
from bvmzoo.models._results.fit import Fit
from bvmzoo.models._truths import cells
from bvmzoo.models.density.prediction import fitted_law
from bvmzoo.models.density.truths import Truth
from bvmzoo.models.lan import Local


def local(data: xr.Dataset, truth: Truth) -> Local:
    """The expansion about the truth that simulated the data. γ is −(a − θ₀)/Var a(X) for the functional a."""
    x = checks.variables(data, ["x"], "density")["x"]
    mass, counts = (
        truth.masses.reshape(cells.COUNT, -1).sum(axis=1),
        np.bincount(cells.index(x), minlength=cells.COUNT),
    )
    f0, influence = (
        np.log(mass * cells.COUNT),
        truth.influence(cells.MIDDLES) - truth.theta,
    )
    return Local(
        n=len(x),
        theta=np.array([truth.theta]),
        points=cells.MIDDLES,
        function=f0,
        weight=mass,
        gamma=-influence[:, None] / (mass @ influence**2),
        known_information=None,
        theta_score=np.zeros(1),
        function_score=(counts - len(x) * mass) / np.sqrt(len(x)),
        log_ratio=lambda theta, f: counts @ (f - f0) - len(x) * logsumexp(f - f0, b=mass),
        basis=cells.basis,
        draws=lambda idata: fitted_law(Fit(idata, "density")).log_density(cells.MIDDLES),
        centred=True,
    )
