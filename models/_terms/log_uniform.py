"""The log-uniform distribution, which PyMC lacks. It is the default prior of a period."""

from collections.abc import Sequence

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.logprob.abstract import _logprob

from bvmzoo.models.aliases import Tensor


class LogUniform(SymbolicRandomVariable):
    """The density 1/(x log(high/low)) between two positive ends."""

    default_output = 1
    _print_name = ("LogUniform", r"\operatorname{LogUniform}")

    @classmethod
    def dist(cls, low: Tensor, high: Tensor) -> Tensor:
        rng = pt.random.shared_rng(seed=None)
        inner, start, end = inputs = [rng.type(), low.type(), high.type()]
        next_rng, log = pt.random.uniform(pt.log(start), pt.log(end), rng=inner, return_next_rng=True)
        op = cls(inputs=inputs, outputs=[next_rng, pt.exp(log)], ndim_supp=0, name=cls.__name__)
        return op(rng, low, high)


@_logprob.register(LogUniform)
def _log_uniform_logp(
    op: LogUniform, values: Sequence[Tensor], rng: Tensor, low: Tensor, high: Tensor, **_: object
) -> Tensor:
    (value,) = values
    return pt.where((low <= value) & (value <= high), -pt.log(value * pt.log(high / low)), -np.inf)
