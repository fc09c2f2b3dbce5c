"""The observed sample: f(x) = (1 + (x/width)²)^(−power) exp(w(u))/Z, where u = arctan(x/unit)/π.

w is a cosine series, and Z is a sum over equal cells of u.
"""

from math import ceil
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bvmzoo.models._core.latent import on_grid
from bvmzoo.models._graph.kernel import Fused
from bvmzoo.models._graph.machine_code import jit
from bvmzoo.models._graph.observed import Observed, draw_from_cells
from bvmzoo.models._graph.reduction import derive
from bvmzoo.models._graph.vector import BLOCK, add_multiple, dot, exp, log
from bvmzoo.models._inputs.recording import Rounding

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


def nodes(step: float, unit: float) -> np.ndarray:
    """Gauss's rule for the average over an interval of rounding: the offsets and their log weights, as two rows."""
    offsets, weights = np.polynomial.legendre.leggauss(
        min(2 + ceil(7 * np.sqrt(step / unit)), 16) if step else 1
    )
    return np.array([offsets * step / 2, np.log(weights / 2)])


def tally(x: np.ndarray, marks: np.ndarray, steps: np.ndarray) -> list[np.ndarray]:
    """The distinct intervals' centres and their counts. Exact values stay as they are, with no counts."""
    if not steps.any():
        return [x, np.zeros(0)]
    centres, _, counts = Rounding(marks, steps).tally(x)
    return [centres, counts]


@jit
def _rounded_log_likelihood(
    theta: float,
    coef: np.ndarray,
    centres: np.ndarray,
    counts: np.ndarray,
    base: np.ndarray,
    nodes: np.ndarray,
) -> tuple[float, float, np.ndarray]:
    """Σ count × log (the average of f over the interval), before normalising, and its gradients."""
    (width, power, unit), n_nodes = base, nodes.shape[1]
    logs, slopes, waves = np.empty(n_nodes), np.empty(n_nodes), np.empty((n_nodes, len(coef)))
    value, slope, gradient = 0.0, 0.0, np.zeros(len(coef))
    for j in range(len(centres)):
        for q in range(n_nodes):
            y = centres[j] + nodes[0, q] - theta
            logs[q] = nodes[1, q] - power * log(1 + (y / width) ** 2)
            slopes[q] = power * 2 * y / (width**2 + y**2)
            rate = 1 / (1 + (y / unit) ** 2)
            turn, wave = complex(2 * rate - 1, 2 * y / unit * rate), complex(np.sqrt(2))
            for k in range(len(coef)):
                wave *= turn
                waves[q, k] = wave.real
                logs[q] += coef[k] * wave.real
                slopes[q] += coef[k] * wave.imag * 2 * (k + 1) * rate / unit
        top = logs.max()
        for q in range(n_nodes):
            logs[q] = exp(logs[q] - top)
        average = logs.sum()
        value += counts[j] * (top + log(average))
        slope += counts[j] / average * dot(logs, slopes)
        for q in range(n_nodes):
            add_multiple(gradient, counts[j] / average * logs[q], waves[q])
    return value, slope, gradient


@jit
def bent_log_likelihood(
    theta: np.ndarray,
    coef: np.ndarray,
    x: np.ndarray,
    counts: np.ndarray,
    base: np.ndarray,
    nodes: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The log-likelihood of a `tally` before normalising, and its gradients in θ and the coefficients."""
    if len(counts):
        value, slope, gradient = _rounded_log_likelihood(theta.item(), coef, x, counts, base, nodes)
        return np.asarray(value), np.asarray(slope), gradient
    found = sums(x, theta.item(), base[0], base[1], base[2], len(coef))
    value, slope = found[0, 0] + dot(coef, found[0, 1:]), found[1, 0] + dot(coef, found[1, 1:])
    return np.asarray(value), np.asarray(slope), found[0, 1:].copy()


def log_base_and_waves(y: Any, base: Any, size: Any, xp: Any = np) -> tuple[Any, Any]:
    """At centred points: the base's log density, and each √2 cos 2πku along a new last axis."""
    waves = np.sqrt(2) * xp.cos(2 * xp.arctan(y / base[2])[..., None] * xp.arange(1, size + 1))
    return -base[1] * xp.log1p((y / base[0]) ** 2), waves


class BentStudent(Observed):
    """x has the density f(x − θ). A rounded value contributes f's average over its interval, and draws are exact.

    The parameters are θ, w's coefficients, the cells' log masses, the base, the rounding's mark and step, the
    nodes, and n.
    """

    @classmethod
    def draw(cls, rng: Any, *parameters: Any) -> tuple[Any, Any]:
        theta, _, log_masses, base, *_, n = parameters
        masses, edges = pt.exp(log_masses - log_masses.max()), np.linspace(-0.5, 0.5, 2 * CELLS + 1)
        ends, widths = pt.as_tensor(edges[1:]), pt.as_tensor(np.diff(edges))
        next_rng, u = draw_from_cells(rng, pt.concatenate([masses[::-1], masses]), ends, widths, n)
        return next_rng, theta + base[2] * pt.tan(np.pi * u)

    @classmethod
    def rows(cls, value: Any, *parameters: Any) -> Any:
        theta, coef, log_masses, base, marks, steps, nodes, _ = parameters
        centres = Rounding(marks, steps).intervals(value, pt)[0]
        log_base, waves = log_base_and_waves(centres[..., None] + nodes[0] - theta, base, coef.shape[0], pt)
        logs = log_base + (waves * coef).sum(axis=-1) + nodes[1]
        return pt.logsumexp(logs, axis=-1) - pt.logsumexp(log_masses)

    @staticmethod
    def total(value: Any, *parameters: Any) -> Any:
        theta, coef, log_masses, base, marks, steps, nodes, _ = parameters
        if (data := derive(tally, value, marks, steps)) is None:
            return None
        unnormalised = Fused(bent_log_likelihood, 2)(theta, coef, *data, base, nodes)
        return unnormalised - value.shape[0] * pt.logsumexp(log_masses)


def likelihood(v: dict[str, Any]) -> None:
    """Add the observed sample to the current model."""
    n, log_masses = pm.modelcontext(None).dim_lengths["point"], on_grid(v) + log_widths(v["base"], pt)
    fixed = (v[name] for name in ("base", "marks", "steps", "nodes"))
    BentStudent.observe("x", v["x_data"], v["theta"], v["coef"], log_masses, *fixed, n, dims="point")
