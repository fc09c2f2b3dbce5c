"""Hazard ratios with their intervals."""

from typing import cast

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator

from bvmzoo.experiments.plots.style import GREY, PALETTE, label, legend

_SERIES = {
    "posterior": ("hazard_ratio", "lower", "upper"),
    "partial likelihood": ("partial", "partial_lower", "partial_upper"),
}


def plot_forest(ratios: xr.Dataset, *, ax: Axes | None = None) -> Figure:
    """Draw the result of `cox.hazard_ratios`: the posterior's intervals above the partial likelihood's."""
    if not (isinstance(ratios, xr.Dataset) and "hazard_ratio" in ratios and ratios.sizes["covariate"]):
        raise ValueError("plot_forest takes the result of cox.hazard_ratios, for a fit with covariates.")
    names = [str(name) for name in ratios["covariate"].values]
    ax = ax or plt.subplots(figsize=(6.4, 1.6 + 0.4 * len(names)), layout="constrained")[1]
    ax.axvline(1, color=GREY, linewidth=0.8)
    entries: list[tuple[Artist, str]] = []
    for index, (text, (centre, lower, upper)) in enumerate(_SERIES.items()):
        rows = np.arange(len(names)) + 0.3 * (index - 0.5)
        ax.hlines(rows, ratios[lower], ratios[upper], color=PALETTE[index])
        entries.append(
            (ax.plot(ratios[centre], rows, "os"[index], color=PALETTE[index], markersize=4)[0], text)
        )
    ax.set(xscale="log", ylim=(len(names) - 0.5, -0.5))
    low, high = ax.get_xlim()
    ax.xaxis.set_major_locator(
        LogLocator(subs=(1.0,) if high > 300 * low else (1, 2, 5) if high > 6 * low else "all")
    )
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    ax.set_xticks([], minor=True)
    ax.set_yticks(range(len(names)), names, parse_math=False)
    label(ax, x=f"hazard ratio, with {100 * ratios.attrs['ci_prob']:g}% interval")
    figure = cast(Figure, ax.get_figure(root=True))
    legend(figure if len(figure.axes) == 1 else ax, entries)
    return figure
