"""PyMC distributions of the coefficients of an expansion."""

from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import Continuous
from pytensor.graph.basic import Variable
from pytensor.tensor import TensorVariable

from bvmzoo.priors import _checks
from bvmzoo.priors._bases import trigonometric
from bvmzoo.priors._checks import Array
from bvmzoo.priors._distribution import (
    LinearGaussianRV,
    Parameter,
    check_length,
    normal_logp,
    positive_tensor,
)


class CoefficientsRV(LinearGaussianRV):
    name = "coefficients"
    extended_signature = "[rng],[size],(k),()->[rng],(k)"
    _print_name = ("Coefficients", "\\operatorname{Coefficients}")

    @staticmethod
    def colour(noise: TensorVariable, sd: TensorVariable) -> TensorVariable:
        return noise * sd


class Coefficients(Continuous):
    """cₖ ~ N(0, (scale · sdₖ)²), independent, as one random vector.

    Args:
        sd: Positive standard deviations along the last axis. They may be symbolic, and of unknown length.
        scale: A positive factor. It may be symbolic, and its axes are batch axes.
    """

    rv_type = CoefficientsRV
    rv_op = CoefficientsRV.rv_op

    @classmethod
    def dist(cls, sd: Parameter, scale: Parameter = 1, **kwargs: Any) -> TensorVariable:
        sd = positive_tensor("sd", sd)
        if sd.ndim == 0:
            raise ValueError("sd must be a vector, with one entry for each coefficient.")
        check_length(sd, -1, kwargs.get("shape"))
        return super().dist([sd, positive_tensor("scale", scale)], **kwargs)

    def support_point(
        rv: TensorVariable, size: TensorVariable, sd: TensorVariable, scale: TensorVariable
    ) -> TensorVariable:
        return pt.zeros_like(rv)

    def logp(value: TensorVariable, sd: TensorVariable, scale: TensorVariable) -> TensorVariable:
        spread = scale[..., None] * sd
        return normal_logp(value / spread, pt.log(spread), scale)


class TruncatedSeries(Coefficients):
    """cₖ ~ N(0, (scale · σₖ)²): the coefficients of `SeriesProcess(alpha, basis, n_terms, scale)`.

    Args:
        alpha: The regularity α. It may be symbolic, and its axes are batch axes.
        n_terms: The number of coefficients.
        basis: "cosine", "fourier" or "trigonometric".
        scale: A positive factor. It may be symbolic, and its axes are batch axes.
    """

    rv_op = CoefficientsRV.rv_op

    @classmethod
    def dist(  # type: ignore[override]
        cls, alpha: Parameter, n_terms: int, basis: str = "fourier", scale: Parameter = 1, **kwargs: Any
    ) -> TensorVariable:
        n_terms = _checks.integer("n_terms", n_terms, 1, trigonometric.MAX_TERMS)
        if isinstance(alpha, Variable):
            alpha = check_parameters(alpha, alpha > 0, msg="alpha > 0")
        else:
            alpha = _checks.finite("alpha", alpha)
            for value in alpha.flat:
                _checks.positive("alpha", float(value), _checks.MAX_ALPHA)
        return super().dist(trigonometric.sd(basis, n_terms, alpha[..., None]), scale, **kwargs)


def add_function(
    name: str, design: Array, sd: Array, scale: Parameter, centered: bool, dims: str | None
) -> TensorVariable:
    """Add design · coefficients to the current model, as `prior` of a process describes."""
    if (scale := positive_tensor("scale", scale)).ndim:
        raise ValueError("scale must be one number or a scalar variable.")
    model = pm.modelcontext(None)
    term = f"{model.name_for(name)}_term"
    model.add_coord(term, range(sd.size))
    if centered:
        coefficients = Coefficients(f"{name}_coef", sd, scale, dims=term)
    else:
        noise = pm.Normal(f"{name}_noise", dims=term)
        coefficients = pm.Deterministic(f"{name}_coef", scale * sd * noise, dims=term)
    return pm.Deterministic(name, pt.dot(design, coefficients), dims=dims)
