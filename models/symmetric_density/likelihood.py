"""The observed sample: f(x) = Cauchy(x/width) exp(w(u))/Z, where u = arctan(x/width)/π and w is a cosine series.

Under the Cauchy density u is uniform on (−1/2, 1/2), so Z is the mean of exp(w).
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bvmzoo.models._core.kernel import Fused
from bvmzoo.models._core.latent import on_grid
from bvmzoo.models._core.observed import Observed, draw_from_cells
from bvmzoo.models._core.vector import BLOCK, dot, jit, log

CELLS = 256
MIDDLES = (np.arange(CELLS) + 0.5) / (2 * CELLS)


@jit
def sums(x: np.ndarray, theta: float, width: float, size: int) -> np.ndarray:
    """Σ log Cauchy and each Σ √2 cos 2πku, with their derivatives in θ as a second row."""
    result, state = np.zeros((2, size + 1)), np.empty((5, BLOCK))
    step_cos, step_sin, cos, sin, rate = state[0], state[1], state[2], state[3], state[4]
    for low in range(0, len(x), BLOCK):
        block, base, slope = x[low : low + BLOCK], 0.0, 0.0
        for i in range(len(block)):
            y = (block[i] - theta) / width
            rate[i] = 1 / (1 + y * y)
            step_cos[i], step_sin[i], cos[i], sin[i] = 2 * rate[i] - 1, 2 * y * rate[i], 1.0, 0.0
        for i in range(len(block)):
            base, slope = base + log(rate[i]), slope + step_sin[i]
        result[0, 0] += base - len(block) * np.log(np.pi * width)
        result[1, 0] += slope / width
        for k in range(1, size + 1):
            base, slope = 0.0, 0.0
            for i in range(len(block)):
                c, s = (
                    cos[i] * step_cos[i] - sin[i] * step_sin[i],
                    sin[i] * step_cos[i] + cos[i] * step_sin[i],
                )
                cos[i], sin[i], base, slope = c, s, base + c, slope + s * rate[i]
            result[0, k] += np.sqrt(2) * base
            result[1, k] += np.sqrt(2) * 2 * k * slope / width
    return result


@jit
def bent_log_likelihood(
    theta: np.ndarray, coef: np.ndarray, x: np.ndarray, width: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The log-likelihood before normalising, and its gradients in θ and the coefficients."""
    found = sums(x, theta.item(), width.item(), len(coef))
    value, slope = found[0, 0] + dot(coef, found[0, 1:]), found[1, 0] + dot(coef, found[1, 1:])
    return np.asarray(value), np.asarray(slope), found[0, 1:].copy()


class BentCauchy(Observed):
    """x has the density f(x − θ). The parameters are θ, w's coefficients, w on the cells, the width and n."""

    @classmethod
    def draw(cls, rng: Any, *parameters: Any) -> tuple[Any, Any]:
        theta, _, w, width, n = parameters
        edges = pt.as_tensor(np.linspace(-0.5, 0.5, 2 * CELLS + 1))
        next_rng, u = draw_from_cells(rng, pt.concatenate([w[::-1], w]), edges, n)
        return next_rng, theta + width * pt.tan(np.pi * u)

    @classmethod
    def rows(cls, value: Any, *parameters: Any) -> Any:
        theta, coef, w, width, _ = parameters
        y = (value - theta) / width
        bend = np.sqrt(2) * pt.dot(
            pt.cos(2 * pt.arctan(y)[..., None] * pt.arange(1, coef.shape[0] + 1)), coef
        )
        return bend - pt.log1p(y**2) - pt.log(np.pi * width / CELLS) - pt.logsumexp(w)

    @staticmethod
    def total(value: Any, *parameters: Any) -> Any:
        theta, coef, w, width, _ = parameters
        return Fused(bent_log_likelihood, 2)(theta, coef, value, width) - value.shape[0] * (
            pt.logsumexp(w) - np.log(CELLS)
        )


def likelihood(v: dict[str, Any]) -> None:
    """Add the observed sample to the current model."""
    n = pm.modelcontext(None).dim_lengths["point"]
    BentCauchy.observe("x", v["x_data"], v["theta"], v["coef"], on_grid(v), v["width"], n, dims="point")
