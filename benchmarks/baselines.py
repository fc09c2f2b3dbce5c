"""The peers: PyMC models as an expert, and as a textbook, would write them.

Their priors on f differ a little from the zoo's learned one, so `ratios` checks that θ has the same posterior.
"""

from importlib import import_module

import numpy as np
import nutpie
import pymc as pm
import pytensor.tensor as pt

from bvmzoo.models import contract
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


def run(compiled, *, seed=1, draws=1000, chains=4):
    """Sample as an expert would: 400 tuning steps of nutpie's low-rank adaptation."""
    options = {"adaptation": "low_rank", "progress_bar": False, "save_warmup": False}
    return nutpie.sample(compiled, draws=draws, tune=400, chains=chains, seed=seed, **options)


def direct(name, data, idata):
    """A direct model of the data, with a row for every point, and a start at the mode.

    It has the zoo's basis size, and its scale is fixed at the zoo's posterior median. Both favour it.
    """
    posterior, module = idata["posterior"], contract.by_name(name)
    size, process = posterior.sizes["term"], import_module(f"{module.__name__}.factory").DEFAULT_PRIOR
    sd, start = process.sd(size) * posterior["scale"].median().item(), {}
    with pm.Model() as model:
        if name in ("symmetry", "alignment"):
            theta, coef = (
                pm.Uniform("theta", *np.array([-1, 1]) / (4 if name == "symmetry" else 2)),
                pm.Normal("coef", 0, sd),
            )
            start = {key: posterior[key].mean(("chain", "draw")).values for key in ("theta", "coef")}
        if name == "symmetry":
            angle = 2 * np.pi * (data["y_t"].values - theta)[:, None] * np.arange(1, size + 1)
            pm.Normal(
                "y", pm.Normal("level", 0, 10) + np.sqrt(2) * pt.cos(angle) @ coef, observed=data["y"].values
            )
        elif name == "alignment":
            angle = 2 * np.pi * (data["z_t"].values - theta)[:, None] * np.arange(1, size // 2 + 1)
            pm.Normal("y", pt.dot(process.design(data["y_t"].values, size), coef), observed=data["y"].values)
            pm.Normal(
                "z",
                coef[0] + np.sqrt(2) * (pt.cos(angle) @ coef[1::2] + pt.sin(angle) @ coef[2::2]),
                observed=data["z"].values,
            )
        elif name == "density":
            coef, grid = pm.Normal("coef", 0, sd), (np.arange(512) + 0.5) / 512
            w = pt.dot(process.design(grid, size), coef)
            pm.Potential("x", (pt.dot(process.design(data["x"].values, size), coef) - pt.logsumexp(w)).sum())
            pm.Deterministic("theta", pt.special.softmax(w) @ grid)
            start = {"coef": posterior["coef"].mean(("chain", "draw")).values}
        else:
            theta, coef = pm.Normal("theta", 0, 10, shape=data.sizes["covariate"]), pm.Normal("coef", 0, sd)
            mean = pt.dot(data["covariates"].values, theta) + pt.dot(
                process.design(data["x"].values, size), coef
            )
            pm.Normal("y", mean, pm.LogNormal("noise", 0, 2), observed=data["y"].values)
            start = {key: posterior[key].mean(("chain", "draw")).values for key in ("theta", "coef")}
    return nutpie.compile_pymc_model(model, initial_points=start, jitter_rvs=set())
