"""Truncated series whose coefficients have heavier tails than normal ones."""

from dataclasses import dataclass
from typing import Literal

from bvmzoo.priors import _checks
from bvmzoo.priors._laws import Law
from bvmzoo.priors.series import SeriesProcess


@dataclass(frozen=True)
class _HeavyTailedSeries(SeriesProcess):
    n_terms: int | Literal["k(n)"] = "k(n)"

    def __post_init__(self) -> None:
        kind = type(self).__name__
        if self.n_terms is None:
            raise ValueError(f'A {kind} is truncated: n_terms must be a number or "k(n)", not None.')
        if self.learns_alpha:
            raise ValueError(f'A {kind} needs a number as alpha, not "learn". Its tails already adapt to f.')
        super().__post_init__()


@dataclass(frozen=True)
class LaplaceSeries(_HeavyTailedSeries):
    """A truncated `SeriesProcess` whose νₖ have Laplace's law with variance 1.

    The arguments are those of `SeriesProcess`, and so is the covariance. By default `n_terms` is "k(n)".
    """

    @property
    def law(self) -> Law:
        """The law of the νₖ."""
        return Law("laplace")


@dataclass(frozen=True)
class StudentSeries(_HeavyTailedSeries):
    """A truncated `SeriesProcess` whose νₖ have Student's law, rescaled to variance 1.

    The other arguments are those of `SeriesProcess`, and so is the covariance. By default `n_terms` is "k(n)".

    Args:
        nu: The degrees of freedom, above 2.
    """

    nu: float = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        self._settle(nu=_checks.degrees_of_freedom(self.nu))

    @property
    def law(self) -> Law:
        """The law of the νₖ."""
        return Law("student", self.nu)
