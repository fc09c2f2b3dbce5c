"""The efficient Gaussian of the partially linear model: Ĩ = E[(z − γ)(z − γ)′]/σ², with γ = E[z | x]."""

from dataclasses import replace

import numpy as np
import xarray as xr

from bvmzoo.models._additive import efficiency
from bvmzoo.models._approx.influence import Influence
from bvmzoo.models._families.gaussian import GaussianFamily
from bvmzoo.models._robust.sandwich import sandwich
from bvmzoo.models._robust.units import Units
from bvmzoo.models._terms.levels import Level
from bvmzoo.models._terms.linear import Linear
from bvmzoo.models._terms.smooth import Smooth
from bvmzoo.models._terms.term import Blocked
from bvmzoo.models._truths import functions
from bvmzoo.models.partially_linear.inputs import RegressionRows, effective_weights
from bvmzoo.models.partially_linear.truths import Truth
from bvmzoo.models.records import Gaussian


def efficient_gaussian(data: xr.Dataset, truth: Truth | None = None) -> Gaussian:
    """The oracle form given a truth.

    Without one, Robinson's estimate: the residuals of y regressed on those of z, both from cubic splines in x
    with about 2 n^0.4 terms, which undersmooths.
    """
    return influence(data, truth).gaussian(labels=list(data["covariate"].values))


def influence(data: xr.Dataset, truth: Truth | None = None) -> Influence:
    """Each row's pull, from its efficient score (z − γ(x)) ε/σ²."""
    y, z, x = RegressionRows.of(data)
    if truth is None:
        family = GaussianFamily(y, weights=effective_weights(data))
        terms: list[Blocked] = [Linear(), Smooth("x", prefix=""), Level()]
        return efficiency.influence(data, terms, family, noise=family.noise, form="plug-in")
    noise = y - z @ truth.theta - functions.values(truth.function, x)
    roots = (z - functions.values(truth.gamma, x)[:, None]) / truth.noise
    covariance = truth.noise**2 / len(y) * np.eye(z.shape[1])
    found = Influence.from_scores(
        "oracle", at=truth.theta, scores=roots * noise[:, None] / truth.noise, covariance=covariance
    )
    robust = sandwich(pulls=found.pulls, roots=roots, covariance=covariance, units=Units.of(data))
    return replace(found, robust=robust)
