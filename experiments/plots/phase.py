"""The phase diagram: what was measured over (β, α), drawn over the proved region."""

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm, TwoSlopeNorm
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from bvmzoo.experiments.plots.style import DIVERGING, GREY, INK, SEQUENTIAL, label, legend, panels, slices

_SHADE = "#DCEBF5"


def _region(ax: Axes, result: xr.Dataset) -> list[tuple[Artist, str]]:
    """Shade the proved region, if the model has one, and return its legend entry."""
    if "region" not in result.attrs:
        return []
    betas, alphas = result.attrs["region_beta"], result.attrs["region_alpha"]
    inside = np.reshape(result.attrs["region"], (len(alphas), len(betas)))
    ax.contourf(betas, alphas, inside, levels=[0.5, 1.5], colors=[_SHADE], zorder=0)
    caveat = "" if result.attrs["paper_prior"] else ", which this study does not use"
    return [(Patch(color=_SHADE), f"proved for the paper's prior{caveat}")]


def plot_phase(result: xr.Dataset) -> Figure:
    """Draw TV, bias and coverage at each (β, α), with a row of panels for each n.

    Args:
        result: What `phase` returns.
    """
    rows = list(slices(result, "tv", "alpha", "beta"))
    level = result.attrs["ci_prob"]
    views = {
        "tv": ("Total variation", SEQUENTIAL, PowerNorm(0.5, 0, 1), [0, 0.1, 0.3, 1]),
        "bias": ("Bias, in efficient sd", DIVERGING, TwoSlopeNorm(0, -2, 2), [-2, -1, 0, 1, 2]),
        "coverage": ("Coverage", DIVERGING, TwoSlopeNorm(level, 0, 2 * level), [0, 0.5, level]),
    }
    beta, alpha = (grid.ravel() for grid in np.meshgrid(result["beta"], result["alpha"]))
    side = max(result.sizes["alpha"], result.sizes["beta"])
    figure, axes = panels(3 * len(rows), columns=3)
    figure.set_size_inches(14, 4 * len(rows) + 0.4)
    for row, (name, part) in enumerate(rows):
        for ax, (variable, view) in zip(axes[3 * row :], views.items(), strict=False):
            title, colours, norm, ticks = view
            entries = _region(ax, result)
            values = part[variable].transpose("alpha", "beta").values.ravel()
            size = min(26, 170 / side) ** 2
            dots = ax.scatter(beta, alpha, size, values, cmap=colours, norm=norm, edgecolors=GREY)
            bar = figure.colorbar(dots, ticks=ticks, format="%g")
            if variable == "coverage":
                bar.ax.set_ylim(0, 1)
            for x, y, value, colour in zip(beta, alpha, values, dots.to_rgba(values), strict=True):
                if side <= 8 or np.isnan(value):
                    text = "none" if np.isnan(value) else f"{value:.{2 if abs(value) < 10 else 0}f}"
                    ink = "white" if colour[3] and colour[:3].mean() < 0.45 else INK
                    ax.text(x, y, text, color=ink, fontsize=7, ha="center", va="center")
            if not entries:
                ax.margins(0.12)
            label(ax, f"{title}, {name}", "β, regularity of the truth", "α, regularity of the prior")
    if entries:
        legend(figure, entries)
    return figure
