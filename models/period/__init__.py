"""The period of a signal: y(t) = f(t/θ) + noise, with f of period 1. No theorem covers this model."""

from bvmzoo.models.period.efficiency import efficient_gaussian, influence
from bvmzoo.models.period.expansion import local
from bvmzoo.models.period.factory import exact_posterior, model, paper_prior, plan
from bvmzoo.models.period.inputs import data
from bvmzoo.models.period.prediction import predict
from bvmzoo.models.period.truths import Truth, prior_draw, simulate, truth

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
