"""The terms' sum at each row, and the sums over rows that give a log-likelihood's gradient and information."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from bvmzoo.models._approx.quadratic import Quadratic
from bvmzoo.models._graph.reduction import same_length
from bvmzoo.models._graph.variables import on_points
from bvmzoo.models._terms.designs import Design, Indicators, Matrix
from bvmzoo.models._terms.term import Block
from bvmzoo.models.aliases import Array, Tensor


class Offset(NamedTuple):
    """A known summand: a design, and the values that it takes to the rows."""

    design: Design
    values: Array


class Predictor(NamedTuple):
    """η = offset + Σ design × basis × coefficients, over the terms that are named."""

    names: tuple[str, ...]
    designs: tuple[Design, ...]
    bases: tuple[Array | None, ...]
    offset: Offset | None

    @classmethod
    def of(cls, blocks: Sequence[Block], offset: Offset | None) -> Self:
        designs = tuple(block.design for block in blocks if block.design is not None)
        if len(designs) < len(blocks):
            raise ValueError("Every term of this family needs a design, which takes it to the rows.")
        if any(block.grouped and np.ndim(block.basis) == 3 for block in blocks if block.basis is not None):
            raise ValueError(
                'A model cannot have both a smooth with by= and a Mixture, or alpha="learn", as a prior.'
            )
        names = tuple(block.name for block in blocks)
        return cls(names, designs, bases=tuple(block.basis for block in blocks), offset=offset)

    @property
    def ends_in_groups(self) -> bool:
        """Whether the last term is a group effect, whose information is diagonal."""
        return isinstance(self.designs[-1], Indicators)

    def at_rows(self, coefs: Sequence[Tensor], component: Tensor | None) -> Tensor:
        terms = zip(self.designs, self.bases, coefs, strict=True)
        total = sum(design.apply(on_points(coef, basis, component)) for design, basis, coef in terms)
        return total if self.offset is None else total + self.offset.design.apply(self.offset.values)


class RowMatrices(NamedTuple):
    """A predictor's designs as matrices, and its offset at the rows."""

    matrices: list[Matrix]
    offset: np.ndarray

    @classmethod
    def of(cls, designs: Sequence[Design], offset: Offset | None, n_rows: int) -> Self:
        matrices = [design.matrix(n_rows) for design in designs]
        known = np.zeros(n_rows) if offset is None else offset.design.matrix(n_rows) @ offset.values
        same_length(np.empty(n_rows), known, *matrices)
        return cls(matrices, known)

    def eta(self, bases: Sequence[np.ndarray | None], coefs: Sequence[np.ndarray]) -> np.ndarray:
        """The offset plus the terms' sum, at each row."""
        terms = zip(self.matrices, bases, coefs, strict=True)
        values = ((matrix, coef if basis is None else coef @ basis.T) for matrix, basis, coef in terms)
        return self.offset + np.sum([matrix @ np.ravel(own) for matrix, own in values], axis=0)

    def sums(self, value: float, scores: np.ndarray, weights: np.ndarray | None = None) -> RowSums:
        """Given each row's first derivative in η, and minus its second, which is 1 by default."""
        weighted = [matrix if weights is None else matrix * weights[:, None] for matrix in self.matrices]
        products = [[own.T @ other for other in self.matrices[: at + 1]] for at, own in enumerate(weighted)]
        return RowSums(value, [matrix.T @ scores for matrix in self.matrices], products)


class RowSums(NamedTuple):
    """A log-likelihood expanded in the terms' values, which does not depend on the sizes of their bases.

    Attributes:
        value: The log-likelihood.
        gradients: Its gradient in each term's values.
        products: The information between each term's values and those of each term up to it.
    """

    value: float
    gradients: list[np.ndarray]
    products: list[list[Matrix]]

    def quadratic(self, bases: Sequence[np.ndarray | None], *, ends_in_groups: bool) -> Quadratic:
        """The expansion in the coefficients."""
        maps = [
            _repeated(basis, len(gradient)) for basis, gradient in zip(bases, self.gradients, strict=True)
        ]
        gradients = [own.T @ gradient for own, gradient in zip(maps, self.gradients, strict=True)]
        n_shared = len(maps) - ends_in_groups
        pairs = [
            [_dense(own.T @ (product @ other)) for product, other in zip(row[:n_shared], maps, strict=False)]
            for own, row in zip(maps, self.products, strict=True)
        ]
        terms = range(n_shared)
        information = np.block([[pairs[j][k] if k <= j else pairs[k][j].T for k in terms] for j in terms])
        shared = Quadratic.ungrouped(self.value, np.concatenate(gradients[:n_shared]), information)
        if not ends_in_groups:
            return shared
        return shared._replace(
            group_gradient=gradients[-1][:, None],
            cross_information=np.hstack(pairs[-1])[:, None],
            group_information=self.products[-1][-1].diagonal()[:, None, None],
        )


def _repeated(basis: np.ndarray | None, n_values: int) -> Matrix:
    """The map from a term's coefficients to all of its values. Groups with a function each repeat the basis."""
    if basis is None:
        return sparse.eye_array(n_values, format="csr")
    return basis if len(basis) == n_values else np.kron(np.eye(n_values // len(basis)), basis)


def _dense(matrix: Matrix) -> np.ndarray:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
