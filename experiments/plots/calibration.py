"""The figure of a simulation-based calibration."""

import xarray as xr
from matplotlib.figure import Figure

from bvmzoo.experiments.plots.style import GREY, PALETTE, label, legend, panels, slices


def plot_calibration(result: xr.Dataset) -> Figure:
    """Draw the distribution function of θ₀'s rank, less the uniform one, in its simultaneous 95% band.

    A hump or a dip means bias. A wave means a posterior that is too narrow or too wide.

    Args:
        result: What `calibration` returns.
    """
    parts = list(slices(result, "ecdf_excess", "rank"))
    figure, axes = panels(len(parts))
    for ax, (name, part) in zip(axes, parts, strict=True):
        rank, width = part["rank"].values, part["ecdf_band"].values
        band = ax.fill_between(rank, -width, width, color=GREY, alpha=0.3, linewidth=0)
        (line,) = ax.plot(rank, part["ecdf_excess"], color=PALETTE[0])
        title = f"{name}: p = {float(part['p_value']):.2g}"
        label(ax, title, "rank of θ₀ among the draws", "ECDF less uniform")
    legend(figure, [(line, "measured"), (band, "95% band of a correct sampler")])
    return figure
