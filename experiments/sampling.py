"""NUTS through nutpie, tuned to the whitened models of the zoo."""

import json
import time
from collections.abc import Callable, Mapping
from functools import cache
from importlib.metadata import version
from typing import Any

import numpy as np
import nutpie
import pyarrow
import pymc as pm
import xarray as xr
from pymc.backends.arviz import find_constants, find_observations
from pymc.initial_point import make_initial_point_fn

from bvmzoo.experiments import pointwise
from bvmzoo.experiments.health import warn_if_unhealthy
from bvmzoo.experiments.program import Graph, Program
from bvmzoo.models._core import checks
from bvmzoo.models._core.observed import Observed
from bvmzoo.models._core.plan import Plan, changed_data
from bvmzoo.models._core.reduction import set_values
from bvmzoo.models._core.whitened import Whitened

_MAX_VALUES = 1_000_000_000
# A run that diverges is repeated with smaller steps, unless its trajectories are long already.
_TARGETS, _LONG = (0.8, 0.95, 0.99), 50
_STATISTICS = (
    "diverging",
    "energy",
    "logp",
    "depth",
    "maxdepth_reached",
    "n_steps",
    "step_size",
    "mean_tree_accept",
)
_templates: dict[tuple, tuple[pm.Model, Graph, Program]] = {}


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
    if changed := changed_data(model):
        raise ValueError(
            f"{checks.listed(changed)} changed after the model was built, but its grid, priors and starting point "
            "were made for the first data. To fit new data, call the factory again: model(data)."
        )
    if log_likelihood:
        rows = sum(value.size for value in find_observations(model).values())
        checks.at_most(rows * draws * chains, _MAX_VALUES, "log-likelihood values (rows × draws)")
    tuned = _is_tuned(model)
    settings = _settings(draws, tune, chains, seed, target_accept, tuned=tuned)
    graph = Graph.of(model)
    coords = {dim: labels for dim, labels in model.coords.items() if labels is not None}
    groups, attrs = _run(model, graph, graph.program(), coords, settings, cores, progressbar)
    for name, values in {
        "observed_data": find_observations(model),
        "constant_data": find_constants(model),
    }.items():
        groups[name] = _dataset(values, model.named_vars_to_dims, coords)
    if log_likelihood and tuned:
        values = pointwise.log_likelihood(model, groups["posterior"], rows)
        groups["log_likelihood"] = _dataset(values, model.named_vars_to_dims, coords, ("chain", "draw"))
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
    if (template := _templates.get(plan.structure or ())) is None:
        model = plan.build()
        graph = Graph.of(model)
        template = model, graph, graph.program()
        if plan.structure is not None:
            _templates[plan.structure] = template
    model = template[0]
    set_values({model[name]: array for name, array in plan.containers().items()})
    for dim, labels in plan.coords.items():
        model.dim_lengths[dim].set_value(labels if isinstance(labels, int) else len(labels))
    coords = {dim: labels for dim, labels in plan.coords.items() if not isinstance(labels, int)}
    groups, attrs = _run(
        *template, coords, _settings(draws, tune, chains, seed, None, tuned=True), cores, False
    )
    small = {name: x for name, x in plan.arrays.items() if plan.dims.get(name, ("recipe",)) == ("recipe",)}
    groups["constant_data"] = _dataset(small, plan.dims, coords)
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs=attrs), **groups})


def _is_tuned(model: pm.Model) -> bool:
    """Whether the posterior is the one that a factory whitened."""
    kinds = [
        isinstance(rv.owner.op, Whitened) and model.rvs_to_transforms[rv] is rv.owner.op.transform
        for rv in model.free_RVs
    ]
    kinds += [isinstance(rv.owner.op, Observed) for rv in model.observed_RVs]
    return (
        all(kinds)
        and not model.potentials
        and all(value is None for value in model.rvs_to_initial_values.values())
    )


def _settings(
    draws: int, tune: int | None, chains: int, seed: Any, target: float | None, *, tuned: bool
) -> dict:
    tune = (100 if tuned else 1000) if tune is None else tune
    for name, value in {"draws": draws, "tune": tune, "chains": chains}.items():
        if not (isinstance(value, int | np.integer) and value >= 1):
            raise ValueError(f"{name} must be a whole number of at least 1, not {value!r}.")
    if target is not None and not 0 < target < 1:
        raise ValueError(f"target_accept must lie between 0 and 1, not {target!r}.")
    if not (isinstance(seed, int | np.integer) and 0 <= seed < 2**63):
        seed = np.random.default_rng(seed).integers(2**63)
    counts = {"draws": int(draws), "tune": int(tune), "chains": int(chains), "seed": int(seed)}
    return counts | {"target_accept": target, "tuned": tuned}


def _start(model: pm.Model, tuned: bool) -> tuple[list[np.ndarray], Callable[[int], np.ndarray]]:
    """A point with the shapes of the free values, and a function from a chain's seed to its flat start."""
    if tuned:
        point = []
        for rv in model.free_RVs:
            shape = [
                int(model.dim_lengths[dim].get_value()) for dim in model.named_vars_to_dims.get(rv.name, ())
            ]
            point.append(np.zeros(rv.owner.op.value_shape or shape))
        size = sum(value.size for value in point)
        return point, lambda seed: np.random.default_rng(seed).uniform(-1, 1, size)
    values = make_initial_point_fn(model=model, return_transformed=True)(0)
    point = [np.array(values[variable.name], dtype=float) for variable in model.value_vars]
    centre = np.concatenate([value.ravel() for value in point])
    return point, lambda seed: centre + np.random.default_rng(seed).uniform(-1, 1, len(centre))


def _run(
    model: pm.Model,
    graph: Graph,
    program: Program,
    coords: Mapping,
    settings: dict,
    cores: int | None,
    progress: bool,
) -> tuple[dict[str, xr.Dataset], dict[str, Any]]:
    """The posterior and sample_stats groups, and the attributes that record the run."""
    settings = dict(settings)
    tuned = settings.pop("tuned")
    point, start = _start(model, tuned)
    compiled, shapes = program.bind(
        point, [variable.get_value(borrow=True) for variable in graph.shared], start
    )
    checks.at_most(
        compiled.n_expanded * settings["draws"] * settings["chains"], _MAX_VALUES, "values to store"
    )
    began = time.perf_counter()
    for target in (
        [settings["target_accept"]] if settings["target_accept"] else _TARGETS if tuned else _TARGETS[:1]
    ):
        settings["target_accept"] = target
        flat, statistics = _chains(compiled, settings, cores, progress)
        if not statistics["diverging"].any() or statistics["n_steps"].mean() > _LONG:
            break
    elapsed = time.perf_counter() - began
    pieces = np.split(flat, np.cumsum([np.prod(shape, dtype=int) for shape in shapes])[:-1], axis=-1)
    posterior = {
        variable.name: piece.reshape(*flat.shape[:2], *shape).astype(variable.dtype)
        for variable, piece, shape in zip(model.free_RVs + model.deterministics, pieces, shapes, strict=True)
    }
    attrs = {
        "seed": settings["seed"],
        "settings": json.dumps(settings),
        "versions": _versions(),
        "sampling_time": elapsed,
    }
    groups = {"posterior": posterior, "sample_stats": statistics}
    dims = {"posterior": model.named_vars_to_dims, "sample_stats": {}}
    return {
        name: _dataset(values, dims[name], coords, ("chain", "draw"), attrs)
        for name, values in groups.items()
    }, attrs


def _chains(
    compiled: Any, settings: dict, cores: int | None, progress: bool
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The flat draws (chain, draw, value) and the sampler's statistics (chain, draw)."""
    run = nutpie.sample(
        compiled, **settings, cores=cores, progress_bar=progress, return_raw_trace=True, blocking=False
    )
    try:
        values, statistics = run.wait().get_arrow_trace()
    except BaseException:
        run.cancel()
        raise
    kept = slice(settings["tune"], None)
    flat = np.array([pyarrow.array(batch.column("flat")).flatten().to_numpy() for batch in values])
    flat = flat.reshape(len(values), -1, compiled.n_expanded)[:, kept]
    return flat, {
        name: np.array([batch.column(name).to_numpy()[kept] for batch in statistics]) for name in _STATISTICS
    }


def _dataset(
    values: Mapping, dims: Mapping, coords: Mapping, lead: tuple[str, ...] = (), attrs: Any = None
) -> xr.Dataset:
    variables = {}
    sizes: dict[str, int] = {}
    for name, value in values.items():
        named = [*dims.get(name, ()), *[None] * np.ndim(value)][: np.ndim(value) - len(lead)]
        variables[name] = ((*lead, *(dim or f"{name}_dim_{axis}" for axis, dim in enumerate(named))), value)
        sizes |= dict(zip(variables[name][0], np.shape(value), strict=True))
    labels = {
        dim: np.asarray(coords[dim]) if dim in coords else np.arange(n)
        for dim, n in sizes.items()
        if "_dim_" not in dim or lead
    }
    return xr.Dataset(variables, labels, attrs)


@cache
def _versions() -> str:
    return json.dumps(
        {name: version(name) for name in ("bvmzoo", "pymc", "pytensor", "nutpie", "numba", "numpy", "arviz")}
    )
