"""A model as plain arrays. A factory goes from data to a plan, and from the plan to a PyMC graph."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
import pymc as pm
from pytensor.tensor import TensorType

from bvmzoo.models._approx.approximation import Approximation
from bvmzoo.models._graph import precision, trees
from bvmzoo.models._graph.packing import pack, packable, unpack
from bvmzoo.models._graph.reduction import Watched, set_values
from bvmzoo.models._graph.trees import Stored
from bvmzoo.models._graph.variables import MixedParameters, Parameters, Variables
from bvmzoo.models._results.description import COORDINATE
from bvmzoo.models.aliases import Array, Tensor

_PACKED = "packed"


class Observation(Protocol):
    """The data of a family, as a NamedTuple of arrays that become tensors when the model is built."""

    def add(self, variables: Variables) -> None:
        """Add the observed variables to the current model."""


class Arrays(NamedTuple):
    """Every number that a model's graph holds.

    Attributes:
        parameters: The free variables' priors and whitening.
        observation: The family's data.
        extras: What only prediction reads.
        power: The power of the likelihood, if it is tempered.
    """

    parameters: Parameters | MixedParameters
    observation: Observation
    extras: tuple[Stored, ...]
    power: Array | None


@dataclass(frozen=True)
class Plan:
    """A model's data, priors and whitening, from which its PyMC graph is built.

    A study builds one graph, and loads the plan of each later data set into it.

    Attributes:
        arrays: The numbers. Those marked `Stored` get a container each, and the rest share one.
        coords: The labels of each dim, or its length.
        approximation: Where the posterior lies, under the likeliest process if the prior is a mixture.
        theta_prior: The user's prior on θ, if any.
    """

    arrays: Arrays
    coords: Mapping[str, Sequence[Hashable] | np.ndarray | int]
    approximation: Approximation
    theta_prior: Tensor | None

    @cached_property
    def _leaves(self) -> list[Array]:
        return [leaf if isinstance(leaf, Stored) else packable(leaf) for leaf in trees.leaves(self.arrays)]

    @property
    def _stored(self) -> dict[str, Stored]:
        return {leaf.name: leaf for leaf in self._leaves if isinstance(leaf, Stored)}

    @property
    def _packed(self) -> list[np.ndarray]:
        return [leaf for leaf in self._leaves if not isinstance(leaf, Stored)]

    @property
    def structure(self) -> Hashable | None:
        """Equal for plans whose graphs are the same. None if the graph holds a user's distribution."""
        if self.theta_prior is not None:
            return None
        kinds = [(x.name, x.dims) if isinstance(x, Stored) else x.ndim for x in self._leaves]
        return trees.skeleton(self.arrays), tuple(kinds), tuple(self.coords)

    @property
    def dims(self) -> dict[str, tuple[str, ...]]:
        """The dims of each container that has any."""
        return {name: stored.dims for name, stored in self._stored.items() if stored.dims}

    @property
    def labels(self) -> dict[str, Sequence[Hashable] | np.ndarray]:
        """The labels of each dim that has any."""
        return {dim: labels for dim, labels in self.coords.items() if not isinstance(labels, int)}

    @property
    def constants(self) -> dict[str, np.ndarray]:
        """The containers that prediction needs, without the data's rows."""
        return {name: x.values for name, x in self._stored.items() if x.dims in ((), (COORDINATE,))}

    def containers(self) -> dict[str, np.ndarray]:
        """The value of each of the model's data containers."""
        stored = {name: np.asarray(x.values, order="C") for name, x in self._stored.items()}
        return stored | {_PACKED: pack(self._packed)}

    def build(self) -> pm.Model:
        """A fresh PyMC model."""
        with precision.double(), pm.Model() as model:
            for dim, labels in self.coords.items():
                model.add_coord(dim, **{"length" if isinstance(labels, int) else "values": labels})
            for name, array in self.containers().items():
                kind = TensorType(array.dtype.name, shape=(None,) * array.ndim)
                container = Watched(name=name, type=kind, value=array.copy(), strict=False)
                model.register_data_var(container, dims=self.dims.get(name))
            unpacked = iter(unpack(model[_PACKED], self._packed))
            tensors = [model[x.name] if isinstance(x, Stored) else next(unpacked) for x in self._leaves]
            arrays: Arrays = trees.filled(trees.skeleton(self.arrays), tensors)
            variables = arrays.parameters.add(self.theta_prior)
            arrays.observation.add(variables._replace(power=arrays.power))
        return model

    def load_into(self, model: pm.Model) -> None:
        """Give these arrays to a model that a plan of the same `structure` built. Its `coords` keep the old labels."""
        set_values({model[name]: array for name, array in self.containers().items()})
        for dim, labels in self.coords.items():
            model.dim_lengths[dim].set_value(labels if isinstance(labels, int) else len(labels))
