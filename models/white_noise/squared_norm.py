"""The posterior of θ = Σ fⱼ², without MCMC."""

import numpy as np
from scipy import stats
from scipy.special import logsumexp, softmax

from bvmzoo.models._approx.exact import component_weights
from bvmzoo.models.records import ExactPosterior
from bvmzoo.models.white_noise.specification import Node, Specification


def posterior(specified: Specification) -> ExactPosterior:
    """At each node θ is a sum of squared normals, for which a shifted gamma law stands."""
    nodes, log_weights = specified.nodes()
    shares = softmax(np.concatenate(log_weights))
    kept = np.flatnonzero(shares > 1e-9)
    mean, sd, skewness = np.transpose([_moments(nodes[at], specified.family.spectrum.x) for at in kept])
    centre = shares[kept] @ mean
    spread = np.sqrt(shares[kept] @ (sd**2 + (mean - centre) ** 2))
    least = max(centre - 14 * spread, 0)
    grid = np.linspace(least, centre + 14 * spread, 1201)[1:]
    logs = stats.pearson3.logpdf(grid[:, None], skewness, loc=mean, scale=sd)
    evidences = np.array([logsumexp(own) for own in log_weights])
    weights = component_weights(specified.function.processes, evidences)
    return ExactPosterior.of(grid, logsumexp(logs, axis=1, b=shares[kept]), weights=weights)


def _moments(node: Node, x: np.ndarray) -> tuple[float, float, float]:
    """θ's mean, standard deviation and skewness."""
    mean, sd = node.posterior(x[: node.size])
    variance = np.sum(2 * sd**4 + 4 * mean**2 * sd**2)
    third = np.sum(8 * sd**6 + 24 * mean**2 * sd**4)
    return np.sum(mean**2 + sd**2), np.sqrt(variance), third / variance**1.5
