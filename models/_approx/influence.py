"""Each row's pull on an efficient estimate of θ."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from bvmzoo.models._robust.sandwich import sandwich
from bvmzoo.models._robust.units import Units
from bvmzoo.models._robust.variance import RobustVariance
from bvmzoo.models.records import Form, Gaussian


@dataclass(frozen=True, eq=False, kw_only=True)
class Influence:
    """θ̂ − θ ≈ Σ pulls, where a row's pull is Ĩ⁻¹ times its efficient score.

    Attributes:
        form: "oracle" if the scores were taken at the truth, and "plug-in" if at an estimate.
        centre: θ̂.
        pulls: As (row, component of θ).
        covariance: The covariance that the model gives θ̂.
        robust: The covariance that θ̂ has if the model is wrong. By default it is the model's.
        robust_offset: The estimate that `robust` belongs to, less θ̂.
    """

    form: Form
    centre: np.ndarray | float
    pulls: np.ndarray
    covariance: np.ndarray | float
    robust: RobustVariance | None = None
    robust_offset: float = 0.0

    @classmethod
    def from_scores(cls, form: Form, *, at: ArrayLike, scores: np.ndarray, covariance: ArrayLike) -> Self:
        """One Newton step from the θ `at` which the efficient scores were taken. `covariance` is Ĩ⁻¹ for all rows."""
        matrix = np.atleast_2d(covariance)
        pulls = scores.reshape(len(scores), len(matrix)) @ matrix
        return cls(form=form, centre=np.add(at, pulls.sum(axis=0)), pulls=pulls, covariance=matrix)

    @classmethod
    def of_nothing(cls, n_rows: int) -> Self:
        """The record of a model that has no θ."""
        return cls(form="plug-in", centre=np.zeros(0), pulls=np.zeros((n_rows, 0)), covariance=np.eye(0))

    def with_sandwich(
        self,
        *,
        roots: np.ndarray,
        clusters: np.ndarray | None = None,
        frequencies: np.ndarray | None = None,
        absorbed: np.ndarray | float = 0.0,
    ) -> Self:
        """The record with the robust variance that its pulls give.

        Args:
            roots: Each row's efficient information is the outer product of its root.
            clusters: Each row's cluster, numbered from 0.
            frequencies: How many equal rows each one stands for.
            absorbed: The share of each component's squared pulls that fitting the nuisance takes away.
        """
        units = Units(copies=np.ones(len(roots)) if frequencies is None else frequencies, clusters=clusters)
        covariance = np.atleast_2d(self.covariance)
        robust = sandwich(
            pulls=self.pulls, roots=roots, covariance=covariance, units=units, absorbed=absorbed
        )
        return replace(self, robust=robust)

    def gaussian(self, *, labels: Sequence[str] | None = None, period: float | None = None) -> Gaussian:
        """The efficient Gaussian, with the robust one beside it."""
        gaussian = Gaussian.of(
            self.centre,
            self.covariance,
            form=self.form,
            labels=labels,
            period=period,
            robust_covariance=self.robust and self.robust.corrected,
            robust_freedom=self.robust.freedom if self.robust else np.inf,
        )
        return replace(gaussian, robust_offset=self.robust_offset)
