"""The Riemann–Liouville type process."""

import math
from dataclasses import dataclass
from typing import ClassVar, Literal, Self, cast

import numpy as np
from scipy import special

from bvmzoo.priors import _checks
from bvmzoo.priors._bases import karhunen_loeve, volterra
from bvmzoo.priors._checks import Array
from bvmzoo.priors._expansion import Expansion


@dataclass(frozen=True)
class RLProcess(Expansion):
    """X(t) = scale · (∫₀ᵗ (t−s)^(α−1/2) dW(s) + Σ_{k≤d} Zₖ tᵏ) on [0, 1].

    `sd` and `design` give the Karhunen–Loève expansion of the whole process, largest term first. Each basis
    function is positive at t = 1.

    Args:
        alpha: The regularity α, in (0, 20], or "learn" to let a model estimate it.
        scale: A positive number, or "learn" to let a model estimate it.
        degree: The degree d of the polynomial, at most 20. By default ⌈α⌉, and -1 for no polynomial.
        n_terms: The number of terms of the expansion that are kept, at most 1,024. By default, all.
    """

    max_terms: ClassVar[int] = 1024

    alpha: float | Literal["learn"]
    scale: float | Literal["learn"] = 1
    degree: int | None = None
    n_terms: int | None = None

    def __post_init__(self) -> None:
        self._settle()
        self._settle_terms()
        if self.degree is None and self.learns_alpha:
            return
        degree = math.ceil(self.fixed_alpha) if self.degree is None else self.degree
        self._settle(degree=_checks.integer("degree", degree, -1, _checks.MAX_ALPHA, " or None"))

    @classmethod
    def brownian(cls, scale: float | Literal["learn"] = 1) -> Self:
        """X(t) = scale · (B(t) + Z₀): Brownian motion released at zero."""
        return cls(0.5, scale, degree=0)

    @property
    def _degree(self) -> int:
        return cast(int, self.degree)

    def _basis(self, size: int) -> karhunen_loeve.Basis:
        return karhunen_loeve.basis(self.fixed_alpha, self._degree, size)

    def _sd(self, size: int) -> Array:
        return self._basis(size).sd[:size].copy()

    def _design(self, t: Array, size: int) -> Array:
        return self._basis(size).design(_checks.unit_interval(t), size)

    def _whole_covariance(self, s: Array, t: Array) -> Array:
        s, t = _checks.unit_interval(np.minimum(s, t)), _checks.unit_interval(np.maximum(s, t))
        alpha = self.fixed_alpha
        a = alpha + 0.5
        ratio = np.divide(s, t, out=np.zeros_like(s), where=t > 0)
        integral = t ** (2 * alpha) * ratio**a * special.hyp2f1(1 - a, 1, a + 1, ratio) / a
        if alpha < 0.45:
            # SciPy rounds a ratio within 1e-13 of 1 to 1, where a rough covariance still has a visible cusp.
            cusp = special.gamma(a) * special.gamma(-2 * alpha) * special.rgamma(1 - a)
            near = t ** (2 * alpha) / (2 * alpha) + cusp * (t - s) ** (2 * alpha)
            integral = np.where(ratio > 1 - 1e-12, near, integral)
        return integral + sum((s * t) ** k for k in range(self._degree + 1))

    def _factor(self, t: Array) -> Array:
        return volterra.cholesky(self.fixed_alpha, self._degree, _checks.unit_interval(t))
