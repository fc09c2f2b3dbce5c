"""One ArviZ panel for each component of θ, and the fits to draw in it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr
from arviz_base import rc_context
from arviz_plots import PlotCollection
from matplotlib.axes import Axes

from bvmzoo.experiments.comparison.components import Fit, labels_of, marginals, normals
from bvmzoo.experiments.comparison.distance import Normal
from bvmzoo.experiments.comparison.marginals import Marginal
from bvmzoo.experiments.plots.style import layout
from bvmzoo.models.records import ExactPosterior, Gaussian

type Fits = Fit | Sequence[Fit] | Mapping[str, Fit]


class Facet(NamedTuple):
    """A component's panel, name, Gaussian and posteriors."""

    ax: Axes
    name: str
    normal: Normal
    posteriors: dict[str, Marginal]


def _named(fits: Fits, exact: ExactPosterior | None) -> dict[str, Fit]:
    if isinstance(fits, list | tuple):
        named = {f"posterior {number}": fit for number, fit in enumerate(fits, 1)}
    elif isinstance(fits, Mapping) and not isinstance(fits, xr.DataTree | xr.Dataset):
        named = {str(name): fit for name, fit in fits.items()}
    else:
        named = {"posterior": fits}
    if exact is not None:
        named["exact posterior"] = exact
    if not named:
        raise ValueError("There is no fit to plot.")
    return named


def facets(
    fits: Fits, gaussian: Gaussian, exact: ExactPosterior | None
) -> tuple[PlotCollection, list[Facet]]:
    """An empty collection of panels, and what belongs in each."""
    parts = {name: marginals(fit, gaussian) for name, fit in _named(fits, exact).items()}
    _, columns, size = layout(gaussian.mean.size)
    with rc_context({"plot.max_subplots": None}):
        collection = PlotCollection.wrap(
            gaussian.mean.to_dataset(name="theta"),
            cols=["__variable__", *gaussian.mean.dims],
            col_wrap=columns,
            backend="matplotlib",
            figure_kwargs={"figsize": size, "layout": "constrained"},
        )
    axes = np.ravel(collection.viz["plot"]["theta"].values)
    names = labels_of(gaussian.mean) or ["θ"]
    return collection, [
        Facet(axes[at], names[at], normal, {name: part[at] for name, part in parts.items()})
        for at, normal in enumerate(normals(gaussian))
    ]
