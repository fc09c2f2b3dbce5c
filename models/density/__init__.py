"""Density estimation with p ∝ exp(w) on an interval, where θ is a linear functional of p or its squared norm."""

from bvmzoo.models._truths.functionals import SquaredNorm
from bvmzoo.models.density.contraction import distances, rate_bounds
from bvmzoo.models.density.efficiency import efficient_gaussian, influence
from bvmzoo.models.density.expansion import local
from bvmzoo.models.density.factory import model, paper_prior, plan
from bvmzoo.models.density.inputs import data
from bvmzoo.models.density.prediction import predict
from bvmzoo.models.density.truths import Truth, prior_draw, simulate, truth

__all__ = [
    "SquaredNorm",
    "Truth",
    "data",
    "distances",
    "efficient_gaussian",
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
]
