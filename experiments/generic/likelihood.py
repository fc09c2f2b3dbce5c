"""A PyMC model's log-likelihood and θ, as functions of one vector of unconstrained coordinates."""

import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.utils import replace_rvs_by_values
from pytensor.graph import Variable, ancestors, graph_replace, rewrite_graph

from bvmzoo.experiments.generic.clusters import Observed
from bvmzoo.experiments.generic.functions import function_of
from bvmzoo.experiments.sampling.program import collecting_seldom, like
from bvmzoo.models import checks, graphs

MAX_PARAMETERS = 3_000
_BEFORE_GRADIENT = ("lower_xtensor", "canonicalize", "stabilize")
_CALLS_PER_PARAMETER = 30
_SECONDS_TO_COMPILE = 10.0

type Values = Mapping[str, np.ndarray]


class Evaluation(NamedTuple):
    """A vector of values, and the gradient of a weighted sum of them."""

    values: np.ndarray
    gradient: np.ndarray


class Coordinates:
    """The map between a model's free variables and one vector, in which the largest variable comes first.

    Among variables of one size, those with no transform come first. So in σ × z it is z that moves, and σ that is held.

    Attributes:
        places: Where each variable lies in the vector.
        inputs: A symbolic array of coordinates for each variable.
        values: Each free variable in terms of those.
    """

    def __init__(self, model: pm.Model, example: Values) -> None:
        transforms = {rv: graphs.own_transform(model, rv) for rv in model.free_RVs}
        natural = {rv: rv.type() for rv in model.free_RVs}
        given = [_plain_input(variable) for variable in natural.values()]
        forward = [
            natural[rv] if transform is None else transform.forward(natural[rv], *rv.owner.inputs)
            for rv, transform in transforms.items()
        ]
        forward = replace_rvs_by_values(forward, rvs_to_values=natural)
        types = [
            variable if transforms[rv] is None else model.rvs_to_values[rv]
            for rv, variable in natural.items()
        ]
        forward = graph_replace(
            forward,
            {old: like(old, new) for old, new in zip(natural.values(), given, strict=True)},
            strict=False,
        )
        self._names = [rv.name for rv in model.free_RVs]
        self._forward = function_of(given, list(map(_tensor, forward)))
        arrays = self._arrays(example)
        self._order = sorted(
            range(len(arrays)), key=lambda at: (-arrays[at].size, transforms[model.free_RVs[at]] is not None)
        )
        self._shapes = [arrays[at].shape for at in self._order]
        ends = np.cumsum([arrays[at].size for at in self._order])
        checks.at_most(int(ends[-1]), MAX_PARAMETERS, "parameters (jackknife_gaussian takes any number)")
        self.places = [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]

        inputs = [_plain_input(variable) for variable in types]
        self.inputs = [inputs[at] for at in self._order]
        unconstrained = dict(zip(model.free_RVs, map(like, types, inputs, strict=True), strict=True))
        backward = replace_rvs_by_values(
            model.free_RVs, rvs_to_values=unconstrained, rvs_to_transforms=transforms
        )
        self.values = dict(zip(model.free_RVs, backward, strict=True))

    def _arrays(self, values: Values) -> list[np.ndarray]:
        with np.errstate(all="ignore"):
            return self._forward(*(np.array(values[name], dtype=float) for name in self._names))

    def of(self, values: Values) -> np.ndarray:
        """The vector for some values of the free variables."""
        arrays = self._arrays(values)
        return np.concatenate([arrays[at].ravel() for at in self._order])

    def split(self, point: np.ndarray) -> list[np.ndarray]:
        """The values of `inputs`."""
        return [point[place].reshape(shape) for place, shape in zip(self.places, self._shapes, strict=True)]


class Differentiable:
    """Some arrays as functions of the coordinates. They are laid end to end.

    Attributes:
        shapes: Each array's shape.
        size: Their entries in all.
    """

    def __init__(self, outputs: Sequence[Variable], coordinates: Coordinates, example: np.ndarray) -> None:
        self._coordinates = coordinates
        arrays = [rewrite_graph(_tensor(output), include=_BEFORE_GRADIENT) for output in outputs]
        with np.errstate(all="ignore"):
            found = function_of(coordinates.inputs, arrays)(*coordinates.split(example))
        self.shapes = [array.shape for array in found]
        self.size = sum(array.size for array in found)

        weights = pt.dvector()
        values = pt.concatenate([array.ravel() for array in arrays])
        gradients = pt.grad((weights * values).sum(), coordinates.inputs, disconnected_inputs="ignore")
        self._inputs = [weights, *coordinates.inputs]
        self._outputs = [values, pt.concatenate([gradient.ravel() for gradient in gradients])]
        self._function = function_of(self._inputs, self._outputs)

    def __call__(self, point: np.ndarray, weights: np.ndarray | None = None) -> Evaluation:
        """The weights are by default all 1."""
        weights = np.ones(self.size) if weights is None else weights
        with np.errstate(all="ignore"):
            return Evaluation(*self._function(weights, *self._coordinates.split(point)))

    def jacobian(self, point: np.ndarray) -> np.ndarray:
        return np.array([self(point, weights).gradient for weights in np.eye(self.size)])

    def compile_if_slow(self, point: np.ndarray) -> None:
        """Turn to machine code if NumPy would take longer over all the calls than compiling does."""
        began = time.process_time()
        self(point)
        if (time.process_time() - began) * _CALLS_PER_PARAMETER * len(point) > _SECONDS_TO_COMPILE:
            with collecting_seldom():
                self._function = function_of(self._inputs, self._outputs, as_machine_code=True)
                self(point)


class Problem(NamedTuple):
    """A model without its priors.

    Attributes:
        coordinates: Its free variables as one vector.
        rows: The log-likelihood of each observation.
        theta: θ's components.
        observed: The variables to which the observations belong.
        needed: The names of the free variables on which the likelihood depends.
    """

    coordinates: Coordinates
    rows: Differentiable
    theta: Differentiable
    observed: list[Observed]
    needed: set[str]

    @classmethod
    @graphs.double_precision()
    def of(
        cls, model: pm.Model, example: Values, *, names: Sequence[str], potentials: Sequence[str]
    ) -> Problem:
        """`example` holds values of the free variables, `names` are θ's, and `potentials` count as likelihood."""
        natural = {rv: rv.type() for rv in model.free_RVs}
        known = natural | {rv: model.rvs_to_values[rv] for rv in model.observed_RVs}
        rows = graphs.row_log_likelihoods(model, natural) if model.observed_RVs else []
        rows += replace_rvs_by_values([model[name] for name in potentials], rvs_to_values=known)
        theta = replace_rvs_by_values(
            [graphs.uncalibrated(model, name) for name in names], rvs_to_values=known
        )
        used = set(ancestors(rows))

        coordinates = Coordinates(model, example)
        point = coordinates.of(example)
        substitutes = {natural[rv]: value for rv, value in coordinates.values.items()}
        row_function = Differentiable(graph_replace(rows, substitutes, strict=False), coordinates, point)
        terms = [*(rv.name for rv in model.observed_RVs), *potentials]
        return cls(
            coordinates=coordinates,
            rows=row_function,
            theta=Differentiable(graph_replace(theta, substitutes, strict=False), coordinates, point),
            observed=[
                Observed(name, shape, _row_dims(model, name, ndim=len(shape)))
                for name, shape in zip(terms, row_function.shapes, strict=True)
            ],
            needed={rv.name for rv in model.free_RVs if natural[rv] in used},
        )


def _row_dims(model: pm.Model, name: str, *, ndim: int) -> tuple[str, ...] | None:
    dims = tuple(model.named_vars_to_dims.get(name, ()))[:ndim]
    return dims if dims and all(dims) else None


def _plain_input(variable: Variable) -> Variable:
    return pt.tensor(dtype="float64", shape=variable.type.shape)


def _tensor(variable: Variable) -> Variable:
    return pt.as_tensor(variable, allow_xtensor_conversion=True).astype("float64")
