"""A scalar θ's marginal posterior, tabulated finely wherever it has mass."""

from collections.abc import Callable, Sequence

import numpy as np
import xarray as xr
from scipy.special import softmax

from bvmzoo.priors import Process

FINE, ROUGH = (1e-3, 25.0), (0.05, 8.0)


def tabulate(
    log_density: Callable[[np.ndarray], np.ndarray],
    knots: np.ndarray,
    accuracy: tuple[float, float],
    most: int = 20_000,
) -> tuple[np.ndarray, np.ndarray]:
    """Halve intervals until straight lines follow the log density.

    Args:
        log_density: Takes many points at once.
        knots: Points close enough to see the curvature around every mode, though not its peak.
        accuracy: The error allowed at the peak, and how far below the peak to look.
        most: Refining stops at this many knots.
    """
    tolerance, depth = accuracy
    values = log_density(knots)
    for _ in range(45):
        best = values[np.isfinite(values)].max()
        heights = np.where(
            np.isfinite(values), values, min(values[np.isfinite(values)].min(), best - 2 * depth)
        )
        widths = np.diff(knots)
        bend = np.pad(2 * np.abs(np.diff(np.diff(heights) / widths)) / (widths[1:] + widths[:-1]), 1)
        error = np.maximum(bend[1:], bend[:-1]) * widths**2 / 8
        below = best - np.maximum(heights[1:], heights[:-1]) - 2 * error
        split = (below < depth) & (error > tolerance * (1 + np.maximum(below, 0) / 2))
        split &= widths > 1e-13 * np.abs(knots).max()
        if not split.any() or len(knots) + split.sum() > most:
            break
        middles, at = knots[:-1][split] + widths[split] / 2, np.flatnonzero(split) + 1
        knots, values = np.insert(knots, at, middles), np.insert(values, at, log_density(middles))
    return knots, np.where(np.isfinite(values), values, heights.min())


def peak(knots: np.ndarray, values: np.ndarray, near: float | None = None) -> tuple[float, float]:
    """The mode and its width, from a parabola. Among modes of about equal height, the one nearest to `near`."""
    padded = np.pad(values, 1, constant_values=-np.inf)
    rivals = np.flatnonzero((values >= padded[2:]) & (values >= padded[:-2]) & (values > values.max() - 1))
    top = values.argmax() if near is None else rivals[np.abs(knots[rivals] - near).argmin()]
    j = int(np.clip(top, 1, len(knots) - 2))
    left, right = np.diff(values[j - 1 : j + 2]) / np.diff(knots[j - 1 : j + 2])
    bend = 2 * (left - right) / (knots[j + 1] - knots[j - 1])
    if bend <= 0:
        return float(knots[top]), float(np.ptp(knots))
    vertex = (knots[j - 1] + knots[j]) / 2 + left / bend
    return float(np.clip(vertex, knots[j - 1], knots[j + 1])), float(bend**-0.5)


def quantiles(knots: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """So many knots, evenly spread over the mass of a tabulated log density."""
    mass = np.exp(values - values.max()) * np.gradient(knots)
    return np.quantile(knots, (np.arange(count) + 0.5) / count, weights=mass, method="inverted_cdf")


def log_integral(knots: np.ndarray, values: np.ndarray) -> float:
    """log ∫ exp(values)."""
    return float(values.max() + np.log(np.trapezoid(np.exp(values - values.max()), knots)))


def mixture_weights(processes: Sequence[Process], log_weights: np.ndarray) -> xr.DataArray | None:
    """The labelled posterior weights of a mixture's components. None for a single process."""
    coords = {
        "component": np.arange(len(processes)),
        "alpha": ("component", [part.alpha for part in processes]),
    }
    return (
        xr.DataArray(softmax(log_weights), coords, "component", name="weight") if len(processes) > 1 else None
    )
