"""Posterior means with pointwise and simultaneous bands, computed a few points at a time."""

import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from bvmzoo.models import checks

SUMMARIES = ("mean", "lower", "upper", "band_lower", "band_upper")
_CELLS = 250_000
_REFERENCE_BATCHES = 20

Curve = Callable[[np.ndarray], np.ndarray]


def tail(ci_prob: float) -> float:
    """The probability on each side of an equal-tailed interval."""
    if not 0 < ci_prob < 1:
        raise ValueError(f"ci_prob must lie between 0 and 1, as 0.95 does, not {ci_prob!r}.")
    return (1 - ci_prob) / 2


def _moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean, sd and deviations of each row. A row that is infinite has no spread."""
    centre = values.mean(axis=1)
    if np.isfinite(centre).all():
        deviations = values - centre[:, None]
    else:
        deviations = np.subtract(
            values, centre[:, None], out=np.zeros_like(values), where=np.isfinite(centre)[:, None]
        )
    return centre, np.sqrt(np.vecdot(deviations, deviations) / values.shape[1]), deviations


def summarise(
    curve: Curve, points: np.ndarray, reference: np.ndarray, ci_prob: float, link: Curve = np.asarray
) -> np.ndarray:
    """The `SUMMARIES` of link(curve) at the points, as (summary, point).

    The simultaneous band is mean ± c × sd before the link. With probability `ci_prob`, it holds the whole
    curve on `reference`. So no result depends on which other points were asked for.

    Args:
        curve: Takes points and returns a new array of draws (point, draw), on a scale where they are near normal.
        points: Where to summarise.
        reference: Points that cover the curve's domain.
        ci_prob: The probability of both bands.
        link: A monotone map to the scale that is reported.
    """
    side = tail(ci_prob)
    count = curve(reference[:1]).shape[1]
    rank = int(side * count)
    step = max(_CELLS // count, 1)
    furthest = np.zeros(count)
    for start in range(0, len(reference), _REFERENCE_BATCHES * step):
        _, sd, deviations = _moments(curve(reference[start : start + _REFERENCE_BATCHES * step]))
        # Where a curve is pinned, as a distribution function is at its end, the draws differ by rounding alone.
        sd = np.where(sd > 1e-6 * sd.max(), sd, np.inf)
        furthest = np.maximum(furthest, (np.abs(deviations) / sd[:, None]).max(axis=0))
    critical = np.quantile(furthest, ci_prob)
    result = np.empty((len(SUMMARIES), len(points)))
    for start in range(0, len(points), step):
        values = curve(points[start : start + step])
        centre, sd, _ = _moments(values)
        values.partition(rank, axis=1)
        low = values[:, rank].copy()
        values.partition(count - 1 - rank, axis=1)
        high = values[:, count - 1 - rank]
        ends = np.array(
            [low, high, np.minimum(low, centre - critical * sd), np.maximum(high, centre + critical * sd)]
        )
        with np.errstate(over="ignore"):
            result[1:, start : start + step] = np.sort(link(ends).reshape(2, 2, -1), axis=1).reshape(4, -1)
            result[0, start : start + step] = link(values).mean(axis=1)
    return result


def in_threads[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Map on all cores. NumPy's loops release the interpreter's lock."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(function, items))


def labelled(summaries: np.ndarray, coords: dict[str, object], long_name: str, ci_prob: float) -> xr.Dataset:
    """Summaries (summary, ...) as a Dataset. `coords` gives the remaining axes, in order."""
    variables = {name: (tuple(coords), values) for name, values in zip(SUMMARIES, summaries, strict=False)}
    return xr.Dataset(variables, coords, attrs={"long_name": long_name, "ci_prob": ci_prob})


def axis(dim: str, values: np.ndarray, long_name: str) -> dict[str, object]:
    """A coordinate that carries the user's name for it."""
    return {dim: (dim, values, {"long_name": long_name})}


def curve_dataset(
    curve: Curve,
    x: ArrayLike | None,
    reference: np.ndarray,
    dim: str,
    names: Sequence[str],
    ci_prob: float,
    link: Curve = np.asarray,
) -> xr.Dataset:
    """One curve's summaries at x, which must lie within `reference` and defaults to it. `names` label the axes."""
    points = reference if x is None else checks.points(x, dim, (reference[0], reference[-1]))
    return labelled(
        summarise(curve, points, reference, ci_prob, link), axis(dim, points, names[0]), names[1], ci_prob
    )


def square(root: np.ndarray) -> np.ndarray:
    """The link for a density that is summarised through its square root."""
    return np.maximum(root, 0) ** 2
