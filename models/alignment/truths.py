"""True periodic curves, and pairs of samples drawn from them."""

from dataclasses import dataclass, field

import numpy as np
import pymc as pm
import xarray as xr

from bvmzoo.models import checks
from bvmzoo.models._periodic import fourier, samples
from bvmzoo.models._truths import functions
from bvmzoo.models._truths.violations import Violations
from bvmzoo.models.aliases import Seed
from bvmzoo.models.contract import PriorDraw
from bvmzoo.priors import Prior, SeriesProcess


@dataclass(frozen=True, kw_only=True)
class PairViolations(Violations):
    """Those of the noise, and a second curve that is second_level + second_amplitude × f(t − θ) + noise."""

    second_level: float = 0.0
    second_amplitude: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.positive(self.second_amplitude, "second_amplitude")
        if not np.isfinite(self.second_level):
            raise ValueError(f"second_level must be a finite number, not {self.second_level!r}.")


@dataclass(frozen=True, eq=False)
class Truth:
    """The shift θ₀, a function of period 1 that takes and returns arrays, and how the data break the model."""

    theta: float
    function: functions.Function
    violations: PairViolations = field(default=PairViolations(), kw_only=True)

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
    second_level: float = 0.0,
    second_amplitude: float = 1.0,
) -> Truth:
    """A truth of Sobolev regularity β. The keywords break the model's assumptions.

    Args:
        beta: The regularity.
        theta: The shift.
        unequal_variances: How much the noise's log variance rises with one sd of the curve's steepness.
        heavy_tails: The degrees of freedom of Student noise, above 2.
        serial_noise: The correlation of neighbouring points, in an AR(1) process.
        wrong_error_bars: The noise's true sd over the quoted one.
        second_level: What is added to the second curve.
        second_amplitude: The factor on f in the second curve.
    """
    violations = PairViolations(
        unequal_variances=unequal_variances,
        heavy_tails=heavy_tails,
        serial_noise=serial_noise,
        wrong_error_bars=wrong_error_bars,
        second_level=second_level,
        second_amplitude=second_amplitude,
    )
    return Truth(theta, fourier.sobolev(beta, even=False), violations=violations)


@checks.checks_keywords
def simulate(truth: Truth, n: int, seed: Seed = None) -> xr.Dataset:
    """Both curves at tᵢ = i/n with noise 1, as in the paper. n may be up to 10¹²."""
    rng, (t, sd) = np.random.default_rng(seed), fourier.regular_design(n)
    y = fourier.noisy(truth, t, sd, rng)
    delayed = truth.violations.second_amplitude * functions.values(truth.function, t - truth.theta)
    z = truth.violations.second_level + delayed + sd * fourier.noise(truth, t - truth.theta, rng)
    curves = samples.variables("y", t, y, sd) | samples.variables("z", t, z, sd)
    return xr.Dataset(curves, attrs={"period": 1.0, "known_noise": 1, "n": n})


def prior_draw(n: int, seed: Seed = None, prior: Prior | None = None) -> PriorDraw:
    """A truth drawn from a uniform shift and the prior on f."""
    rng, prior = np.random.default_rng(seed), prior or SeriesProcess(2, n_terms=9)
    drawn = Truth(rng.uniform(-0.5, 0.5), fourier.from_prior(prior, n, rng))
    return PriorDraw(drawn, prior, pm.Uniform.dist(-0.5, 0.5))
