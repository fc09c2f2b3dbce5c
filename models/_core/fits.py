"""Reading a fit back. All that prediction needs is in the DataTree, so a loaded fit works as a fresh one does."""

import json
from collections.abc import Callable
from typing import Any, cast

import numpy as np
import xarray as xr

from bvmzoo.priors import Process, from_dict

FORMAT_VERSION = 1


def recipe(idata: xr.DataTree, model: str | None = None) -> dict[str, Any]:
    """What the factory recorded about the model."""
    groups = getattr(idata, "children", {})
    if (
        "posterior" not in groups
        or "constant_data" not in groups
        or "recipe" not in idata["constant_data"].coords
    ):
        raise ValueError("Expected a bvmzoo model's fit, with its posterior and constant_data groups.")
    if (version := int(constant(idata, "format_version")[0])) > FORMAT_VERSION:
        raise ValueError(
            f"This fit has format {version}, and this bvmzoo reads up to {FORMAT_VERSION}. Upgrade it."
        )
    found = json.loads(str(constant(idata, "recipe")[0]))
    if model is not None and found["model"] != model:
        raise ValueError(f"This is a fit of the model {found['model']!r}, not of {model!r}.")
    return found


def constant(idata: xr.DataTree, name: str) -> np.ndarray:
    """The value of one of the model's data containers."""
    return np.asarray(idata["constant_data"].dataset[name])


def draws(idata: xr.DataTree, name: str) -> np.ndarray:
    """A posterior variable with its chains joined along the first axis."""
    values = idata["posterior"][name].transpose("chain", "draw", ...).values
    return values.reshape(values.shape[0] * values.shape[1], *values.shape[2:])


def level(idata: xr.DataTree) -> np.ndarray:
    """The draws of the level, which are 0 if the model has none."""
    return (
        draws(idata, "level") if "level" in idata["posterior"] else np.zeros(draws(idata, "coef").shape[:-1])
    )


def picked(idata: xr.DataTree) -> list[tuple[Process, int, np.ndarray]]:
    """Each component of the prior, its number of terms, and which draws belong to it."""
    count = idata["posterior"].sizes["chain"] * idata["posterior"].sizes["draw"]
    chosen = draws(idata, "component") if "component" in idata["posterior"] else np.zeros(count)
    parts = enumerate(recipe(idata)["components"])
    return [
        (cast(Process, from_dict(part["process"])), part["size"], chosen == index) for index, part in parts
    ]


def coefficients(idata: xr.DataTree) -> np.ndarray:
    """The draws of a series' coefficients, with 0 past the last term of each draw's component."""
    coef = draws(idata, "coef")
    return coef * (
        np.arange(coef.shape[1]) < np.sum([size * own for _, size, own in picked(idata)], axis=0)[:, None]
    )


def paths(
    idata: xr.DataTree, design: Callable[[Process, np.ndarray, int], np.ndarray], stratum: int | None = None
) -> Callable[[np.ndarray], np.ndarray]:
    """The posterior draws of level + Σ coefₖ eₖ(u), as a function from u to an array (point, draw)."""
    coef, levels = draws(idata, "coef"), level(idata)
    if stratum is not None:
        coef, levels = coef[:, stratum], levels[:, stratum]
    parts = picked(idata)
    stacked = np.hstack([coef[:, :size] * own[:, None] for _, size, own in parts])

    def evaluate(u: np.ndarray) -> np.ndarray:
        return np.hstack([design(process, u, size) for process, size, _ in parts]) @ stacked.T + levels

    return evaluate
