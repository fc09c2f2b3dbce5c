"""The joint check of a vector θ: the distance along the linear combination that agrees least.

In coordinates where the Gaussian is N(0, I), the candidates are the direction of the posterior's
mean and those of its least and greatest variance.
"""

import numpy as np
from scipy.linalg import qr, solve_triangular

from bvmzoo.experiments.comparison.distance import Normal, tv_of_density, tv_of_draws

_STANDARD = Normal(0.0, 1.0)


def independent(covariance: np.ndarray) -> np.ndarray:
    """The places of components that determine the others. A vector that adds up to 0 has one fewer than its length."""
    if not len(covariance):
        return np.zeros(0, dtype=int)
    sd = np.sqrt(np.diag(covariance))
    triangle, order = qr(covariance / np.outer(sd, sd), mode="r", pivoting=True)
    return np.sort(order[: np.sum(np.abs(np.diag(triangle)) > 1e-12)])


def whitener(covariance: np.ndarray) -> np.ndarray:
    """W with W Σ W′ = I. Working on the correlations makes it safe for any units."""
    sd = np.sqrt(np.diag(covariance))
    try:
        root = np.linalg.cholesky(covariance / np.outer(sd, sd))
    except np.linalg.LinAlgError:
        raise ValueError("The Gaussian's covariance is not positive definite.") from None
    return solve_triangular(root, np.diag(1 / sd), lower=True)


def _directions(mean: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    axes = np.linalg.eigh(covariance).eigenvectors.T
    length = np.linalg.norm(mean)
    return np.stack([axes[0], axes[-1], mean / length if length else axes[0]])


def worst_of_draws(white: np.ndarray, ess: float) -> float:
    """The largest distance, from whitened draws as components × chains × draws.

    Each half of the draws picks the directions that the other half measures. Otherwise, with many
    components, noise alone would offer a bad direction.
    """
    halves = [half.reshape(len(white), -1) for half in np.array_split(white, 2, axis=-1)]
    distances = [
        [
            tv_of_draws(np.sort(direction @ measuring), _STANDARD, ess / 2)
            for direction in _directions(picking.mean(axis=1), np.cov(picking))
        ]
        for picking, measuring in (halves, halves[::-1])
    ]
    return float(np.mean(distances, axis=0).max())


def worst_of_moments(mean: np.ndarray, covariance: np.ndarray) -> float:
    """The largest distance from the Gaussian law that has these whitened moments."""
    score = np.linspace(-8, 8, 1601)
    density = np.exp(-(score**2) / 2) / np.sqrt(2 * np.pi)
    directions = _directions(mean, covariance)
    sds = np.sqrt(np.maximum(np.diag(directions @ covariance @ directions.T), 1e-16))
    pairs = zip(directions @ mean, sds, strict=True)
    return max(tv_of_density(centre + sd * score, density / sd, _STANDARD) for centre, sd in pairs)
