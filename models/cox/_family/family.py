"""Cox's likelihood as a `Family`. Its information comes from differences of the kernel's gradient."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bvmzoo.models._approx.approximation import Approximation
from bvmzoo.models._approx.quadratic import Quadratic
from bvmzoo.models._families.family import RowScores
from bvmzoo.models._graph.reduction import reduced
from bvmzoo.models._graph.trees import Stored
from bvmzoo.models._terms.term import STANDARD, Block, Normal
from bvmzoo.models.cox._family.kernel import cox_log_likelihood
from bvmzoo.models.cox._family.layout import Cells, Layout, arrange
from bvmzoo.models.cox._family.moments import no_moments
from bvmzoo.models.cox._family.observed import DIRECTION, SurvivalData
from bvmzoo.models.cox._family.scores import row_scores
from bvmzoo.models.cox.grid import TimeGrid
from bvmzoo.models.cox.inputs import SurvivalRows

_STEP = 1e-6
# A cell with less than this share of the information holds only the differences' rounding error.
_EMPTY = 1e-8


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


class _InCells(NamedTuple):
    """The log-likelihood's derivatives in θ and in each cell's log hazard. `cross` is (cell, component of θ)."""

    value: float
    gradient: np.ndarray
    information: np.ndarray
    cell_gradient: np.ndarray
    cell_information: np.ndarray
    cross: np.ndarray


class FreeCells(NamedTuple):
    """What θ would see if each cell's hazard were free.

    Attributes:
        gradient: The log-likelihood's gradient in θ.
        information: The information in θ.
        gamma: γ̂ less the centre, as (stratum, cell, covariate). It is 0 where no one is at risk.
        events: The expected number of events, as (stratum, cell).
        log_rate: The log hazard at present, likewise.
    """

    gradient: np.ndarray
    information: np.ndarray
    gamma: np.ndarray
    events: np.ndarray
    log_rate: np.ndarray


class CoxLikelihood(NamedTuple):
    """The cells' log hazards are `base` + `shared` × the coefficients of γ̂ + `design` × the stratum's own.

    `shared` is (stratum, cell, coefficient). It has no coefficients if the model does not have that term.
    """

    kernel: _Kernel
    base: np.ndarray
    shared: np.ndarray
    design: np.ndarray

    def change(self, coefs: Sequence[np.ndarray]) -> np.ndarray:
        """What the coefficients add to the log hazards, as (stratum, cell, case). Each has a last axis of cases."""
        n_strata, _, n_shared = self.shared.shape
        n_cases = coefs[0].shape[-1]
        own = [coef.reshape(n_strata, -1, n_cases) for coef in coefs[2 if n_shared else 1 :]]
        total = self.design @ np.concatenate(own, axis=1)
        return total + self.shared @ coefs[1].reshape(n_shared, n_cases) if n_shared else total

    def log_rate(self, coefs: Sequence[np.ndarray]) -> np.ndarray:
        """The log hazard in each cell of each stratum, as one vector."""
        return (self.base + self.change([coef[..., None] for coef in coefs])[..., 0]).ravel()

    def value(self, coefs: Sequence[np.ndarray]) -> float:
        return self.kernel(self.kernel.point(coefs[0], self.log_rate(coefs)))[0]

    def _in_cells(self, coefs: Sequence[np.ndarray]) -> _InCells:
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
        return _InCells(
            value=value,
            gradient=root.T @ gradient[:p] + shift * gradient[p:].sum(),
            information=(information + information.T) / 2,
            cell_gradient=gradient[p:],
            cell_information=cells,
            cross=cross,
        )

    def expand(self, coefs: Sequence[np.ndarray]) -> Quadratic:
        found = self._in_cells(coefs)
        shape = self.shared.shape[:2]
        shared = self.shared.reshape(len(found.cross), -1)
        cross = np.hstack([found.cross, found.cell_information[:, None] * shared])
        with_shared = shared.T @ cross
        of_theta = np.hstack([found.information, with_shared[:, : len(found.gradient)].T])
        return Quadratic(
            value=found.value,
            gradient=np.append(found.gradient, found.cell_gradient @ shared),
            information=np.vstack([of_theta, with_shared]),
            group_gradient=found.cell_gradient.reshape(shape) @ self.design,
            cross_information=self.design.T @ cross.reshape(*shape, -1),
            group_information=self.design.T * found.cell_information.reshape(shape)[:, None, :] @ self.design,
        )

    def with_free_cells(self, coefs: Sequence[np.ndarray]) -> FreeCells:
        found = self._in_cells(coefs)
        shape = self.shared.shape[:2]
        events = found.cell_information * (found.cell_information > _EMPTY * found.cell_information.sum())
        gamma = found.cross * ((events > 0) / np.where(events > 0, events, 1))[:, None]
        return FreeCells(
            gradient=found.gradient - found.cell_gradient @ gamma,
            information=found.information - found.cross.T @ gamma,
            gamma=gamma.reshape(*shape, -1),
            events=events.reshape(shape),
            log_rate=self.log_rate(coefs).reshape(shape),
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class CoxFamily:
    """θ acts on the rows, and the other terms add up to each stratum's log hazard on the cells.

    The cell of a jump has only the term `jump_rate`. `gamma` is the design of the term for γ̂, if there is one.
    """

    rows: SurvivalRows
    centre: np.ndarray
    grid: TimeGrid
    n_strata: int
    gamma: np.ndarray | None = None
    predictor: Normal = STANDARD
    noise: None = None
    has_strata: bool = True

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
            if block.name != DIRECTION
        ]
        return CoxLikelihood(
            kernel=self._kernel,
            base=-self.grid.log_span * is_smooth[:, 0],
            shared=np.zeros((self.n_strata, len(is_smooth), 0))
            if self.gamma is None
            else self.gamma * is_smooth,
            design=np.hstack(columns),
        )

    def row_scores(self, found: Approximation, directions: Sequence[np.ndarray]) -> RowScores:
        likelihood = self.likelihood(found.blocks)
        return row_scores(
            self.rows,
            self.grid,
            eta=self.rows.covariates @ found.theta - self.centre @ found.theta + self.rows.offset,
            log_rate=likelihood.log_rate(found.coefs).reshape(self.n_strata, -1),
            changes=likelihood.change(directions),
        )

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
            basis=next(block.basis for block in blocks if block.function),
            gamma=None
            if self.gamma is None
            else Stored("gamma", self.gamma.reshape(-1, self.gamma.shape[2])),
            log_span=Stored("log_span", np.array(self.grid.log_span)),
            jump_cells=Stored("jump_cells", self.grid.jump_cells) if len(self.grid.jump_cells) else None,
            mode=(best.coefs[0], self.likelihood(best.blocks).log_rate(best.coefs)),
        )
