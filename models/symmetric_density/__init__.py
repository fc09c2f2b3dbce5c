"""The centre θ of a density f(x − θ) with f even. No theorem of the papers covers it."""

from bvmzoo.models.symmetric_density.efficiency import efficient_gaussian, influence
from bvmzoo.models.symmetric_density.expansion import local
from bvmzoo.models.symmetric_density.factory import model, paper_prior, plan
from bvmzoo.models.symmetric_density.inputs import data
from bvmzoo.models.symmetric_density.prediction import predict
from bvmzoo.models.symmetric_density.truths import Truth, prior_draw, simulate, truth

__all__ = [
    "Truth",
    "data",
    "efficient_gaussian",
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
