"""Linear maps from a term's values to the rows of the data, each stated for NumPy and for PyTensor."""

from types import ModuleType
from typing import NamedTuple, Protocol

import numpy as np
import pytensor.tensor as pt
from scipy import sparse

from bvmzoo.models._graph.reduction import Irreducible, same_length
from bvmzoo.models.aliases import Array, Tensor

type Matrix = np.ndarray | sparse.csr_array


class Design(Protocol):
    """A NamedTuple of arrays. Those that hold the user's data are marked `Stored`."""

    def matrix(self, n_rows: int) -> Matrix:
        """The map as a dense or a sparse matrix, with a row for each row of the data."""

    def apply(self, values: Tensor) -> Tensor:
        """The same map, for tensors."""


class Constant(NamedTuple):
    """The same value in every row."""

    def matrix(self, n_rows: int) -> np.ndarray:
        return np.ones((n_rows, 1))

    def apply(self, values: Tensor) -> Tensor:
        return values


class Columns(NamedTuple):
    """Covariates less their centre, each with a coefficient."""

    covariates: Array
    centre: Array

    def matrix(self, n_rows: int) -> np.ndarray:
        return self.covariates - self.centre

    def apply(self, values: Tensor) -> Tensor:
        return pt.dot(self.covariates - self.centre, values)


class Gather(NamedTuple):
    """Each row is a weighted sum of a few values. `positions` and `weights` are (row, few)."""

    positions: Array
    weights: Array
    n_values: Array

    def matrix(self, n_rows: int) -> sparse.csr_array:
        if self.positions.min(initial=0) < 0 or self.positions.max(initial=0) >= self.n_values:
            raise Irreducible("A row belongs to a group that the model does not have.")
        count, few = self.positions.shape
        parts = self.weights.ravel(), self.positions.ravel(), few * np.arange(count + 1)
        return sparse.csr_array(parts, shape=(count, int(self.n_values)))

    def apply(self, values: Tensor) -> Tensor:
        return (self.weights * values.ravel()[self.positions]).sum(axis=-1)

    def within(self, groups: Indicators | None) -> Gather:
        """The same map if each group has values of its own, which follow each other."""
        if groups is None:
            return self
        first = groups.codes[:, None] * self.n_values
        return Gather(self.positions + first, self.weights, groups.n_groups * self.n_values)


class Indicators(NamedTuple):
    """Each row takes the value of its group. `codes` number the groups from 0."""

    codes: Array
    n_groups: Array

    def matrix(self, n_rows: int) -> sparse.csr_array:
        return Gather(self.codes[:, None], np.ones((len(self.codes), 1)), self.n_groups).matrix(n_rows)

    def apply(self, values: Tensor) -> Tensor:
        return values[self.codes]


class Interpolation(NamedTuple):
    """A function that is linear between its values at the knots. With `groups`, each has a function of its own."""

    x: Array
    knots: Array
    groups: Indicators | None = None

    def _gather(self, xp: ModuleType) -> Gather:
        left = xp.searchsorted(self.knots[1:-1], self.x)
        share = (self.x - self.knots[left]) / (self.knots[left + 1] - self.knots[left])
        positions = xp.stack([left, left + 1], axis=1)
        return Gather(positions, xp.stack([1 - share, share], axis=1), self.knots.shape[0]).within(
            self.groups
        )

    def matrix(self, n_rows: int) -> sparse.csr_array:
        if self.groups is not None:
            same_length(self.x, self.groups.codes)
        return self._gather(np).matrix(n_rows)

    def apply(self, values: Tensor) -> Tensor:
        return self._gather(pt).apply(values)
