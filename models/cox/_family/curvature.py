"""The likelihood as Newton's method sees it. Its Hessian comes from differences of the kernel's gradient."""

import numpy as np

from bvmzoo.models._core.laplace import Quadratic
from bvmzoo.models.cox._family.kernel import cox_log_likelihood
from bvmzoo.models.cox._family.layout import Layout
from bvmzoo.models.cox._family.moments import no_moments

_STEP = 1e-6


class Curvature:
    """The log-likelihood in θ and x, where the log hazard is `base` + x `design`′, as (stratum, cell)."""

    design: np.ndarray

    def __init__(self, layout: Layout, base: np.ndarray) -> None:
        self.root, self.shift, self.base = layout.frame[:-1], layout.frame[-1], base
        # Differences are taken in standardised coordinates, where they are well conditioned.
        self.data = (*layout._replace(frame=np.eye(*layout.frame.shape)), *no_moments())
        self.known: tuple[np.ndarray, np.ndarray] | None = None

    def log_rate(self, x: np.ndarray) -> np.ndarray:
        """The log hazard in each cell of each stratum, as one vector."""
        return (self.base + x @ self.design.T).ravel()

    def _point(self, theta: np.ndarray, x: np.ndarray) -> np.ndarray:
        return np.append(self.root @ theta, self.log_rate(x) + self.shift @ theta)

    def _call(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        value, *gradients = cox_log_likelihood(point[: len(self.root)], point[len(self.root) :], *self.data)
        return float(value), np.concatenate(gradients)

    def value(self, theta: np.ndarray, x: np.ndarray) -> float:
        return self._call(self._point(theta, x))[0]

    def _cell_curvature(self, point: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """Minus the Hessian's diagonal in the cells. They do not interact, so one difference gives all of it."""
        is_cell = np.arange(len(point)) >= len(self.root)
        return np.maximum(gradient - self._call(point + _STEP * is_cell)[1], 0)[is_cell] / _STEP

    def fit_cells(
        self, theta: np.ndarray, x: np.ndarray, cells: np.ndarray, prior_loc: np.ndarray, prior_sd: float
    ) -> np.ndarray:
        """Move `base` in these cells to its mode under normal priors. Returns its sd, as (stratum, cell)."""
        for _ in range(40):
            point = self._point(theta, x)
            gradient = self._call(point)[1]
            slope = gradient[len(theta) :].reshape(self.base.shape)[:, cells]
            slope -= (self.base[:, cells] - prior_loc) / prior_sd**2
            precision = (
                self._cell_curvature(point, gradient).reshape(self.base.shape)[:, cells] + prior_sd**-2
            )
            if np.all(slope**2 < 1e-4 * precision):
                break
            self.base[:, cells] += np.clip(slope / precision, -1, 1)
        return precision**-0.5

    def expand(self, theta: np.ndarray, x: np.ndarray) -> Quadratic:
        p, point = len(theta), self._point(theta, x)
        value, gradient = self._call(point)
        cells = self._cell_curvature(point, gradient)
        # θ's columns cost p passes over the rows, and are kept while the fit hardly moves.
        moved = None if self.known is None else point - self.known[0]
        if moved is None or moved[:p] @ moved[:p] + cells @ moved[p:] ** 2 / cells.sum() > 1e-5:
            columns = [gradient - self._call(point + _STEP * step)[1] for step in np.eye(p, len(point))]
            self.known = point, np.reshape(columns, (p, len(point))).T / _STEP
        assert self.known is not None
        own, mixed = self.known[1][:p], self.known[1][p:] @ self.root
        cross = mixed + np.outer(cells, self.shift)
        hessian = self.root.T @ own @ self.root + np.outer(mixed.sum(axis=0), self.shift)
        hessian += np.outer(self.shift, cross.sum(axis=0))
        shape = len(x), len(self.design)
        return Quadratic(
            value,
            self.root.T @ gradient[:p] + self.shift * gradient[p:].sum(),
            gradient[p:].reshape(shape) @ self.design,
            (hessian + hessian.T) / 2,
            self.design.T @ cross.reshape(*shape, p),
            self.design.T * cells.reshape(shape)[:, None, :] @ self.design,
        )
