"""The law of a curve's values in a PyMC graph, under noise of any shape."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
import pytensor.tensor as pt
from numba.core.dispatcher import Dispatcher
from pytensor.gradient import grad_not_implemented
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import register_funcify_and_cache_key

from bvmzoo.models._graph import machine_code
from bvmzoo.models._periodic.noise import kalman
from bvmzoo.models._periodic.noise.shape import NoiseShape
from bvmzoo.models.aliases import Array, Tensor


class CurveMean(Protocol):
    """A curve's mean, as a NamedTuple of its parameters."""

    @property
    def t(self) -> Tensor: ...

    def at_rows(self) -> Tensor: ...

    def log_likelihood(self, value: Tensor, noise: Tensor, sd: Tensor, shape: NoiseShape) -> Tensor | None:
        """The sum over the rows from reduced data, or None if the data cannot be reduced."""


class CurveLaw(NamedTuple):
    """y = mean + noise × ε, where ε has the covariance that `shape` makes of the quoted errors `sd`.

    Under serial noise a row's density is that given all earlier points, so the rows add up to the joint density.
    """

    mean: CurveMean
    noise: Array
    sd: Array
    shape: NoiseShape
    is_serial: bool

    def _in_time_order(self) -> tuple[Tensor, Tensor]:
        """That order, and in it the serial process's correlation with the point before."""
        order = pt.argsort(self.mean.t, kind="stable")
        decay = pt.exp(-pt.diff(self.mean.t[order]) / self.shape.serial_time)
        return order, pt.concatenate([[0.0], decay])

    def draw(self, rng: Tensor) -> tuple[Tensor, Tensor]:
        mean = self.mean.at_rows()
        if self.is_serial:
            order, decay = self._in_time_order()
            rng, shocks = pt.random.normal(0.0, pt.sqrt(1 - decay**2), rng=rng, return_next_rng=True)
            mean += self.noise * self.shape.serial_sd * _recurrence(decay, shocks)[pt.argsort(order)]
        sd = self.noise * pt.sqrt(self.shape.nugget(self.sd))
        return pt.random.normal(mean, sd, rng=rng, return_next_rng=True)

    def rows(self, value: Tensor) -> Tensor:
        error, variance = value - self.mean.at_rows(), self.shape.nugget(self.sd)
        if self.is_serial:
            error, variance = self._given_earlier(error, variance)
        return -0.5 * (error**2 / (self.noise**2 * variance) + pt.log(2 * np.pi * variance)) - pt.log(
            self.noise
        )

    def _given_earlier(self, residual: Tensor, nugget: Tensor) -> tuple[Tensor, Tensor]:
        """Each residual's error of prediction from the earlier ones, and its variance."""
        order, decay = self._in_time_order()
        residual, nugget = residual[order], nugget[order]
        stationary = self.shape.serial_sd**2
        predicted = stationary * _predicted_variances(decay, nugget / stationary)
        gain = predicted / (predicted + nugget)
        filtered = _recurrence(decay * (1 - gain), gain * residual)
        back = pt.argsort(order)
        return (residual - decay * pt.roll(filtered, 1))[back], (predicted + nugget)[back]

    def total(self, value: Tensor) -> Tensor | None:
        return self.mean.log_likelihood(value, self.noise, self.sd, self.shape)


class _Recursion(Op):
    """A kernel that goes along two vectors and gives a third."""

    __props__ = ("kernel",)
    gufunc_signature = "(n),(n)->(n)"

    def __init__(self, kernel: Dispatcher) -> None:
        self.kernel = kernel

    def make_node(self, first: Tensor, second: Tensor) -> Apply:
        return Apply(self, [pt.as_tensor(first), pt.as_tensor(second)], [pt.dvector()])

    def perform(self, node: Apply, inputs: Sequence[np.ndarray], outputs: Sequence[list]) -> None:
        outputs[0][0] = self.kernel(*inputs)

    def infer_shape(self, *args: Sequence[tuple]) -> list:
        return [args[-1][1]]


class _LinearRecursion(_Recursion):
    """`kalman.recurrence`, whose transpose is the same recurrence run backwards."""

    def pullback(
        self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], cotangents: Sequence[Tensor]
    ) -> list:
        factors = inputs[0]
        backwards = self(pt.roll(factors[::-1], 1), cotangents[0][::-1])
        return [grad_not_implemented(self, 0, factors), backwards[::-1]]


@register_funcify_and_cache_key(_Recursion)
def _recursion_for_numba(op: _Recursion, node: Apply, **_: object) -> tuple[Dispatcher, str]:
    return op.kernel, machine_code.key(op.kernel.py_func)


_recurrence = _LinearRecursion(kalman.recurrence)
_predicted_variances = _Recursion(kalman.predicted_variances)
