"""NUTS through nutpie, tuned to the whitened models of the zoo."""

import threading
from collections.abc import Hashable
from typing import NamedTuple

import pymc as pm
import xarray as xr
from pymc.backends.arviz import find_constants, find_observations

from bvmzoo.experiments.sampling import pointwise
from bvmzoo.experiments.sampling.chains import run_chains
from bvmzoo.experiments.sampling.health import warn_if_unhealthy
from bvmzoo.experiments.sampling.labels import PER_DRAW, fit_of, known_coords, labelled
from bvmzoo.experiments.sampling.program import Graph, Program
from bvmzoo.experiments.sampling.settings import MAX_VALUES, Seed, checked_settings
from bvmzoo.models import Plan, checks, graphs


class _Template(NamedTuple):
    """A compiled model that every plan of one structure can load its arrays into."""

    model: pm.Model
    graph: Graph
    program: Program


class _Templates(threading.local):
    """Each thread keeps its own templates, because a plan overwrites its template's data."""

    def __init__(self) -> None:
        self.by_structure: dict[Hashable, _Template] = {}

    def of(self, plan: Plan) -> _Template:
        structure = plan.structure
        if structure in self.by_structure:
            return self.by_structure[structure]
        model = plan.build()
        graph = Graph.of(model)
        template = _Template(model=model, graph=graph, program=graph.program())
        if structure is not None:
            self.by_structure[structure] = template
        return template


_templates = _Templates()


@checks.checks_keywords
def sample(
    model: pm.Model,
    *,
    draws: int = 1000,
    tune: int | None = None,
    chains: int = 4,
    cores: int | None = None,
    seed: Seed = None,
    target_accept: float | None = None,
    progressbar: bool = True,
    log_likelihood: bool = False,
) -> xr.DataTree:
    """Sample a model's posterior with NUTS.

    The compiled program is kept, so a later model of the same structure starts at once. A high R-hat, a low
    effective sample size or a divergence raises a `SamplingWarning`. An error in the model is raised as it is.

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
        log_likelihood: Whether to add the per-row log-likelihood that `az.loo` needs. If the data have
            clusters, it is summed over each, so that `az.loo` leaves out a whole cluster.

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
    whitened = graphs.is_whitened(model)
    settings = checked_settings(
        draws=draws,
        tune=tune,
        chains=chains,
        cores=cores,
        seed=seed,
        whitened=whitened,
        target_accept=target_accept,
        progressbar=progressbar,
    )
    observations = find_observations(model)
    rows = sum(value.size for value in observations.values())
    clusters = graphs.clusters(model)
    if log_likelihood:
        count = (
            (rows if clusters is None or not whitened else int(clusters.max()) + 1)
            * settings.draws
            * settings.chains
        )
        checks.at_most(count, MAX_VALUES, "log-likelihood values (rows × draws)")
    graph = Graph.of(model)
    run = run_chains(model, graph, graph.program(), settings, whitened=whitened)

    dims = model.named_vars_to_dims
    coords = known_coords(model)
    data = {
        "observed_data": labelled(observations, dims, coords),
        "constant_data": labelled(find_constants(model), dims, coords),
    }
    idata = fit_of(run, dims, coords, data)
    if log_likelihood and whitened:
        values = pointwise.log_likelihood(model, idata["posterior"].to_dataset(), rows)
        by_cluster = {} if clusters is None else dict.fromkeys(values, ("cluster",))
        idata["log_likelihood"] = labelled(values, dims | by_cluster, coords, lead=PER_DRAW)
    elif log_likelihood:
        pm.compute_log_likelihood(idata, model=model, progressbar=False)
        pointwise.sum_clusters(idata, model)
    warn_if_unhealthy(idata, [rv.name for rv in model.free_RVs], numerical_error=run.numerical_error)
    return idata


def sample_plan(
    plan: Plan,
    *,
    draws: int = 1000,
    tune: int | None = None,
    chains: int = 4,
    cores: int | None = None,
    seed: Seed = None,
) -> xr.DataTree:
    """The draws that `sample(plan.build())` gives, with no new graph, no checks and no copy of the data."""
    settings = checked_settings(draws=draws, tune=tune, chains=chains, cores=cores, seed=seed, whitened=True)
    model, graph, program = _templates.of(plan)
    plan.load_into(model)
    run = run_chains(model, graph, program, settings, whitened=True)
    data = {"constant_data": labelled(plan.constants, plan.dims, plan.labels)}
    return fit_of(run, model.named_vars_to_dims, plan.labels, data)


def sample_replicate(model: pm.Model, *, draws: int, chains: int, seed: Seed) -> xr.DataTree:
    """One of many models that differ only in their numbers. It is sampled on one core."""
    if not isinstance(model, pm.Model):
        raise ValueError(f"build must return a PyMC model, not {type(model).__name__}.")
    whitened = graphs.is_whitened(model)
    settings = checked_settings(draws=draws, tune=None, chains=chains, cores=1, seed=seed, whitened=whitened)
    graph = Graph.of(model, constants_as_data=not whitened)
    run = run_chains(model, graph, graph.program(), settings, whitened=whitened)
    dims, coords = model.named_vars_to_dims, known_coords(model)
    idata = fit_of(run, dims, coords, {"constant_data": labelled(find_constants(model), dims, coords)})
    warn_if_unhealthy(idata, [rv.name for rv in model.free_RVs], numerical_error=run.numerical_error)
    return idata
