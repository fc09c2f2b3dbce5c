"""How much wider the functions' posterior must be, given θ, and how they must move with θ.

On the axes where that posterior is N(0, I), the frequentist covariance is that of the units' scores, plus the
prior's part. The estimate is noisy, so it is shrunk towards the model's by as much as its noise calls for.
"""

from typing import NamedTuple

import numpy as np

from bvmzoo.models._approx.approximation import Approximation
from bvmzoo.models._approx.influence import Influence
from bvmzoo.models._families.family import RowScores
from bvmzoo.models._results.widening import BlockWidening, Widening
from bvmzoo.models._robust.scores import Axes, ScoredFamily, unit_scores
from bvmzoo.models._robust.units import Units
from bvmzoo.models._robust.warp import Warp


class _Pulls(NamedTuple):
    """The units' pulls on θ, standardised, and the map that standardises θ − θ̂ in the same way."""

    standard: np.ndarray
    standardiser: np.ndarray

    @classmethod
    def of(cls, influence: Influence, units: Units) -> "_Pulls":
        pulls = np.nan_to_num(units.totals(influence.pulls)) / np.sqrt(units.repeats)[:, None]
        length = np.maximum(np.linalg.norm(pulls, axis=0), 1e-300)
        values, vectors = np.linalg.eigh((pulls / length).T @ (pulls / length))
        kept = values > 1e-10
        to_standard = (vectors[:, kept] / np.sqrt(values[kept])).T * (length > 1e-300) / length
        # θ's posterior is a little wider than the pulls alone make it.
        robust = np.nan_to_num(influence.gaussian().robust_covariance)
        root = np.linalg.cholesky(to_standard @ robust @ to_standard.T)
        return cls(pulls @ to_standard.T, np.linalg.solve(root, to_standard))


def widening(
    found: Approximation,
    family: ScoredFamily,
    *,
    warp: Warp,
    influence: Influence,
    units: Units,
    design_effect: float,
) -> Widening:
    """The change that takes draws of the blocks from the plain likelihood's spread to the robust one."""
    axes = Axes.of(found, family)
    scores = family.row_scores(found, axes.directions)
    pulls = _Pulls.of(influence, units)
    each = [
        _stretch(scores, stratum, units=units, pulls=pulls, from_prior=from_prior, target=design_effect)
        for stratum, from_prior in enumerate(axes.from_prior)
    ]
    on_theta = np.array([slope @ pulls.standardiser for slope, _ in each])
    on_axes = np.array([stretch - np.eye(len(stretch)) for _, stretch in each])
    not_yet_followed = np.eye(len(warp.matrix)) - warp.matrix
    readings = _readings(found, axes, warp, n_strata=len(each))
    blocks = {}
    for block, reading, along_theta, directions in zip(
        found.blocks, readings, axes.along_theta, axes.directions, strict=True
    ):
        if not family.has_strata:
            along_theta = along_theta.reshape(1, block.size, along_theta.shape[2])
            directions = directions.reshape(1, block.size, directions.shape[2])
        n_groups = len(directions)
        with_theta = along_theta @ not_yet_followed + directions @ on_theta[:n_groups]
        change = np.concatenate([with_theta, directions @ on_axes[:n_groups]], axis=2)
        if block.size:
            blocks[block.name] = BlockWidening(reading=reading, change=None if block.is_theta else change)
    modes = {block.name: coef[None] for block, coef in zip(found.blocks, found.coefs, strict=True)}
    unplaced = Widening(blocks, origin=np.zeros((1, 1)))
    return unplaced._replace(origin=unplaced.coordinates(modes)[:, 0])


def _readings(found: Approximation, axes: Axes, warp: Warp, *, n_strata: int) -> list[np.ndarray | None]:
    """For each block, what its coefficients add to θ and to the position on each axis, as (stratum, coef, case)."""
    size = len(warp.matrix)
    starts = size + np.cumsum([0, *map(len, axes.chosen)])
    last = max((at for at, chosen in enumerate(axes.chosen) if len(chosen)), default=0)
    widths = [own.score.shape[1] for own in found.conditionals[: last + 1]]
    readings = [np.zeros((n_strata, width, starts[-1])) for width in widths]
    for at, (own, chosen) in enumerate(zip(found.conditionals, axes.chosen, strict=True)):
        if not len(chosen):
            continue
        cases = slice(starts[at], starts[at + 1])
        root = np.sqrt(own.precision[:, chosen, None])
        readings[at][..., cases] = (root * own.inverse[:, chosen]).mT
        couplings = np.concatenate([own.on_shared, own.on_group], axis=2)[:, chosen] / root
        for reading, coupling in zip(
            readings[:at], np.split(couplings, np.cumsum(widths[:at]), 2), strict=False
        ):
            reading[..., cases] = coupling.mT
    if size:
        readings[0] = warp.matrix.T @ readings[0]
        readings[0][..., :size] = np.eye(size)
    return [*readings, *[None] * (len(found.blocks) - len(readings))]


def _stretch(
    scores: RowScores, stratum: int, *, units: Units, pulls: _Pulls, from_prior: np.ndarray, target: float
) -> tuple[np.ndarray, np.ndarray]:
    """The axes' regression on the standardised θ, and the square root of the covariance that it leaves."""
    identity = np.eye(len(from_prior))
    among = np.zeros_like(identity)
    with_theta = np.zeros((len(identity), pulls.standard.shape[1]))
    fourth_moment = count = 0.0
    for present, own in unit_scores(scores, units, stratum):
        standard = pulls.standard[present]
        squares = np.vecdot(own, own)
        among += own.T @ own
        with_theta += own.T @ standard
        fourth_moment += squares / units.repeats[present] @ (squares + np.vecdot(standard, standard))
        count += units.repeats[present].sum()
    from_data = identity - from_prior
    # The fit has used up some of the units' freedom.
    inflation = count / max(count - np.trace(from_data), count / 2)
    excess = inflation * among - target * from_data

    # Ledoit and Wolf's share of the departure that is noise. Squaring it spares a departure that is real.
    noise = inflation**2 * (fourth_moment - (np.sum(among**2) + np.sum(with_theta**2)) / count)
    departure = np.sum(excess**2) + inflation * np.sum(with_theta**2)
    doubt = 1.0 if count < 3 or not departure else float(np.clip(noise / departure, 1 / count, 1))
    slope = (1 - doubt**2) * np.sqrt(inflation) * with_theta
    values, vectors = np.linalg.eigh(excess)
    kept = np.where(values > 0, 1 - doubt**2, 1 - doubt) * values
    values, vectors = np.linalg.eigh(target * identity + vectors * kept @ vectors.T - slope @ slope.T)
    return slope, vectors * np.sqrt(np.maximum(values, 1e-4)) @ vectors.T
