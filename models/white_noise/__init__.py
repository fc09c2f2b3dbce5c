"""Gaussian white noise, dX = f dt + dW/√n, where θ is a linear functional of f or its squared norm."""

from bvmzoo.models._truths.functionals import SquaredNorm
from bvmzoo.models.white_noise.contraction import distances, rate_bounds
from bvmzoo.models.white_noise.efficiency import efficient_gaussian, influence
from bvmzoo.models.white_noise.expansion import local
from bvmzoo.models.white_noise.factory import exact_posterior, model, paper_prior, plan
from bvmzoo.models.white_noise.inputs import data
from bvmzoo.models.white_noise.prediction import predict
from bvmzoo.models.white_noise.truths import Truth, prior_draw, simulate, truth, worst_truth

__all__ = [
    "SquaredNorm",
    "Truth",
    "data",
    "distances",
    "efficient_gaussian",
    "exact_posterior",
    "influence",
    "local",
    "model",
    "paper_prior",
    "plan",
    "predict",
    "prior_draw",
    "rate_bounds",
    "simulate",
    "truth",
    "worst_truth",
]
