"""The Gaussian wavelet series."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal

from bvmzoo.priors import _checks
from bvmzoo.priors._bases import spline_wavelets
from bvmzoo.priors._checks import Array
from bvmzoo.priors._expansion import Expansion

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable


@dataclass(frozen=True)
class WaveletProcess(Expansion):
    """f = scale · (a polynomial + Σⱼ 2^(−j(α+1/2)) Σₖ νⱼₖ ψⱼₖ) on [0, 1], with νⱼₖ independent N(0, 1).

    The basis starts with the orthonormal polynomials up to `degree`, whose coefficients are N(0, 1). Then level
    j = 0, 1, ... has 2ʲ orthonormal spline wavelets of that degree. The function need not be periodic.

    Args:
        alpha: The regularity α, in (0, 20], or "learn" to let a model estimate it.
        scale: A positive number, or "learn" to let a model estimate it.
        degree: From 0, which gives Haar's wavelets, to 5. No regularity beyond degree + 1 can be used.
        n_terms: The number of terms that are kept, at most 1,024. By default, all.
    """

    max_terms: ClassVar[int] = 1024

    alpha: float | Literal["learn"]
    scale: float | Literal["learn"] = 1
    degree: int = 3
    n_terms: int | None = None

    def __post_init__(self) -> None:
        self._settle(degree=_checks.integer("degree", self.degree, 0, 5))
        self._settle_terms()

    def _sd_given(self, alpha: float | TensorVariable, size: int) -> Array | TensorVariable:
        """The standard deviations under an α that may be symbolic."""
        return (0.5 ** spline_wavelets.levels(self.degree, size)) ** (alpha + 0.5)

    def _sd(self, size: int) -> Array:
        return self._sd_given(self.fixed_alpha, size)

    def _design(self, t: Array, size: int) -> Array:
        return spline_wavelets.design(self.degree, _checks.unit_interval(t), size)
