"""An efficient estimate of θ in an additive model, which uses no prior.

Each smooth is replaced by undersmoothed splines. Group effects stay random, since their law is part of the model.
With one smooth and normal noise, this is Robinson's estimate.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from bvmzoo.models._approx import laplace
from bvmzoo.models._approx.approximation import Approximation
from bvmzoo.models._approx.influence import Form, Influence
from bvmzoo.models._approx.laplace import Noise
from bvmzoo.models._approx.quadratic import Conditional, follow
from bvmzoo.models._families.predictor import Predictor, RowMatrices
from bvmzoo.models._families.rows import RowFamily
from bvmzoo.models._graph import trees
from bvmzoo.models._terms.smooth import Smooth
from bvmzoo.models._terms.term import Block, Blocked, Normal

# So many times wider than the predictor's spread, a normal prior is as good as none.
_FLAT = 1e4


def influence(
    data: xr.Dataset, terms: Sequence[Blocked], family: RowFamily, *, noise: Noise | None, form: Form
) -> Influence:
    """Each row's pull on θ̂. θ's term is the first. With no `noise`, a family's noise is known to be 1."""
    blocks = [_without_prior(term, data, family.predictor) for term in terms]
    found = laplace.find_mode(family.likelihood(blocks), blocks, noise=noise and noise._replace(least=0.0))
    predictor = trees.plain(Predictor.of(blocks, family.offset))
    rows = RowMatrices.of(predictor.designs, predictor.offset, len(family.y))
    scores = family.derivatives(rows.offset + rows.times(predictor.bases, found.coefs)).scores

    theta = found.conditionals[0]
    covariance = theta.rotation[0] / theta.precision[0] @ theta.rotation[0].T
    variance = np.exp(2 * found.noise[0].loc) if found.noise else 1.0
    pulls = _efficient_scores(found, rows, scores / variance) @ covariance
    if found.noise:
        spare = len(scores) - sum(map(_freedom, found.blocks, found.conditionals))
        covariance *= scores @ scores / max(spare, 1) / variance
    return Influence(form=form, centre=found.theta, pulls=pulls, covariance=covariance)


def _freedom(block: Block, conditional: Conditional) -> float:
    """A block with no prior uses as many degrees of freedom as its rank. Splines share their constant with a level."""
    if block.scale is not None:
        return conditional.freedom
    return float(np.sum(conditional.information > 1e-11 * conditional.information.max()))


def _without_prior(term: Blocked, data: xr.Dataset, predictor: Normal) -> Block:
    if isinstance(term, Smooth):
        splines = term.undersmoothed(data)
        coords = {term.named("term"): int(splines.n_values)}
        return Block(name=term.named("coef"), coords=coords, sd=_FLAT * predictor.sd, design=splines)
    block = term.block(data, predictor)
    if block.precision_root is not None:
        return replace(block, precision_root=block.precision_root / _FLAT, theta_prior=None)
    return block if block.scale else replace(block, sd=_FLAT * predictor.sd)


def _efficient_scores(found: Approximation, rows: RowMatrices, scores: np.ndarray) -> np.ndarray:
    """The rows' scores along the least favourable directions, in which the other terms follow each component of θ."""
    conditionals = found.conditionals
    moves = follow(conditionals, [conditionals[0].inverse, *[0.0] * (len(conditionals) - 1)])
    efficient = np.zeros((len(scores), found.blocks[0].size))
    for block, conditional, move, matrix in zip(
        found.blocks, conditionals, moves, rows.matrices, strict=True
    ):
        direction = (conditional.rotation @ move).reshape(block.size, -1)
        values = direction if block.basis is None else block.basis @ direction
        efficient += scores[:, None] * (matrix @ values)
        if block.scale is not None and block.basis is None:
            # The rows of a group share the score of its effect's own law.
            law_score = (
                -conditional.prior_precision * conditional.inverse.mT @ conditional.position[..., None]
            )
            efficient += matrix @ (law_score.reshape(-1, 1) * direction / matrix.sum(axis=0)[:, None])
    return efficient
