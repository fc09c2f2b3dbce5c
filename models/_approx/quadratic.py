"""A quadratic log-likelihood in blocks of coefficients, which are integrated out one by one from the last."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from bvmzoo.models._graph import trees
from bvmzoo.models._terms.term import Block


class Quadratic(NamedTuple):
    """The log-likelihood at a point, with its gradient and its information, which is minus its Hessian.

    The first coefficients are shared by all rows. The last may belong to groups, such as strata. No information
    ties two groups, so that part of the matrix is never formed.

    Attributes:
        value: The log-likelihood.
        gradient: In the shared coefficients.
        information: Among those.
        group_gradient: In each group's own coefficients, as (group, own).
        cross_information: Between those and the shared ones, as (group, own, shared).
        group_information: Among a group's own, as (group, own, own).
    """

    value: float
    gradient: np.ndarray
    information: np.ndarray
    group_gradient: np.ndarray
    cross_information: np.ndarray
    group_information: np.ndarray

    @classmethod
    def ungrouped(cls, value: float, gradient: np.ndarray, information: np.ndarray) -> Self:
        """The expansion where every coefficient is shared."""
        return cls(
            value=value,
            gradient=gradient,
            information=information,
            group_gradient=np.zeros((1, 0)),
            cross_information=np.zeros((1, 0, len(gradient))),
            group_information=np.zeros((1, 0, 0)),
        )

    def times(self, factor: float) -> Self:
        return trees.mapped(lambda field: factor * field, self)

    def moved(self, blocks: Sequence[Block], coefs: Sequence[np.ndarray]) -> Self:
        """A quadratic about the blocks' prior means, expanded about `coefs`. Only the last block may be in groups."""
        step = np.concatenate([np.ravel(coef - x.prior_mean) for coef, x in zip(coefs, blocks, strict=True)])
        shared = step[: len(self.gradient)]
        own = step[len(shared) :].reshape(self.group_gradient.shape)
        gradient = self.gradient - self.information @ shared - np.tensordot(own, self.cross_information, 2)
        group_gradient = self.group_gradient - self.cross_information @ shared
        group_gradient -= (self.group_information @ own[..., None])[..., 0]
        rise = (self.gradient + gradient) @ shared + np.sum((self.group_gradient + group_gradient) * own)
        return self._replace(value=self.value + rise / 2, gradient=gradient, group_gradient=group_gradient)

    def _as_one_group(self, size: int) -> Quadratic:
        """An ungrouped expansion, with its last coefficients seen as those of a single group."""
        kept = len(self.gradient) - size
        return Quadratic(
            value=self.value,
            gradient=self.gradient[:kept],
            information=self.information[:kept, :kept],
            group_gradient=self.gradient[None, kept:],
            cross_information=self.information[None, kept:, :kept],
            group_information=self.information[None, kept:, kept:],
        )

    def split(self, block: Block, coef: np.ndarray) -> tuple[Quadratic, Conditional]:
        """The expansion in the other blocks, and that in the last one, whose coefficients are now `coef`."""
        in_groups = self.group_gradient.shape[1] > 0
        whole = self if in_groups else self._as_one_group(block.size)
        n_groups, width = whole.group_gradient.shape
        kept = width - block.size // n_groups
        root, inverse_root = block.prior_roots(n_groups)
        values, vectors = np.linalg.eigh(root.mT @ whole.group_information[:, kept:, kept:] @ root)
        rotation = root @ vectors
        inverse = vectors.mT @ inverse_root
        conditional = Conditional(
            in_groups=in_groups,
            rotation=rotation,
            inverse=inverse,
            position=(inverse @ (coef - block.prior_mean).reshape(n_groups, -1, 1))[..., 0],
            score=(rotation.mT @ whole.group_gradient[:, kept:, None])[..., 0],
            information=np.maximum(values, 0),
            on_shared=rotation.mT @ whole.cross_information[:, kept:],
            on_group=rotation.mT @ whole.group_information[:, kept:, :kept],
        )
        rest = whole._replace(
            group_gradient=whole.group_gradient[:, :kept],
            cross_information=whole.cross_information[:, :kept],
            group_information=whole.group_information[:, :kept, :kept],
        )
        return rest, conditional

    def integrated(self, block: Conditional) -> Quadratic:
        """The expansion with a block that was split off integrated over its prior. This is the Schur complement."""
        step = block.pull / block.precision
        shared_slope = block.on_shared / block.precision[..., None]
        group_slope = block.on_group / block.precision[..., None]
        lost = np.tensordot(block.on_shared, shared_slope, axes=([0, 1], [0, 1]))
        return Quadratic(
            value=self.value + block.log_evidence(np.array([block.log_scale]))[0],
            gradient=self.gradient - np.tensordot(step, block.on_shared, 2),
            information=self.information - lost,
            group_gradient=self.group_gradient - (step[:, None] @ block.on_group)[:, 0],
            cross_information=self.cross_information - block.on_group.mT @ shared_slope,
            group_information=self.group_information - block.on_group.mT @ group_slope,
        )


class Conditional(NamedTuple):
    """A block given the blocks before it, with those after it integrated out.

    It is stated along axes on which the prior is N(0, scale² I) and the information is diagonal, so that another
    scale costs almost nothing. Every array has a first axis of groups, of length 1 if the block is shared.

    Attributes:
        in_groups: Whether the block is among the groups' own coefficients.
        rotation: Takes the axes to the coefficients less their prior mean.
        inverse: Takes those to the axes.
        position: The point of the expansion.
        score: The log-likelihood's gradient there.
        information: The information along each axis.
        on_shared: The information between the axes and the earlier shared coefficients.
        on_group: That between the axes and the group's own earlier coefficients.
        log_scale: The scale in use.
    """

    in_groups: bool
    rotation: np.ndarray
    inverse: np.ndarray
    position: np.ndarray
    score: np.ndarray
    information: np.ndarray
    on_shared: np.ndarray
    on_group: np.ndarray
    log_scale: float = 0.0

    @property
    def prior_precision(self) -> float:
        return np.exp(-2 * self.log_scale)

    @property
    def precision(self) -> np.ndarray:
        return self.information + self.prior_precision

    @property
    def variances(self) -> np.ndarray:
        """The variance of each coefficient, as (group, coefficient)."""
        return (self.rotation**2 / self.precision[:, None]).sum(axis=2)

    @property
    def pull(self) -> np.ndarray:
        """The log posterior's gradient."""
        return self.score - self.prior_precision * self.position

    @property
    def freedom(self) -> float:
        """The effective number of parameters."""
        return float((self.information / self.precision).sum())

    def log_evidence(self, log_scales: np.ndarray) -> np.ndarray:
        """For each scale, the log of the likelihood's prior average, less the log-likelihood at the point."""
        ridge = np.exp(-2 * log_scales)[:, None]
        score, position, information = (x.ravel() for x in (self.score, self.position, self.information))
        # In this form nothing cancels, however large the ridge or the information.
        rise = (score**2 - ridge * position * (2 * score + information * position)) / (information + ridge)
        return 0.5 * (rise - np.log1p(information / ridge)).sum(axis=1)


def conditionals_at(
    quadratic: Quadratic, blocks: Sequence[Block], coefs: Sequence[np.ndarray], log_scales: Sequence[float]
) -> list[Conditional]:
    """Each block's conditional at given scales."""
    found: list[Conditional] = []
    for block, coef, log_scale in zip(blocks[::-1], coefs[::-1], log_scales[::-1], strict=True):
        rest, conditional = quadratic.split(block, coef)
        found.insert(0, conditional._replace(log_scale=log_scale))
        quadratic = rest.integrated(found[0])
    return found


def follow(conditionals: Sequence[Conditional], pushes: Sequence[np.ndarray | float]) -> list[np.ndarray]:
    """How far each block moves along its axes, if each is pushed and also follows the blocks before it.

    A push and a move are (group, axis, case). Pushing every block to its own conditional mode is Newton's step.
    """
    n_cases = max(np.shape(push)[-1] for push in pushes if np.ndim(push))
    shared = np.zeros((0, n_cases))
    own = np.zeros((1, 0, n_cases))
    moves = []
    for block, push in zip(conditionals, pushes, strict=True):
        drag = block.on_shared @ shared + block.on_group @ own
        moves.append(push - drag / block.precision[..., None])
        change = block.rotation @ moves[-1]
        if block.in_groups:
            own = np.concatenate([own, change], axis=1) if own.size else change
        else:
            shared = np.concatenate([shared, change[0]])
    return moves
