"""A scalar θ that enters nonlinearly: its marginal posterior, tabulated finely wherever it has mass."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np
from scipy.signal import find_peaks

from bvmzoo.models._approx.approximation import Approximation, Scan
from bvmzoo.models._approx.quadratic import Quadratic, conditionals_at
from bvmzoo.models._terms.term import Block, Normal

type LogDensity = Callable[[np.ndarray], np.ndarray]
type Window = tuple[float, float]

_MOST_MAIN_MODES = 8


class Accuracy(NamedTuple):
    """The error allowed at the peak of a log density, and how far below the peak to look."""

    tolerance: float
    depth: float


FINE = Accuracy(tolerance=1e-3, depth=25.0)
ROUGH = Accuracy(tolerance=0.05, depth=8.0)


class Tabulated(NamedTuple):
    """A log density at increasing knots, up to a constant."""

    knots: np.ndarray
    values: np.ndarray

    @property
    def best(self) -> float:
        """The highest knot."""
        return float(self.knots[self.values.argmax()])

    def at(self, points: np.ndarray | float) -> np.ndarray:
        return np.interp(points, self.knots, self.values)

    def log_integral(self) -> float:
        top = self.values.max()
        return float(top + np.log(np.trapezoid(np.exp(self.values - top), self.knots)))

    def quantiles(self, count: int) -> np.ndarray:
        """So many knots, evenly spread over the mass."""
        mass = np.exp(self.values - self.values.max()) * np.gradient(self.knots)
        return np.quantile(self.knots, (np.arange(count) + 0.5) / count, weights=mass, method="inverted_cdf")

    def peak(self, near: float | None = None) -> Normal:
        """The mode and its width, from a parabola. Among modes of about equal height, the one nearest to `near`."""
        knots, values = self
        padded = np.pad(values, 1, constant_values=-np.inf)
        rivals = np.flatnonzero(
            (values >= padded[2:]) & (values >= padded[:-2]) & (values > values.max() - 1)
        )
        top = values.argmax() if near is None else rivals[np.abs(knots[rivals] - near).argmin()]
        j = int(np.clip(top, 1, len(knots) - 2))
        left, right = np.diff(values[j - 1 : j + 2]) / np.diff(knots[j - 1 : j + 2])
        bend = 2 * (left - right) / (knots[j + 1] - knots[j - 1])
        if bend <= 0:
            return Normal(float(knots[top]), float(np.ptp(knots)))
        vertex = (knots[j - 1] + knots[j]) / 2 + left / bend
        return Normal(float(np.clip(vertex, knots[j - 1], knots[j + 1])), float(bend**-0.5))


def tabulate(log_density: LogDensity, knots: np.ndarray, accuracy: Accuracy, most: int = 20_000) -> Tabulated:
    """Halve intervals until straight lines follow the log density.

    Args:
        log_density: Takes many points at once.
        knots: Points close enough to see the curvature around every mode, though not its peak.
        accuracy: How closely to follow it.
        most: Refining stops at this many knots.
    """
    values = log_density(knots)
    for _ in range(45):
        finite = values[np.isfinite(values)]
        heights = np.where(np.isfinite(values), values, min(finite.min(), finite.max() - 2 * accuracy.depth))
        widths = np.diff(knots)
        bend = np.pad(2 * np.abs(np.diff(np.diff(heights) / widths)) / (widths[1:] + widths[:-1]), 1)
        error = np.maximum(bend[1:], bend[:-1]) * widths**2 / 8
        below = finite.max() - np.maximum(heights[1:], heights[:-1]) - 2 * error
        split = (below < accuracy.depth) & (error > accuracy.tolerance * (1 + np.maximum(below, 0) / 2))
        split &= widths > 1e-13 * np.abs(knots).max()
        if not split.any() or len(knots) + split.sum() > most:
            break
        middles = knots[:-1][split] + widths[split] / 2
        at = np.flatnonzero(split) + 1
        knots = np.insert(knots, at, middles)
        values = np.insert(values, at, log_density(middles))
    return Tabulated(knots, np.where(np.isfinite(values), values, heights.min()))


class Scanned(Protocol):
    """A model at one basis size, whose blocks have a normal approximation at each θ."""

    @property
    def blocks(self) -> Sequence[Block]: ...

    @property
    def scales(self) -> Sequence[Normal]: ...

    @property
    def evidence(self) -> float: ...

    def conditional_modes(self, thetas: np.ndarray) -> list[np.ndarray]:
        """Each block's mode given θ, with a first axis along `thetas`."""

    def expand(self, theta: float, coefs: Sequence[np.ndarray]) -> Quadratic:
        """The log-likelihood in the blocks, at one θ."""


def approximation(
    model: Scanned,
    marginal: Tabulated,
    *,
    window: Window,
    noise: Sequence[Normal] = (),
    log_uniform: bool = False,
) -> Approximation:
    """The blocks get their own curvature at each main mode of θ, and their conditional mode at every knot."""
    heights = marginal.values
    peaks = find_peaks(np.pad(heights, 1, constant_values=-np.inf), heights.max() - 20, prominence=0.5)[0] - 1
    valleys = np.array([left + heights[left:right].argmin() for left, right in pairwise(peaks)], dtype=int)
    main = np.argsort(-heights[peaks])[:_MOST_MAIN_MODES]
    mode_of_basin = np.zeros(len(peaks), dtype=np.int64)
    mode_of_basin[main] = np.arange(len(main))
    # A valley's knot stands twice, once for each of its basins.
    kept = np.sort(np.append(np.arange(len(heights)), valleys))
    basin = np.append(0, np.cumsum(np.diff(kept) == 0))

    modes = model.conditional_modes(marginal.knots)
    log_scales = [scale.loc for scale in model.scales]
    conditionals = []
    for peak in peaks[main]:
        coefs = [mode[peak] for mode in modes]
        quadratic = model.expand(marginal.knots[peak], coefs)
        conditionals.append(conditionals_at(quadratic, model.blocks, coefs, log_scales))
    theta = marginal.peak()
    return Approximation(
        blocks=model.blocks,
        coefs=[mode[heights.argmax()] for mode in modes],
        conditionals=conditionals[0],
        scales=model.scales,
        noise=noise,
        evidence=model.evidence,
        theta=theta.loc,
        theta_sd=theta.sd,
        scan=Scan(
            window=window,
            knots=marginal.knots[kept],
            log_density=heights[kept],
            coefs=[mode[kept] for mode in modes],
            main_mode=mode_of_basin[basin],
            conditionals=conditionals,
            log_uniform=log_uniform,
        ),
    )


def in_batches(thetas: np.ndarray, *, values_each: int) -> list[np.ndarray]:
    """Values of θ, a few at a time, so that the arrays for each batch stay small."""
    return np.array_split(thetas, min(1 + len(thetas) * values_each // 4_000_000, len(thetas)))
