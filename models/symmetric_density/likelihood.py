"""The observed sample: f(x) = (1 + (x/width)²)^(−power) exp(w(u))/Z, where u = arctan(x/unit)/π.

w is a cosine series, and Z is a sum over equal cells of u.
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


def log_widths(base: Any, xp: Any = np) -> Any:
    """The logarithm of the base density's integral over each pair of opposite cells."""
    y = np.tan(np.pi * MIDDLES)
    return xp.log(np.pi / CELLS * base[2] * (1 + y**2)) - base[1] * xp.log1p((y * base[2] / base[0]) ** 2)


@jit
def sums(x: np.ndarray, theta: float, width: float, power: float, unit: float, size: int) -> np.ndarray:
    """The base's Σ log density and each Σ √2 cos 2πku, with their derivatives in θ as a second row."""
    result, state = np.zeros((2, size + 1)), np.empty((5, BLOCK))
    step_cos, step_sin, cos, sin, rate = state[0], state[1], state[2], state[3], state[4]
    for low in range(0, len(x), BLOCK):
        block, base, slope = x[low : low + BLOCK], 0.0, 0.0
        for i in range(len(block)):
            y = (block[i] - theta) / unit
            rate[i] = 1 / (1 + y * y)
            step_cos[i], step_sin[i], cos[i], sin[i] = 2 * rate[i] - 1, 2 * y * rate[i], 1.0, 0.0
        for i in range(len(block)):
            y = (block[i] - theta) / width
            base, slope = base - log(1 + y * y), slope + 2 * y / (1 + y * y)
        result[0, 0] += power * base
        result[1, 0] += power * slope / width
        for k in range(1, size + 1):
            base, slope = 0.0, 0.0
            for i in range(len(block)):
                c, s = (
                    cos[i] * step_cos[i] - sin[i] * step_sin[i],
                    sin[i] * step_cos[i] + cos[i] * step_sin[i],
                )
                cos[i], sin[i], base, slope = c, s, base + c, slope + s * rate[i]
            result[0, k] += np.sqrt(2) * base
            result[1, k] += np.sqrt(2) * 2 * k * slope / unit
    return result


@jit
def bent_log_likelihood(
    theta: np.ndarray, coef: np.ndarray, x: np.ndarray, base: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The log-likelihood before normalising, and its gradients in θ and the coefficients."""
    found = sums(x, theta.item(), base[0], base[1], base[2], len(coef))
    value, slope = found[0, 0] + dot(coef, found[0, 1:]), found[1, 0] + dot(coef, found[1, 1:])
    return np.asarray(value), np.asarray(slope), found[0, 1:].copy()


class BentStudent(Observed):
    """x has the density f(x − θ). The parameters are θ, w's coefficients, the cells' log masses, the base and n."""

    @classmethod
    def draw(cls, rng: Any, *parameters: Any) -> tuple[Any, Any]:
        theta, _, masses, base, n = parameters
        edges = pt.as_tensor(np.linspace(-0.5, 0.5, 2 * CELLS + 1))
        next_rng, u = draw_from_cells(rng, pt.concatenate([masses[::-1], masses]), edges, n)
        return next_rng, theta + base[2] * pt.tan(np.pi * u)

    @classmethod
    def rows(cls, value: Any, *parameters: Any) -> Any:
        theta, coef, masses, base, _ = parameters
        y = (value - theta) / base[0]
        waves = pt.cos(2 * pt.arctan((value - theta) / base[2])[..., None] * pt.arange(1, coef.shape[0] + 1))
        return np.sqrt(2) * (waves * coef).sum(axis=-1) - base[1] * pt.log1p(y**2) - pt.logsumexp(masses)

    @staticmethod
    def total(value: Any, *parameters: Any) -> Any:
        theta, coef, masses, base, _ = parameters
        return Fused(bent_log_likelihood, 2)(theta, coef, value, base) - value.shape[0] * pt.logsumexp(masses)


def likelihood(v: dict[str, Any]) -> None:
    """Add the observed sample to the current model."""
    n, masses = pm.modelcontext(None).dim_lengths["point"], on_grid(v) + log_widths(v["base"], pt)
    BentStudent.observe("x", v["x_data"], v["theta"], v["coef"], masses, v["base"], n, dims="point")
