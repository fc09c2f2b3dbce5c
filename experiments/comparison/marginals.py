"""The posterior of one component of θ, from draws or from a table, behind one interface."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.integrate import cumulative_trapezoid

from bvmzoo.experiments.comparison.distance import Normal, tv_of_density, tv_of_draws

MAX_R_HAT = 1.05
MIN_ESS = 100
MAX_DIVERGING = 0.02


def nearest_turn(x: ArrayLike, centre: ArrayLike, period: float | None) -> np.ndarray:
    """Move x by whole periods to lie nearest to `centre`. On the line it stays."""
    x = np.asarray(x, dtype=float)
    return x if period is None else x - period * np.nan_to_num(np.round((x - centre) / period))


@dataclass(frozen=True, eq=False)
class Sampled:
    """Draws, as chains × draws, and the share of their transitions that diverged."""

    chains: np.ndarray
    diverging: float = 0.0

    @classmethod
    def of(cls, chains: np.ndarray, normal: Normal, diverging: float) -> Sampled:
        """Cut a circle at the widest gap between draws, and move them next to the Gaussian."""
        if normal.period is not None and np.isfinite(chains).all():
            angles = np.sort(chains % normal.period, axis=None)
            gaps = np.diff(angles, append=angles[0] + normal.period)
            opposite = angles[gaps.argmax()] + (gaps.max() + normal.period) / 2
            chains = nearest_turn(chains, opposite, normal.period)
            middle = np.median(chains)
            target = normal.mean if np.isfinite(normal.mean) else 0.0
            chains = chains + (nearest_turn(middle, target, normal.period) - middle)
        return cls(chains, diverging)

    @cached_property
    def ordered(self) -> np.ndarray:
        """All the draws, sorted. They are NaN if any is not finite."""
        ordered = np.sort(self.chains, axis=None)
        return ordered if np.isfinite(ordered).all() else np.full_like(ordered, np.nan)

    @cached_property
    def mean(self) -> float:
        return float(self.ordered.mean())

    @cached_property
    def sd(self) -> float:
        return float(self.ordered.std())

    @cached_property
    def _diagnostics(self) -> tuple[float, float, float]:
        """Bulk ESS, folded ESS and R-hat. They are NaN for chains that are too short or do not move."""
        from arviz_stats.base import array_stats  # Slow to import, and exact posteriors never need it.

        length = self.chains.shape[1]
        if length < 8 or np.isnan(self.mean) or not np.ptp(self.chains, axis=1).all():
            return np.nan, np.nan, np.nan
        several = self.chains if len(self.chains) > 1 else self.chains[0, length % 2 :].reshape(2, -1)
        with np.errstate(all="ignore"):
            return (
                float(array_stats.ess(self.chains, method="bulk")),
                float(array_stats.ess(np.abs(self.chains - self.quantile(0.5)), method="mean")),
                float(array_stats.rhat(several)),
            )

    @property
    def ess(self) -> float:
        """The bulk effective sample size."""
        return self._diagnostics[0]

    @property
    def r_hat(self) -> float:
        return self._diagnostics[2]

    @property
    def shape_ess(self) -> float:
        """The ESS that limits TV. NUTS often knows a posterior's centre far better than its spread."""
        return min(*self._diagnostics[:2], self.chains.size)

    @property
    def local_ess(self) -> float:
        """The ESS of the fine structure. Autocorrelation matters less to a short interval than to a mean."""
        return float(np.sqrt(self.shape_ess * self.chains.size))

    @property
    def failure(self) -> str:
        """Why the draws cannot be trusted, or "" if they can."""
        if np.isnan(self.ess):
            return "a chain is stuck, too short or not finite"
        if not self.r_hat <= MAX_R_HAT:
            return f"R-hat is above {MAX_R_HAT}"
        if self.ess < MIN_ESS:
            return f"ESS is below {MIN_ESS}"
        return f"over {MAX_DIVERGING:.0%} of the draws diverged" if self.diverging > MAX_DIVERGING else ""

    def quantile(self, q: ArrayLike) -> np.ndarray:
        size = self.ordered.size
        return np.interp(np.asarray(q, dtype=float) * (size - 1), np.arange(size), self.ordered)

    def tv(self, normal: Normal) -> float:
        return np.nan if np.isnan(self.ess) else tv_of_draws(self.ordered, normal, self.local_ess)


@dataclass(frozen=True, eq=False)
class Tabulated:
    """A density on a grid. It has no Monte Carlo error."""

    grid: np.ndarray
    density: np.ndarray
    mean: float
    sd: float

    ess = shape_ess = local_ess = np.inf
    r_hat = np.nan
    failure = ""

    @classmethod
    def of(cls, grid: np.ndarray, density: np.ndarray, mean: float, sd: float, normal: Normal) -> Tabulated:
        """On a circle, move the grid next to the Gaussian."""
        shift = float(nearest_turn(mean, normal.mean, normal.period)) - mean
        return cls(grid + shift, density, mean + shift, sd)

    def quantile(self, q: ArrayLike) -> np.ndarray:
        cdf = cumulative_trapezoid(self.density, self.grid, initial=0)
        return np.interp(np.asarray(q, dtype=float), cdf, self.grid)

    def tv(self, normal: Normal) -> float:
        return tv_of_density(self.grid, self.density, normal)


type Marginal = Sampled | Tabulated


def is_multimodal(marginal: Marginal) -> bool:
    """Whether the density falls to under half its height between two modes of real mass.

    The line is cut into cells of equal mass, 2.5% when the ESS allows. A valley is a cell much wider
    than some cell on each side of it.
    """
    cells = int(np.clip(marginal.local_ess / 40, 5, 40))
    widths = np.diff(marginal.quantile(np.linspace(0.001, 0.999, cells + 1)))
    peaks = np.maximum(np.minimum.accumulate(widths), np.minimum.accumulate(widths[::-1])[::-1])
    chance = np.exp(6 * np.sqrt(cells / marginal.local_ess))
    return bool((widths > max(2.0, chance) * peaks).any())
