"""The Matérn process."""

import math
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
from scipy import special

from bvmzoo.priors import _checks
from bvmzoo.priors._bases import stationary
from bvmzoo.priors._checks import Array
from bvmzoo.priors._expansion import Expansion


@dataclass(frozen=True)
class MaternProcess(Expansion):
    """The stationary process on [0, 1] whose covariance is scale² · 2^(1−α)/Γ(α) · x^α K_α(x).

    Here x is √(2α) times the distance over `length_scale`, as in `pm.gp.cov.Matern32`. `sd` and `design` give
    the Karhunen–Loève expansion, largest term first. Each basis function is positive at t = 1.

    Args:
        alpha: The regularity α, which is Matérn's ν, in (0, 20]. Or "learn" to let a model estimate it.
        scale: The standard deviation of f(t), or "learn" to let a model estimate it.
        length_scale: From 0.01 to 100, as a share of [0, 1].
        n_terms: The number of terms of the expansion that are kept, at most 1,024. By default, all.
    """

    max_terms: ClassVar[int] = 1024

    alpha: float | Literal["learn"]
    scale: float | Literal["learn"] = 1
    length_scale: float = 1
    n_terms: int | None = None

    def __post_init__(self) -> None:
        self._settle(length_scale=_checks.positive("length_scale", self.length_scale))
        self._settle_terms()
        if not 0.01 <= self.length_scale <= 100:
            raise ValueError(
                f"length_scale is a share of [0, 1], and must be from 0.01 to 100, not {self.length_scale:g}."
            )

    def _basis(self, size: int) -> stationary.Basis:
        return stationary.basis(self.fixed_alpha, self.length_scale, size)

    def _sd(self, size: int) -> Array:
        return self._basis(size).sd[:size].copy()

    def _design(self, t: Array, size: int) -> Array:
        return self._basis(size).design(_checks.unit_interval(t), size)

    def _whole_covariance(self, s: Array, t: Array) -> Array:
        alpha = self.fixed_alpha
        distance = np.abs(_checks.unit_interval(s) - _checks.unit_interval(t))
        x = math.sqrt(2 * alpha) * distance / self.length_scale
        bessel = special.kv(alpha, x)
        is_apart = np.isfinite(bessel)
        values = np.ones_like(x)
        values[is_apart] = 2 / math.gamma(alpha) * bessel[is_apart] * (x[is_apart] / 2) ** alpha
        return values
