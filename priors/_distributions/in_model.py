"""A process as a function in a user's PyMC model, in coordinates that suit NUTS.

Under an unknown scale, a coefficient that the data pin down should be sampled as it is, and one that they leave
to the prior should be sampled over its prior sd. Either choice alone makes a funnel for the other kind. So each
is sampled over its posterior sd given the scale, which needs only the order of magnitude of its information.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bvmzoo.priors import _checks
from bvmzoo.priors._checks import Array
from bvmzoo.priors._distributions.coefficients import coefficients_dist
from bvmzoo.priors._distributions.linear import Parameter, positive_tensor
from bvmzoo.priors._laws import Law

_USUAL_NOISE = 0.5
# A Student coefficient can lie far beyond its prior sd, where the data pin it down. So these are centred sooner.
_STUDENT_CAUTION = 100


def add_function(
    name: str,
    *,
    design: Array,
    sd: Array | TensorVariable,
    law: Law,
    scale: Parameter,
    noise: Parameter | None,
    centered: bool | None,
    dims: str | None,
) -> TensorVariable:
    """Add design · coefficients to the current model, as `Process.prior` describes."""
    scale = _scalar("scale", scale)
    noise = _scalar("noise", _USUAL_NOISE if noise is None else noise)
    size = design.shape[1]
    model = pm.modelcontext(None)
    term = f"{model.name_for(name)}_term"
    model.add_coord(term, range(size))

    def add_free(label: str, spread: Parameter, factor: Parameter = 1) -> TensorVariable:
        return model.register_rv(coefficients_dist(law, spread, factor), label, dims=(term,))

    if centered:
        coefficients = add_free(f"{name}_coef", sd, scale)
    else:
        rotation, information = (None, np.zeros(size)) if centered is not None else _axes(law, design, sd)
        prior_over_posterior = pt.sqrt(1 + information * (scale / noise) ** 2)
        standard = add_free(f"{name}_noise", prior_over_posterior) / prior_over_posterior
        if rotation is not None:
            standard = pt.dot(rotation, standard)
        coefficients = pm.Deterministic(f"{name}_coef", scale * sd * standard, dims=term)
    return pm.Deterministic(name, pt.dot(design, coefficients), dims=dims)


def _scalar(name: str, value: Parameter) -> TensorVariable:
    if (tensor := positive_tensor(name, value)).ndim:
        raise ValueError(f"{name} must be one number or a scalar variable.")
    return tensor


def add_regularity(name: str) -> TensorVariable:
    """Add a learned α to the current model."""
    return pm.Uniform(f"{name}_alpha", *_checks.LEARNED_ALPHA)


def _axes(law: Law, design: Array, sd: Array | TensorVariable) -> tuple[Array | None, Array | TensorVariable]:
    """Axes for the standardised coefficients, and the information along each at scale 1 and noise 1.

    Normal coefficients keep their law when rotated, so they get the axes on which the points' information is
    diagonal. Others keep their own.
    """
    if not law.is_normal or isinstance(sd, TensorVariable):
        caution = _STUDENT_CAUTION if law.name == "student" else 1
        return None, caution * np.sum(design**2, axis=0) * sd**2
    _, singular, axes = np.linalg.svd(np.linalg.qr(design * sd, mode="r"))
    return axes.T, np.pad(singular**2, (0, len(axes) - len(singular)))
