"""True periodic signals, and data drawn from them."""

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
    """The period θ₀ and the signal's shape.

    Attributes:
        theta: The period.
        function: A function of period 1 that takes and returns arrays.
        duration: The length of the window of observation, which is centred on 0.
        search: The range of periods that simulated data carry.
        violations: How the noise breaks the model.
    """

    theta: float
    function: functions.Function
    duration: float = 20.0
    search: tuple[float, float] = (0.4, 2.5)
    violations: Violations = field(default=NO_VIOLATIONS, kw_only=True)

    def __post_init__(self) -> None:
        if not 0 < self.search[0] < functions.scalar(self.theta) < self.search[1]:
            raise ValueError(f"theta must lie inside the search range {self.search}, not at {self.theta!r}.")


@checks.checks_keywords
def truth(
    beta: float = 2.0,
    theta: float = 1.0,
    *,
    unequal_variances: float = 0.0,
    heavy_tails: float | None = None,
    serial_noise: float = 0.0,
    wrong_error_bars: float = 1.0,
) -> Truth:
    """A truth of Sobolev regularity β, seen for 20 periods, with a search range that holds θ₀/2 and 2θ₀.

    The keywords break the model's assumptions.

    Args:
        beta: The regularity.
        theta: The period.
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
    theta = checks.positive(theta, "theta")
    return Truth(
        theta,
        fourier.sobolev(beta, even=False),
        20 * theta,
        (0.4 * theta, 2.5 * theta),
        violations=violations,
    )


@checks.checks_keywords
def simulate(truth: Truth, n: int, seed: Seed = None) -> xr.Dataset:
    """The signal at n uniformly random times, with noise 1."""
    rng = np.random.default_rng(seed)
    t = np.sort(rng.uniform(-0.5, 0.5, checks.count(n, "n"))) * truth.duration
    y = fourier.noisy(truth, t / truth.theta, 1.0, rng)
    attrs = {"search": list(truth.search), "origin": 0.0, "known_noise": 1}
    return xr.Dataset(samples.variables("y", t, y, 1.0), attrs=attrs)


def prior_draw(n: int, seed: Seed = None, prior: Prior | None = None) -> PriorDraw:
    """A truth drawn from a uniform period and the prior on f."""
    rng, prior = np.random.default_rng(seed), prior or SeriesProcess(2, n_terms=7)
    drawn = Truth(rng.uniform(*Truth.search), fourier.from_prior(prior, n, rng))
    return PriorDraw(drawn, prior, pm.Uniform.dist(*Truth.search))
