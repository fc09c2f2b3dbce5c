"""Cox's proportional hazards model, λ(t | z) = exp(θ′z + r(t)), with a smooth log baseline hazard r."""

from bvmzoo.models.cox._outputs.contrasts import contrast
from bvmzoo.models.cox._outputs.diagnostics import check_proportional_hazards, check_survival
from bvmzoo.models.cox._outputs.prediction import predict
from bvmzoo.models.cox._outputs.summaries import hazard_ratios, median_survival, restricted_mean
from bvmzoo.models.cox.efficiency import efficient_gaussian, influence
from bvmzoo.models.cox.expansion import local
from bvmzoo.models.cox.factory import in_proved_region, model, paper_prior, plan
from bvmzoo.models.cox.inputs import data
from bvmzoo.models.cox.truths import Truth, prior_draw, simulate, truth

__all__ = [
    "Truth",
    "check_proportional_hazards",
    "check_survival",
    "contrast",
    "data",
    "efficient_gaussian",
    "hazard_ratios",
    "in_proved_region",
    "influence",
    "local",
    "median_survival",
    "model",
    "paper_prior",
    "plan",
    "predict",
    "prior_draw",
    "restricted_mean",
    "simulate",
    "truth",
]
