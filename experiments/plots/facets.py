"""One ArviZ panel for each component of θ, and the fits to draw in it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr
from arviz_base import rc_context
from arviz_plots import PlotCollection
from matplotlib.axes import Axes

from bvmzoo.experiments.comparison.components import Fit, claims_robustness, marginals, normals
from bvmzoo.experiments.comparison.distance import Normal
from bvmzoo.experiments.comparison.marginals import Marginal
from bvmzoo.experiments.comparison.quantity import VarName, labels_of
from bvmzoo.experiments.comparison.verdicts import compare
from bvmzoo.experiments.plots.style import layout
from bvmzoo.models.records import ExactPosterior, Gaussian

type Fits = Fit | Sequence[Fit] | Mapping[str, Fit]


class Facet(NamedTuple):
    """What one panel shows.

    Attributes:
        ax: The panel.
        name: Its title: the component's name, and what is amiss with it.
        normal: The efficient Gaussian.
        robust: The robust one, if a fit is calibrated or misspecified.
        posteriors: Each fit's posterior, by name.
        all_calibrated: Whether every fit is to be judged against the robust Gaussian.
    """

    ax: Axes
    name: str
    normal: Normal
    robust: Normal | None
    posteriors: dict[str, Marginal]
    all_calibrated: bool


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
    fits: Fits, gaussian: Gaussian, exact: ExactPosterior | None, var_name: VarName
) -> tuple[PlotCollection, list[Facet]]:
    """An empty collection of panels, and what belongs in each."""
    named = _named(fits, exact)
    parts = {name: marginals(fit, gaussian, var_name) for name, fit in named.items()}
    calibrated = [claims_robustness(fit) for fit in named.values()]
    too_narrow = np.zeros(gaussian.mean.size)
    for fit in (fit for fit in named.values() if not claims_robustness(fit)):
        result = compare(fit, gaussian, var_name)
        too_narrow = np.fmax(
            too_narrow, np.ravel(result["robust_ratio"].where(result["verdict"] == "misspecified"))
        )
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
    names = labels_of(gaussian.mean) or ["θ" if var_name == "theta" else str(var_name)]
    panels = []
    for at, (normal, robust) in enumerate(zip(normals(gaussian), normals(gaussian.robust), strict=True)):
        title = names[at] if np.isfinite(normal.sd) else f"{names[at]} (no Gaussian)"
        if too_narrow[at]:
            title += f" (misspecified, robust ratio {too_narrow[at]:.2g})"
        panels.append(
            Facet(
                ax=axes[at],
                name=title,
                normal=normal,
                robust=robust if np.isfinite(robust.sd) and (any(calibrated) or too_narrow[at]) else None,
                posteriors={name: part[at] for name, part in parts.items()},
                all_calibrated=all(calibrated),
            )
        )
    return collection, panels
