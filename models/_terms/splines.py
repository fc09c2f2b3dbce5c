"""The undersmoothed basis that stands for a smooth function in a frequentist estimate."""

import numpy as np
from scipy.interpolate import BSpline

from bvmzoo.models._terms.designs import Gather

_MOST_TERMS = 256
_DEGREE = 3


def breaks(x: np.ndarray, *, n: int, n_covariates: int) -> np.ndarray:
    """The quantiles of x that give about 2 n^0.4 cubic B-splines."""
    count = min(round(2 * n**0.4), (n - n_covariates) // 3, _MOST_TERMS)
    return np.unique(np.quantile(x, np.linspace(0, 1, max(count - 2, 2))))


def at(points: np.ndarray, breaks: np.ndarray) -> Gather:
    """The B-splines at some points."""
    inside = np.clip(points, breaks[0], breaks[-1])
    matrix = BSpline.design_matrix(inside, np.pad(breaks, _DEGREE, "edge"), _DEGREE)
    shape = len(points), _DEGREE + 1
    return Gather(matrix.indices.reshape(shape), matrix.data.reshape(shape), np.array(matrix.shape[1]))


def least_squares(
    columns: np.ndarray,
    x: np.ndarray,
    *,
    n_covariates: int,
    points: np.ndarray,
    weights: np.ndarray | None = None,
) -> np.ndarray:
    """Each column's regression on the splines in x, evaluated at some points."""
    chosen = breaks(x, n=len(x), n_covariates=n_covariates)
    splines = at(x, chosen).matrix(len(x))
    weighted = splines if weights is None else splines * weights[:, None]
    solved = np.linalg.lstsq((weighted.T @ splines).toarray(), weighted.T @ columns, rcond=1e-12)[0]
    return (splines if points is x else at(points, chosen).matrix(len(points))) @ solved
