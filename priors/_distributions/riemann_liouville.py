"""The PyMC distribution of the RL-type process at given points."""

from typing import Any, Literal

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike, NDArray
from pymc.distributions.distribution import Continuous
from pymc.distributions.transforms import _default_transform
from pymc.logprob.transform_value import TransformedValue
from pymc.logprob.transforms import Transform
from pytensor.compile.builders import OpFromGraph
from pytensor.tensor import TensorVariable

from bvmzoo.priors import _checks
from bvmzoo.priors._checks import Array
from bvmzoo.priors._distributions.linear import (
    LinearRV,
    Parameter,
    check_length,
    normal_logp,
    positive_tensor,
)
from bvmzoo.priors.mixture import Mixture
from bvmzoo.priors.rl import RLProcess


class RiemannLiouvilleRV(LinearRV):
    """Its factor is the Cholesky factor in time order, with its rows put in the order of the points."""

    name = "riemann_liouville"
    extended_signature = "[rng],[size],(m,k),()->[rng],(m)"
    _print_name = ("RiemannLiouville", "\\operatorname{RiemannLiouville}")

    @staticmethod
    def colour(noise: TensorVariable, factor: TensorVariable) -> TensorVariable:
        return pt.dot(noise, factor.T)


class RiemannLiouville(Continuous):
    """(X(t₁), ..., X(tₘ)) for X = `RLProcess(alpha, scale, degree)`, with no jitter.

    Samplers move the standard normal noise behind X, which suits data that say little about each point. Pass
    `default_transform=None` to move the values themselves, or use `RLProcess.prior` for many points.

    Args:
        alpha: The regularity α, a number. With "learn", α has its uniform prior and is integrated out. Samplers
            then move the values themselves, which suits only data that pin down every point.
        t: At most 1,000 fixed points of [0, 1], in any order. Repeated points draw equal values, and then
            there is no density.
        scale: A positive factor. It may be symbolic, and its axes are batch axes.
        degree: The degree of the polynomial part, as in `RLProcess`.
    """

    rv_type = RiemannLiouvilleRV
    rv_op = RiemannLiouvilleRV.rv_op

    def __new__(cls, name: str, alpha: float | Literal["learn"], *args: Any, **kwargs: Any) -> TensorVariable:
        if RLProcess(alpha).learns_alpha:
            kwargs.setdefault("default_transform", None)  # Each α would need a whitening of its own.
        return super().__new__(cls, name, alpha, *args, **kwargs)

    @classmethod
    def dist(
        cls,
        alpha: float | Literal["learn"],
        t: ArrayLike,
        scale: Parameter = 1,
        degree: int | None = None,
        **kwargs: Any,
    ) -> TensorVariable:
        process = RLProcess(alpha, degree=degree)
        if process.learns_alpha:
            nodes = Mixture.over_regularity(process)
            components = [cls.dist(alpha, t, scale, degree, **kwargs) for alpha in nodes.alphas]
            return pm.Mixture.dist(nodes.weights, components, **kwargs)
        points, index = np.unique(_checks.unit_interval(_checks.vector("t", t)), return_inverse=True)
        _checks.integer("The number of distinct points", points.size, 1, _checks.MAX_POINTS)
        root = pt.as_tensor(process._factor(points)[index])
        check_length(root, 0, kwargs.get("shape"))
        return super().dist([root, positive_tensor("scale", scale)], **kwargs)

    def support_point(
        rv: TensorVariable, size: TensorVariable, factor: TensorVariable, scale: TensorVariable
    ) -> TensorVariable:
        return pt.zeros_like(rv)

    def logp(value: TensorVariable, factor: TensorVariable, scale: TensorVariable) -> TensorVariable:
        log_sd = _log_sd(factor, scale)
        noise = _sampled_noise(value)
        return normal_logp(_whiten(value, factor, scale) if noise is None else noise, log_sd, scale)


class _Coloured(OpFromGraph):
    """Marks values made from the sampler's noise, its first input."""


class _Whitening(Transform):
    """x = scale · L z, with z as the sampler's variable."""

    name = "whitened"
    ndim_supp = 1

    def forward(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        return _whiten(value, *inputs[-2:])

    def backward(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        outer = [pt.as_tensor(value), *inputs[-2:]]
        noise, factor, scale = inner = [variable.type() for variable in outer]
        values = pt.specify_shape(
            scale[..., None] * RiemannLiouvilleRV.colour(noise, factor), noise.type.shape
        )
        return _Coloured(inner, [values], inline=True)(*outer)

    def log_jac_det(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        return pt.sum(_log_sd(*inputs[-2:]), axis=-1) + pt.zeros(value.shape[:-1])


@_default_transform.register(RiemannLiouvilleRV)
def _whitening(op: RiemannLiouvilleRV, rv: TensorVariable) -> Transform:
    return _Whitening()


def _sampled_noise(value: TensorVariable) -> TensorVariable | None:
    """The noise that `_Whitening` made the value from, if it did. Solving for it can lose every digit."""
    if value.owner and isinstance(value.owner.op, TransformedValue):
        source = value.owner.inputs[0].owner
        if source and isinstance(source.op, _Coloured):
            return source.inputs[0]
    return None


def _triangle(factor: TensorVariable) -> tuple[NDArray[np.intp], Array]:
    """The order that makes the factor's rows triangular, and that triangle. It must be invertible."""
    rows, columns = factor.data.shape
    if rows != columns:
        raise ValueError(
            f"RiemannLiouville has no density, because t repeats {rows - columns} of its points. Pass the "
            "distinct points, from `numpy.unique(t, return_inverse=True)`, and index the variable."
        )
    order = np.argsort(np.max((factor.data != 0) * np.arange(1, columns + 1), axis=1))
    if not np.diag(triangle := factor.data[order]).all():
        raise ValueError("RiemannLiouville has no density where it cannot vary, as at t = 0 with degree=-1.")
    return order, triangle


def _log_sd(factor: TensorVariable, scale: TensorVariable) -> TensorVariable:
    return np.log(np.diag(_triangle(factor)[1])) + pt.log(scale)[..., None]


def _whiten(value: TensorVariable, factor: TensorVariable, scale: TensorVariable) -> TensorVariable:
    order, triangle = _triangle(factor)
    value = pt.specify_shape(value, (*[None] * (value.ndim - 1), order.size))
    return pt.linalg.solve_triangular(triangle, value[..., order], lower=True, b_ndim=1) / scale[..., None]
