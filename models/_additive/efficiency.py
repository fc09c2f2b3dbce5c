"""An efficient estimate of θ in an additive model, which uses no prior.

Each smooth is replaced by undersmoothed splines. Group effects stay random, since their law is part of the model.
With one smooth and normal noise, this is Robinson's estimate.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy import sparse
from scipy.linalg import pinvh

from bvmzoo.models._approx import laplace
from bvmzoo.models._approx.approximation import Approximation
from bvmzoo.models._approx.influence import Influence
from bvmzoo.models._approx.laplace import Noise
from bvmzoo.models._approx.quadratic import Conditional, follow
from bvmzoo.models._families.predictor import Predictor, RowMatrices
from bvmzoo.models._families.rows import RowFamily
from bvmzoo.models._graph import trees
from bvmzoo.models._inputs import alerts
from bvmzoo.models._robust.sandwich import sandwich
from bvmzoo.models._robust.units import Units
from bvmzoo.models._terms.designs import Indicators
from bvmzoo.models._terms.smooth import Smooth
from bvmzoo.models._terms.term import Block, Blocked, Normal
from bvmzoo.models.records import Form

# So many times wider than the predictor's spread, a normal prior is as good as none.
_FLAT = 1e4
# A first-order correction is trusted up to this many standard errors.
_MOST_CORRECTION = 0.3
# Nor may the rows' information bend by more than this share within one standard error of a group's effect.
_MOST_BEND = 0.1
# A smaller share of the clusters' freedom need not be known exactly.
_LEAST_ABSORBED = 0.005


def influence(
    data: xr.Dataset, terms: Sequence[Blocked], family: RowFamily, *, noise: Noise | None, form: Form
) -> Influence:
    """Each row's pull on θ̂. θ's term is the first. With no `noise`, a family's noise is known to be 1."""
    blocks = [_without_prior(term, data, family.predictor) for term in terms]
    found = laplace.find_mode(family.likelihood(blocks), blocks, noise=noise and noise._replace(least=0.0))
    predictor = trees.plain(Predictor.of(blocks, family.offset))
    rows = RowMatrices.of(predictor.designs, predictor.offset, len(family.y))
    eta = rows.eta(predictor.bases, found.coefs)
    _, scores, weights = family.derivatives(eta)

    theta = found.conditionals[0]
    covariance = theta.rotation[0] / theta.precision[0] @ theta.rotation[0].T
    variance = np.exp(2 * found.noise[0].loc) if found.noise else 1.0
    along = _least_favourable(found, rows, weights)
    own_pulls = scores[:, None] / variance * along.predictor @ covariance
    pulls = own_pulls + along.law_scores @ covariance
    used = sum(map(_freedom, found.blocks[1:], found.conditionals[1:], strict=True))
    if found.noise:
        spare = len(scores) - used - _freedom(found.blocks[0], theta)
        unbiased = scores**2 @ (1 / weights) / weights.mean() / max(spare, 1)
        covariance *= unbiased / variance
        variance = unbiased
    correction = _integral_less_mode(family, eta, along, covariance)
    if np.isnan(correction).any():
        covariance = np.full_like(covariance, np.nan)

    units = Units.of(data)
    roots = np.sqrt(weights / variance)[:, None] * along.predictor
    effects = roots @ covariance
    has_groups = any(isinstance(block.design, Indicators) for block in blocks)
    robust = sandwich(
        pulls=own_pulls,
        roots=roots,
        covariance=covariance,
        units=units,
        absorbed=_absorbed(effects, rows, weights, units, used=used),
        from_groups=covariance - effects.T @ effects if has_groups else 0.0,
    )
    return Influence(
        form=form, centre=found.theta + correction, pulls=pulls, covariance=covariance, robust=robust
    )


def _absorbed(
    effects: np.ndarray, rows: RowMatrices, weights: np.ndarray, units: Units, *, used: float
) -> np.ndarray | float:
    """The share of each component's squared pulls that is lost because the other terms follow the noise.

    It is far above their share of the rows if the smooth's variable is constant within clusters.
    """
    if units.clusters is None or used < _LEAST_ABSORBED * units.count:
        return used / units.count
    others = sparse.hstack([sparse.csr_array(matrix) for matrix in rows.matrices[1:]], format="csr")
    others = sparse.diags_array(np.sqrt(weights)) @ others
    inverse = pinvh((others.T @ others).toarray(), rtol=1e-11)
    lost = []
    for effect in effects.T:
        totals = units.membership @ sparse.diags_array(effect) @ others
        lost.append((totals.T @ totals).multiply(inverse).sum() / (effect @ effect))
    return np.array(lost)


def _integral_less_mode(
    family: RowFamily, eta: np.ndarray, along: _Directions, covariance: np.ndarray
) -> np.ndarray:
    """What integrating over the random effects, in place of maximising, adds to θ̂. It is 0 for normal noise.

    It is NaN where the effects' posteriors are too far from normal for a first-order answer, as in binary pairs.
    """
    step = 1e-3
    below, weights, above = (family.derivatives(eta + move).weights for move in (-step, 0, step))
    slope = (above - below) / (2 * step)
    bend = (above + below - 2 * weights) / step**2
    correction = -0.5 * (slope * along.effect_variance) @ along.predictor @ covariance
    is_small = np.abs(correction) <= _MOST_CORRECTION * np.sqrt(np.diag(covariance))
    # The effects' estimated sd is too low in just the cases that are to be caught, so this does not use it.
    if is_small.all() and np.abs(bend) @ along.unpooled_variance < _MOST_BEND * weights.sum():
        return correction
    alerts.warn(
        "The groups hold too little information each for an estimate that rests on their modes, so there is "
        "no efficient Gaussian. The posterior integrates over the group effects, and is not affected."
    )
    return np.full_like(correction, np.nan)


def _freedom(block: Block, conditional: Conditional) -> float:
    """A block with no prior uses as many degrees of freedom as its rank. Splines share their constant with a level."""
    if block.scale is not None:
        return conditional.freedom
    least = max(conditional.prior_precision, 1e-11 * conditional.information.max())
    return float(np.sum(conditional.information > least))


def _without_prior(term: Blocked, data: xr.Dataset, predictor: Normal) -> Block:
    if isinstance(term, Smooth):
        splines = term.undersmoothed(data)
        coords = {term.named("term"): int(splines.n_values)}
        return Block(name=term.named("coef"), coords=coords, sd=_FLAT * predictor.sd, design=splines)
    block = term.block(data, predictor)
    if block.precision_root is not None:
        return replace(block, precision_root=block.precision_root / _FLAT, theta_prior=None)
    return block if block.scale else replace(block, sd=_FLAT * predictor.sd)


class _Directions(NamedTuple):
    """What the rows see as θ moves and the other terms follow it. The first two are (row, component of θ).

    Attributes:
        predictor: The change in each row's linear predictor.
        law_scores: The score of the random effects' own law, which the rows of each group share equally.
        effect_variance: The conditional variance of each row's random effects.
        unpooled_variance: What it would be if each group stood alone.
    """

    predictor: np.ndarray
    law_scores: np.ndarray
    effect_variance: np.ndarray
    unpooled_variance: np.ndarray


def _least_favourable(found: Approximation, rows: RowMatrices, weights: np.ndarray) -> _Directions:
    conditionals = found.conditionals
    moves = follow(conditionals, [conditionals[0].inverse, *[0.0] * (len(conditionals) - 1)])
    predictor, law_scores = np.zeros((2, len(rows.offset), found.blocks[0].size))
    effect_variance, unpooled_variance = np.zeros((2, len(rows.offset)))
    for block, own, move, matrix in zip(found.blocks, conditionals, moves, rows.matrices, strict=True):
        direction = (own.rotation @ move).reshape(block.size, -1)
        predictor += matrix @ (direction if block.basis is None else block.basis @ direction)
        if isinstance(block.design, Indicators):
            law_score = -own.prior_precision * (own.inverse.mT @ own.position[..., None]).reshape(-1, 1)
            law_scores += matrix @ (law_score * direction / matrix.sum(axis=0)[:, None])
            effect_variance += matrix @ own.variances.ravel()
            unpooled_variance += matrix @ (1 / np.maximum(matrix.T @ weights, 1e-12))
    return _Directions(predictor, law_scores, effect_variance, unpooled_variance)
