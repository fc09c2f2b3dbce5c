"""Cox's likelihood as a `Family`. Its information comes from differences of the kernel's gradient."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bvmzoo.models._approx.approximation import Approximation
from bvmzoo.models._approx.quadratic import Quadratic
from bvmzoo.models._graph.reduction import reduced
from bvmzoo.models._graph.trees import Stored
from bvmzoo.models._terms.term import STANDARD, Block, Normal
from bvmzoo.models.cox._family.kernel import cox_log_likelihood
from bvmzoo.models.cox._family.layout import Cells, Layout, arrange
from bvmzoo.models.cox._family.moments import no_moments
from bvmzoo.models.cox._family.observed import SurvivalData
from bvmzoo.models.cox.grid import TimeGrid
from bvmzoo.models.cox.inputs import SurvivalRows

_STEP = 1e-6


class _Kernel:
    """The log-likelihood in θ and the cells' log hazards, with its derivatives.

    Differences are taken in standardised covariates, where they are well conditioned.
    """

    def __init__(self, layout: Layout) -> None:
        self.root = layout.standardiser[:-1]
        self.shift = layout.standardiser[-1]
        self.data = (*layout._replace(standardiser=np.eye(*layout.standardiser.shape)), *no_moments())
        self.known_point = np.zeros(0)
        self.known_columns = np.zeros((0, 0))

    def point(self, theta: np.ndarray, log_rate: np.ndarray) -> np.ndarray:
        return np.append(self.root @ theta, log_rate + self.shift @ theta)

    def __call__(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        value, *gradients = cox_log_likelihood(point[: len(self.root)], point[len(self.root) :], *self.data)
        return float(value), np.concatenate(gradients)

    def cell_information(self, point: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """The cells do not interact, so one difference gives the information in all of them."""
        is_cell = np.arange(len(point)) >= len(self.root)
        return np.maximum(gradient - self(point + _STEP * is_cell)[1], 0)[is_cell] / _STEP

    def theta_columns(self, point: np.ndarray, gradient: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """θ's columns of the information. They cost p passes over the rows, and are kept while the fit hardly moves."""
        p = len(self.root)
        if len(self.known_point):
            moved = point - self.known_point
            if moved[:p] @ moved[:p] + cells @ moved[p:] ** 2 / cells.sum() <= 1e-5:
                return self.known_columns
        columns = [gradient - self(point + _STEP * step)[1] for step in np.eye(p, len(point))]
        self.known_point = point
        self.known_columns = np.reshape(columns, (p, len(point))).T / _STEP
        return self.known_columns


class CoxLikelihood(NamedTuple):
    """In each stratum, the cells' log hazards are `base` + `design` × all its coefficients other than θ."""

    kernel: _Kernel
    base: np.ndarray
    design: np.ndarray
    n_strata: int

    def log_rate(self, coefs: Sequence[np.ndarray]) -> np.ndarray:
        """The log hazard in each cell of each stratum, as one vector."""
        own = np.hstack([coef.reshape(self.n_strata, -1) for coef in coefs[1:]])
        return (self.base + own @ self.design.T).ravel()

    def value(self, coefs: Sequence[np.ndarray]) -> float:
        return self.kernel(self.kernel.point(coefs[0], self.log_rate(coefs)))[0]

    def expand(self, coefs: Sequence[np.ndarray]) -> Quadratic:
        root, shift = self.kernel.root, self.kernel.shift
        p = len(root)
        point = self.kernel.point(coefs[0], self.log_rate(coefs))
        value, gradient = self.kernel(point)
        cells = self.kernel.cell_information(point, gradient)
        columns = self.kernel.theta_columns(point, gradient, cells)
        # Back from the standardised covariates, whose shift moves every cell's log hazard too.
        mixed = columns[p:] @ root
        cross = mixed + np.outer(cells, shift)
        information = root.T @ columns[:p] @ root + np.outer(mixed.sum(axis=0), shift)
        information += np.outer(shift, cross.sum(axis=0))
        shape = self.n_strata, len(self.design)
        return Quadratic(
            value=value,
            gradient=root.T @ gradient[:p] + shift * gradient[p:].sum(),
            information=(information + information.T) / 2,
            group_gradient=gradient[p:].reshape(shape) @ self.design,
            cross_information=self.design.T @ cross.reshape(*shape, p),
            group_information=self.design.T * cells.reshape(shape)[:, None, :] @ self.design,
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class CoxFamily:
    """θ acts on the rows, and the other terms add up to each stratum's log hazard on the cells.

    The cell of a jump has only the term `jump_rate`.
    """

    rows: SurvivalRows
    centre: np.ndarray
    grid: TimeGrid
    n_strata: int
    predictor: Normal = STANDARD
    noise: None = None

    @cached_property
    def cells(self) -> Cells:
        return Cells(self.centre, self.grid.edges, self.grid.rounding, np.array(self.n_strata))

    @cached_property
    def _kernel(self) -> _Kernel:
        return _Kernel(reduced(arrange, self.rows, self.cells))

    def likelihood(self, blocks: Sequence[Block]) -> CoxLikelihood:
        in_jump = np.arange(len(self.grid.edges) - 1)[:, None] == self.grid.jump_cells
        is_smooth = ~in_jump.any(axis=1, keepdims=True)
        columns = [
            in_jump
            if block.name == "jump_rate"
            else is_smooth * (1.0 if block.basis is None else block.basis)
            for block in blocks[1:]
        ]
        base = -self.grid.log_span * is_smooth[:, 0]
        return CoxLikelihood(self._kernel, base=base, design=np.hstack(columns), n_strata=self.n_strata)

    def observation(self, blocks: Sequence[Block], best: Approximation) -> SurvivalData:
        names = ("time_data", *SurvivalRows._fields[1:])
        rows = [
            Stored(name, x, ("row", "covariate")[: x.ndim]) for name, x in zip(names, self.rows, strict=True)
        ]
        rounding = self.grid.rounding._replace(intervals=Stored("intervals", self.grid.rounding.intervals))
        return SurvivalData(
            rows=SurvivalRows(*rows),
            cells=self.cells._replace(
                centre=Stored("centre", self.centre),
                edges=Stored("edges", self.grid.edges),
                rounding=rounding,
            ),
            basis=blocks[1].basis,
            log_span=Stored("log_span", np.array(self.grid.log_span)),
            jump_cells=Stored("jump_cells", self.grid.jump_cells) if len(self.grid.jump_cells) else None,
            mode=(best.coefs[0], self.likelihood(best.blocks).log_rate(best.coefs)),
        )
