"""The change of variables in the theorem's proof, which keeps the smoothing of f from biasing θ.

With a learned scale, f = level + process − (θ − pilot)′γ̂, where γ̂ is a spline estimate of E[z | x] and the pilot
is the matching least-squares θ. Condition (E) then holds by construction, however rough γ is.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import xarray as xr

from bvmzoo.models._families.predictor import Offset
from bvmzoo.models._graph import trees
from bvmzoo.models._graph.reduction import same_length
from bvmzoo.models._graph.trees import Stored
from bvmzoo.models._terms import splines
from bvmzoo.models._terms.designs import Design, Interpolation
from bvmzoo.models._terms.linear import Linear
from bvmzoo.models._terms.term import Block, Normal
from bvmzoo.models.aliases import Array, Tensor


class _Residuals(NamedTuple):
    """The design z − centre − γ̂(x)."""

    covariates: Design
    interpolation: Interpolation
    gamma: Array

    def matrix(self, n_rows: int) -> np.ndarray:
        z = self.covariates.matrix(n_rows)
        same_length(z, self.interpolation.x)
        return z - self.interpolation.matrix(n_rows) @ self.gamma

    def apply(self, values: Tensor) -> Tensor:
        return self.covariates.apply(values) - self.interpolation.apply(self.gamma @ values)


@dataclass(frozen=True, eq=False)
class GuardedLinear:
    """The term θ′(z − centre − γ̂(x)), which goes with the offset pilot′γ̂(x).

    Attributes:
        linear: The term without the guard.
        interpolation: The smooth's design.
        gamma: γ̂ at its knots, less the centre, as (knot, covariate).
        pilot: The least-squares θ.
    """

    linear: Linear
    interpolation: Interpolation
    gamma: np.ndarray
    pilot: np.ndarray

    @classmethod
    def of(cls, data: xr.Dataset, linear: Linear, interpolation: Interpolation, *, is_on: bool) -> Self:
        """The guard that the data give. One that is not on is 0, as the paper's model has none."""
        plain = trees.plain(interpolation)
        n, p = data["covariates"].shape
        if not is_on:
            return cls(linear, interpolation, gamma=np.zeros((len(plain.knots), p)), pilot=np.zeros(p))
        columns = np.column_stack([data["covariates"].values, data["y"].values])
        weights = linear.weights
        columns -= np.average(columns, axis=0, weights=weights)
        smoothed = splines.least_squares(
            columns, plain.x, n_covariates=p, points=plain.knots, weights=weights
        )
        left = columns - plain.matrix(n) @ smoothed
        ridge = columns[:, :-1].T @ columns[:, :-1] / (100 * n)
        weighted = left[:, :-1] if weights is None else left[:, :-1] * (weights / weights.mean())[:, None]
        pilot = np.linalg.solve(weighted.T @ left[:, :-1] + ridge, left[:, -1] @ weighted)
        return cls(linear, interpolation, gamma=smoothed[:, :-1], pilot=pilot)

    @property
    def offset(self) -> Offset:
        return Offset(self.interpolation, self.gamma @ self.pilot)

    def block(self, data: xr.Dataset, predictor: Normal) -> Block:
        design = _Residuals(self.linear.design(data), self.interpolation, Stored("gamma", self.gamma))
        return replace(self.linear.block(data, predictor), design=design)
