"""True symmetric signals, and data drawn from them."""

from dataclasses import dataclass

import numpy as np
import pymc as pm
import xarray as xr

from bvmzoo.models import checks
from bvmzoo.models._periodic import fourier, samples
from bvmzoo.models._truths import functions
from bvmzoo.models.aliases import Seed
from bvmzoo.models.contract import PriorDraw
from bvmzoo.priors import Prior, SeriesProcess


@dataclass(frozen=True, eq=False)
class Truth:
    """θ₀, and an even function of period 1 that takes and returns arrays."""

    theta: float
    function: functions.Function

    def __post_init__(self) -> None:
        object.__setattr__(self, "theta", functions.scalar(self.theta))


@checks.checks_keywords
def truth(beta: float = 2.0, theta: float = 0.1) -> Truth:
    """A truth of Sobolev regularity β."""
    return Truth(theta, fourier.sobolev(beta, even=True))


@checks.checks_keywords
def simulate(truth: Truth, n: int, seed: Seed = None) -> xr.Dataset:
    """dX = f(t − θ) dt + dW/√n on [−1/2, 1/2], as n even samples with noise 1. n may be up to 10¹²."""
    t, sd = fourier.regular_design(n)
    y = fourier.noisy(truth.function, t - 0.5 - truth.theta, sd, np.random.default_rng(seed))
    return xr.Dataset(samples.variables("y", t - 0.5, y, sd), attrs={"period": 1.0, "known_noise": 1})


def prior_draw(n: int, seed: Seed = None, prior: Prior | None = None) -> PriorDraw:
    """A truth drawn from a uniform θ and the prior on f."""
    rng, prior = np.random.default_rng(seed), prior or SeriesProcess(2, basis="cosine", n_terms=8)
    drawn = Truth(rng.uniform(-0.25, 0.25), fourier.from_prior(prior, n, rng))
    return PriorDraw(drawn, prior, pm.Uniform.dist(-0.25, 0.25))
