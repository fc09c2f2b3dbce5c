"""The log-likelihood of each row under each draw, for many draws at a time and with no compile."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr
from pytensor.graph import vectorize_graph

from bvmzoo.models import graphs

_CELLS = 2_000_000


@graphs.double_precision()
def log_likelihood(model: pm.Model, posterior: xr.Dataset, n_rows: int) -> dict[str, np.ndarray]:
    """For each observed variable of a factory's model, an array (chain, draw, row).

    The density's graph is given an axis of draws and run by NumPy, so that what depends on the data alone is
    computed once for each batch.
    """
    free = {rv: rv.type() for rv in model.free_RVs}
    rows = graphs.row_log_likelihoods(model, free)
    batched = {value: pt.tensor(shape=(None, *value.type.shape)) for value in free.values()}
    mode = pytensor.Mode("py", "fast_compile")
    function = pytensor.function(
        list(batched.values()), vectorize_graph(rows, batched), mode=mode, on_unused_input="ignore"
    )
    chains, draws, step = posterior.sizes["chain"], posterior.sizes["draw"], max(_CELLS // n_rows, 1)
    results: dict[str, np.ndarray] = {}
    for chain in range(chains):
        for low in range(0, draws, step):
            with np.errstate(all="ignore"):
                found = function(*(posterior[rv.name].values[chain, low : low + step] for rv in free))
            for rv, values in zip(model.observed_RVs, found, strict=True):
                if rv.name not in results:
                    results[rv.name] = np.empty((chains, draws, values.shape[1]))
                results[rv.name][chain, low : low + step] = values
    return results
