"""NUTS through nutpie, tuned to the whitened models of the zoo."""

import threading
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pymc.backends.arviz import find_constants, find_observations

from bvmzoo.experiments.sampling import pointwise
from bvmzoo.experiments.sampling.chains import MAX_VALUES, checked_settings, labelled, run_chains
from bvmzoo.experiments.sampling.health import warn_if_unhealthy
from bvmzoo.experiments.sampling.program import Graph
from bvmzoo.models import Plan, checks, graphs

# Each thread keeps its own model for each structure of plan, because a plan overwrites that model's data.
_own = threading.local()


@checks.checks_keywords
def sample(
    model: pm.Model,
    *,
    draws: int = 1000,
    tune: int | None = None,
    chains: int = 4,
    cores: int | None = None,
    seed: int | np.random.Generator | None = None,
    target_accept: float | None = None,
    progressbar: bool = True,
    log_likelihood: bool = False,
) -> xr.DataTree:
    """Sample a model's posterior with NUTS.

    The compiled program is kept, so a later model of the same structure starts at once. A high R-hat, a low
    effective sample size or a divergence raises a `SamplingWarning`.

    Args:
        model: A model from a factory, with or without terms of your own, or any continuous PyMC model.
        draws: The draws to keep from each chain.
        tune: The tuning steps of each chain: 100 for a model as a factory made it, and otherwise 1,000.
        chains: The number of chains.
        cores: How many chains run at once. The draws do not depend on it.
        seed: The same seed gives the same draws. Without one, a fresh seed is drawn and recorded.
        target_accept: The acceptance rate that sets the step size. By default it is 0.8, and a run of a
            factory's model that diverges is repeated at 0.95 and then 0.99.
        progressbar: Whether to show progress.
        log_likelihood: Whether to add the per-row log-likelihood that `az.loo` needs.

    Returns:
        The fit. Its `attrs` record the seed, the settings and the versions.
    """
    if not isinstance(model, pm.Model):
        raise ValueError(
            f"sample takes a PyMC model, as cox.model(data) returns, not {type(model).__name__}."
        )
    if changed := graphs.changed_data(model):
        raise ValueError(
            f"{checks.listed(changed)} changed after the model was built, but its grid, priors and starting point "
            "were made for the first data. To fit new data, call the factory again: model(data)."
        )
    tuned = graphs.is_whitened(model)
    settings = checked_settings(draws, tune, chains, seed, target_accept, tuned=tuned)
    cores = None if cores is None else min(checks.count(cores, "cores"), settings["chains"])
    if log_likelihood:
        rows = sum(value.size for value in find_observations(model).values())
        count = rows * settings["draws"] * settings["chains"]
        checks.at_most(count, MAX_VALUES, "log-likelihood values (rows × draws)")
    graph = Graph.of(model)
    coords = {dim: labels for dim, labels in model.coords.items() if labels is not None}
    groups, attrs = run_chains(model, graph, graph.program(), coords, settings, cores, progressbar)
    for name, values in {
        "observed_data": find_observations(model),
        "constant_data": find_constants(model),
    }.items():
        groups[name] = labelled(values, model.named_vars_to_dims, coords)
    if log_likelihood and tuned:
        values = pointwise.log_likelihood(model, groups["posterior"], rows)
        groups["log_likelihood"] = labelled(values, model.named_vars_to_dims, coords, ("chain", "draw"))
    idata = xr.DataTree.from_dict({"/": xr.Dataset(attrs=attrs), **groups})
    if log_likelihood and not tuned:
        pm.compute_log_likelihood(idata, model=model, progressbar=False)
    warn_if_unhealthy(idata, [rv.name for rv in model.free_RVs])
    return idata


def sample_plan(
    plan: Plan,
    *,
    draws: int = 1000,
    tune: int | None = None,
    chains: int = 4,
    cores: int | None = None,
    seed: Any = None,
) -> xr.DataTree:
    """The draws that `sample(plan.build())` gives, with no new graph, no checks and no copy of the data."""
    templates = vars(_own).setdefault("templates", {})
    if (template := templates.get(plan.structure or ())) is None:
        model = plan.build()
        graph = Graph.of(model)
        template = model, graph, graph.program()
        if plan.structure is not None:
            templates[plan.structure] = template
    model, graph, program = template
    plan.load_into(model)
    coords = plan.labels
    groups, attrs = run_chains(
        model,
        graph,
        program,
        coords,
        checked_settings(draws, tune, chains, seed, None, tuned=True),
        cores,
        False,
    )
    groups["constant_data"] = labelled(plan.constants, plan.dims, coords)
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs=attrs), **groups})
