"""The Cholesky factor of the RL-type covariance, from a QR decomposition of its square root.

The covariance itself is never formed: its condition number is the square of the factor's.
"""

import math

import numpy as np
from scipy import linalg, special

from bvmzoo.priors._bases.karhunen_loeve import gauss_legendre
from bvmzoo.priors._checks import Array

_NODES = 16  # to a panel, which is never longer than its distance from a singularity


def cholesky(alpha: float, degree: int, t: Array) -> Array:
    """The lower triangular L with LL′ = Cov(X(t)) at scale 1, for strictly increasing t in [0, 1]."""
    power = alpha - 0.5
    nodes, weights = gauss_legendre(_NODES)
    singular, remainder = _project_power(power, nodes, weights)
    steps = np.diff(t, prepend=0, append=np.inf)
    blocks = [np.vander(t, degree + 1, increasing=True).T, np.zeros((1, t.size))]
    for j in np.flatnonzero(t > 0):
        # The noise between t[j-1] and t[j], by its lag behind t[j], on panels that double in length.
        first = min(steps[j], steps[j + 1])
        doublings = math.ceil(math.log2(steps[j]) - math.log2(first) - 1e-6)
        edges = np.append(0, np.geomspace(steps[j], first, doublings + 1)[::-1])
        lengths = np.diff(edges)[:, None]
        lags = (edges[:-1, None] + lengths * nodes).reshape(-1, 1)
        block = np.zeros((lags.size + 1, t.size))
        block[:-1, j:] = np.sqrt(lengths * weights).reshape(-1, 1) * (t[j:] - t[j] + lags) ** power
        block[:_NODES, j], block[-1, j] = edges[1] ** alpha * singular, edges[1] ** alpha * remainder
        blocks.append(block)
    upper = linalg.qr(np.vstack(blocks), mode="raw", overwrite_a=True, check_finite=False)[1]
    return upper.T * np.where(np.diag(upper) < 0, -1, 1)


def _project_power(power: float, nodes: Array, weights: Array) -> tuple[Array, float]:
    """Split u^power on [0, 1] into a polynomial, as weighted values at the nodes, and the rest's norm."""
    k = np.arange(nodes.size)
    moments = np.cumprod(np.where(k == 0, 1, power - k + 1) / (power + k + 1))
    polynomial = special.eval_sh_legendre(k, nodes[:, None]) @ ((2 * k + 1) * moments)
    # Parseval's sum telescopes, so the rest needs no subtraction.
    remainder = abs(moments[-1] * (power - k[-1])) / math.sqrt(2 * power + 1)
    return np.sqrt(weights) * polynomial, remainder
