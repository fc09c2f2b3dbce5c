"""The centre of symmetry: y(t) = f(t − θ) + noise, with f even and periodic."""

from bvmzoo.models.symmetry.efficiency import efficient_gaussian, influence
from bvmzoo.models.symmetry.expansion import local
from bvmzoo.models.symmetry.factory import exact_posterior, in_proved_region, model, paper_prior, plan
from bvmzoo.models.symmetry.inputs import data
from bvmzoo.models.symmetry.prediction import predict
from bvmzoo.models.symmetry.truths import Truth, prior_draw, simulate, truth

__all__ = [
    "Truth",
    "data",
    "efficient_gaussian",
    "exact_posterior",
    "in_proved_region",
    "influence",
    "local",
    "model",
    "paper_prior",
    "plan",
    "predict",
    "prior_draw",
    "simulate",
    "truth",
]
