"""A covariate that is a function of the smooth's variable x. f can take its place, so its θ is not identified."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import eigh

from bvmzoo.models import checks
from bvmzoo.models._terms import splines

_WINDOW = 5
# A jump or a kink spoils the windows that hold it, so this allows about five of them.
_MOST_ROUGH_WINDOWS = 20


def refuse_functions_of_smooth(
    z: np.ndarray, labels: Sequence[str], x: np.ndarray, smooth: str, *, groups: np.ndarray | None = None
) -> None:
    """Refuse covariates that are functions of x, alone or in combination. Each group may have its own function."""
    z = (z - z.mean(axis=0)) / z.std(axis=0)
    left = z.copy()
    for rows in [slice(None)] if groups is None else [groups == group for group in np.unique(groups)]:
        own = x[rows]
        left[rows] -= splines.least_squares(z[rows], own, n_covariates=len(labels), points=own)
    unexplained, combinations = eigh(left.T @ left, z.T @ z)
    size = np.abs(combinations[:, unexplained < 1e-7])
    involved = (size > 0.01 * size.max(axis=0)).any(axis=1)
    # Splines follow a jump, a pole or a fast wave only roughly, so what they half explain gets a closer look.
    for column in np.flatnonzero(~involved & (left.var(axis=0) < 0.7)):
        involved[column] = _is_piecewise_smooth(z[:, column], x)
    if involved.any():
        shown = checks.listed(map(repr, np.array(labels, dtype=object)[involved]))
        subject = f"Covariate {shown}" if involved.sum() == 1 else f"A combination of the covariates {shown}"
        raise ValueError(
            f"{subject} is a function of {smooth!r}{'' if groups is None else ' in each group'}, so the smooth term "
            "can take its place and its effect is not identified. Leave it out."
        )


def _is_piecewise_smooth(z: np.ndarray, x: np.ndarray) -> bool:
    """Whether z has one value at each x, and lies on a cubic in all but a few windows of neighbouring x."""
    points, first, inverse = np.unique(x, return_index=True, return_inverse=True)
    if len(points) < 4 * _WINDOW or np.abs(z - z[first][inverse]).max() > 1e-9:
        return False
    values = z[first]
    at, heights = sliding_window_view(points, _WINDOW), sliding_window_view(values, _WINDOW)
    at = (at - at[:, :1]) / np.ptp(at, axis=1, keepdims=True)
    # These are the weights of the highest divided difference, which is 0 for a cubic.
    weights = np.column_stack(
        [1 / np.delete(at - at[:, [k]], k, axis=1).prod(axis=1) for k in range(_WINDOW)]
    )
    misfit = np.abs(np.vecdot(weights, heights)) / np.abs(weights).sum(axis=1)
    rough = np.sum(misfit > 0.01 * np.ptp(heights, axis=1) + 1e-6)
    # A rare indicator is flat in most windows too, but each of its few rows spoils several.
    off_commonest = len(values) - np.unique(values, return_counts=True)[1].max()
    return bool(rough <= min(_MOST_ROUGH_WINDOWS, off_commonest / 3))
