"""True symmetric signals, and data drawn from them."""

from dataclasses import dataclass, field

import numpy as np
import pymc as pm
import xarray as xr

from bvmzoo.models import checks
from bvmzoo.models._periodic import fourier, samples
from bvmzoo.models._truths import functions
from bvmzoo.models._truths.violations import NO_VIOLATIONS, Violations
from bvmzoo.models.aliases import Seed
from bvmzoo.models.contract import PriorDraw
from bvmzoo.priors import Prior, SeriesProcess


@dataclass(frozen=True, eq=False)
class Truth:
    """θ₀, an even function of period 1 that takes and returns arrays, and how the noise breaks the model."""

    theta: float
    function: functions.Function
    violations: Violations = field(default=NO_VIOLATIONS, kw_only=True)

    def __post_init__(self) -> None:
        object.__setattr__(self, "theta", functions.scalar(self.theta))


@checks.checks_keywords
def truth(
    beta: float = 2.0,
    theta: float = 0.1,
    *,
    unequal_variances: float = 0.0,
    heavy_tails: float | None = None,
    serial_noise: float = 0.0,
    wrong_error_bars: float = 1.0,
) -> Truth:
    """A truth of Sobolev regularity β. The keywords break the model's assumptions.

    Args:
        beta: The regularity.
        theta: The centre.
        unequal_variances: How much the noise's log variance rises with one sd of the curve's steepness.
        heavy_tails: The degrees of freedom of Student noise, above 2.
        serial_noise: The correlation of neighbouring points, in an AR(1) process.
        wrong_error_bars: The noise's true sd over the quoted one.
    """
    violations = Violations(
        unequal_variances=unequal_variances,
        heavy_tails=heavy_tails,
        serial_noise=serial_noise,
        wrong_error_bars=wrong_error_bars,
    )
    return Truth(theta, fourier.sobolev(beta, even=True), violations=violations)


@checks.checks_keywords
def simulate(truth: Truth, n: int, seed: Seed = None) -> xr.Dataset:
    """dX = f(t − θ) dt + dW/√n on [−1/2, 1/2], as n even samples with noise 1. n may be up to 10¹²."""
    t, sd = fourier.regular_design(n)
    y = fourier.noisy(truth, t - 0.5 - truth.theta, sd, np.random.default_rng(seed))
    return xr.Dataset(samples.variables("y", t - 0.5, y, sd), attrs={"period": 1.0, "known_noise": 1})


def prior_draw(n: int, seed: Seed = None, prior: Prior | None = None) -> PriorDraw:
    """A truth drawn from a uniform θ and the prior on f."""
    rng, prior = np.random.default_rng(seed), prior or SeriesProcess(2, basis="cosine", n_terms=8)
    drawn = Truth(rng.uniform(-0.25, 0.25), fourier.from_prior(prior, n, rng))
    return PriorDraw(drawn, prior, pm.Uniform.dist(-0.25, 0.25))
