"""Gaussian linear models with the function integrated out: y = F b + X x + σ ε, and x ~ N(0, s² I).

b holds the level and any linear θ, under a normal prior with mean 0. The hyperparameters are log s, log σ,
and, for a second curve with its own noise τ, log(τ/σ).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from bvmzoo.models._core.nuisance import Normal

_OFFSETS = (np.linspace(-6, 6, 17), np.linspace(-6, 6, 13), np.linspace(-5, 5, 11))


class Gram(NamedTuple):
    """Inner products of X and R = [F, y], for a batch of designs. `xx` has no last axis if it is diagonal."""

    xx: np.ndarray
    xr: np.ndarray
    rr: np.ndarray

    def dense(self) -> np.ndarray:
        """X′X as full matrices."""
        return self.xx if self.xx.ndim == 3 else self.xx[..., None] * np.eye(self.xx.shape[1])

    def diagonalised(self) -> "Gram":
        """The same model, with x rotated so that X′X is diagonal."""
        if self.xx.ndim == 2:
            return self
        values, vectors = np.linalg.eigh(self.xx)
        return Gram(np.maximum(values, 0), vectors.mT @ self.xr, self.rr)

    def eliminate(self, ridges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """log |I + X′X/λ| and R′(I + XX′/λ)⁻¹R, for each λ and each design."""
        if self.xx.ndim == 3 and len(ridges) == 1:
            shifted = self.xx * (1 + 1e-13 * np.eye(self.xx.shape[1])) + ridges[0] * np.eye(self.xx.shape[1])
            whole = np.block(
                [[shifted, self.xr], [self.xr.mT, 2 * self.rr + np.eye(self.rr.shape[1]) * 1e100]]
            )
            root, size = np.linalg.cholesky(whole), self.xx.shape[1]
            solved, pivots = root[:, size:, :size], np.diagonal(root, axis1=1, axis2=2)[:, :size]
            return np.log(pivots**2 / ridges[0]).sum(axis=1)[None], (self.rr - solved @ solved.mT)[None]
        values, xr, rr = self.diagonalised()
        shifted = values[:, None, :] + ridges[:, None]
        if xr.shape[2] <= len(ridges):
            explained = shifted**-1 @ (xr[..., None] * xr[..., None, :]).reshape(*xr.shape[:2], -1)
        else:
            explained = (xr.mT[:, None] / shifted[:, :, None]) @ xr[:, None]
        explained = explained.reshape(len(rr), len(ridges), *rr.shape[1:])
        return np.log(shifted / ridges[:, None]).sum(axis=2).T, (rr[:, None] - explained).swapaxes(0, 1)


def pooled(grams: Sequence[Gram], weights: Sequence[float]) -> Gram:
    """The weighted sum of the curves' inner products."""
    if len({gram.xx.ndim for gram in grams}) > 1:
        grams = [gram._replace(xx=gram.dense()) for gram in grams]
    scaled = [[weight * array for array in gram] for weight, gram in zip(weights, grams, strict=True)]
    return Gram(*(reduce(np.add, arrays) for arrays in zip(*scaled, strict=True)))


class Nodes(NamedTuple):
    """The posterior at each node of the hyperparameters and each design. `mean` and `precision` are b's."""

    log_density: np.ndarray
    mean: np.ndarray
    precision: np.ndarray


@dataclass(frozen=True)
class Regression:
    """The priors of such a model.

    Attributes:
        counts: The number of rows of each curve.
        scale: The prior of log s. Its sd is 0 if s is fixed.
        noise: The prior of each curve's log noise, or None if the rows are already divided by their noise.
        precision: The prior precision of b.
    """

    counts: Sequence[int]
    scale: Normal
    noise: Normal | None
    precision: np.ndarray

    def first_guess(self) -> list[Normal]:
        """Where to start looking for the three hyperparameters. One that does not exist stays at 0."""
        pair = self.noise is not None and len(self.counts) == 2
        return [self.scale, self.noise or Normal(0.0, 0.0), Normal(0.0, float(pair))]

    def pool(self, grams: Sequence[Gram], ratio: float) -> Gram:
        """All curves in units of the first one's noise."""
        return pooled(grams, [1.0, np.exp(-2 * ratio)][: len(grams)])

    def at(self, grams: Sequence[Gram], scale: np.ndarray, noise: np.ndarray, ratio: float) -> Nodes:
        """log p(y, hyperparameters) at pairs of log s and log σ, up to a constant."""
        log_det, reduced = self.pool(grams, ratio).eliminate(np.exp(2 * (noise - scale)))
        reduced = reduced * np.exp(-2 * noise)[:, None, None, None]
        precision, linear = reduced[..., :-1, :-1] + self.precision, reduced[..., :-1, -1]
        if linear.shape[-1] == 1:
            mean, volume = linear / precision[..., 0], np.log(np.abs(precision[..., 0, 0]))
        else:
            mean, volume = (
                np.linalg.solve(precision, linear[..., None])[..., 0],
                np.linalg.slogdet(precision)[1],
            )
        misfit = np.abs(reduced[..., -1, -1] - np.vecdot(linear, mean))
        logs = -0.5 * ((scale - self.scale.loc) / (self.scale.sd or 1)) ** 2
        if self.noise is not None:
            for count, level in zip(self.counts, (noise, noise + ratio), strict=False):
                logs = logs - count * level - 0.5 * ((level - self.noise.loc) / self.noise.sd) ** 2
        return Nodes(logs[:, None] - 0.5 * (log_det + volume + misfit), mean, precision)

    def at_centre(self, grams: Sequence[Gram], found: Sequence[Normal]) -> Nodes:
        """The single node at the centre of `found`."""
        return self.at(grams, np.array([found[0].loc]), np.array([found[1].loc]), found[2].loc)

    def on_grid(self, grams: Sequence[Gram], found: Sequence[Normal]) -> tuple[np.ndarray, Nodes]:
        """A grid over the hyperparameters' posterior, as (3, node). The log densities hold each node's volume."""
        axes = [
            x.loc + x.sd * offsets if x.sd else np.array([x.loc])
            for x, offsets in zip(found, _OFFSETS, strict=True)
        ]
        scale, noise = (axis.ravel() for axis in np.meshgrid(*axes[:2], indexing="ij"))
        logs, *rest = map(
            np.concatenate, zip(*(self.at(grams, scale, noise, ratio) for ratio in axes[2]), strict=True)
        )
        nodes = np.array(
            [np.tile(scale, len(axes[2])), np.tile(noise, len(axes[2])), np.repeat(axes[2], len(scale))]
        )
        return nodes, Nodes(logs + sum(np.log(axis[1] - axis[0]) for axis in axes if len(axis) > 1), *rest)

    def search(self, grams: Sequence[Gram], found: Sequence[Normal]) -> tuple[list[Normal], float]:
        """The hyperparameters' posterior and the log evidence, averaging over the designs, by a grid that zooms."""
        if len(grams) == 1:
            grams = [grams[0].diagonalised()]
        steps = np.array([offsets[1] - offsets[0] for offsets in _OFFSETS])
        for _ in range(60):
            old_loc, old_sd = np.array(found).T
            nodes, result = self.on_grid(grams, found)
            logs = logsumexp(result.log_density, axis=1) - np.log(result.log_density.shape[1])
            weights = np.exp(logs - (evidence := logsumexp(logs)))
            loc = np.where(old_sd > 0, nodes @ weights, old_loc)
            sd = np.sqrt((nodes - loc[:, None]) ** 2 @ weights) * (old_sd > 0)
            moved = np.abs(loc - old_loc)
            if np.all((sd >= 0.55 * steps * old_sd) & (sd <= 1.3 * old_sd) & (moved <= old_sd)):
                found = [Normal(*pair) for pair in zip(loc, sd, strict=True)]
                break
            # A peak at the grid's edge widens the grid, and one inside it narrows it.
            sd = np.where(moved > 4 * old_sd, 2 * old_sd, np.maximum(sd, 0.3 * steps * old_sd))
            found = [Normal(*pair) for pair in zip(loc, np.minimum(sd, 3), strict=True)]
        for gram, count, level in zip(
            grams, self.counts, np.cumsum([x.loc for x in found[1:]]), strict=False
        ):
            if gram.rr[0, -1, -1] * np.exp(-2 * level) > (1e11 * count if self.noise else 1e14):
                raise ValueError(
                    "The data fit exactly, or their noise is too small beside the signal to compute with. "
                    "Give a larger noise=, or add a little noise to them."
                )
        return list(found), float(evidence)

    def freedom(self, grams: Sequence[Gram], found: Sequence[Normal]) -> float:
        """The effective number of parameters of the function, for the first design."""
        informed = self.pool(grams, found[2].loc).diagonalised().xx[0] * np.exp(
            2 * (found[0].loc - found[1].loc)
        )
        return float((informed / (1 + informed)).sum())

    def noise_posterior(self, found: Sequence[Normal]) -> tuple[Normal, ...]:
        """The posterior of each curve's log noise, if it is unknown."""
        first, ratio = found[1:]
        if self.noise is None or len(self.counts) == 1:
            return () if self.noise is None else (first,)
        return first, Normal(first.loc + ratio.loc, first.sd * np.sqrt(self.counts[0] / self.counts[1]))

    def information(self, grams: Sequence[Gram], found: Sequence[Normal]) -> tuple[np.ndarray, np.ndarray]:
        """Minus the log-likelihood's Hessian in (b, x), and its linear coefficient, for each design."""
        gram = self.pool(grams, found[2].loc)
        (_, xr, rr), gain = gram, np.exp(-2 * found[1].loc)
        hessian = np.block([[rr[:, :-1, :-1], xr[..., :-1].mT], [xr[..., :-1], gram.dense()]])
        return gain * hessian, gain * np.concatenate([rr[:, :-1, -1], xr[..., -1]], axis=1)


def data_priors(y: np.ndarray, weight: np.ndarray) -> tuple[Normal, Normal, Normal]:
    """Wide priors in the units of y: for the log scale, the level and the log noise."""
    mean = float(np.average(y, weights=weight))
    spread = float(np.sqrt(np.average((y - mean) ** 2, weights=weight)))
    return Normal(np.log(spread), 2.0), Normal(mean, 10 * spread), Normal(np.log(spread / 3), 2.5)
