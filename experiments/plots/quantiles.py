"""θ's posterior quantiles against those of the efficient Gaussian."""

import numpy as np
from arviz_plots import PlotCollection
from matplotlib.artist import Artist
from scipy.special import ndtr

from bvmzoo.experiments.plots.facets import Fits, facets
from bvmzoo.experiments.plots.style import GREY, label, legend, line_style
from bvmzoo.models.records import ExactPosterior, Gaussian


def plot_quantiles(fits: Fits, gaussian: Gaussian, exact: ExactPosterior | None = None) -> PlotCollection:
    """Plot posterior quantiles against Gaussian ones, both in Gaussian standard deviations from its centre.

    A bias lifts the curve off the diagonal, a wrong spread tilts it, and skewness bends it.

    Args:
        fits: As for `plot_bvm`.
        gaussian: A model's `efficient_gaussian`.
        exact: The exact posterior, drawn as one more curve.
    """
    collection, panels = facets(fits, gaussian, exact)
    score = np.linspace(-2.75, 2.75, 111)
    handles: dict[str, Artist] = {}
    for ax, title, normal, posteriors in panels:
        (handles["efficient Gaussian"],) = ax.plot(score, score, color=GREY, linewidth=4, alpha=0.5)
        for index, (name, marginal) in enumerate(posteriors.items()):
            quantiles = (marginal.quantile(ndtr(score)) - normal.mean) / normal.sd
            (handles[name],) = ax.plot(score, quantiles, **line_style(index))
        title = title if np.isfinite(normal.sd) else f"{title} (no Gaussian)"
        label(ax, title, "Gaussian quantile", "posterior quantile")
    legend(collection.get_viz("figure"), [(line, name) for name, line in handles.items()])
    return collection
