"""The efficient Gaussian of Cox's model."""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy.integrate import simpson
from scipy.interpolate import CubicSpline
from scipy.stats import qmc

from bvmzoo.models._approx.influence import Influence
from bvmzoo.models._robust.sandwich import sandwich
from bvmzoo.models._robust.units import Units
from bvmzoo.models.cox.inputs import SurvivalRows
from bvmzoo.models.cox.partial import PartialLikelihood
from bvmzoo.models.cox.truths import Truth
from bvmzoo.models.records import Gaussian


class Population(NamedTuple):
    """Expectations under a truth. The splines are functions of Λ₀(t), in which they are smooth.

    Attributes:
        information: Ĩ = ∫ (M₂ − M₁M₁′/M₀) dΛ₀.
        known: The information with the hazard known, ∫ M₂ dΛ₀.
        gamma: The least favourable direction M₁/M₀.
        risk: M₀, leaving out the probability of not being censored.
    """

    information: np.ndarray
    known: np.ndarray
    gamma: CubicSpline
    risk: CubicSpline


@lru_cache(maxsize=8)
def population(truth: Truth) -> Population:
    """Integrate over the covariates by Gauss's rule, or by Sobol' points if there are more than three."""
    p = len(truth.theta)
    if p <= 3:
        nodes, weights = np.polynomial.legendre.leggauss(24)
        index = np.indices((24,) * p).reshape(p, -1).T
        z, mass = nodes[index], (weights[index] / 2).prod(axis=1)
    else:
        z, mass = 2 * qmc.Sobol(p, seed=0).random_base2(15) - 1, np.full(2**15, 2.0**-15)
    times, cumulative = truth.cumulative
    levels = np.linspace(0, 1, 257) ** 2 * cumulative[-1]
    relative = np.exp(z @ truth.theta)
    weight = np.exp(-levels[:, None] * (relative - relative.min())) * (mass * relative)
    gamma = weight @ z / weight.sum(axis=1, keepdims=True)
    weight *= np.exp(-levels * relative.min())[:, None]
    uncensored = 1 - np.interp(levels, cumulative, times) / 2
    rule = simpson(np.eye(len(levels)), x=levels) * uncensored
    known = z.T * (rule @ weight) @ z
    lost = gamma.T * (rule * weight.sum(axis=1)) @ gamma
    return Population(
        known - lost, known, CubicSpline(levels, gamma), CubicSpline(levels, weight.sum(axis=1))
    )


def efficient_gaussian(data: xr.Dataset, truth: Truth | None = None) -> Gaussian:
    """The Gaussian that θ's posterior should approach.

    Args:
        data: From `data` or `simulate`.
        truth: If given, the oracle form N(θ₀ + Δ/√n, Ĩ⁻¹/n). Otherwise the plug-in form: the partial-likelihood
            estimate with Efron's rule for ties, and its inverse information. A coefficient whose estimate is
            infinite is NaN.
    """
    return influence(data, truth).gaussian(labels=list(data["covariate"].values))


def influence(data: xr.Dataset, truth: Truth | None = None) -> Influence:
    """Each row's pull, from its efficient score ∫ (z − γ) dM."""
    if truth is None:
        return PartialLikelihood(data).influence()
    time, event, z, *_ = SurvivalRows.of(data)
    if len(truth.theta) != z.shape[1] or time.max() > 1:
        raise ValueError("The oracle form needs data that were simulated from this truth.")
    if truth.violations.split_at is not None:
        return PartialLikelihood(data).influence_at(truth.theta)
    known = population(truth)
    level = np.interp(time, *truth.cumulative)
    compensator = np.exp(z @ truth.theta)[:, None] * (
        z * level[:, None] - known.gamma.antiderivative()(level)
    )
    covariance = np.linalg.inv(len(time) * known.information)
    distances = z - known.gamma(level)
    found = Influence.from_scores(
        "oracle", at=truth.theta, scores=event[:, None] * distances - compensator, covariance=covariance
    )
    roots = event[:, None] * distances
    return replace(
        found, robust=sandwich(pulls=found.pulls, roots=roots, covariance=covariance, units=Units.of(data))
    )
