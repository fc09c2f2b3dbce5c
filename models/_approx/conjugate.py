"""Gaussian linear models with one function, where the evidence is exact at every scale and noise.

The model is y = F b + X x + σ ε, with x ~ N(0, s² I). b holds the level and any linear θ, under a normal prior
with mean 0. A second curve may have a noise τ of its own. Whole grids of (s, σ, τ) and of designs go at once.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from bvmzoo.models._approx import evidence
from bvmzoo.models._approx.approximation import UNSCALED
from bvmzoo.models._approx.laplace import exact_fit_error
from bvmzoo.models._inputs import alerts
from bvmzoo.models._terms.term import Normal

_VALUES_AT_ONCE = 4_000_000
FEW_ROWS = 25


class Gram(NamedTuple):
    """Inner products of X and R = [F, y], for a batch of designs. `xx` has no last axis if it is diagonal."""

    xx: np.ndarray
    xr: np.ndarray
    rr: np.ndarray

    def dense(self) -> np.ndarray:
        """X′X as full matrices."""
        return self.xx if self.xx.ndim == 3 else self.xx[..., None] * np.eye(self.xx.shape[1])

    def diagonalised(self) -> Gram:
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


def side_by_side(first: Gram, second: Gram) -> list[Gram]:
    """Two curves, each with a constant and values in R, now with four columns: both constants, then z and y."""
    pairs = zip((first, second), (np.eye(4)[[0, 3]], np.eye(4)[[1, 2]]), strict=True)
    return [Gram(xx, xr @ places, places.T @ rr @ places) for (xx, xr, rr), places in pairs]


class Hyperparameters[T](NamedTuple):
    """log s, log σ and log(τ/σ), as the axes of a grid, as its nodes, or as normal laws."""

    scale: T
    noise: T
    ratio: T


type Grid = Hyperparameters[np.ndarray]
type Laws = Hyperparameters[Normal]


def grid_around(laws: Laws) -> Grid:
    return Hyperparameters(*evidence.axes_around(laws))


def nodes_of(axes: Grid) -> Grid:
    """Every combination of the axes. The ratio changes slowest, and the noise fastest."""
    ratio, scale, noise = np.meshgrid(axes.ratio, axes.scale, axes.noise, indexing="ij")
    return Hyperparameters(scale.ravel(), noise.ravel(), ratio.ravel())


class AtNodes(NamedTuple):
    """The posterior at each of some nodes and each design. `mean` and `precision` are b's."""

    log_density: np.ndarray
    mean: np.ndarray
    precision: np.ndarray


def _trusted_mass(logs: np.ndarray, *, strain: np.ndarray) -> np.ndarray:
    """Each node's probability. Rounding error can raise a false peak where the noise is all but 0.

    So nodes of high strain count only if the density rises towards them.
    """
    safe = np.where(strain < 1e-2, logs, -np.inf)
    if np.isfinite(safe.max()) and strain[safe.argmax()] < 1e-5:
        return softmax(safe)
    return softmax(np.where(strain < 20, logs, -np.inf))


@dataclass(frozen=True)
class Regression:
    """The priors of such a model.

    Attributes:
        counts: The number of rows of each curve, the longest first.
        scale: The prior of log s. Its sd is 0 if s is fixed.
        noise: The prior of each curve's log noise, or None if the rows are already divided by their noise.
        precision: The prior precision of b.
        exact_fit_error: Makes the error for data that have no noise.
    """

    counts: Sequence[float]
    scale: Normal
    noise: Normal | None
    precision: np.ndarray
    exact_fit_error: Callable[[], ValueError] = exact_fit_error

    def first_guess(self) -> Laws:
        """Where to start looking for the three hyperparameters. One that does not exist stays at 0."""
        has_pair = self.noise is not None and len(self.counts) == 2
        return Hyperparameters(self.scale, self.noise or UNSCALED, Normal(0.0, float(has_pair)))

    def pool(self, grams: Sequence[Gram], ratio: float) -> Gram:
        """All curves in units of the first one's noise."""
        return pooled(grams, [1.0, np.exp(-2 * ratio)][: len(grams)])

    def _without_function(
        self, grams: Sequence[Gram], scale: np.ndarray, noise: np.ndarray, ratio: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """With x integrated out: the log determinant, and R's inner products in units of the noise."""
        _, first, same = np.unique((noise - scale).round(10), return_index=True, return_inverse=True)
        log_det, reduced = self.pool(grams, ratio).eliminate(np.exp(2 * (noise - scale))[first])
        return log_det[same], reduced[same] * np.exp(-2 * noise)[:, None, None, None]

    def _log_prior(self, scale: np.ndarray, noises: Sequence[np.ndarray]) -> np.ndarray:
        """The log prior of log s and of each curve's log noise, with the likelihood's −n log σ."""
        logs = -0.5 * ((scale - self.scale.loc) / (self.scale.sd or 1)) ** 2
        if self.noise is not None:
            for count, level in zip(self.counts, noises, strict=False):
                logs = logs - count * level - 0.5 * ((level - self.noise.loc) / self.noise.sd) ** 2
        return logs

    def at(self, grams: Sequence[Gram], scale: np.ndarray, noise: np.ndarray, ratio: float) -> AtNodes:
        """log p(y, hyperparameters) at pairs of log s and log σ, up to a constant."""
        log_det, reduced = self._without_function(grams, scale, noise, ratio)
        precision, linear = reduced[..., :-1, :-1] + self.precision, reduced[..., :-1, -1]
        if linear.shape[-1] == 1:
            mean, volume = linear / precision[..., 0], np.log(np.abs(precision[..., 0, 0]))
        else:
            mean, volume = (
                np.linalg.solve(precision, linear[..., None])[..., 0],
                np.linalg.slogdet(precision)[1],
            )
        misfit = np.abs(reduced[..., -1, -1] - np.vecdot(linear, mean))
        logs = self._log_prior(scale, (noise, noise + ratio))
        return AtNodes(logs[:, None] - 0.5 * (log_det + volume + misfit), mean, precision)

    def at_centre(self, grams: Sequence[Gram], found: Laws) -> np.ndarray:
        """log p(y, hyperparameters) for each design, at the centre of `found`."""
        return self.at(
            grams, np.array([found.scale.loc]), np.array([found.noise.loc]), found.ratio.loc
        ).log_density[0]

    def batches(self, grams: Sequence[Gram], axes: Grid) -> Iterator[tuple[Grid, AtNodes]]:
        """The nodes of a grid with the posterior there, in order, and as many at once as memory allows."""
        for ratio in axes.ratio:
            nodes = nodes_of(axes._replace(ratio=np.array([ratio])))
            step = max(_VALUES_AT_ONCE // max(gram.rr.size for gram in grams), 1)
            for start in range(0, len(nodes.scale), step):
                some = Hyperparameters(*(values[start : start + step] for values in nodes))
                yield some, self.at(grams, some.scale, some.noise, ratio)

    def on_grid(self, grams: Sequence[Gram], axes: Grid) -> np.ndarray:
        """log p(y, hyperparameters), as (node, design)."""
        return np.concatenate([found.log_density for _, found in self.batches(grams, axes)])

    def _averaged(self, grams: Sequence[Gram], *axes: np.ndarray) -> np.ndarray:
        """`on_grid`, averaged over the designs, as (scale, noise, ratio)."""
        scale, noise, ratio = axes
        each = self.on_grid(grams, Hyperparameters(scale, noise, ratio))
        logs = logsumexp(each, axis=1) - np.log(each.shape[1])
        return np.moveaxis(logs.reshape(len(ratio), len(scale), len(noise)), 0, -1)

    def search(self, grams: Sequence[Gram], start: Laws) -> tuple[Laws, float]:
        """The hyperparameters' posterior and the log evidence, averaging over the designs."""
        if len(grams) == 1:
            grams = [grams[0].diagonalised()]
        found = evidence.search(partial(self._averaged, grams), start)
        self._refuse_exact_fit(grams, Hyperparameters(*found.laws))
        if not found.settled:
            alerts.warn_unconverged("the scale and the noise")
        return Hyperparameters(*found.laws), found.log_integral

    def _strain(self, grams: Sequence[Gram], nodes: Grid) -> np.ndarray:
        """The signal's square over the noise's, as a share of the ratio past which rounding error takes over."""
        strains = []
        for gram, count, level in zip(
            grams, self.counts, (nodes.noise, nodes.noise + nodes.ratio), strict=False
        ):
            signal = np.maximum(gram.rr[0, -1, -1], 1e-2 * gram.xx[0].max() * np.exp(2 * nodes.scale))
            strains.append(signal * np.exp(-2 * level) / (1e11 * count if self.noise else 1e14))
        return np.max(strains, axis=0)

    def _refuse_exact_fit(self, grams: Sequence[Gram], found: Laws) -> None:
        if self._strain(grams, Hyperparameters(*np.array(found)[:, :1])) > 1:
            raise self.exact_fit_error()

    @property
    def has_few_rows(self) -> bool:
        """Whether the hyperparameters' posterior can be far from normal, and far apart for different designs."""
        return bool(self._spare_rows.min() < FEW_ROWS)

    @property
    def _spare_rows(self) -> np.ndarray:
        return np.maximum(np.array(self.counts) - len(self.precision), 1)

    def survey(self, grams: Sequence[Gram], log_weights: np.ndarray) -> tuple[Grid, Laws]:
        """Axes that hold all of the hyperparameters' posterior whatever its shape, and its moments.

        The whole range of their priors is looked at. `log_weights` are the designs' prior probabilities.
        """
        # Given the rest, log σ or log s has an sd of at least 1/√(2n). The trapezoid rule is exact enough at 1.5 sd.
        step = min(1.5 / np.sqrt(2 * self._spare_rows[self._spare_rows < FEW_ROWS].max()), 0.4)
        wide = self.first_guess()
        priors = list(wide._replace(ratio=Normal(0.0, wide.ratio.sd * np.sqrt(2) * wide.noise.sd)))
        settled = []
        if self._spare_rows[0] >= FEW_ROWS:
            # A long first curve settles the scale and its own noise, whatever the design.
            first = [Gram(*(array[:1] for array in gram)) for gram in grams]
            settled = list(self.search(first, wide)[0][:2])
            priors[:2] = [law._replace(sd=0.0) for law in settled]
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
        mass = _trusted_mass(np.concatenate(logs), strain=self._strain(grams, nodes_of(coarse)))
        axes, moments = [], []
        for values in nodes_of(coarse):
            loc = mass @ values
            low, high = np.quantile(values, [1e-5, 1 - 1e-5], weights=mass, method="inverted_cdf")
            margin = 3 * step * (np.ptp(values) > 0)
            axes.append(np.arange(low - margin, high + margin + step / 2, step))
            moments.append(Normal(loc, np.sqrt(mass @ (values - loc) ** 2 + step**2) * (margin > 0)))
        moments[: len(settled)] = settled
        axes[: len(settled)] = evidence.axes_around(settled)
        self._refuse_exact_fit(grams, Hyperparameters(*moments))
        return Hyperparameters(*axes), Hyperparameters(*moments)

    def freedom(self, grams: Sequence[Gram], found: Laws) -> float:
        """The effective number of parameters of the function, for the first design."""
        informed = self.pool(grams, found.ratio.loc).diagonalised().xx[0] * np.exp(
            2 * (found.scale.loc - found.noise.loc)
        )
        return float((informed / (1 + informed)).sum())

    def noise_posterior(self, found: Laws) -> tuple[Normal, ...]:
        """The posterior of each curve's log noise, if it is unknown."""
        _, first, ratio = found
        if self.noise is None or len(self.counts) == 1:
            return () if self.noise is None else (first,)
        return first, Normal(first.loc + ratio.loc, first.sd * np.sqrt(self.counts[0] / self.counts[1]))
