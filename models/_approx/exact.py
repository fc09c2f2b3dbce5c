"""The exact posterior of a θ that is linear in a Gaussian linear model with one function."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy.linalg import block_diag
from scipy.special import logsumexp, softmax

from bvmzoo.models._approx import conjugate, evidence
from bvmzoo.models._approx.approximation import UNSCALED
from bvmzoo.models._approx.conjugate import AtNodes, Gram, Grid, Laws, Regression
from bvmzoo.models._approx.laplace import Likelihood, Noise
from bvmzoo.models._terms.function import Processes
from bvmzoo.models._terms.term import Block
from bvmzoo.models.records import ExactPosterior


class Functional(NamedTuple):
    """θ = constant + on_others · b + on_function · x, where b and x are less their prior means.

    x holds the function's coefficients over their prior sds. If θ depends on it, each must be `independent`.
    """

    constant: float
    on_others: np.ndarray
    on_function: np.ndarray | None = None


class NormalMixture(NamedTuple):
    """θ's posterior under one process. It is normal at each node of a grid over the scale and the noise.

    Attributes:
        nodes: That grid.
        log_weights: The log probability of the data and each node.
        means: θ's mean, as (node, component).
        sds: Its standard deviation, likewise.
        mean: θ's mean over all nodes.
        covariance: Its covariance over all nodes.
    """

    nodes: Grid
    log_weights: np.ndarray
    means: np.ndarray
    sds: np.ndarray
    mean: np.ndarray
    covariance: np.ndarray


def integrate(
    likelihood: Likelihood,
    blocks: Sequence[Block],
    *,
    noise: Noise | None,
    n_rows: float,
    theta: Functional,
    start: Laws | None = None,
) -> NormalMixture:
    """Integrate out everything but θ. The likelihood is quadratic, and the function is the last block.

    The search for the scale and the noise begins at `start`, or else at their priors.
    """
    *others, function = blocks
    rest, own = likelihood.expand([block.prior_mean for block in blocks]).split(function, function.prior_mean)
    response = np.append(rest.gradient, -2 * rest.value)
    gram = Gram(
        xx=own.information.reshape(1, -1),
        xr=np.concatenate([own.on_shared, own.score[..., None]], axis=2).reshape(1, function.size, -1),
        rr=np.vstack([np.column_stack([rest.information, rest.gradient]), response])[None],
    )
    roots = [block.prior_roots(1)[1][0] for block in others]
    regression = Regression(
        counts=[n_rows],
        scale=function.scale or UNSCALED,
        noise=noise and noise.prior,
        precision=block_diag(np.eye(0), *(root.T @ root for root in roots)),
    )
    laws, log_evidence = regression.search([gram], start or regression.first_guess())
    axes = (
        regression.survey([gram], np.zeros(1))[0] if regression.has_few_rows else conjugate.grid_around(laws)
    )
    logs, means, sds, within = [], [], [], 0.0
    for nodes, found in regression.batches([gram], axes):
        mean, covariance = _theta_given(nodes, found, gram, theta)
        logs.append(found.log_density[:, 0] + evidence.log_cell_volume(axes))
        means.append(mean)
        sds.append(np.sqrt(np.einsum("nii->ni", covariance)))
        within += np.tensordot(np.exp(logs[-1] - log_evidence), covariance, 1)
    log_weights = np.concatenate(logs)
    mean, between = _moments(softmax(log_weights), np.concatenate(means))
    return NormalMixture(
        nodes=conjugate.nodes_of(axes),
        log_weights=log_weights,
        means=np.concatenate(means),
        sds=np.concatenate(sds),
        mean=mean,
        covariance=within / np.exp(log_weights - log_evidence).sum() + between,
    )


def _theta_given(nodes: Grid, found: AtNodes, gram: Gram, theta: Functional) -> tuple[np.ndarray, np.ndarray]:
    """θ's mean and covariance at each node."""
    slope, mean, covariance = theta.on_others[None], theta.constant, 0.0
    if theta.on_function is not None:
        gain = theta.on_function / (gram.xx[0] + np.exp(2 * (nodes.noise - nodes.scale))[:, None, None])
        slope = theta.on_others - gain @ gram.xr[0, :, :-1]
        mean = mean + gain @ gram.xr[0, :, -1]
        covariance = np.exp(2 * nodes.noise)[:, None, None] * gain @ theta.on_function.T
    through_others = slope @ np.linalg.solve(found.precision[:, 0], slope.mT)
    return mean + (slope @ found.mean.mT)[..., 0], covariance + through_others


def _moments(weights: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and covariance of weighted points."""
    mean = weights @ points
    return mean, (points - mean).T * weights @ (points - mean)


def posterior(
    each: Sequence[NormalMixture], processes: Processes, labels: Sequence[str] | None = None
) -> ExactPosterior:
    """θ's posterior, mixed over the prior's components too."""
    logs = [own.log_weights + np.log(weight) for own, weight in zip(each, processes.weights, strict=True)]
    log_evidences = np.array([logsumexp(own) for own in logs])
    mean, between = _moments(softmax(log_evidences), np.array([own.mean for own in each]))
    covariance = between + np.tensordot(softmax(log_evidences), [own.covariance for own in each], 1)
    grid = mean[:, None] + np.sqrt(np.diag(covariance))[:, None] * np.sinh(np.linspace(-3.3, 3.3, 601))
    shares = softmax(np.concatenate(logs))
    kept = shares > 1e-12
    means = np.concatenate([own.means for own in each])[kept]
    sds = np.concatenate([own.sds for own in each])[kept]
    density = [
        logsumexp(-0.5 * ((points[:, None] - centre) / sd) ** 2, axis=1, b=shares[kept] / sd)
        for points, centre, sd in zip(grid, means.T, sds.T, strict=True)
    ]
    weights = component_weights(processes, log_evidences)
    return ExactPosterior.of(grid, density, labels=labels, covariance=covariance, weights=weights)


def component_weights(processes: Processes, log_weights: np.ndarray) -> xr.DataArray | None:
    """The labelled posterior weights of a mixture's components. None for a single process."""
    if len(processes.components) == 1:
        return None
    alphas = processes.alphas
    coords = {"component": np.arange(len(alphas)), "alpha": ("component", alphas)}
    return xr.DataArray(softmax(log_weights), coords, "component", name="weight")
