"""The posterior weights of a mixture prior's components."""

import numpy as np
import xarray as xr

from bvmzoo.models import Fit
from bvmzoo.models.table import Table


def mixture_weights(idata: xr.DataTree) -> Table:
    """Each component's `alpha`, its posterior `weight`, and that weight's Monte Carlo error `weight_se`.

    `alpha` is NaN for a process that has none.
    """
    from arviz_stats.base import array_stats

    parts, chains = Fit(idata).components(), idata["posterior"].sizes["chain"]
    chosen = [own.reshape(chains, -1).astype(float) for *_, own in parts]
    columns = {
        "alpha": [getattr(process, "alpha", np.nan) for process, *_ in parts],
        "weight": [own.mean() for own in chosen],
        "weight_se": [float(array_stats.mcse(own, method="mean")) if np.ptp(own) else 0.0 for own in chosen],
    }
    return Table(
        {name: ("component", values) for name, values in columns.items()}, {"component": range(len(parts))}
    )
