"""The figure of a convergence study."""

import xarray as xr
from matplotlib.figure import Figure

from bvmzoo.experiments.plots.style import GREY, against_n, label, legend, panels, slices


def plot_convergence(result: xr.Dataset) -> Figure:
    """Draw the mean TV distance against n on log axes, with the floor that sampling sets.

    Args:
        result: What `convergence` returns. The bars are two Monte Carlo errors.
    """
    curves = list(slices(result, "tv", "n"))
    figure, (ax,) = panels(1)
    entries = [(against_n(ax, curve, "tv", at), name or "θ") for at, (name, curve) in enumerate(curves)]
    if (result["tv_floor"] > 0).any():
        floor = result["tv_floor"].max([dim for dim in result["tv_floor"].dims if dim != "n"])
        entries.append((ax.plot(result["n"], floor, "--", color=GREY)[0], "exact Gaussian draws"))
    if (result["tv"] > 0).any():
        ax.set_yscale("log")
    label(ax, "Distance from the posterior to the efficient Gaussian", "n", "mean total variation")
    legend(figure, entries)
    return figure
