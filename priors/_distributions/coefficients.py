"""PyMC distributions of the coefficients of an expansion."""

import math
from typing import Any

import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import Continuous
from pytensor.graph.basic import Variable
from pytensor.tensor import TensorVariable

from bvmzoo.priors import _checks
from bvmzoo.priors._bases import trigonometric
from bvmzoo.priors._distributions.linear import (
    LinearRV,
    Parameter,
    Shape,
    check_length,
    normal_logp,
    positive_tensor,
    scaled_logp,
)
from bvmzoo.priors._laws import Law


class CoefficientsRV(LinearRV):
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
        return super().dist(_checked(sd, scale, shape=kwargs.get("shape")), **kwargs)

    def support_point(rv: TensorVariable, *parameters: TensorVariable) -> TensorVariable:
        """It serves the heavy-tailed laws too, whose random variables subclass this one's."""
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
        n_terms = _checks.integer("n_terms", n_terms, 1, _checks.MAX_TERMS)
        if isinstance(alpha, Variable):
            alpha = check_parameters(alpha, alpha > 0, msg="alpha > 0")
        else:
            alpha = _checks.finite("alpha", alpha)
            for value in alpha.flat:
                _checks.positive("alpha", float(value), _checks.MAX_ALPHA)
        return super().dist(trigonometric.sd(basis, n_terms, alpha[..., None]), scale, **kwargs)


class LaplaceCoefficientsRV(CoefficientsRV):
    name = "laplace_coefficients"
    _print_name = ("LaplaceCoefficients", "\\operatorname{LaplaceCoefficients}")

    @staticmethod
    def noise(shape: Shape, rng: Variable, *parameters: TensorVariable) -> tuple[Variable, TensorVariable]:
        return pt.random.laplace(0, math.sqrt(0.5), size=shape, rng=rng, return_next_rng=True)


class LaplaceCoefficients(Continuous):
    """Independent Laplace cₖ with mean 0 and standard deviation scale · sdₖ. See `Coefficients`."""

    rv_type = LaplaceCoefficientsRV
    rv_op = LaplaceCoefficientsRV.rv_op

    @classmethod
    def dist(cls, sd: Parameter, scale: Parameter = 1, **kwargs: Any) -> TensorVariable:
        return super().dist(_checked(sd, scale, shape=kwargs.get("shape")), **kwargs)

    def logp(value: TensorVariable, sd: TensorVariable, scale: TensorVariable) -> TensorVariable:
        spread = scale[..., None] * sd
        return scaled_logp(-math.sqrt(2) * abs(value / spread) - math.log(2) / 2, pt.log(spread), scale)


class StudentCoefficientsRV(CoefficientsRV):
    name = "student_coefficients"
    extended_signature = "[rng],[size],(k),(),()->[rng],(k)"
    _print_name = ("StudentCoefficients", "\\operatorname{StudentCoefficients}")

    @staticmethod
    def noise(shape: Shape, rng: Variable, *parameters: TensorVariable) -> tuple[Variable, TensorVariable]:
        nu = parameters[0][..., None]
        rng, normal = pt.random.normal(size=shape, rng=rng, return_next_rng=True)
        rng, chi_square = pt.random.gamma(nu / 2, scale=2, size=shape, rng=rng, return_next_rng=True)
        return rng, normal * pt.sqrt((nu - 2) / chi_square)


class StudentCoefficients(Continuous):
    """Independent Student cₖ with standard deviation scale · sdₖ. See `Coefficients`.

    Args:
        nu: The degrees of freedom, above 2. It may be symbolic, and its axes are batch axes.
    """

    rv_type = StudentCoefficientsRV
    rv_op = StudentCoefficientsRV.rv_op

    @classmethod
    def dist(cls, sd: Parameter, scale: Parameter = 1, nu: Parameter = 3, **kwargs: Any) -> TensorVariable:
        if not isinstance(nu, Variable):
            nu = _checks.finite("nu", nu)
            _checks.degrees_of_freedom(float(nu.min()))
        return super().dist([*_checked(sd, scale, shape=kwargs.get("shape")), nu], **kwargs)

    def logp(
        value: TensorVariable, sd: TensorVariable, scale: TensorVariable, nu: TensorVariable
    ) -> TensorVariable:
        spread, df = scale[..., None] * sd, nu[..., None]
        constant = pt.gammaln((df + 1) / 2) - pt.gammaln(df / 2) - pt.log(math.pi * (df - 2)) / 2
        kernel = -(df + 1) / 2 * pt.log1p((value / spread) ** 2 / (df - 2))
        return check_parameters(scaled_logp(constant + kernel, pt.log(spread), scale), nu > 2, msg="nu > 2")


def coefficients_dist(law: Law, sd: Parameter, scale: Parameter = 1, **kwargs: Any) -> TensorVariable:
    """The `.dist` of coefficients that have this law."""
    if law.is_normal:
        return Coefficients.dist(sd, scale, **kwargs)
    if law.name == "laplace":
        return LaplaceCoefficients.dist(sd, scale, **kwargs)
    return StudentCoefficients.dist(sd, scale, law.nu, **kwargs)


def _checked(sd: Parameter, scale: Parameter, *, shape: Shape) -> list[TensorVariable]:
    sd = positive_tensor("sd", sd)
    if sd.ndim == 0:
        raise ValueError("sd must be a vector, with one entry for each coefficient.")
    check_length(sd, -1, shape)
    return [sd, positive_tensor("scale", scale)]
