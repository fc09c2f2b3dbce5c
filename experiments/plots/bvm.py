"""θ's posterior density over the efficient Gaussian."""

import numpy as np
import xarray as xr
from arviz_plots import PlotCollection
from arviz_stats.base import array_stats
from matplotlib.artist import Artist
from numpy.typing import ArrayLike
from scipy.stats import norm

from bvmzoo.experiments.comparison.components import positions
from bvmzoo.experiments.comparison.marginals import Marginal, Tabulated, is_multimodal, nearest_turn
from bvmzoo.experiments.comparison.quantity import VarName
from bvmzoo.experiments.plots.facets import Facet, Fits, facets
from bvmzoo.experiments.plots.style import GREY, INK, LineStyle, label, legend, line_style
from bvmzoo.models.contract import Truth
from bvmzoo.models.records import ExactPosterior, Gaussian


def _density(marginal: Marginal) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(marginal, Tabulated):
        return marginal.grid, marginal.density
    if not marginal.ordered[-1] > marginal.ordered[0]:
        return np.empty(0), np.empty(0)
    scores = (marginal.ordered - marginal.mean) / marginal.sd
    options: dict[str, str | float] = {"bw": "scott"}
    if is_multimodal(marginal):  # Scott's bandwidth would flatten narrow modes that lie far apart.
        narrowest = np.diff(np.quantile(scores, np.linspace(0, 1, 21))).min()
        options = {"bw": float(max(narrowest, np.ptp(scores) / 4096)), "grid_len": 4096}
    grid, density, _ = array_stats.kde(scores, **options)
    return marginal.mean + marginal.sd * grid, density / marginal.sd


def _draw(facet: Facet, theta: float | None) -> dict[str, Artist]:
    """Fill one panel. The bars below the axis are the 95% intervals."""
    ax, normal = facet.ax, facet.normal
    handles: dict[str, Artist] = {}
    bars: list[tuple[ArrayLike, LineStyle]] = []
    ends = []
    if np.isfinite(normal.sd):
        x = normal.mean + normal.sd * np.linspace(-4, 4, 201)
        density = norm.pdf(x, normal.mean, normal.sd)
        handles["efficient Gaussian"] = ax.fill_between(x, density, color=GREY, alpha=0.4, linewidth=0)
        bars.append((norm.interval(0.95, normal.mean, normal.sd), LineStyle(color=GREY, linestyle="-")))
        ends += [x[0], x[-1]]
    if facet.robust is not None:
        x = facet.robust.mean + facet.robust.sd * np.linspace(-4, 4, 201)
        outline = LineStyle(color=INK, linestyle="--")
        (handles["robust Gaussian"],) = ax.plot(x, norm.pdf(x, *facet.robust[:2]), linewidth=1, **outline)
        bars.append((norm.interval(0.95, *facet.robust[:2]), LineStyle(color=INK, linestyle="-")))
        ends += [x[0], x[-1]]
    for index, (name, marginal) in enumerate(facet.posteriors.items()):
        (handles[name],) = ax.plot(*_density(marginal), **line_style(index))
        bars.append((marginal.quantile([0.025, 0.975]), line_style(index)))
        ends += list(marginal.quantile([0.0005, 0.9995]))
    if theta is not None:
        ends.append(float(nearest_turn(theta, normal.mean, normal.period)))
        handles["θ₀"] = ax.axvline(ends[-1], color=INK, linestyle=":")
    step = 0.035 * ax.get_ylim()[1]
    for row, (interval, style) in enumerate(bars, 1):
        ax.plot(interval, [-row * step] * 2, linewidth=2.5, **style)
    finite = np.array(ends)[np.isfinite(ends)]
    if finite.size and (margin := 0.04 * np.ptp(finite)):
        ax.set_xlim(finite.min() - margin, finite.max() + margin)
    ax.set_yticks([])
    ax.locator_params(axis="x", nbins=5)
    ax.spines["left"].set_visible(False)
    label(ax, facet.name)
    return handles


def plot_bvm(
    fits: Fits,
    gaussian: Gaussian,
    exact: ExactPosterior | None = None,
    truth: Truth | ArrayLike | None = None,
    *,
    var_name: VarName = "theta",
) -> PlotCollection:
    """Overlay posteriors of θ on the efficient Gaussian, one panel for each component.

    The robust Gaussian is drawn too if a fit is calibrated or misspecified.

    Args:
        fits: A DataTree or an `ExactPosterior`, a list of them, or a dict whose keys name them.
        gaussian: A model's `efficient_gaussian`.
        exact: The exact posterior, drawn as one more curve.
        truth: A model's truth, or θ₀ itself.
        var_name: θ's variable in the posterior, or a list of them.

    Returns:
        An ArviZ `PlotCollection`. The bars under the densities are the 95% intervals.
    """
    thetas: list[None] | np.ndarray = [None] * gaussian.mean.size
    if isinstance(truth, xr.DataArray):
        thetas = truth.values.ravel()[positions(truth, gaussian)]
    elif truth is not None:
        thetas = np.ravel(truth.theta if hasattr(truth, "theta") else truth)
    if len(thetas) != gaussian.mean.size:
        raise ValueError(f"The truth has {len(thetas)} components and the Gaussian has {gaussian.mean.size}.")
    collection, panels = facets(fits, gaussian, exact, var_name)
    handles: dict[str, Artist] = {}
    for facet, theta in zip(panels, thetas, strict=True):
        handles |= _draw(facet, theta)
    names = {"efficient Gaussian": f"efficient Gaussian ({gaussian.form})"}
    legend(collection.get_viz("figure"), [(line, names.get(name, name)) for name, line in handles.items()])
    return collection
