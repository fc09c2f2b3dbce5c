"""Running a compiled program's chains through nutpie, and labelling their draws."""

import json
import time
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from importlib.metadata import version
from typing import Any

import numpy as np
import nutpie
import pyarrow
import pymc as pm
import xarray as xr
from pymc.initial_point import make_initial_point_fn

from bvmzoo.experiments.sampling.program import Graph, Program
from bvmzoo.models import checks, graphs

MAX_VALUES = 1_000_000_000
MAX_STEPS = 20_000_000
MAX_TUNE = 100_000
MAX_CHAINS = 1_000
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


def checked_settings(
    draws: int, tune: int | None, chains: int, seed: Any, target: float | None, *, tuned: bool
) -> dict:
    """The settings of a run. `tuned` says that the model is whitened, so that little tuning is needed."""
    tune = (100 if tuned else 1000) if tune is None else tune
    counts = {
        "draws": checks.count(draws, "draws", MAX_STEPS),
        "tune": checks.count(tune, "tune", MAX_TUNE),
        "chains": checks.count(chains, "chains", MAX_CHAINS),
    }
    checks.at_most((counts["draws"] + counts["tune"]) * counts["chains"], MAX_STEPS, "steps in all chains")
    if target is not None and not 0 < target < 1:
        raise ValueError(f"target_accept must lie between 0 and 1, not {target!r}.")
    if not (isinstance(seed, int | np.integer) and 0 <= seed < 2**63):
        seed = np.random.default_rng(seed).integers(2**63)
    return counts | {"seed": int(seed), "target_accept": target, "tuned": tuned}


def _start(model: pm.Model, tuned: bool) -> tuple[list[np.ndarray], Callable[[int], np.ndarray]]:
    """A point with the shapes of the free values, and a function from a chain's seed to its flat start."""
    if tuned:
        point = [np.zeros(shape) for shape in graphs.whitened_shapes(model)]
        size = sum(value.size for value in point)
        return point, lambda seed: np.random.default_rng(seed).uniform(-1, 1, size)
    values = make_initial_point_fn(model=model, return_transformed=True)(0)
    point = [np.array(values[variable.name], dtype=float) for variable in model.value_vars]
    centre = np.concatenate([value.ravel() for value in point])
    return point, lambda seed: centre + np.random.default_rng(seed).uniform(-1, 1, len(centre))


def run_chains(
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
    steps = (settings["tune"] + settings["draws"]) * settings["chains"]  # nutpie holds the tuning steps too.
    checks.at_most(compiled.n_expanded * steps, MAX_VALUES, "values to store")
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
        name: labelled(values, dims[name], coords, ("chain", "draw"), attrs)
        for name, values in groups.items()
    }, attrs


def _chains(
    compiled: Any, settings: dict, cores: int | None, progress: bool
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The flat draws (chain, draw, value) and the sampler's statistics (chain, draw)."""
    running = nutpie.sample(
        compiled, **settings, cores=cores, progress_bar=progress, return_raw_trace=True, blocking=False
    )
    try:
        values, statistics = running.wait().get_arrow_trace()
    except BaseException:
        running.cancel()
        raise
    kept = slice(settings["tune"], None)
    flat = np.array([pyarrow.array(batch.column("flat")).flatten().to_numpy() for batch in values])
    flat = flat.reshape(len(values), -1, compiled.n_expanded)[:, kept]
    return flat, {
        name: np.array([batch.column(name).to_numpy()[kept] for batch in statistics]) for name in _STATISTICS
    }


def labelled(
    values: Mapping, dims: Mapping, coords: Mapping, lead: tuple[str, ...] = (), attrs: Any = None
) -> xr.Dataset:
    """Arrays as one group of a fit. `lead` names the axes that come before each variable's own dims."""
    variables = {}
    sizes: dict[str, int] = {}
    for name, value in values.items():
        named = [*dims.get(name, ()), *[None] * np.ndim(value)][: np.ndim(value) - len(lead)]
        variables[name] = ((*lead, *(dim or f"{name}_dim_{axis}" for axis, dim in enumerate(named))), value)
        sizes |= dict(zip(variables[name][0], np.shape(value), strict=True))
    labels: dict[str, Any] = {}
    for dim, size in sizes.items():
        if dim in coords:
            labels |= _coordinate(dim, coords[dim])
        elif lead or "_dim_" not in dim:
            labels[dim] = np.arange(size)
    return xr.Dataset(variables, labels, attrs)


def _coordinate(dim: str, labels: Sequence[Any]) -> dict[str, Any]:
    """A dim's labels. PyMC keeps a MultiIndex as tuples, which netCDF cannot hold, so each level is a coordinate."""
    if not (len(labels) and isinstance(labels[0], tuple)):
        return {dim: np.asarray(labels)}
    levels = {
        f"{dim}_level_{at}": (dim, np.array(level)) for at, level in enumerate(zip(*labels, strict=True))
    }
    return {dim: [", ".join(map(str, label)) for label in labels], **levels}


@cache
def _versions() -> str:
    return json.dumps(
        {name: version(name) for name in ("bvmzoo", "pymc", "pytensor", "nutpie", "numba", "numpy", "arviz")}
    )
