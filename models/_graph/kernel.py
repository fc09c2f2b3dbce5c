"""Numba kernels as PyTensor Ops."""

from collections.abc import Sequence

import numpy as np
import pytensor.tensor as pt
from numba.core.dispatcher import Dispatcher
from pytensor.gradient import grad_not_implemented
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import register_funcify_and_cache_key

from bvmzoo.models._graph import machine_code, trees
from bvmzoo.models.aliases import Tensor


def fused(kernel: Dispatcher, parameters: Sequence[Tensor], data: object) -> Tensor | None:
    """The kernel's log-likelihood, given its parameters and a record of its data. None if there are no data."""
    return None if data is None else Fused(kernel, len(parameters))(*parameters, *trees.leaves(data))


class Fused(Op):
    """A Numba kernel that returns a log-likelihood and its gradients in one pass.

    The kernel takes `n_parameters` differentiable arrays and then any data. It returns the value as a
    0-d array, and one gradient for each parameter.
    """

    __props__ = ("kernel", "n_parameters")
    default_output = 0

    def __init__(self, kernel: Dispatcher, n_parameters: int) -> None:
        self.kernel, self.n_parameters = kernel, n_parameters

    def __str__(self) -> str:
        return f"Fused{{{self.kernel.__name__}}}"

    def make_node(self, *inputs: Tensor) -> Apply:
        tensors = [pt.as_tensor(value) for value in inputs]
        gradients = [pt.tensor(dtype="float64", shape=x.type.shape) for x in tensors[: self.n_parameters]]
        return Apply(self, tensors, [pt.dscalar(), *gradients])

    def perform(self, node: Apply, inputs: Sequence[np.ndarray], outputs: Sequence[list]) -> None:
        for storage, value in zip(outputs, self.kernel(*inputs), strict=True):
            storage[0] = value

    def infer_shape(self, *args: Sequence[tuple]) -> list:
        return [(), *args[-1][: self.n_parameters]]

    def pullback(
        self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], cotangents: Sequence[Tensor]
    ) -> list:
        if any(isinstance(cotangent.type, pt.TensorType) for cotangent in cotangents[1:]):
            raise NotImplementedError(f"{self} has no second derivatives.")
        # An index, such as a mixture's component, is constant wherever it has a gradient.
        data = [
            x.zeros_like(dtype="float64") if x.dtype.startswith("int") else grad_not_implemented(self, i, x)
            for i, x in enumerate(inputs)
        ][self.n_parameters :]
        return [cotangents[0] * gradient for gradient in outputs[1:]] + data


@register_funcify_and_cache_key(Fused)
def _fused_for_numba(op: Fused, node: Apply, **_: object) -> tuple[Dispatcher, str]:
    return op.kernel, machine_code.key(op.kernel.py_func)
