"""The figure of a coverage study."""

import xarray as xr
from matplotlib.figure import Figure

from bvmzoo.experiments.plots.style import GREY, against_n, label, legend, panels, slices


def plot_coverage(result: xr.Dataset) -> Figure:
    """Draw coverage, interval length, bias and efficiency against n, with what the theorem predicts.

    Args:
        result: What `coverage` returns. The bars are two Monte Carlo errors.
    """
    curves = list(slices(result, "coverage", "n"))
    level = result.attrs["ci_prob"]
    views = {
        "coverage": (f"Coverage of the {100 * level:g}% credible interval", level),
        "length_ratio": ("Length over the efficient interval's", 1),
        "bias": ("Bias, in efficient standard deviations", 0),
        "efficiency": ("Efficiency of the posterior mean", 1),
    }
    figure, axes = panels(len(views), columns=2)
    for ax, (variable, (title, limit)) in zip(axes, views.items(), strict=True):
        entries = [
            (against_n(ax, curve, variable, at), name or "θ") for at, (name, curve) in enumerate(curves)
        ]
        entries.append((ax.axhline(limit, color=GREY, linestyle="--"), "the theorem's limit"))
        label(ax, title, "n")
    legend(figure, entries)
    return figure
