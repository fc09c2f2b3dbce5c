"""True periodic curves, and pairs of samples drawn from them."""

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
    """The shift θ₀, and a function of period 1 that takes and returns arrays."""

    theta: float
    function: functions.Function

    def __post_init__(self) -> None:
        object.__setattr__(self, "theta", functions.scalar(self.theta))


@checks.checks_keywords
def truth(beta: float = 2.0, theta: float = 0.1) -> Truth:
    """A truth of Sobolev regularity β."""
    return Truth(theta, fourier.sobolev(beta, even=False))


@checks.checks_keywords
def simulate(truth: Truth, n: int, seed: Seed = None) -> xr.Dataset:
    """Both curves at tᵢ = i/n with noise 1, as in the paper. n may be up to 10¹²."""
    rng, (t, sd) = np.random.default_rng(seed), fourier.regular_design(n)
    y, z = (fourier.noisy(truth.function, t - shift, sd, rng) for shift in (0, truth.theta))
    curves = samples.variables("y", t, y, sd) | samples.variables("z", t, z, sd)
    return xr.Dataset(curves, attrs={"period": 1.0, "known_noise": 1, "n": n})


def prior_draw(n: int, seed: Seed = None, prior: Prior | None = None) -> PriorDraw:
    """A truth drawn from a uniform shift and the prior on f."""
    rng, prior = np.random.default_rng(seed), prior or SeriesProcess(2, n_terms=9)
    drawn = Truth(rng.uniform(-0.5, 0.5), fourier.from_prior(prior, n, rng))
    return PriorDraw(drawn, prior, pm.Uniform.dist(-0.5, 0.5))
