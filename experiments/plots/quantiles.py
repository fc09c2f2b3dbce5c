"""θ's posterior quantiles against those of the efficient Gaussian."""

import numpy as np
from arviz_plots import PlotCollection
from matplotlib.artist import Artist
from scipy.special import ndtr

from bvmzoo.experiments.comparison.quantity import VarName
from bvmzoo.experiments.plots.facets import Fits, facets
from bvmzoo.experiments.plots.style import GREY, INK, label, legend, line_style
from bvmzoo.models.records import ExactPosterior, Gaussian


def plot_quantiles(
    fits: Fits, gaussian: Gaussian, exact: ExactPosterior | None = None, *, var_name: VarName = "theta"
) -> PlotCollection:
    """Plot posterior quantiles against Gaussian ones, both in Gaussian standard deviations from its centre.

    A bias lifts the curve off the diagonal, a wrong spread tilts it, and skewness bends it. If every fit is
    calibrated, the standard deviations are robust ones.

    Args:
        fits: As for `plot_bvm`.
        gaussian: A model's `efficient_gaussian`.
        exact: The exact posterior, drawn as one more curve.
        var_name: θ's variable in the posterior, or a list of them.
    """
    collection, panels = facets(fits, gaussian, exact, var_name)
    score = np.linspace(-2.75, 2.75, 111)
    handles: dict[str, Artist] = {}
    for facet in panels:
        ax = facet.ax
        unit = facet.robust if facet.robust and facet.all_calibrated else facet.normal
        efficient = (facet.normal.mean - unit.mean + score * facet.normal.sd) / unit.sd
        (handles["efficient Gaussian"],) = ax.plot(score, efficient, color=GREY, linewidth=4, alpha=0.5)
        if facet.robust is not None:
            robust = (facet.robust.mean - unit.mean + score * facet.robust.sd) / unit.sd
            (handles["robust Gaussian"],) = ax.plot(score, robust, "--", color=INK, linewidth=1)
        for index, (name, marginal) in enumerate(facet.posteriors.items()):
            quantiles = (marginal.quantile(ndtr(score)) - unit.mean) / unit.sd
            (handles[name],) = ax.plot(score, quantiles, **line_style(index))
        label(ax, facet.name, "Gaussian quantile", "posterior quantile")
    legend(collection.get_viz("figure"), [(line, name) for name, line in handles.items()])
    return collection
