"""What a sampler may know about a PyMC model that was built from a `Plan`."""

import numpy as np
import pymc as pm
from pymc.logprob.basic import conditional_logp
from pymc.logprob.transforms import Transform
from pytensor.graph import ancestors
from pytensor.scalar import Cast
from pytensor.tensor import TensorVariable

from bvmzoo.models._graph.observed import rows_alone
from bvmzoo.models._graph.precision import double as double_precision
from bvmzoo.models._graph.reduction import current, digest
from bvmzoo.models._graph.variables import UNCALIBRATED
from bvmzoo.models._graph.whitened import Whitened
from bvmzoo.models._results.description import COORDINATE, Description

__all__ = [
    "changed_data",
    "clusters",
    "double_precision",
    "frequencies",
    "is_whitened",
    "own_transform",
    "row_log_likelihoods",
    "uncalibrated",
    "whitened_shapes",
]


def _digests(model: pm.Model) -> dict[str, str]:
    return Description.from_json(model.coords[COORDINATE][0]).digests if COORDINATE in model.coords else {}


def is_whitened(model: pm.Model) -> bool:
    """Whether the posterior is still the one that was whitened, so that it is near N(0, I) to a sampler."""
    free = all(
        isinstance(rv.owner.op, Whitened) and model.rvs_to_transforms[rv] is rv.owner.op.transform
        for rv in model.free_RVs
    )
    observed = all(f"{rv.name}_data" in _digests(model) for rv in model.observed_RVs)
    has_initial_values = any(value is not None for value in model.rvs_to_initial_values.values())
    return free and observed and not model.potentials and not has_initial_values


def whitened_shapes(model: pm.Model) -> list[tuple[int, ...]]:
    """The shape of each free variable as the sampler sees it, for a model that `is_whitened`."""
    shapes = []
    for rv in model.free_RVs:
        dims = model.named_vars_to_dims.get(rv.name, ())
        lengths = tuple(int(model.dim_lengths[dim].get_value()) for dim in dims)
        shapes.append(rv.owner.op.value_shape or lengths)
    return shapes


def row_log_likelihoods(
    model: pm.Model, values: dict[TensorVariable, TensorVariable]
) -> list[TensorVariable]:
    """Each observed variable's log density for each row, given a value for each free variable."""
    observed = {rv: model.rvs_to_values[rv] for rv in model.observed_RVs}
    densities = conditional_logp(values | observed)
    return [rows_alone(densities[value]) for value in observed.values()]


def clusters(model: pm.Model) -> np.ndarray | None:
    """The position of each row's cluster along the dim `cluster`, if a factory's data have clusters."""
    return (
        current(model["cluster_index"]) if _digests(model) and "cluster_index" in model.named_vars else None
    )


def frequencies(model: pm.Model) -> np.ndarray | None:
    """How many equal rows each row stands for, if a factory's data have frequency weights."""
    if COORDINATE not in model.coords or "weight" not in model.named_vars:
        return None
    return Description.from_json(model.coords[COORDINATE][0]).frequencies(current(model["weight"]))


def own_transform(model: pm.Model, rv: TensorVariable) -> Transform | None:
    """A free variable's transform, unless that is a factory's whitening, which serves the sampler alone."""
    return None if isinstance(rv.owner.op, Whitened) else model.rvs_to_transforms[rv]


def uncalibrated(model: pm.Model, name: str) -> TensorVariable:
    """A named variable. For the θ of a calibrated model, the one that the plain likelihood has."""
    if name != "theta":
        return model[name]
    marked = (x for x in ancestors([model[name], *model.observed_RVs]) if x.name == UNCALIBRATED)
    return next(marked, model[name])


def _uncast(value: TensorVariable) -> TensorVariable:
    """PyMC casts the container of a discrete observed variable."""
    while value.owner is not None and isinstance(getattr(value.owner.op, "scalar_op", None), Cast):
        value = value.owner.inputs[0]
    return value


def changed_data(model: pm.Model) -> list[str]:
    """The names of the data that differ from those that the model was built for."""
    digests = _digests(model)
    held = {name: model.named_vars.get(name) for name in digests}
    for rv in model.observed_RVs:
        if f"{rv.name}_data" in digests:
            held[f"{rv.name}_data"] = _uncast(model.rvs_to_values[rv])
    values = {name: current(variable) for name, variable in held.items()}
    return [name for name, value in values.items() if value is None or digest(value) != digests[name]]
