"""The sandwich variance Σ ψψ′, where ψ is the change in θ̂ when one unit is left out.

A unit's pull is too small, because θ̂ has moved towards it. So it is divided by 1 − leverage, as in the jackknife.
The degrees of freedom are (Σ l)²/Σ l², where l is the variance that the model expects from each unit.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh, solve_triangular

from bvmzoo.models._robust.units import Units
from bvmzoo.models._robust.variance import RobustVariance

# Below this leverage the correction is too small to matter.
_LEAST_LEVERAGE = 2e-3
# Up to this leverage the jackknife's correction is made in full. Past it, the rest only removes the bias.
_FULL_CORRECTION = 0.5
# Past this leverage a unit's own residual says less and less on its variance, and the other units stand in.
_SELF_DETERMINED = 0.7
_MOST_ABSORBED = 0.9


def of_equal_pulls(pulls: np.ndarray) -> RobustVariance:
    """The sandwich for a mean of independent values, or for any θ̂ to which each row adds as much."""
    n_rows = len(pulls)
    centred = pulls - pulls.mean(axis=0)
    freedom = max(n_rows - 1, 1)
    return RobustVariance(centred.T @ centred * n_rows / freedom, np.full(pulls.shape[1], float(freedom)))


def sandwich(
    *,
    pulls: np.ndarray,
    roots: np.ndarray,
    covariance: np.ndarray,
    units: Units,
    absorbed: np.ndarray | float = 0.0,
    from_groups: np.ndarray | float = 0.0,
) -> RobustVariance:
    """The robust covariance of θ̂. It is NaN for a component whose model-based variance is.

    Args:
        pulls: Each row's pull, as (row, component).
        roots: Each row's efficient information is the outer product of its root. Its weight is included.
        covariance: The inverse of the efficient information.
        units: How the rows were sampled.
        absorbed: The share of each component's squared pulls that fitting the function takes away.
        from_groups: The covariance that comes from the law of random effects, which is trusted.
    """
    size = len(covariance)
    known = np.flatnonzero(np.isfinite(np.diag(covariance)))
    result = RobustVariance(np.full((size, size), np.nan), np.full(size, np.nan))
    if not len(known):
        return result
    if len(known) < size:
        pulls, roots = pulls[:, known], roots[:, known]
    among_known = np.ix_(known, known)
    root = np.linalg.cholesky(covariance[among_known])
    left = 1 - np.minimum(np.broadcast_to(absorbed, size)[known], _MOST_ABSORBED)

    left_out = _left_out(pulls, roots, root, units)
    seen = left_out.changes.T @ left_out.changes / np.sqrt(np.outer(left, left))
    expected = _expected(roots @ covariance[among_known], units)
    expected_seen = _expected(left_out.seen_roots @ covariance[among_known], units)

    # What no residual shows is taken to be off by the same factor as the rest.
    trace = 1e-6 * np.diag(expected.total)
    factor = np.sqrt((np.diag(seen) + trace) / (np.diag(expected_seen.total) + trace))
    unseen = (expected.total - expected_seen.total) * np.outer(factor, factor)
    trusted = np.broadcast_to(from_groups, (size, size))[among_known]
    total = _of_full_rank(seen + unseen + trusted, expected.total + trusted, units)

    own_freedom = np.maximum(expected_seen.freedom * left, 1)
    result.covariance[among_known] = total
    result.freedom[known] = own_freedom / (1 - np.diag(trusted) / np.diag(total)).clip(1e-3) ** 2
    return result


class _LeftOut(NamedTuple):
    """Each unit's ψ, and the rows' roots less the part whose variance no residual can show."""

    changes: np.ndarray
    seen_roots: np.ndarray


def _left_out(pulls: np.ndarray, roots: np.ndarray, root: np.ndarray, units: Units) -> _LeftOut:
    """Correct each unit along the axes of its own leverage. `root` is a square root of the covariance."""
    whitened = roots @ root
    leverage = units.totals(np.vecdot(whitened, whitened)) / units.repeats
    changes = units.totals(pulls) / np.sqrt(units.repeats)[:, None]
    heavy = np.flatnonzero(leverage > _LEAST_LEVERAGE)
    inverse_root = solve_triangular(root, np.eye(len(root)), lower=True)
    seen_roots = roots.copy() if (leverage > _SELF_DETERMINED).any() else roots
    for size in np.unique(units.sizes[heavy]):
        some = heavy[units.sizes[heavy] == size]
        rows = units.rows_of(some)
        on_rows, singular, axes = np.linalg.svd(whitened[rows], full_matrices=False)
        along = np.minimum(singular**2 / units.repeats[some, None], 1 - 1e-9)
        seen = np.minimum((1 - along) / (1 - _SELF_DETERMINED), 1)
        gain = seen / np.sqrt((1 - along) * (1 - np.minimum(along, _FULL_CORRECTION)))
        position = np.einsum("uap,up->ua", axes, changes[some] @ inverse_root.T)
        changes[some] += np.einsum("ua,uap->up", (gain - 1) * position, axes) @ root.T
        if (seen < 1).any():
            seen_roots[rows] = on_rows * (singular * seen)[:, None] @ axes @ inverse_root
    return _LeftOut(changes, seen_roots)


class _Expected(NamedTuple):
    """The sandwich's mean if the model is right, and the degrees of freedom of each of its variances."""

    total: np.ndarray
    freedom: np.ndarray


def _expected(effects: np.ndarray, units: Units) -> _Expected:
    """`effects` are what one sd of each row's noise does to θ̂."""
    if units.sampling_weights is not None:
        effects = effects * np.sqrt(units.sampling_weights)[:, None]
    shares = units.totals(effects**2)
    shares /= np.maximum(shares.sum(axis=0), 1e-300)
    concentration = (1 / units.repeats) @ shares**2
    return _Expected(effects.T @ effects, 1 / np.maximum(concentration, 1 / units.count))


def _of_full_rank(robust: np.ndarray, expected: np.ndarray, units: Units) -> np.ndarray:
    """With about as many coefficients as units, some combinations of them would seem to be known exactly."""
    ratios, axes = eigh(robust, expected)
    crowding = min((len(robust) - 1) / units.count, 1)
    floor = max(ratios.mean() * crowding**2, 1e-8)
    directions = expected @ axes
    return robust + directions * np.maximum(floor - ratios, 0) @ directions.T
