"""Each row's score along the axes on which the functions' posterior, given θ, is N(0, I)."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol, Self

import numpy as np
from scipy import sparse

from bvmzoo.models._approx.approximation import Approximation
from bvmzoo.models._approx.quadratic import follow
from bvmzoo.models._families.family import Family, RowScores
from bvmzoo.models._robust.units import Units

# An axis on which the data give less of the precision than this is the prior's, whatever their variance.
_LEAST_SHARE = 0.02
_MOST_AXES = 96
_ROWS_AT_ONCE = 20_000


class ScoredFamily(Family, Protocol):
    """A family that can be calibrated."""

    def row_scores(self, found: Approximation, directions: Sequence[np.ndarray]) -> RowScores:
        """Each row's score at the mode, along directions that are given for each block as (group, coef, axis)."""

    @property
    def has_strata(self) -> bool:
        """Whether the groups are strata, each with functions of its own. Otherwise they are random effects."""


class Axes(NamedTuple):
    """The axes that the data inform. Each stratum has its own.

    Attributes:
        chosen: Their positions among each block's own axes.
        along_theta: How each block follows θ, as (group, coefficient, component of θ).
        directions: How each block moves with one posterior sd along each axis, as (group, coefficient, axis).
        from_prior: The part of their posterior precision that the prior gives, as (stratum, axis, axis).
    """

    chosen: list[np.ndarray]
    along_theta: list[np.ndarray]
    directions: list[np.ndarray]
    from_prior: np.ndarray

    @classmethod
    def of(cls, found: Approximation, family: ScoredFamily) -> Self:
        conditionals = found.conditionals
        chosen = []
        for block, own in zip(found.blocks, conditionals, strict=True):
            share = (own.information / own.precision).max(axis=0)
            takes_part = not block.is_theta and own.in_groups == family.has_strata
            chosen.append(np.flatnonzero(takes_part & (share > _LEAST_SHARE))[-_MOST_AXES:])
        size = np.size(found.theta)
        starts = size + np.cumsum([0, *map(len, chosen)])
        pushes = [np.zeros((*own.score.shape, starts[-1])) for own in conditionals]
        if size:
            pushes[0][..., :size] = conditionals[0].inverse
        for push, own, axes, start in zip(pushes, conditionals, chosen, starts, strict=False):
            push[:, axes, start + np.arange(len(axes))] = own.precision[:, axes] ** -0.5
        moves = follow(conditionals, pushes)
        changes = [own.rotation @ move for own, move in zip(conditionals, moves, strict=True)]
        from_prior = 0.0
        for own, move in zip(conditionals, moves, strict=True):
            along = move[..., size:] if family.has_strata else np.concatenate(move[..., size:])[None]
            from_prior = from_prior + own.prior_precision * along.mT @ along
        return cls(
            chosen=chosen,
            along_theta=[change[..., :size] for change in changes],
            directions=[change[..., size:] for change in changes],
            from_prior=np.asarray(from_prior),
        )


def unit_scores(scores: RowScores, units: Units, stratum: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """A stratum's units, some at a time: their numbers, and their scores as (unit, axis)."""
    rows = np.flatnonzero(scores.strata == stratum)
    matrix = scores.matrix if len(rows) == len(scores.strata) else scores.matrix[rows]
    present = rows
    if units.clusters is not None:
        present, position = np.unique(units.clusters[rows], return_inverse=True)
        matrix = sparse.csr_array((np.ones(len(rows)), (position, np.arange(len(rows))))) @ matrix
    roots = np.sqrt(units.repeats[present])
    for start in range(0, len(present), _ROWS_AT_ONCE):
        some = slice(start, start + _ROWS_AT_ONCE)
        yield present[some], matrix[some] @ scores.table / roots[some, None]
