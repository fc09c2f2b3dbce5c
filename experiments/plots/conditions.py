"""The theorem's conditions against n."""

import xarray as xr
from matplotlib.figure import Figure

from bvmzoo.experiments.plots.style import LineStyle, label, legend, line_style, panels

_PANELS = {
    "(C): the posterior contracts": {
        "condition_c": "posterior distance",
        "eps": "εₙ",
        "condition_c_known": "the distance with θ₀ known",
    },
    "(N): the remainder does not depend on θ": {
        "condition_n": "ratio, 95% quantile",
        "remainder": "|Rₙ|, median",
    },
    "(E): the prior approximates γ": {"condition_e": "√n εₙ ρₙ", "rho": "ρₙ"},
    "(7): the prior's mass near f₀, which must stay bounded": {"condition_7": "−log mass / nεₙ²"},
}


def plot_conditions(result: xr.Dataset) -> Figure:
    """Draw γ, and the figures of `conditions` against n. The solid curves of (C), (N) and (E) must fall to 0."""
    figure, (first, *others) = panels(5, 2)
    for index in range(result.sizes["component"]):
        first.plot(result["point"], result["gamma"][:, index], **line_style(index))
    label(
        first,
        f"Least favourable direction: {float(result['lost'].max()):.0%} of the information is lost",
        "argument of f",
        "γ",
    )
    for ax, (title, curves) in zip(others, _PANELS.items(), strict=True):
        entries = []
        for index, (name, text) in enumerate(curves.items()):
            # Rounding error is all that is left of a quantity that is exactly 0.
            if name in result and (result[name] > 1e-9).any():
                style = LineStyle(color=line_style(index)["color"], linestyle=":" if index else "-")
                entries.append((ax.loglog(result["n"], result[name], marker="o", **style)[0], text))
        label(ax, title, "n")
        if entries:
            ax.set_xticks(result["n"], [f"{size:,}" for size in result["n"].values])
            ax.set_xticks([], minor=True)
            legend(ax, entries)
        else:
            ax.text(0.5, 0.5, "exactly 0" if next(iter(curves)) in result else "not measured", ha="center")
            ax.set(xticks=[], yticks=[])
    return figure
