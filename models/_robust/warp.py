"""The curvature adjustment of Chandler and Bate (2007): the likelihood sees θ̂ + C(θ − θ̂) in place of θ.

C makes θ's posterior as wide as its robust variance. θ's prior stays on θ itself, so it is weighed against that.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import eigh

from bvmzoo.models._approx.approximation import Approximation
from bvmzoo.models._approx.laplace import Likelihood, Noise
from bvmzoo.models._approx.quadratic import Quadratic
from bvmzoo.models._families.family import Family
from bvmzoo.models._graph.plan import Observation
from bvmzoo.models._graph.trees import Stored
from bvmzoo.models._graph.variables import Variables, as_uncalibrated
from bvmzoo.models._terms.term import Block, Normal
from bvmzoo.models.aliases import Array


class Warp(NamedTuple):
    """θ̂ and C."""

    pivot: Array
    matrix: Array

    @classmethod
    def of(cls, found: Approximation, robust_covariance: np.ndarray) -> Self:
        """The warp that gives θ this covariance. A component that has none is left as it is."""
        theta = found.conditionals[0]
        covariance = theta.rotation[0] / theta.precision[0] @ theta.rotation[0].T
        matrix = np.eye(len(covariance))
        known = np.ix_(*[np.isfinite(np.diag(robust_covariance))] * 2)
        if matrix[known].size:
            ratios, axes = eigh(robust_covariance[known], covariance[known])
            matrix[known] = covariance[known] @ axes / np.sqrt(ratios) @ axes.T
        return cls(np.array(found.theta), matrix)

    def __call__(self, theta: Array) -> Array:
        """What the likelihood sees."""
        return self.pivot + self.matrix @ (theta - self.pivot)


class _WarpedLikelihood(NamedTuple):
    plain: Likelihood
    warp: Warp

    def value(self, coefs: Sequence[np.ndarray]) -> float:
        return self.plain.value([self.warp(coefs[0]), *coefs[1:]])

    def expand(self, coefs: Sequence[np.ndarray]) -> Quadratic:
        quadratic = self.plain.expand([self.warp(coefs[0]), *coefs[1:]])
        matrix = self.warp.matrix

        def chained(derivatives: np.ndarray) -> np.ndarray:
            """Derivatives whose last axis begins with θ's components."""
            of_theta, of_others = np.split(derivatives, [len(matrix)], axis=-1)
            return np.concatenate([of_theta @ matrix, of_others], axis=-1)

        return quadratic._replace(
            gradient=chained(quadratic.gradient),
            information=chained(chained(quadratic.information).T),
            cross_information=chained(quadratic.cross_information),
        )


class _WarpedObservation(NamedTuple):
    plain: Observation
    warp: Warp

    def add(self, variables: Variables) -> None:
        seen = variables.coefs | {"theta": as_uncalibrated(self.warp(variables.coefs["theta"]))}
        self.plain.add(variables._replace(coefs=seen))


@dataclass(frozen=True)
class WarpedFamily:
    """A `Family` that sees θ through a warp."""

    plain: Family
    warp: Warp

    @property
    def predictor(self) -> Normal:
        return self.plain.predictor

    @property
    def noise(self) -> Noise | None:
        return self.plain.noise

    def likelihood(self, blocks: Sequence[Block]) -> Likelihood:
        return _WarpedLikelihood(self.plain.likelihood(blocks), self.warp)

    def observation(self, blocks: Sequence[Block], best: Approximation) -> Observation:
        seen = replace(best, coefs=[self.warp(best.coefs[0]), *best.coefs[1:]])
        stored = self.warp._replace(matrix=Stored("warp", self.warp.matrix))
        return _WarpedObservation(self.plain.observation(blocks, seen), stored)
