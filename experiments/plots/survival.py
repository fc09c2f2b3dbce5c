"""Fitted survival curves over Kaplan–Meier's."""

from typing import cast

import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bvmzoo.experiments.plots.style import GREY, label, legend, line_style, panels, slices


def plot_survival(check: xr.Dataset, *, ax: Axes | None = None) -> Figure:
    """Draw the result of `cox.check_survival`: each group's Kaplan–Meier steps, over the model's curve and band."""
    ax = ax or panels(1)[1][0]
    entries: list[tuple[Artist, str]] = []
    for index, (name, group) in enumerate(slices(check, "kaplan_meier", "time")):
        colour = line_style(index)["color"]
        ax.fill_between(group["time"], group["lower"], group["upper"], color=colour, alpha=0.2, linewidth=0)
        ax.plot(group["time"], group["mean"], "--", color=colour)
        (steps,) = ax.step(group["time"], group["kaplan_meier"], where="post", color=colour, linewidth=1.2)
        entries.append((steps, f"{name}: Kaplan–Meier"))
    model = f"model, with {100 * check.attrs['ci_prob']:g}% of replicated curves"
    ax.set_ylim(0, 1.02)
    label(ax, x=check["time"].attrs["long_name"], y="survival")
    legend(ax, [*entries, (ax.plot([], [], "--", color=GREY)[0], model)])
    return cast(Figure, ax.get_figure(root=True))
