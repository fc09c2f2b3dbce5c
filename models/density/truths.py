"""True densities on [0, 1], and samples from them."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import xarray as xr
from scipy.optimize import brentq
from scipy.special import softmax

from bvmzoo.models import checks
from bvmzoo.models._inputs.recording import EXACT, Sample
from bvmzoo.models._truths import functionals, functions
from bvmzoo.models._truths.functionals import Functional, SquaredNorm
from bvmzoo.models._truths.violations import NO_VIOLATIONS, Violations
from bvmzoo.models.aliases import Seed
from bvmzoo.models.contract import PriorDraw
from bvmzoo.models.density.inputs import assemble
from bvmzoo.priors import Prior, RLProcess

_EDGES = np.linspace(0, 1, 2**14 + 1)
POINTS = (_EDGES[1:] + _EDGES[:-1]) / 2


@dataclass(frozen=True, eq=False)
class Truth:
    """A density on [0, 1], and the functional that makes θ₀.

    Attributes:
        function: The log density up to a constant, taking and returning arrays.
        functional: A function a, so that θ = E a(X). By default θ is the mean. Or `SquaredNorm()`.
        beta: The regularity, if it is known. It gives the rate that the theory predicts.
        violations: How the values depend on each other.
    """

    function: functions.Function
    functional: Functional | None = None
    beta: float | None = None
    violations: Violations = field(default=NO_VIOLATIONS, kw_only=True)

    @cached_property
    def masses(self) -> np.ndarray:
        """The probability around each of `POINTS`."""
        return softmax(functions.values(self.function, POINTS))

    @property
    def theta(self) -> float:
        """θ₀."""
        return float(self.masses @ self.influence(POINTS))

    def influence(self, x: np.ndarray) -> np.ndarray:
        """θ₀ plus the efficient influence function: a(x), or 2p₀(x) − θ₀ for the squared norm."""
        if isinstance(self.functional, SquaredNorm):
            return 2 * self.density(x) - self.masses @ self.masses * len(POINTS)
        return functions.values(self.functional or np.asarray, x)

    def density(self, x: np.ndarray) -> np.ndarray:
        """p₀ at x."""
        return np.interp(x, POINTS, self.masses * len(POINTS))


@dataclass(frozen=True)
class _Tilted:
    function: functions.Function
    functional: functions.Function
    slope: float

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self.function(x) + self.slope * functions.values(self.functional, np.asarray(x))


@checks.checks_keywords
def truth(
    beta: float = 2.0,
    theta: float | None = None,
    *,
    functional: Functional | None = None,
    serial_noise: float = 0.0,
) -> Truth:
    """A truth whose log density has Hölder regularity β. Given `theta`, it is tilted until θ₀ has that value.

    `serial_noise` is the correlation of successive values, in a normal copula.
    """
    violations = Violations(serial_noise=serial_noise)
    functionals.checked(functional)
    if isinstance(functional, SquaredNorm):
        if theta is not None:
            raise ValueError("The squared norm of a ready truth cannot be set. Leave theta out.")
        return Truth(functions.Holder(beta), functional, beta, violations=violations)

    def tilted(slope: float) -> Truth:
        return Truth(
            _Tilted(functions.Holder(beta), functional or np.asarray, slope),
            functional,
            beta,
            violations=violations,
        )

    if theta is None:
        return tilted(0.0)
    if not (low := tilted(-50).theta) < theta < (high := tilted(50).theta):
        raise ValueError(f"theta must lie between {low:.3g} and {high:.3g}, not at {theta!r}.")
    return tilted(brentq(lambda slope: tilted(slope).theta - theta, -50, 50))


@checks.checks_keywords
def simulate(truth: Truth, n: int, seed: Seed = None) -> xr.Dataset:
    """n points, as `data` returns them."""
    uniform = truth.violations.uniforms(checks.count(n, "n"), np.random.default_rng(seed))
    x = np.interp(uniform, np.append(0, truth.masses.cumsum()), _EDGES)
    return assemble(Sample(x, EXACT, atoms=np.zeros(0)), 0.0, 1.0, truth.functional, "x")


def prior_draw(n: int, seed: Seed = None, prior: Prior | None = None) -> PriorDraw:
    """A truth drawn from the prior on the log density."""
    prior = prior or RLProcess(1)
    return PriorDraw(Truth(functions.draw_path(prior, n, np.random.default_rng(seed), 128)), prior, None)
