"""θ as one or more named variables of any shape, laid out as a number or as a labelled vector."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import xarray as xr

from bvmzoo.models import checks

type VarName = str | Sequence[str]

_PER_DRAW = ("chain", "draw")


def names_in(var_name: VarName) -> list[str]:
    """The names of θ's variables."""
    names = [var_name] if isinstance(var_name, str) else list(var_name)
    if not names or len(set(names)) < len(names) or not all(isinstance(name, str) for name in names):
        raise ValueError(
            f"var_name must be a variable's name, or a list of different ones, not {var_name!r}."
        )
    return names


def labels_of(array: xr.DataArray) -> list[str] | None:
    """The labels of a variable's entries, with its last dim fastest, or None for a number."""
    axes = [array[dim].values for dim in array.dims if dim not in _PER_DRAW]
    return [", ".join(map(str, labels)) for labels in product(*axes)] if axes else None


def component_labels(variables: xr.Dataset, var_name: VarName) -> list[str] | None:
    """The labels of θ's components. Those of several variables are written as in ArviZ, `name[label]`."""
    if isinstance(var_name, str):
        return labels_of(variables[var_name])
    labels = []
    for name in var_name:
        own = labels_of(variables[name])
        labels += [name] if own is None else [f"{name}[{label}]" for label in own]
    return labels


def draws_of(fit: xr.DataTree, var_name: VarName) -> xr.DataArray:
    """θ's draws, as (chain, draw) or (component, chain, draw)."""
    posterior, names = fit.children.get("posterior"), names_in(var_name)
    for name in names:
        if posterior is None:
            raise ValueError(
                f"The fit needs a posterior with the variable {name!r}. It has the groups {list(fit.children)}."
            )
        if name not in posterior.data_vars:
            raise ValueError(
                f"The fit needs a posterior with the variable {name!r}. It has the variables "
                f"{checks.listed(map(repr, posterior.data_vars), most=20)}. Choose with var_name=."
            )
        sizes = posterior.data_vars[name].sizes
        if not (sizes.get("chain") and sizes.get("draw")):
            raise ValueError(f"{name} needs draws along the dims chain and draw. It has {dict(sizes)}.")
    variables = fit["posterior"].to_dataset()
    arrays = [variables[name].transpose(..., *_PER_DRAW).values for name in names]
    values = np.concatenate([array.reshape(-1, *array.shape[-2:]) for array in arrays], dtype=float)
    labels = component_labels(variables, var_name)
    if labels is None:
        return xr.DataArray(values[0], dims=_PER_DRAW)
    return xr.DataArray(values, dims=("component", *_PER_DRAW), coords={"component": labels})
