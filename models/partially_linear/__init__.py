"""The partially linear model, y = θ′z + f(x) + noise. No theorem of the papers covers it."""

from bvmzoo.models.partially_linear.efficiency import efficient_gaussian, influence
from bvmzoo.models.partially_linear.expansion import local
from bvmzoo.models.partially_linear.factory import exact_posterior, model, paper_prior, plan
from bvmzoo.models.partially_linear.inputs import data
from bvmzoo.models.partially_linear.prediction import predict
from bvmzoo.models.partially_linear.truths import Truth, prior_draw, simulate, truth

__all__ = [
    "Truth",
    "data",
    "efficient_gaussian",
    "exact_posterior",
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
