"""The directions in which a model's likelihood changes, and its curvature along them.

The rows' scores S are never formed. Random sums of them have the same linear dependencies, and each costs one gradient.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import null_space, qr

from bvmzoo.experiments.generic.differences import Along
from bvmzoo.experiments.generic.likelihood import Differentiable, Evaluation, Problem

# Scores of length 1 count as dependent if a combination of them is shorter than this.
_DEPENDENT = 1e-7
# θ is not identified if this share of its gradient lies along a direction that the likelihood cannot see.
_UNSEEN_SHARE = 1e-4
_STEP = 1e-3


class NoGaussian(ValueError):
    """The model's likelihood gives θ no efficient Gaussian."""


def _score_sums(rows: Differentiable, point: np.ndarray) -> np.ndarray:
    """A matrix whose columns have about the inner products of S's. A column that is only rounding error is 0."""
    count, rng = 2 * len(point) + 10, np.random.default_rng(0)
    if rows.size <= count:
        sums = rows.jacobian(point)
    else:
        sums = np.array([rows(point, rng.standard_normal(rows.size)).gradient for _ in range(count)])
        sums /= np.sqrt(count)
    weights = rng.standard_normal(rows.size)
    errors = [rows(point, factor * weights).gradient / factor for factor in (1.0, 1.1, 1.3, 1.7)]
    largest = np.abs(sums).max(axis=0)
    return sums * ((largest > 1e-290) & (np.ptp(errors, axis=0) < 1e-3 * largest))


class _Directions(NamedTuple):
    """Moves of the coordinates, as columns.

    Attributes:
        seen: For each variable that is not held, moves whose scores are orthonormal, also to those of earlier ones.
        free: Where those variables lie among the coordinates.
        unseen: Moves that do not change the likelihood.
        units: The move of each coordinate alone whose scores have length 1, or 0 if it has no scores.
    """

    seen: list[np.ndarray]
    free: list[slice]
    unseen: np.ndarray
    units: np.ndarray

    @classmethod
    def of(cls, sums: np.ndarray, places: list[slice]) -> Self:
        """A variable is held if earlier ones span its scores, as the coefficients of a function span its scale's."""
        largest = np.abs(sums).max(axis=0)
        units = np.divide(1, largest, out=np.zeros(len(largest)), where=largest > 0)
        units /= np.maximum(np.linalg.norm(sums * units, axis=0), 1)
        scores, identity = sums * units, np.eye(len(units))
        beyond_earlier = qr(scores, mode="r")[0]
        basis, directions = scores[:, :0], identity[:, :0]
        seen, free, unseen = [], [], []
        for place in places:
            moves = identity[:, place]
            for _ in ("project", "and again, for the rounding error"):
                moves = moves - directions @ (basis.T @ (scores @ moves))
            on_sums, lengths, axes = np.linalg.svd(scores @ moves, full_matrices=False)
            is_held = np.abs(beyond_earlier[place, place]).max(initial=0) < _DEPENDENT
            kept = (lengths > _DEPENDENT) & (not is_held)
            unseen.append(moves @ null_space(axes[kept]) if kept.any() else moves)
            new = moves @ axes[kept].T / lengths[kept]
            basis, directions = np.c_[basis, on_sums[:, kept]], np.c_[directions, new]
            if kept.any():
                seen.append(units[:, None] * new)
                free.append(place)
        return cls(seen, free, np.hstack(unseen), units)

    def identifies(self, jacobian: np.ndarray) -> np.ndarray:
        """Whether each component of θ stays put along every move that the likelihood cannot see."""
        scaled = jacobian * self.units
        along = np.abs(scaled @ self.unseen / np.linalg.norm(self.unseen, axis=0)).max(axis=1, initial=0)
        needs_unscored = (np.abs(jacobian[:, self.units == 0]) > 1e-280).any(axis=1)
        return (along < _UNSEEN_SHARE * np.abs(scaled).max(axis=1)) & ~needs_unscored


@dataclass(frozen=True, eq=False, kw_only=True)
class Curvature:
    """The log-likelihood to second order about a point.

    Attributes:
        point: The coordinates.
        centre: The log-likelihood there.
        free: Where the variables that are not held lie among the coordinates.
        axes: Directions, as columns, along which the information is the identity.
        convex: Directions of the same scale along which the log-likelihood curves upwards.
        theta: θ at the point.
        jacobian: Its gradient, as (component, coordinate).
        identified: Whether the likelihood determines each component.
    """

    point: np.ndarray
    centre: Evaluation
    free: list[slice]
    axes: np.ndarray
    convex: np.ndarray
    theta: np.ndarray
    jacobian: np.ndarray
    identified: np.ndarray

    @classmethod
    def at(cls, problem: Problem, point: np.ndarray) -> Self:
        centre, sums = problem.rows(point), _score_sums(problem.rows, point)
        if not np.isfinite(sums).all():
            raise NoGaussian("The log-likelihood's gradient is not finite at this point.")
        directions = _Directions.of(sums, problem.coordinates.places)
        if not directions.seen:
            raise NoGaussian("The likelihood does not depend on any of the model's free variables.")
        moves = np.hstack(directions.seen)
        slopes = (Along.of(problem.rows, point, centre, move, step=_STEP).first for move in moves.T)
        gradients = [np.where(np.isfinite(own.values).all(), own.gradient, np.nan) for own in slopes]
        information = -np.array(gradients) @ moves
        if not np.isfinite(information).all():
            raise NoGaussian(
                "The likelihood ends at an edge here, as it does where the data's support depends on a parameter. "
                "Such a parameter has no Gaussian limit."
            )
        axes, convex = _normalised(
            (information + information.T) / 2, [own.shape[1] for own in directions.seen]
        )
        jacobian = problem.theta.jacobian(point)
        return cls(
            point=point,
            centre=centre,
            free=directions.free,
            axes=moves @ axes,
            convex=moves @ convex,
            theta=problem.theta(point).values,
            jacobian=jacobian,
            identified=directions.identifies(jacobian),
        )

    @property
    def rank(self) -> int:
        """The number of parameters that the likelihood depends on."""
        return self.axes.shape[1] + self.convex.shape[1]

    @cached_property
    def score(self) -> np.ndarray:
        """The gradient along the axes. It is the Newton step too."""
        return self.centre.gradient @ self.axes

    @property
    def convex_score(self) -> np.ndarray:
        return self.centre.gradient @ self.convex

    @property
    def distance(self) -> float:
        """The squared length of the gradient, in standard errors. At the truth it is about χ², with `rank` degrees."""
        return float(self.score @ self.score + self.convex_score @ self.convex_score)

    @cached_property
    def theta_slopes(self) -> np.ndarray:
        """How each identified component of θ moves along the axes. Times its transpose, it is their covariance."""
        return self.jacobian[self.identified] @ self.axes

    @cached_property
    def theta_sd(self) -> np.ndarray:
        return np.linalg.norm(self.theta_slopes, axis=1)

    @property
    def is_concave_in_theta(self) -> bool:
        """Whether θ has little to do with the convex directions, so that they can be held."""
        along = np.linalg.norm(self.jacobian[self.identified] @ self.convex, axis=1)
        return bool(np.all(along < 0.3 * self.theta_sd))


def _normalised(information: np.ndarray, sizes: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """The concave axes and the convex ones, found for one variable after another given the concave ones before it.

    Far from the peak a noise's sd is convex, while the mean's coefficients are concave and need only one step.
    """
    identity, least = np.eye(len(information)), 1e-10 * np.abs(information).max() + 1e-300
    concave = convex = identity[:, :0]
    for moves in np.split(identity, np.cumsum(sizes)[:-1], axis=1):
        moves = moves - concave @ (concave.T @ information @ moves)
        values, vectors = np.linalg.eigh(moves.T @ information @ moves)
        axes = moves @ vectors / np.sqrt(np.maximum(np.abs(values), least))
        concave, convex = np.c_[concave, axes[:, values > least]], np.c_[convex, axes[:, values <= least]]
    return concave, convex
