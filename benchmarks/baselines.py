"""The peers: PyMC models as an expert, and as a textbook, would write them.

Each takes its prior from the zoo's model of the same data, so that all of them have the same posterior.
"""

import numpy as np
import nutpie
import pymc as pm
import pytensor.tensor as pt

from bvmzoo.priors import RLProcess

COX_PRIOR = RLProcess(1.6, n_terms=24)


def cox_arrays(data, cells):
    """Even cells on time rescaled to [0, 1], each row's cell and its time in it, and the basis at the midpoints."""
    time = data["time"].values / data.attrs.get("horizon", data["time"].values.max())
    cell = np.minimum((time * cells).astype(int), cells - 1)
    event, z = data["event"].values, data["covariates"].values
    return {
        "z": z,
        "cell": cell,
        "spent": time - cell / cells,
        "event_sum": event @ z,
        "deaths": np.bincount(cell, event, cells),
    }


def _cox_prior(cells, p):
    basis = COX_PRIOR.design((np.arange(cells) + 0.5) / cells, 24) * COX_PRIOR.sd(24)
    return pm.Normal("theta", 0, 5, shape=p), pt.dot(basis, pm.Normal("raw", shape=24))


def expert_cox(data, cells=128):
    """Non-centred, with an O(n) potential and a cumulative sum for the baseline."""
    arrays = cox_arrays(data, cells)
    with pm.Model() as model:
        z, cell, spent, event_sum, deaths = (pm.Data(name, value) for name, value in arrays.items())
        theta, log_rate = _cox_prior(cells, arrays["z"].shape[1])
        rate = pt.exp(log_rate)
        cumulative = ((rate.cumsum() - rate) / cells)[cell] + rate[cell] * spent
        pm.Potential("cox", event_sum @ theta + deaths @ log_rate - (pt.exp(z @ theta) * cumulative).sum())
    return model


def textbook_cox(data, cells=50):
    """Poisson counts on a rows × cells matrix of exposures."""
    arrays = cox_arrays(data, cells)
    own = arrays["cell"][:, None] == np.arange(cells)
    exposure = (arrays["cell"][:, None] > np.arange(cells)) / cells + own * arrays["spent"][:, None]
    with pm.Model() as model:
        theta, log_rate = _cox_prior(cells, arrays["z"].shape[1])
        mean = (exposure + 1e-12) * pt.exp(pt.dot(arrays["z"], theta)[:, None] + log_rate)
        pm.Poisson("deaths", mean, observed=own * data["event"].values[:, None])
    return model


def run(model, *, compiled=None, seed=1, draws=1000, tune=400, chains=4, adaptation="low_rank", **start):
    """Compile unless that is done, and sample as an expert would."""
    compiled = compiled or nutpie.compile_pymc_model(model, **start)
    return nutpie.sample(
        compiled,
        draws=draws,
        tune=tune,
        chains=chains,
        seed=seed,
        adaptation=adaptation,
        progress_bar=False,
        save_warmup=False,
    )
