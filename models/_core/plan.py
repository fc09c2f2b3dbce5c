"""A model as plain arrays. A factory goes from data to a plan, and from the plan to a PyMC graph."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pytensor.tensor import TensorType
from scipy.special import softmax

from bvmzoo.models._core import latent
from bvmzoo.models._core.fits import FORMAT_VERSION
from bvmzoo.models._core.part import Part
from bvmzoo.models._graph import precision
from bvmzoo.models._graph.packing import pack, unpack
from bvmzoo.models._graph.reduction import Watched, digest, set_values
from bvmzoo.models._graph.whitened import quantile_table

Variables = dict[str, Any]


@dataclass(frozen=True)
class Plan:
    """All that tells one model of a kind from another.

    Attributes:
        likelihood: Adds the observed variables, given the data containers and free variables by name.
        arrays: Those that get a data container each.
        packed: Those that share the container `prior` or `whitening`.
        dims: The dims of those containers that have any.
        coords: The labels of each dim, or its length.
        theta_prior: The user's prior on θ, if any.
        event_flags: For each observed variable that can be censored, the container that marks its events.
    """

    likelihood: Callable[[Variables], None]
    arrays: dict[str, np.ndarray]
    packed: dict[str, dict[str, np.ndarray]]
    dims: dict[str, tuple[str, ...]]
    coords: dict[str, Any]
    theta_prior: Any = None
    event_flags: Mapping[str, str] = field(default_factory=dict)

    @property
    def structure(self) -> tuple | None:
        """Equal for plans whose graphs are the same. None if the graph holds a user's distribution."""
        shapes = tuple(
            (name, x.ndim) for group in (self.arrays, *self.packed.values()) for name, x in group.items()
        )
        return (self.likelihood, shapes, tuple(self.coords)) if self.theta_prior is None else None

    def containers(self) -> dict[str, np.ndarray]:
        """The value of each of the model's data containers."""
        return self.arrays | {name: pack(list(group.values())) for name, group in self.packed.items()}

    def load_into(self, model: pm.Model) -> None:
        """Give these arrays to a model that a plan of the same `structure` built. Its `coords` keep the old labels."""
        set_values({model[name]: array for name, array in self.containers().items()})
        for dim, labels in self.coords.items():
            model.dim_lengths[dim].set_value(labels if isinstance(labels, int) else len(labels))

    @property
    def labels(self) -> dict[str, Any]:
        """The labels of each dim that has any."""
        return {dim: labels for dim, labels in self.coords.items() if not isinstance(labels, int)}

    @property
    def constants(self) -> dict[str, np.ndarray]:
        """The arrays that prediction needs, without the data's rows. `dims` names their axes."""
        return {name: x for name, x in self.arrays.items() if self.dims.get(name, ("recipe",)) == ("recipe",)}

    def build(self) -> pm.Model:
        """A fresh PyMC model."""
        with precision.double(), pm.Model() as model:
            for dim, labels in self.coords.items():
                model.add_coord(dim, **{"length" if isinstance(labels, int) else "values": labels})
            variables = {}
            for name, array in self.containers().items():
                kind = TensorType("float64", shape=(None,) * array.ndim)
                variables[name] = Watched(name=name, type=kind, value=array.copy(), strict=False)
                model.register_data_var(variables[name], dims=self.dims.get(name))
            for name, group in self.packed.items():
                variables |= dict(zip(group, unpack(variables.pop(name), list(group.values())), strict=True))
            self.likelihood(latent.add(variables, self.theta_prior))
        # ArviZ looks for the flags in constant_data under the observed variable's own name. No two named
        # variables may share one, so this view of their container is listed as data only.
        for name, flags in self.event_flags.items():
            view = variables[flags].clone()
            view.name = name
            model.data_vars.append(view)
        return model


def assemble(
    name: str,
    likelihood: Callable[[Variables], None],
    parts: Sequence[Part],
    weights: np.ndarray,
    *,
    data: Mapping[str, tuple[Any, Any]],
    fixed: Mapping[str, Any],
    coords: Mapping[str, Any],
    recipe: Mapping[str, Any],
    theta_prior: Any = None,
    event_flags: Mapping[str, str] | None = None,
) -> Plan:
    """Join the parts of a prior with the data.

    Args:
        name: The model's name.
        likelihood: See `Plan`.
        parts: One for each component of the prior.
        weights: Their prior weights.
        data: The user's data, with dims.
        fixed: Other arrays that all components share. `latent` lists those that state priors.
        coords: Labels for the dims that have them.
        recipe: What `predict` needs to know, as JSON.
        theta_prior: The user's prior on θ, if any.
        event_flags: See `Plan`.
    """
    size, hyper = max(part.size for part in parts), parts[0].hyper
    each = [part.arrays(size, batched="stratum" in coords) for part in parts]
    arrays = {key: value for key, (_, value) in data.items()} | dict(fixed)
    arrays |= each[0] if len(parts) == 1 else _stacked(parts, each, weights)
    if hyper.scale.sd:
        arrays["scale_prior"] = hyper.scale
    if hyper.level is not None:
        arrays["level_prior"] = hyper.level
    arrays["format_version"] = [FORMAT_VERSION]
    arrays = {key: np.asarray(value, dtype=float, order="C") for key, value in arrays.items()}
    packed: dict[str, dict[str, np.ndarray]] = {"prior": {}, "whitening": {}}
    for key in [
        key for key in arrays if key in latent.PRIORS or key not in {*data, *fixed, "format_version"}
    ]:
        packed["whitening" if "whiten" in key else "prior"][key] = arrays.pop(key)
    dims = {key: named for key, (named, _) in data.items()}
    lengths = {dim: n for key, named in dims.items() for dim, n in zip(named, arrays[key].shape, strict=True)}
    described = {
        "model": name,
        "components": [{"process": part.process.to_dict(), "size": part.size} for part in parts],
        "digests": {key: digest(arrays[key]) for key in data},
    }
    coords = {**lengths, "term": size, **coords, "recipe": [json.dumps(described | dict(recipe))]}
    return Plan(
        likelihood=likelihood,
        arrays=arrays,
        packed=packed,
        dims=dims | {"format_version": ("recipe",)},
        coords=coords,
        theta_prior=theta_prior,
        event_flags=event_flags or {},
    )


def _stacked(parts: Sequence[Part], each: Sequence[dict], weights: np.ndarray) -> dict[str, np.ndarray]:
    """The components' arrays along a leading axis, and the table that picks among them."""
    arrays = {}
    for key in each[0]:
        shape = np.max([np.shape(own[key]) for own in each], axis=0).astype(int)
        padding = [[(0, n) for n in shape - np.shape(own[key])] for own in each]
        stack = [
            np.pad(own[key], pad, "edge") if pad else own[key] for own, pad in zip(each, padding, strict=True)
        ]
        arrays[latent.EACH + key] = np.array(stack)
    arrays[latent.EACH + "used"] = np.array(
        [np.arange(len(each[0]["coef_sd"])) < part.size for part in parts]
    )
    edges = np.append(0, np.cumsum(weights))
    evidence = np.array([part.evidence for part in parts])
    # The floor lets NUTS visit a component that Laplace's approximation underrates.
    share = softmax(evidence + np.log(weights)) + 1e-4
    arrays["whiten_pick"] = quantile_table(np.repeat(edges, 2)[1:-1], np.repeat(np.log(share / weights), 2))
    arrays["whiten_pick_mode"] = edges[share.argmax()] + weights[share.argmax()] / 2
    return arrays | {"component_edges": edges}


def row_labels(data: xr.Dataset) -> dict[str, np.ndarray]:
    """The rows' positions in the user's frame, unless they are 0, 1, 2 and so on."""
    rows = data["row"].values
    return {} if np.array_equal(rows, np.arange(len(rows))) else {"row": rows}
