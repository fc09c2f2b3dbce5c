"""What the PyMC distributions share: each is a scale times a linear map of standard noise."""

import math
from collections.abc import Callable, Sequence

import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.distributions.shape_utils import convert_shape, implicit_size_from_params, rv_size_is_none
from pymc.pytensorf import normalize_rng_param
from pytensor.compile import Mode, SharedVariable
from pytensor.graph.basic import Variable
from pytensor.graph.utils import MissingInputError
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.utils import normalize_size_param

from bvmzoo.priors import _checks

type Parameter = ArrayLike | TensorVariable
type Shape = int | Sequence[int | Variable] | Variable | None


class LinearRV(SymbolicRandomVariable):
    """x = scale · colour(z, root), where z is independent noise, of the length of root's last axis."""

    colour: Callable[[TensorVariable, TensorVariable], TensorVariable]

    @staticmethod
    def noise(shape: Shape, rng: Variable, *parameters: TensorVariable) -> tuple[Variable, TensorVariable]:
        """The next random state, and z."""
        return pt.random.normal(size=shape, rng=rng, return_next_rng=True)

    @classmethod
    def rv_op(
        cls, *parameters: TensorVariable, size: Shape = None, rng: Variable | None = None
    ) -> TensorVariable:
        """Takes the root, the scale, and any parameters of the noise."""
        inputs = [normalize_rng_param(rng), normalize_size_param(size), *map(pt.as_tensor, parameters)]
        # The inner graph has inputs of its own, because one outer variable may stand in two places.
        rng, size, root, scale, *others = inner = [variable.type() for variable in inputs]
        batch: TensorVariable = size
        if rv_size_is_none(size):
            batch = implicit_size_from_params(root, scale, *others, ndims_params=cls.ndims_params)
        next_rng, noise = cls.noise((*batch, root.shape[-1]), rng, *others)
        return cls(inputs=inner, outputs=[next_rng, scale[..., None] * cls.colour(noise, root)])(*inputs)


def scaled_logp(of_noise: TensorVariable, log_sd: TensorVariable, scale: TensorVariable) -> TensorVariable:
    """The log density of a vector, from those of its noise's entries and the log diagonal of its map."""
    return check_parameters(pt.sum(of_noise - log_sd, axis=-1), scale > 0, msg="scale > 0")


def normal_logp(noise: TensorVariable, log_sd: TensorVariable, scale: TensorVariable) -> TensorVariable:
    """`scaled_logp` for this standard normal noise."""
    return scaled_logp(-0.5 * (noise**2 + math.log(2 * math.pi)), log_sd, scale)


def positive_tensor(name: str, value: Parameter) -> TensorVariable:
    """A parameter as a tensor. Numbers are checked at once."""
    if isinstance(value, Variable):
        return value
    array = _checks.finite(name, value)
    _checks.positives(name, array.ravel())
    return pt.as_tensor(array)


def check_length(root: TensorVariable, axis: int, shape: Shape) -> None:
    """Refuse a `shape` (from `shape`, `dims` or `observed`) whose last entry is not root's length on `axis`.

    PyMC itself drops that entry. A length that has no value yet cannot be compared, and passes.
    """
    if shape is None:
        return
    if len(lengths := convert_shape(shape)) == 0:
        raise ValueError("The variable is a vector, so its shape cannot be ().")
    asked, own = _current(lengths[-1]), root.type.shape[axis] or _current(root.shape[axis])
    if None not in (asked, own) and asked != own:
        raise ValueError(f"The last entry of shape, dims or observed must have length {own}, not {asked}.")


def _current(length: int | Variable) -> int | None:
    if not isinstance(length, Variable):
        return int(length)
    if isinstance(length, SharedVariable):
        return int(length.get_value())
    try:
        return int(length.eval(mode=Mode(linker="py", optimizer=None)))
    except MissingInputError:
        return None
