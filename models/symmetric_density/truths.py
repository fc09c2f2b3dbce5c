"""True symmetric densities, and samples from them."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
import pymc as pm
import xarray as xr
from scipy.special import softmax

from bvmzoo.models import checks
from bvmzoo.models._truths import functions
from bvmzoo.models._truths.violations import NO_VIOLATIONS, Violations
from bvmzoo.models.aliases import Seed
from bvmzoo.models.contract import PriorDraw
from bvmzoo.models.symmetric_density.inputs import assemble
from bvmzoo.priors import Prior, SeriesProcess

_ANGLES = np.linspace(-np.pi / 2, np.pi / 2, 2**15 + 1)
POINTS = np.tan((_ANGLES[1:] + _ANGLES[:-1]) / 2)


@dataclass(frozen=True, eq=False)
class Truth:
    """θ₀ and an even density.

    Attributes:
        theta: The centre.
        function: The log of the centred density up to a constant, on the whole line. Its spread should be near 1.
        width: If given, the model bends a Cauchy density of this width. By default each sample sets the base.
        violations: How the values depend on each other.
    """

    theta: float
    function: functions.Function
    width: float | None = None
    violations: Violations = field(default=NO_VIOLATIONS, kw_only=True)

    def __post_init__(self) -> None:
        object.__setattr__(self, "theta", functions.scalar(self.theta))

    @cached_property
    def masses(self) -> np.ndarray:
        """The probability around each of `POINTS`."""
        with np.errstate(divide="ignore"):
            return softmax(self.function(POINTS) + np.log1p(POINTS**2))

    def score(self, x: np.ndarray) -> np.ndarray:
        """−f₀′/f₀ at centred points."""
        return -functions.slope(self.function, x)

    @cached_property
    def information(self) -> float:
        """∫ f₀′²/f₀."""
        held = self.masses > 1e-30
        return float(self.masses[held] @ self.score(POINTS[held]) ** 2)

    def density(self, x: np.ndarray) -> np.ndarray:
        """The density of the data at x."""
        return np.interp(x - self.theta, POINTS, self.masses * len(POINTS) / np.pi / (1 + POINTS**2))


@dataclass(frozen=True)
class _Shape:
    """A base density, times the exponential of a function of u = 2 |arctan x|/π or of its sine squared."""

    base: str
    bend: functions.Function

    def __call__(self, x: np.ndarray) -> np.ndarray:
        if self.base == "cauchy":
            return self.bend(2 * np.abs(np.arctan(x)) / np.pi) - np.log1p(x**2)
        base = (
            -2 * np.log1p(x**2 / 3)
            if self.base == "heavy"
            else np.logaddexp(-2 * (x - 1) ** 2, -2 * (x + 1) ** 2)
        )
        return base + self.bend(x**2 / (4 + x**2))


@checks.checks_keywords
def truth(
    beta: float = 2.0,
    theta: float = 0.3,
    *,
    shape: Literal["heavy", "bimodal"] = "heavy",
    serial_noise: float = 0.0,
) -> Truth:
    """Student's t with 3 degrees of freedom, or two normal modes, bent by a function of Hölder regularity β.

    `serial_noise` is the correlation of successive values, in a normal copula.
    """
    if shape not in ("heavy", "bimodal"):
        raise ValueError(f"shape must be 'heavy' or 'bimodal', not {shape!r}.")
    return Truth(
        theta, _Shape(shape, functions.Holder(beta, 0.1)), violations=Violations(serial_noise=serial_noise)
    )


@checks.checks_keywords
def simulate(truth: Truth, n: int, seed: Seed = None) -> xr.Dataset:
    """n points, as `data` returns them."""
    uniform = truth.violations.uniforms(checks.count(n, "n"), np.random.default_rng(seed))
    return assemble(
        truth.theta + np.tan(np.interp(uniform, np.append(0, truth.masses.cumsum()), _ANGLES)),
        "x",
        truth.width,
    )


def prior_draw(n: int, seed: Seed = None, prior: Prior | None = None) -> PriorDraw:
    """A truth drawn from θ ~ N(0, 1) and the prior on the density."""
    rng, prior = np.random.default_rng(seed), prior or SeriesProcess(2, basis="cosine", n_terms=8)
    drawn = Truth(rng.normal(), _Shape("cauchy", functions.draw_path(prior, n, rng, 64)), 1.0)
    return PriorDraw(drawn, prior, pm.Normal.dist(0, 1))
