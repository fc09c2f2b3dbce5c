"""The log-likelihood of each row, or of each cluster, under each draw, for many draws at a time and with no compile."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr
from pytensor.graph import vectorize_graph
from scipy import sparse

from bvmzoo.models import graphs

_CELLS = 2_000_000


@graphs.double_precision()
def log_likelihood(model: pm.Model, posterior: xr.Dataset, n_rows: int) -> dict[str, np.ndarray]:
    """For each observed variable of a factory's model, an array (chain, draw, row or cluster).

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
    clusters = graphs.clusters(model)
    results: dict[str, np.ndarray] = {}
    for chain in range(chains):
        for low in range(0, draws, step):
            with np.errstate(all="ignore"):
                found = function(*(posterior[rv.name].values[chain, low : low + step] for rv in free))
            for rv, values in zip(model.observed_RVs, found, strict=True):
                values = values if clusters is None else by_cluster(values, clusters)
                if rv.name not in results:
                    results[rv.name] = np.empty((chains, draws, values.shape[1]))
                results[rv.name][chain, low : low + step] = values
    return results


def by_cluster(values: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """Values whose last axis is the row, summed over each cluster."""
    membership = sparse.csr_array((np.ones(len(clusters)), (np.arange(len(clusters)), clusters)))
    return (values.reshape(-1, len(clusters)) @ membership).reshape(*values.shape[:-1], -1)


def sum_clusters(idata: xr.DataTree, model: pm.Model) -> None:
    """Replace the log-likelihoods of the rows, as PyMC computes them, by those of their clusters if there are any."""
    if (clusters := graphs.clusters(model)) is None:
        return
    group = idata["log_likelihood"].to_dataset()
    summed = {
        name: (("chain", "draw", "cluster"), by_cluster(values.values, clusters))
        for name, values in group.items()
        if values.dims == ("chain", "draw", "row")
    }
    idata["log_likelihood"] = group.assign(summed).assign_coords(cluster=list(model.coords["cluster"]))
