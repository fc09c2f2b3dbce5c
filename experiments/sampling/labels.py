"""Arrays as the labelled groups of a fit."""

import json
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.metadata import version

import numpy as np
import pymc as pm
import xarray as xr

from bvmzoo.experiments.sampling.chains import Chains

type Dims = Mapping[str, Sequence[str | None]]
type Coords = Mapping[str, Sequence[object] | np.ndarray]

PER_DRAW = ("chain", "draw")


def fit_of(chains: Chains, dims: Dims, coords: Coords, others: Mapping[str, xr.Dataset]) -> xr.DataTree:
    """The chains as `posterior` and `sample_stats`, beside the other groups."""
    attrs = {
        "seed": chains.settings.seed,
        "settings": chains.settings.to_json(),
        "versions": _versions(),
        "sampling_time": chains.seconds,
    }
    groups = {
        "/": xr.Dataset(),
        "posterior": labelled(chains.posterior, dims, coords, lead=PER_DRAW),
        "sample_stats": labelled(chains.statistics._asdict(), {}, coords, lead=PER_DRAW),
    }
    for group in groups.values():
        group.attrs.update(attrs)
    return xr.DataTree.from_dict({**groups, **others})


def known_coords(model: pm.Model) -> Coords:
    """The labels of those of a model's dims that have any."""
    return {dim: labels for dim, labels in model.coords.items() if labels is not None}


def labelled(
    values: Mapping[str, np.ndarray], dims: Dims, coords: Coords, *, lead: tuple[str, ...] = ()
) -> xr.Dataset:
    """Arrays as one group of a fit. `lead` names the axes that come before each variable's own dims."""
    variables = {}
    sizes: dict[str, int] = {}
    for name, value in values.items():
        named = [*dims.get(name, ()), *[None] * np.ndim(value)][: np.ndim(value) - len(lead)]
        axes = (*lead, *(dim or f"{name}_dim_{axis}" for axis, dim in enumerate(named)))
        variables[name] = (axes, value)
        sizes.update(zip(axes, np.shape(value), strict=True))
    labels: dict[str, object] = {}
    for dim, size in sizes.items():
        if dim in coords:
            labels |= _coordinate(dim, coords[dim])
        elif lead or "_dim_" not in dim:
            labels[dim] = np.arange(size)
    return xr.Dataset(variables, labels)


def _coordinate(dim: str, labels: Sequence | np.ndarray) -> dict[str, object]:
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
