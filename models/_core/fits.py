"""Reading a fit back. All that prediction needs is in the DataTree, so a loaded fit works as a fresh one does."""

import json
from collections.abc import Callable
from typing import Any, cast

import numpy as np
import xarray as xr

from bvmzoo.priors import Process, from_dict

# Format 2 adds variables that 0.1.0 would pass over, and changes none.
FORMAT_VERSION = 2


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


def migrate(idata: xr.DataTree) -> None:
    """Add to a stored fit what its format lacks: format 1 has no event flags where ArviZ looks for them."""
    constants = idata["constant_data"]
    if recipe(idata)["model"] == "cox" and "time" not in constants:
        constants["time"] = constants["event"]


def constant(idata: xr.DataTree, name: str) -> np.ndarray:
    """The value of one of the model's data containers."""
    return np.asarray(idata["constant_data"].dataset[name])


def has(idata: xr.DataTree, name: str) -> bool:
    """Whether the model has that parameter, be it sampled or fixed by `pm.do`."""
    return name in idata["posterior"] or name in idata["constant_data"].data_vars


def draws(idata: xr.DataTree, name: str) -> np.ndarray:
    """A parameter's draws, with the chains joined along the first axis. One that `pm.do` fixed is repeated."""
    posterior = idata["posterior"]
    count = posterior.sizes["chain"] * posterior.sizes["draw"]
    if name in posterior:
        values = posterior[name].transpose("chain", "draw", ...).values
        return values.reshape(count, *values.shape[2:])
    if not has(idata, name):
        raise ValueError(f"The fit has no draws of {name!r}. Keep that variable when you sample or select.")
    return np.repeat(constant(idata, name)[None], count, axis=0)


def level(idata: xr.DataTree) -> np.ndarray:
    """The draws of the level, which are 0 if the model has none."""
    return draws(idata, "level") if has(idata, "level") else np.zeros(draws(idata, "coef").shape[:-1])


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
