"""The ring in which the posterior lies around the truth."""

import xarray as xr
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from bvmzoo.experiments.plots.style import INK, PALETTE, against_n, label, legend, panels, slices


def plot_ring(result: xr.Dataset) -> Figure:
    """Draw posterior quantiles of the distance to the truth against n on log axes, with ζₙ and εₙ.

    Args:
        result: What `rates` returns. There is a panel for each α, β and distance.
    """
    parts = list(slices(result, "radius", "n"))
    distances = result.sizes.get("distance", 1)
    figure, axes = panels(len(parts), columns=distances if distances > 1 else None)
    handles: dict[str, Artist] = {}
    for ax, (name, part) in zip(axes, parts, strict=True):
        n = part["n"].values
        handles["posterior median"] = against_n(ax, part, "radius", 0)
        handles["5% to 95%"] = ax.fill_between(
            n, part["radius_05"], part["radius_95"], color=PALETTE[0], alpha=0.25, linewidth=0
        )
        for bound, text, dashes in (("upper", "upper rate εₙ", "--"), ("lower", "lower rate ζₙ", ":")):
            if part[bound].notnull().any():
                (handles[text],) = ax.plot(n, part[bound], dashes, color=INK)
        if (part["radius"] > 0).any():
            ax.set_yscale("log")
        fitted, error, theory = (float(part[key]) for key in ("exponent", "exponent_se", "theory"))
        title = f"{name}\nexponent {fitted:.3f} ± {error:.3f}, theory {theory:.3f}"
        label(ax, title, "n", "distance to the truth")
    legend(figure, [(handle, name) for name, handle in handles.items()])
    return figure
