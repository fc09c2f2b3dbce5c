"""The exact posterior of a θ that is linear in a Gaussian linear model."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from bvmzoo.models._core.nuisance import Normal
from bvmzoo.models._core.regression import Conditional, Gram, Hyperparameters, Regression
from bvmzoo.models._core.scan import mixture_weights
from bvmzoo.models.records import ExactPosterior
from bvmzoo.priors import Process


class Linear(NamedTuple):
    """A fit with one design. θ is normal at each of the hyperparameters' `nodes`.

    Attributes:
        regression: The priors.
        gram: The data's inner products.
        found: The hyperparameters' posterior.
        evidence: The log marginal likelihood.
        freedom: The effective number of parameters of the function.
        theta: θ's posterior mean.
        covariance: Its posterior covariance.
        nodes: A grid over the hyperparameters.
        log_weights: The log probability of the data and each node.
        means: θ's mean, as (node, component).
        sds: Its standard deviation, likewise.
    """

    regression: Regression
    gram: Gram
    found: list[Normal]
    evidence: float
    freedom: float
    theta: np.ndarray
    covariance: np.ndarray
    nodes: Hyperparameters
    log_weights: np.ndarray
    means: np.ndarray
    sds: np.ndarray

    @property
    def theta_sd(self) -> np.ndarray:
        return np.sqrt(np.diag(self.covariance))

    @classmethod
    def of(
        cls,
        regression: Regression,
        gram: Gram,
        on_b: np.ndarray,
        on_x: np.ndarray | None,
        below: "Linear | None",
    ) -> "Linear":
        """Fit θ = on_b b + on_x x. `on_x` needs a diagonal X′X."""
        rotated = [gram.diagonalised()]
        found, evidence = regression.search(rotated, below.found if below else regression.first_guess())
        axes = Hyperparameters.around(found)
        if regression.has_few_rows:
            axes = regression.survey(rotated, np.zeros(1))[0]
        logs, means, sds, within = [], [], [], np.zeros((len(on_b), len(on_b)))
        for nodes, conditional in regression.batches(rotated, axes):
            mean, covariance = _theta_given(nodes, conditional, gram, on_b, on_x)
            logs.append(conditional.log_density[:, 0] + axes.log_volume)
            means.append(mean)
            sds.append(np.sqrt(np.einsum("nii->ni", covariance)))
            within += np.tensordot(np.exp(logs[-1] - evidence), covariance, 1)
        log_weights, node_means = np.concatenate(logs), np.concatenate(means)
        theta, between = _moments(softmax(log_weights), node_means)
        return cls(
            regression=regression,
            gram=gram,
            found=found,
            evidence=evidence,
            freedom=regression.freedom(rotated, found),
            theta=theta,
            covariance=within / np.exp(log_weights - evidence).sum() + between,
            nodes=axes.nodes(),
            log_weights=log_weights,
            means=node_means,
            sds=np.concatenate(sds),
        )


def _theta_given(
    nodes: Hyperparameters, conditional: Conditional, gram: Gram, on_b: np.ndarray, on_x: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """θ's mean and covariance at each node."""
    slope, mean, covariance = on_b[None], 0, 0
    if on_x is not None:
        gain = on_x / (gram.xx[0] + np.exp(2 * (nodes.noise - nodes.scale))[:, None, None])
        slope, mean = on_b - gain @ gram.xr[0, :, :-1], gain @ gram.xr[0, :, -1]
        covariance = np.exp(2 * nodes.noise)[:, None, None] * gain @ on_x.T
    through_b = slope @ np.linalg.solve(conditional.precision[:, 0], slope.mT)
    return mean + (slope @ conditional.mean.mT)[..., 0], covariance + through_b


def _moments(weights: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and covariance of weighted points."""
    mean = weights @ points
    return mean, (points - mean).T * weights @ (points - mean)


def exact(
    fits: Sequence[Linear], processes: Sequence[Process], weights: np.ndarray, labels: Any = None
) -> ExactPosterior:
    """θ's posterior: a mixture of normal laws over the prior's components and the hyperparameters' nodes."""
    logs = [fit.log_weights + np.log(weight) for fit, weight in zip(fits, weights, strict=True)]
    shares, means = softmax(np.concatenate(logs)), np.concatenate([fit.means for fit in fits])
    log_evidences = np.array([logsumexp(own) for own in logs])
    mean, between = _moments(softmax(log_evidences), np.array([fit.theta for fit in fits]))
    covariance = between + np.tensordot(softmax(log_evidences), [fit.covariance for fit in fits], 1)
    grid = mean[:, None] + np.sqrt(np.diag(covariance))[:, None] * np.sinh(np.linspace(-3.3, 3.3, 601))
    kept = shares > 1e-12
    sds = np.concatenate([fit.sds for fit in fits])[kept]
    density = [
        logsumexp(-0.5 * ((points[:, None] - centre) / sd) ** 2, axis=1, b=shares[kept] / sd)
        for points, centre, sd in zip(grid, means[kept].T, sds.T, strict=True)
    ]
    component = mixture_weights(processes, log_evidences)
    return ExactPosterior.of(grid, density, labels=labels, covariance=covariance, weights=component)
