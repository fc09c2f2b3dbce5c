"""The exact posterior of a θ that is linear in a Gaussian linear model."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from bvmzoo.models._core.nuisance import Normal
from bvmzoo.models._core.regression import Gram, Regression
from bvmzoo.models._core.scan import mixture_weights
from bvmzoo.models.records import ExactPosterior
from bvmzoo.priors import Process


class Linear(NamedTuple):
    """A fit with one design, with θ's conditional law at each node of the hyperparameters."""

    regression: Regression
    gram: Gram
    found: list[Normal]
    evidence: float
    freedom: float
    theta: np.ndarray
    theta_sd: np.ndarray
    log_weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray

    @classmethod
    def of(
        cls,
        regression: Regression,
        gram: Gram,
        on_b: np.ndarray,
        on_x: np.ndarray | None,
        below: "Linear | None",
    ) -> "Linear":
        """θ = on_b b + on_x x is normal at each node of the hyperparameters. `on_x` needs a diagonal X′X."""
        rotated = gram.diagonalised()
        found, evidence = regression.search([rotated], below.found if below else regression.first_guess())
        (scale, noise, _), nodes = regression.on_grid([rotated], found)
        slope, means, covariances = on_b + 0 * scale[:, None, None], 0, 0
        if on_x is not None:
            gain = on_x / (gram.xx[0] + np.exp(2 * (noise - scale))[:, None, None])
            slope, means = on_b - gain @ gram.xr[0, :, :-1], gain @ gram.xr[0, :, -1]
            covariances = np.exp(2 * noise)[:, None, None] * gain @ on_x.T
        means = means + (slope @ nodes.mean.mT)[..., 0]
        covariances = covariances + slope @ np.linalg.solve(nodes.precision[:, 0], slope.mT)
        logs = nodes.log_density[:, 0]
        theta, covariance = _moments(np.exp(logs - logsumexp(logs)), means, covariances)
        freedom = regression.freedom([rotated], found)
        return cls(
            regression,
            gram,
            found,
            evidence,
            freedom,
            theta,
            np.sqrt(np.diag(covariance)),
            logs,
            means,
            covariances,
        )


def _moments(
    weights: np.ndarray, means: np.ndarray, covariances: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    mean = weights @ means
    return mean, np.tensordot(weights, covariances, 1) + (means - mean).T * weights @ (means - mean)


def exact(
    fits: Sequence[Linear], processes: Sequence[Process], weights: np.ndarray, labels: Any = None
) -> ExactPosterior:
    """θ's posterior: a mixture of normal laws over the prior's components and the hyperparameters' nodes."""
    logs = [fit.log_weights + np.log(weight) for fit, weight in zip(fits, weights, strict=True)]
    shares, means = softmax(np.concatenate(logs)), np.concatenate([fit.means for fit in fits])
    covariances = np.concatenate([fit.covariances for fit in fits])
    mean, covariance = _moments(shares, means, covariances)
    grid = mean[:, None] + np.sqrt(np.diag(covariance))[:, None] * np.sinh(np.linspace(-3.3, 3.3, 601))
    kept = shares > 1e-12
    sds = np.sqrt(np.diagonal(covariances[kept], axis1=1, axis2=2))
    density = [
        logsumexp(-0.5 * ((points[:, None] - centre) / sd) ** 2, axis=1, b=shares[kept] / sd)
        for points, centre, sd in zip(grid, means[kept].T, sds.T, strict=True)
    ]
    component = mixture_weights(processes, np.array([logsumexp(own) for own in logs]))
    return ExactPosterior.of(grid, density, labels=labels, covariance=covariance, weights=component)
