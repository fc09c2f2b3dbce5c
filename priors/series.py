"""Gaussian series on the three trigonometric bases."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import TYPE_CHECKING, ClassVar, Literal, Self

import numpy as np
from scipy import special

from bvmzoo.priors import _checks
from bvmzoo.priors._bases import trigonometric
from bvmzoo.priors._checks import Array
from bvmzoo.priors._expansion import Expansion

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable


@dataclass(frozen=True)
class SeriesProcess(Expansion):
    """f = scale · Σ σₖ νₖ eₖ, with νₖ independent N(0, 1). It has period 1.

    | basis | eₖ, in order | σ |
    |---|---|---|
    | cosine | √2 cos 2πkt, k ≥ 1 | k^(−1/2−α) |
    | fourier | 1, √2 cos 2πt, √2 sin 2πt, √2 cos 4πt, ... | 1, then k^(−1/2−α) by frequency k |
    | trigonometric | as fourier | j^(−1/2−α) by position j |

    Args:
        alpha: The regularity α, in (0, 20], or "learn" to let a model estimate it.
        basis: A name from the table.
        n_terms: The number of coefficients, at most 10⁷. None keeps all, and "k(n)" keeps the frequencies up
            to ⌊n^(1/(2α+1))⌋ once `at(n)` gives the sample size.
        scale: A positive number, or "learn" to let a model estimate it.
    """

    max_terms: ClassVar[int] = _checks.MAX_TERMS

    alpha: float | Literal["learn"]
    basis: str = "fourier"
    n_terms: int | Literal["k(n)"] | None = None
    scale: float | Literal["learn"] = 1

    def __post_init__(self) -> None:
        self._settle()
        trigonometric.check_basis(self.basis)
        if self.n_terms not in (None, "k(n)"):
            self._settle(
                n_terms=_checks.integer("n_terms", self.n_terms, 1, self.max_terms, ', "k(n)" or None')
            )

    def at(self, n: float) -> Self:
        """The process for a sample of size n: "k(n)" becomes a number of coefficients."""
        if self.n_terms != "k(n)" or self.learns_alpha:
            return self
        _checks.positive("n", n)
        highest = max(1, _highest_frequency(n, self.fixed_alpha))
        return replace(self, n_terms=highest if self.basis == "cosine" else 2 * highest + 1)

    def _sd_given(self, alpha: TensorVariable, size: int) -> TensorVariable:
        """The standard deviations under a symbolic α."""
        return trigonometric.sd(self.basis, size, alpha)

    def _sd(self, size: int) -> Array:
        return trigonometric.sd(self.basis, size, self.fixed_alpha)

    def _design(self, t: Array, size: int) -> Array:
        return trigonometric.design(self.basis, t, size)

    def _whole_covariance(self, s: Array, t: Array) -> Array:
        power = trigonometric.variance_decay(self.fixed_alpha)
        if self.basis == "fourier":
            return 1 + 2 * _cosine_sum(s - t, power, 0)
        cosines = _cosine_sum(s - t, power, 0) + _cosine_sum(s + t, power, 0)
        if self.basis == "cosine":
            return cosines
        return 1 + (cosines + _cosine_sum(s - t, power, 0.5) - _cosine_sum(s + t, power, 0.5)) / 2**power


def _highest_frequency(n: float, alpha: float) -> int:
    """⌊n^(1/(2α+1))⌋. Where the root is close to an integer, a rational α lets exact arithmetic decide."""
    root = n ** (1 / (2 * alpha + 1))
    exponent = Fraction(2 * alpha + 1).limit_denominator(1000)
    nearest = round(root)
    if not (math.isclose(root, nearest) and math.isclose(exponent, 2 * alpha + 1, rel_tol=1e-14)):
        return math.floor(root)
    exact = Fraction(np.asarray(n).item())
    return nearest - (nearest**exponent.numerator > exact**exponent.denominator)


def _cosine_sum(x: Array, power: float, shift: float) -> Array:
    """Σ_{k≥1} (k + shift)^(−power) cos 2πkx, from Lerch's integral by the trapezoid rule in log u."""
    distance, index = np.unique(np.abs(x - np.round(x)), return_inverse=True)
    chord = 2 * np.sin(np.pi * distance) ** 2
    step = 0.3 / math.sqrt(power + 1)
    total = np.zeros_like(chord)
    for log_u in np.arange(-38 - 36 / power, math.log(50 + 3 * power), step):
        u = math.exp(log_u)
        gap = -math.expm1(-u)
        weight = step * math.exp(power * log_u - (1 + shift) * u - math.lgamma(power))
        total += weight * (gap - chord) / (gap**2 + 2 * (1 - gap) * chord)
    return np.where(distance == 0, special.zeta(power, 1 + shift), total)[index].reshape(x.shape)
