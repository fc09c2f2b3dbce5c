"""The observed sample: f(x) = (1 + (x/width)²)^(−power) exp(w(u))/Z, where u = arctan(x/unit)/π.

w is a cosine series, and Z is a sum over equal cells of u.
"""

from math import ceil
from types import ModuleType
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bvmzoo.models._graph.kernel import fused
from bvmzoo.models._graph.machine_code import jit
from bvmzoo.models._graph.observed import draw_from_cells, observe
from bvmzoo.models._graph.reduction import derive
from bvmzoo.models._graph.variables import Variables
from bvmzoo.models._graph.vector import BLOCK, add_multiple, dot, exp, log
from bvmzoo.models._inputs.recording import Rounding
from bvmzoo.models.aliases import Array, Tensor

CELLS = 256
MIDDLES = (np.arange(CELLS) + 0.5) / (2 * CELLS)


def cell_basis(size: int) -> np.ndarray:
    """The first cosines at the cells' middles."""
    return np.sqrt(2) * np.cos(2 * np.pi * np.outer(MIDDLES, np.arange(1, size + 1)))


def log_widths(base: Array, xp: ModuleType = np) -> Array:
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


def tally(x: np.ndarray, rounding: Rounding) -> tuple[np.ndarray, np.ndarray]:
    """The distinct intervals' centres and their counts. Exact values stay as they are, with no counts."""
    if not rounding.steps.any():
        return x, np.zeros(0)
    centres, _, counts = rounding.tally(x)
    return centres, counts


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


def log_base_and_waves(y: Array, base: Array, size: Array, xp: ModuleType = np) -> tuple[Array, Array]:
    """At centred points: the base's log density, and each √2 cos 2πku along a new last axis."""
    waves = np.sqrt(2) * xp.cos(2 * xp.arctan(y / base[2])[..., None] * xp.arange(1, size + 1))
    return -base[1] * xp.log1p((y / base[0]) ** 2), waves


class BentStudentLaw(NamedTuple):
    """n values with the density f(x − θ). A rounded one contributes f's average over its interval. Draws are exact.

    Attributes:
        theta: The centre.
        coef: w's coefficients.
        log_masses: The log of f's integral over each pair of opposite cells, before normalising.
        base: The base density's width and power, and the unit of the process's index.
        rounding: How the values were rounded.
        nodes: The rule that averages over an interval.
        n: The number of values.
    """

    theta: Tensor
    coef: Tensor
    log_masses: Tensor
    base: Tensor
    rounding: Rounding
    nodes: Tensor
    n: Tensor

    def draw(self, rng: Tensor) -> tuple[Tensor, Tensor]:
        half = pt.exp(self.log_masses - self.log_masses.max())
        edges = pt.as_tensor(np.linspace(-0.5, 0.5, 2 * CELLS + 1))
        masses = pt.concatenate([half[::-1], half])
        next_rng, u = draw_from_cells(rng, masses, ends=edges[1:], widths=pt.diff(edges), n=self.n)
        return next_rng, self.theta + self.base[2] * pt.tan(np.pi * u)

    def rows(self, value: Tensor) -> Tensor:
        points = self.rounding.intervals(value, pt)[0][..., None] + self.nodes[0] - self.theta
        log_base, waves = log_base_and_waves(points, self.base, self.coef.shape[0], pt)
        logs = log_base + (waves * self.coef).sum(axis=-1) + self.nodes[1]
        return pt.logsumexp(logs, axis=-1) - pt.logsumexp(self.log_masses)

    def total(self, value: Tensor) -> Tensor | None:
        if (data := derive(tally, value, self.rounding)) is None:
            return None
        unnormalised = fused(bent_log_likelihood, [self.theta, self.coef], (data, self.base, self.nodes))
        return unnormalised - value.shape[0] * pt.logsumexp(self.log_masses)


class SampleData(NamedTuple):
    """The sample, `cell_basis`, and the fields of `BentStudentLaw` that are data."""

    x: Array
    basis: Array
    base: Array
    rounding: Rounding
    nodes: Array

    def add(self, variables: Variables) -> None:
        coef = variables.coefs["coef"]
        law = BentStudentLaw(
            theta=variables.coefs["theta"],
            coef=coef,
            log_masses=pt.dot(self.basis, coef) + log_widths(self.base, pt),
            base=self.base,
            rounding=self.rounding,
            nodes=self.nodes,
            n=pm.modelcontext(None).dim_lengths["point"],
        )
        observe("x", self.x, law, dim="point", power=variables.power)
