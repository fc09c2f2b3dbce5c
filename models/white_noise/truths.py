"""True signals of regularity β, and white-noise data drawn from them."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import xarray as xr

from bvmzoo.models import checks
from bvmzoo.models._truths import functionals, functions
from bvmzoo.models._truths.functionals import Functional, SquaredNorm
from bvmzoo.models._truths.violations import NO_VIOLATIONS, Violations
from bvmzoo.models.aliases import Seed
from bvmzoo.models.contract import PriorDraw
from bvmzoo.models.white_noise.inputs import assemble, coefficients
from bvmzoo.priors import Prior, SeriesProcess

MAX_N, _STORED, _MOST_OBSERVED = 1e12, 2**18 - 1, 2**14 - 1


@dataclass(frozen=True, eq=False)
class Truth:
    """A signal on [0, 1], and the functional that makes θ₀.

    Attributes:
        coefficients: f₀'s coefficients in the basis 1, √2 cos 2πt, √2 sin 2πt, ..., or f₀ as a function.
        functional: A function a on [0, 1], so that θ = ∫ a f. By default a = 1. Or `SquaredNorm()`.
        rest: The squared norm of the coefficients past those given.
        beta: The regularity, if it is known. It gives the rate that the theory predicts.
        violations: How the noise breaks the model's assumptions.
    """

    coefficients: Any
    functional: Functional | None = None
    rest: float = 0.0
    beta: float | None = None
    violations: Violations = field(default=NO_VIOLATIONS, kw_only=True)

    def __post_init__(self) -> None:
        functionals.checked(self.functional)
        given = self.coefficients
        object.__setattr__(
            self, "coefficients", _expansion(given) if callable(given) else functions.coefficients(given)
        )

    @cached_property
    def weights(self) -> np.ndarray:
        """The coefficients of the functional's gradient at f₀."""
        if isinstance(self.functional, SquaredNorm):
            return 2 * self.coefficients
        return np.ones(1) if self.functional is None else _expansion(self.functional)

    @property
    def theta(self) -> float:
        """θ₀."""
        if isinstance(self.functional, SquaredNorm):
            return float(self.coefficients @ self.coefficients + self.rest)
        return float(self.weights @ padded(self.coefficients, len(self.weights)))

    def function(self, t: np.ndarray) -> np.ndarray:
        """f₀ at t, from its first 4,095 coefficients."""
        head = self.coefficients[:4095]
        return functions.Path(SeriesProcess(1), head)(t)


def _expansion(function: functions.Function) -> np.ndarray:
    points = (np.arange(2**15) + np.array([[-0.25], [0.25]])) / 2**15 % 1
    return coefficients(functions.values(function, points.ravel()).reshape(2, -1).mean(axis=0))


def padded(values: np.ndarray, size: int) -> np.ndarray:
    """The first `size` coefficients, with zeros past the last."""
    return np.pad(values[:size], (0, max(size - len(values), 0)))


_DIVISORS: dict[str, functions.Function] = {
    "power": np.ones_like,
    "sobolev": lambda j: 1 + np.log(j),
    "worst": lambda j: np.where(j < 3, np.inf, np.sqrt(1 + np.log(j)) * np.log(np.log(np.maximum(j, 3)))),
}


@checks.checks_keywords
def truth(
    beta: float = 1.0,
    theta: float | None = None,
    *,
    kind: Literal["power", "sobolev", "worst", "spike"] = "power",
    functional: Functional | None = None,
    alpha: float | None = None,
    n: float | None = None,
    unequal_variances: float = 0.0,
    heavy_tails: float | None = None,
    serial_noise: float = 0.0,
    wrong_error_bars: float = 1.0,
) -> Truth:
    """A truth of regularity β.

    Args:
        beta: The regularity.
        theta: If given, f₀ is moved along the functional's gradient until θ₀ has this value.
        kind: "power" has f₀ⱼ = j^(−1/2−β): every Sobolev order below β, and rates with no log factor.
            "sobolev" divides that by 1 + log j, and has order β. "worst" is the worst case of Theorem 2.
            "spike" is Remark 2's single coefficient j^(−β), at j = ⌈n^(1/(2α+1))⌉.
        functional: See `Truth`.
        alpha: For "spike", the prior's regularity.
        n: For "spike", the sample size.
        unequal_variances: How much the noise's log variance rises with one sd of time.
        heavy_tails: The degrees of freedom of Student noise.
        serial_noise: The correlation of the noise in successive samples.
        wrong_error_bars: The noise's true sd over the one that the data state.
    """
    beta, rest = checks.positive(beta, "beta"), 0.0
    if kind == "spike":
        j = int(np.ceil(checks.positive(n, "n") ** (1 / (2 * checks.positive(alpha, "alpha") + 1)) - 1e-9))
        checks.at_most(j, checks.MAX_ROWS, "coefficients")
        values = np.append(np.zeros(j - 1), float(j) ** -beta)
    elif kind in _DIVISORS:
        index, later = np.arange(1.0, _STORED + 1), np.geomspace(_STORED + 0.5, 1e100, 20_000)
        values = index ** (-0.5 - beta) / _DIVISORS[kind](index)
        rest = float(np.trapezoid(later ** (-2 * beta) / _DIVISORS[kind](later) ** 2, np.log(later)))
    else:
        raise ValueError(f"There is no kind {kind!r}. {checks.nearest(kind, [*_DIVISORS, 'spike'])}")
    violations = Violations(
        unequal_variances=unequal_variances,
        heavy_tails=heavy_tails,
        serial_noise=serial_noise,
        wrong_error_bars=wrong_error_bars,
    )
    found = Truth(values, functional, rest, beta, violations=violations)
    if theta is None:
        return found
    if isinstance(functional, SquaredNorm):
        ratio = checks.positive(theta, "theta") / found.theta
        return replace(found, coefficients=np.sqrt(ratio) * values, rest=ratio * rest)
    size, step = max(len(values), len(found.weights)), (theta - found.theta) / (found.weights @ found.weights)
    return replace(found, coefficients=padded(values, size) + step * padded(found.weights, size))


def worst_truth(n: float, alpha: float, beta: float) -> Truth:
    """Remark 2's worst truth at this sample size. As a study's `truth=`, it moves with n."""
    return truth(beta, kind="spike", alpha=alpha, n=n)


@checks.checks_keywords
def simulate(truth: Truth, n: int, seed: Seed = None) -> xr.Dataset:
    """Xⱼ = f₀ⱼ + ξⱼ/√n for the first 8√n coefficients, from 255 to 16,383 of them. n may be up to 10¹²."""
    n = checks.count(n, "n", MAX_N)
    size = int(np.clip(8 * np.sqrt(n), 255, _MOST_OBSERVED)) | 1
    noise = truth.violations.noise(np.arange(size), np.random.default_rng(seed))
    if truth.violations != NO_VIOLATIONS:
        # Only white noise is the same in time as in the basis.
        noise = coefficients(noise) * np.sqrt(size)
    x = padded(truth.coefficients, size) + noise / np.sqrt(n)
    if isinstance(truth.functional, SquaredNorm):
        return assemble(x, n**-0.5, truth.functional)
    return assemble(x, n**-0.5, padded(truth.weights, size))


def prior_draw(n: int, seed: Seed = None, prior: Prior | None = None) -> PriorDraw:
    """A truth drawn from the prior on f."""
    prior = prior or SeriesProcess(1, basis="trigonometric")
    return PriorDraw(
        Truth(functions.draw_path(prior, n, np.random.default_rng(seed)).coefficients), prior, None
    )
