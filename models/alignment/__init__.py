"""Curve alignment: y(t) = f(t) + noise and z(t) = f(t − θ) + noise, with f periodic."""

from bvmzoo.models.alignment.efficiency import efficient_gaussian, influence
from bvmzoo.models.alignment.expansion import local
from bvmzoo.models.alignment.factory import exact_posterior, in_proved_region, model, paper_prior, plan
from bvmzoo.models.alignment.inputs import data
from bvmzoo.models.alignment.prediction import predict
from bvmzoo.models.alignment.truths import Truth, prior_draw, simulate, truth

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
