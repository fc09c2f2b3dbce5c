"""Gaussian linear models with the function integrated out: y = F b + X x + σ ε, and x ~ N(0, s² I).

b holds the level and any linear θ, under a normal prior with mean 0. The hyperparameters are log s, log σ,
and, for a second curve with its own noise τ, log(τ/σ).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from bvmzoo.models._core import convergence
from bvmzoo.models._core.nuisance import Normal

_OFFSETS = (np.linspace(-6, 6, 17), np.linspace(-6, 6, 13), np.linspace(-5, 5, 11))
_VALUES_AT_ONCE = 4_000_000
_FEW_ROWS = 25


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


class Hyperparameters(NamedTuple):
    """Values of log s, log σ and log(τ/σ): the axes of a grid, or its nodes."""

    scale: np.ndarray
    noise: np.ndarray
    ratio: np.ndarray

    @classmethod
    def around(cls, found: Sequence[Normal]) -> "Hyperparameters":
        """Axes that cover normal laws."""
        pairs = zip(found, _OFFSETS, strict=True)
        return cls(*(x.loc + x.sd * offsets if x.sd else np.array([x.loc]) for x, offsets in pairs))

    def nodes(self) -> "Hyperparameters":
        """Every combination of the axes. The ratio changes slowest, and the noise fastest."""
        ratio, scale, noise = np.meshgrid(self.ratio, self.scale, self.noise, indexing="ij")
        return Hyperparameters(scale.ravel(), noise.ravel(), ratio.ravel())

    @property
    def log_volume(self) -> float:
        """That of one cell between the axes."""
        return sum(np.log(axis[1] - axis[0]) for axis in self if len(axis) > 1)


class Conditional(NamedTuple):
    """The posterior at each of some nodes and each design. `mean` and `precision` are b's."""

    log_density: np.ndarray
    mean: np.ndarray
    precision: np.ndarray


@dataclass(frozen=True)
class Regression:
    """The priors of such a model.

    Attributes:
        counts: The number of rows of each curve, the longest first.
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

    def at(self, grams: Sequence[Gram], scale: np.ndarray, noise: np.ndarray, ratio: float) -> Conditional:
        """log p(y, hyperparameters) at pairs of log s and log σ, up to a constant."""
        _, first, same = np.unique((noise - scale).round(10), return_index=True, return_inverse=True)
        log_det, reduced = self.pool(grams, ratio).eliminate(np.exp(2 * (noise - scale))[first])
        log_det, reduced = log_det[same], reduced[same] * np.exp(-2 * noise)[:, None, None, None]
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
        return Conditional(logs[:, None] - 0.5 * (log_det + volume + misfit), mean, precision)

    def at_centre(self, grams: Sequence[Gram], found: Sequence[Normal]) -> np.ndarray:
        """log p(y, hyperparameters) for each design, at the centre of `found`."""
        return self.at(grams, np.array([found[0].loc]), np.array([found[1].loc]), found[2].loc).log_density[0]

    def batches(
        self, grams: Sequence[Gram], axes: Hyperparameters
    ) -> Iterator[tuple[Hyperparameters, Conditional]]:
        """The nodes of a grid with the posterior there, in order, and as many at once as memory allows."""
        for ratio in axes.ratio:
            nodes = axes._replace(ratio=np.array([ratio])).nodes()
            step = max(_VALUES_AT_ONCE // max(gram.rr.size for gram in grams), 1)
            for start in range(0, len(nodes.scale), step):
                some = Hyperparameters(*(values[start : start + step] for values in nodes))
                yield some, self.at(grams, some.scale, some.noise, ratio)

    def on_grid(self, grams: Sequence[Gram], axes: Hyperparameters) -> np.ndarray:
        """The log probability of y and of each node's cell, as (node, design)."""
        return np.concatenate([found.log_density for _, found in self.batches(grams, axes)]) + axes.log_volume

    def search(self, grams: Sequence[Gram], found: Sequence[Normal]) -> tuple[list[Normal], float]:
        """The hyperparameters' posterior and the log evidence, averaging over the designs, by a grid that zooms."""
        if len(grams) == 1:
            grams = [grams[0].diagonalised()]
        steps, settled = np.array([offsets[1] - offsets[0] for offsets in _OFFSETS]), False
        for _ in range(60):
            (old_loc, old_sd), axes = np.array(found).T, Hyperparameters.around(found)
            nodes, each = np.array(axes.nodes()), self.on_grid(grams, axes)
            logs = logsumexp(each, axis=1) - np.log(each.shape[1])
            weights = np.exp(logs - (evidence := logsumexp(logs)))
            loc = np.where(old_sd > 0, nodes @ weights, old_loc)
            sd = np.sqrt((nodes - loc[:, None]) ** 2 @ weights) * (old_sd > 0)
            moved = np.abs(loc - old_loc)
            if settled := all((sd >= 0.55 * steps * old_sd) & (sd <= 1.3 * old_sd) & (moved <= old_sd)):
                found = [Normal(*pair) for pair in zip(loc, sd, strict=True)]
                break
            # A peak at the grid's edge widens the grid, and one inside it narrows it.
            sd = np.where(moved > 4 * old_sd, 2 * old_sd, np.maximum(sd, 0.3 * steps * old_sd))
            found = [Normal(*pair) for pair in zip(loc, np.minimum(sd, 3), strict=True)]
        self._refuse_exact_fit(grams, found)
        if not settled:
            convergence.warn_unconverged("the scale and the noise")
        return list(found), float(evidence)

    def _strain(self, grams: Sequence[Gram], nodes: Hyperparameters) -> np.ndarray:
        """The signal's square over the noise's, as a share of the ratio past which rounding error takes over."""
        strains = []
        for gram, count, level in zip(
            grams, self.counts, (nodes.noise, nodes.noise + nodes.ratio), strict=False
        ):
            signal = np.maximum(gram.rr[0, -1, -1], 1e-2 * gram.xx[0].max() * np.exp(2 * nodes.scale))
            strains.append(signal * np.exp(-2 * level) / (1e11 * count if self.noise else 1e14))
        return np.max(strains, axis=0)

    def _refuse_exact_fit(self, grams: Sequence[Gram], found: Sequence[Normal]) -> None:
        if self._strain(grams, Hyperparameters(*np.array(found)[:, :1])) > 1:
            raise ValueError(
                "The data fit exactly, or their noise is too small beside the signal to compute with. "
                "Give a larger noise=, or add a little noise to them."
            )

    @property
    def has_few_rows(self) -> bool:
        """Whether the hyperparameters' posterior can be far from normal, and far apart for different designs."""
        return bool(self._spare_rows.min() < _FEW_ROWS)

    @property
    def _spare_rows(self) -> np.ndarray:
        return np.maximum(np.array(self.counts) - len(self.precision), 1)

    def survey(self, grams: Sequence[Gram], log_weights: np.ndarray) -> tuple[Hyperparameters, list[Normal]]:
        """Axes that hold all of the hyperparameters' posterior whatever its shape, and its moments.

        The whole range of their priors is looked at. `log_weights` are the designs' prior probabilities.
        """
        # Given the rest, log σ or log s has an sd of at least 1/√(2n). The trapezoid rule is exact enough at 1.5 sd.
        step = min(1.5 / np.sqrt(2 * self._spare_rows[self._spare_rows < _FEW_ROWS].max()), 0.4)
        priors = self.first_guess()
        priors[2] = priors[2]._replace(sd=priors[2].sd * np.sqrt(2) * priors[1].sd)
        settled = []
        if self._spare_rows[0] >= _FEW_ROWS:
            # A long first curve settles the scale and its own noise, whatever the design.
            first = [Gram(*(array[:1] for array in gram)) for gram in grams]
            settled = self.search(first, self.first_guess())[0][:2]
            priors[:2] = [x._replace(sd=0.0) for x in settled]
        reaches = [np.ceil(4.5 * prior.sd / (3 * step)) for prior in priors]
        coarse = Hyperparameters(
            *(
                x.loc + 3 * step * np.arange(-reach, reach + 1)
                for x, reach in zip(priors, reaches, strict=True)
            )
        )
        logs = [
            logsumexp(found.log_density + log_weights, axis=1) for _, found in self.batches(grams, coarse)
        ]
        mass = softmax(np.where(self._strain(grams, coarse.nodes()) < 20, np.concatenate(logs), -np.inf))
        axes, moments = [], []
        for values in coarse.nodes():
            loc = mass @ values
            low, high = np.quantile(values, [1e-5, 1 - 1e-5], weights=mass, method="inverted_cdf")
            margin = 3 * step * (np.ptp(values) > 0)
            axes.append(np.arange(low - margin, high + margin + step / 2, step))
            moments.append(Normal(loc, np.sqrt(mass @ (values - loc) ** 2 + step**2) * (margin > 0)))
        moments[: len(settled)] = settled
        axes[: len(settled)] = Hyperparameters.around(moments)[: len(settled)]
        self._refuse_exact_fit(grams, moments)
        return Hyperparameters(*axes), moments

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
