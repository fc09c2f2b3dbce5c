"""The observed variable. f is linear between knots, so the data reduce to sums over each pair of knots."""

from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from scipy import sparse

from bvmzoo.models._core.latent import on_grid
from bvmzoo.models._graph.kernel import Fused
from bvmzoo.models._graph.machine_code import jit
from bvmzoo.models._graph.observed import NormalRows, normal_facts
from bvmzoo.models._graph.reduction import derive, reduced
from bvmzoo.models._graph.vector import add_multiple, dot


class Sums(NamedTuple):
    """Inner products of the hat functions H and the centred columns R = [z, y].

    Attributes:
        bands: The diagonal of H′H, and the diagonal above it.
        cross: R′H.
        squares: R′R.
        facts: The columns' means less their centres, then the number of rows and the log density's constant.
    """

    bands: np.ndarray
    cross: np.ndarray
    squares: np.ndarray
    facts: np.ndarray


def _position(knots: Any, x: Any, xp: Any) -> tuple[Any, Any]:
    left = xp.searchsorted(knots[1:-1], x)
    return left, (x - knots[left]) / (knots[left + 1] - knots[left])


def _sums(y: np.ndarray, z: np.ndarray, x: np.ndarray, centre: np.ndarray, knots: np.ndarray) -> Sums:
    facts, (left, share) = normal_facts(y, np.ones_like(y), z, x), _position(knots, x, np)
    entries = np.column_stack([1 - share, share]).ravel(), np.column_stack([left, left + 1]).ravel()
    hats = sparse.csr_array((*entries, 2 * np.arange(len(y) + 1)), shape=(len(y), len(knots)))
    columns, gram = np.column_stack([z, y]), hats.T @ hats
    columns -= (means := columns.mean(axis=0))
    bands = np.array([gram.diagonal(), np.append(gram.diagonal(1), 0)])
    squares = columns.T @ columns
    squares[-1, -1] *= 1 + 1e-13  # Keeps a perfect fit's residual above the rounding error.
    return Sums(bands, (hats.T @ columns).T, squares, np.append(means - np.append(centre, 0), facts))


def sums(*arrays: np.ndarray) -> Sums:
    """The sums of y, z, x, the covariates' centre and the knots."""
    return Sums(*reduced(_sums, *arrays))


@jit
def linear_log_likelihood(
    theta: np.ndarray,
    f: np.ndarray,
    noise: np.ndarray,
    bands: np.ndarray,
    cross: np.ndarray,
    squares: np.ndarray,
    facts: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The log-likelihood, and its gradients in θ, in f at the knots, and in the noise."""
    p, gain = len(theta), noise.item() ** -2
    b = np.ones(p + 1)
    for j in range(p):
        b[j] = -theta[j]
    # The residual is R b − H g.
    g, pull, column_pull = f - dot(b, facts), np.zeros(len(f)), np.empty(p + 1)
    for j in range(p + 1):
        add_multiple(pull, b[j], cross[j])
        column_pull[j] = dot(b, squares[j]) - dot(g, cross[j])
    for k in range(len(f) - 1):
        pull[k] -= bands[0, k] * g[k] + bands[1, k] * g[k + 1]
        pull[k + 1] -= bands[1, k] * g[k]
    pull[-1] -= bands[0, -1] * g[-1]
    misfit, gradient = dot(b, column_pull) - dot(g, pull), np.zeros(p)
    add_multiple(gradient, gain, column_pull[:p])
    add_multiple(gradient, gain * pull.sum(), facts[:p])
    value = facts[-1] - facts[-2] * np.log(noise.item()) - 0.5 * gain * misfit
    return np.asarray(value), gradient, gain * pull, np.asarray((gain * misfit - facts[-2]) / noise.item())


class PartiallyLinearNormal(NormalRows):
    """y ~ N(θ′(z − centre) + f(x), noise²)."""

    @staticmethod
    def mean(theta: Any, f: Any, z: Any, x: Any, centre: Any, knots: Any) -> Any:
        left, share = _position(knots, x, pt)
        return pt.dot(z - centre, theta) + (1 - share) * f[left] + share * f[left + 1]

    @staticmethod
    def total(value: Any, *parameters: Any) -> Any:
        noise, _, theta, f, *containers = parameters
        data = derive(_sums, value, *containers)
        return data and Fused(linear_log_likelihood, 3)(theta, f, noise, *data)


def likelihood(v: dict[str, Any]) -> None:
    """Add the observed responses to the current model."""
    f = on_grid(v) - pt.dot(v["gamma"], v["theta"] - v["pilot"])
    mean = v["theta"], f, v["covariates"], v["x"], v["centre"], v["knots"]
    PartiallyLinearNormal.observe("y", v["y_data"], v["noise"], np.float64(1), *mean, dims="row")
