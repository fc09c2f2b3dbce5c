"""The efficient Gaussian of the partially linear model: Ĩ = E[(z − γ)(z − γ)′]/σ², with γ = E[z | x]."""

import numpy as np
import xarray as xr

from bvmzoo.models import checks
from bvmzoo.models._truths import functions
from bvmzoo.models.partially_linear.inputs import ROW_VARIABLES
from bvmzoo.models.partially_linear.splines import residuals
from bvmzoo.models.partially_linear.truths import Truth
from bvmzoo.models.records import Gaussian


def efficient_gaussian(data: xr.Dataset, truth: Truth | None = None) -> Gaussian:
    """The oracle form given a truth.

    Without one, Robinson's estimate: the residuals of y regressed on those of z, both from cubic splines in x
    with about 2 n^0.4 terms, which undersmooths.
    """
    y, z, x = checks.variables(data, ROW_VARIABLES, "partially_linear").values()
    labels, (n, p) = list(data["covariate"].values), z.shape
    if truth is not None:
        noise = y - z @ truth.theta - functions.values(truth.function, x)
        centre = truth.theta + noise @ (z - functions.values(truth.gamma, x)[:, None]) / n
        return Gaussian.of(centre, truth.noise**2 / n * np.eye(p), form="oracle", labels=labels)
    columns = np.column_stack([z, y])
    columns -= columns.mean(axis=0)
    units = columns.std(axis=0)
    columns /= units
    columns, rank = residuals(columns, x, n_covariates=p)
    inverse = np.linalg.inv(columns[:, :-1].T @ columns[:, :-1] + 1e-13 * n * np.eye(p))
    estimate = inverse @ (columns[:, -1] @ columns[:, :-1])
    variance = np.sum((columns[:, -1] - columns[:, :-1] @ estimate) ** 2) / max(n - p - rank, 1)
    units = units[-1] / units[:-1]
    return Gaussian.of(estimate * units, variance * inverse * np.outer(units, units), labels=labels)
