"""The undersmoothed basis in x that estimates γ = E[z | x]."""

from typing import Any

import numpy as np
from scipy.interpolate import BSpline

_MOST_TERMS = 256


def splines(x: np.ndarray, n_covariates: int, at: np.ndarray) -> Any:
    """About 2 n^0.4 cubic B-splines with knots at the quantiles of x, as a sparse matrix at the points `at`."""
    count = min(round(2 * len(x) ** 0.4), (len(x) - n_covariates) // 3, _MOST_TERMS)
    breaks = np.unique(np.quantile(x, np.linspace(0, 1, max(count - 2, 2))))
    return BSpline.design_matrix(np.clip(at, breaks[0], breaks[-1]), np.pad(breaks, 3, "edge"), 3)


def residuals(columns: np.ndarray, x: np.ndarray, *, n_covariates: int) -> tuple[np.ndarray, int]:
    """What least squares on the splines in x leaves of each column, and the rank of those splines."""
    basis = splines(x, n_covariates, x)
    solved, _, rank, _ = np.linalg.lstsq((basis.T @ basis).toarray(), basis.T @ columns, rcond=1e-12)
    return columns - basis @ solved, int(rank)
