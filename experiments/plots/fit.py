"""The fitted function with its bands."""

from collections.abc import Callable
from functools import partial
from typing import cast

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from bvmzoo.experiments.plots.style import GREY, INK, label, legend, line_style, panels, slices

_MOST_IN_LEGEND = 12


def plot_fit(
    prediction: xr.Dataset,
    *,
    observed: tuple[ArrayLike, ArrayLike] | None = None,
    truth: Callable[[np.ndarray], ArrayLike] | ArrayLike | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Draw a fitted function: its mean, its pointwise interval and, paler, its simultaneous band.

    Args:
        prediction: What a model's `predict` returns. The last dim holds the points, and every index of
            the other dims gets a curve.
        observed: The x and y of data to draw as dots.
        truth: The true function, or its values at the points with one row for each curve.
        ax: Draw here, and not in a new figure.
    """
    needed = ["mean", "lower", "upper", "band_lower", "band_upper"]
    if not (isinstance(prediction, xr.Dataset) and all(name in prediction for name in needed)):
        raise ValueError(f"plot_fit takes the Dataset from a model's predict, which has {', '.join(needed)}.")
    if not prediction["mean"].ndim:
        raise ValueError("plot_fit needs a prediction at several points.")
    dim = str(prediction["mean"].dims[-1])
    points = prediction[dim]
    order = np.argsort(points.values)
    x = points.values[order]
    curves = list(slices(prediction.isel({dim: order}), "mean", dim))
    ax = ax or panels(1)[1][0]

    entries: list[tuple[Artist, str]] = []
    if observed is not None:
        (dots,) = ax.plot(*observed, ".", color=GREY, markersize=3, alpha=0.6, zorder=0)
        entries.append((dots, "data"))
    level = f"{100 * prediction.attrs['ci_prob']:g}% " if "ci_prob" in prediction.attrs else ""
    for index, (name, curve) in enumerate(curves):
        style = line_style(index)
        fill = partial(ax.fill_between, x, color=style["color"], linewidth=0)
        band = fill(curve["band_lower"], curve["band_upper"], alpha=0.13)
        interval = fill(curve["lower"], curve["upper"], alpha=0.28)
        (line,) = ax.plot(x, curve["mean"], marker="o" if x.size == 1 else "", **style)
        if len(curves) <= _MOST_IN_LEGEND:
            entries.append((line, name or "posterior mean"))
    entries += [(interval, f"{level}pointwise"), (band, f"{level}simultaneous")]
    if truth is not None:
        values = np.asarray(truth(points.values) if callable(truth) else truth)
        if values.shape[-1:] != x.shape:
            raise ValueError(f"The truth has shape {values.shape}, but the prediction has {x.size} points.")
        entries.append((ax.plot(x, values.reshape(-1, x.size)[:, order].T, "--", color=INK)[0], "truth"))
    label(ax, x=points.attrs.get("long_name", dim), y=prediction.attrs.get("long_name", ""))
    legend(ax, entries)
    return cast(Figure, ax.get_figure(root=True))
