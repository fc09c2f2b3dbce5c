"""From an approximation to the records that put a sampler where the posterior is near N(0, I)."""

from collections.abc import Sequence
from functools import partial
from typing import Literal

import numpy as np
from scipy.special import softmax

from bvmzoo.models._approx.approximation import Approximation, Scan
from bvmzoo.models._approx.quadratic import Conditional, follow
from bvmzoo.models._graph import trees
from bvmzoo.models._graph.variables import (
    Coefs,
    Curvature,
    MixedParameters,
    Parameters,
    Scale,
    ScannedTheta,
    Tails,
)
from bvmzoo.models._graph.whitened import QuantileTable
from bvmzoo.models._terms.function import prior_sd
from bvmzoo.models._terms.term import Block, Normal


def parameters(found: Approximation, *, noise_prior: Normal | None) -> Parameters:
    """The priors and the whitening of every free variable, under one process."""
    blocks = [_coefs(found, at) for at, block in enumerate(found.blocks) if block.size]
    noise = None
    if noise_prior is not None:
        has_several = len(found.noise) > 1
        loc, sd = np.transpose(found.noise) if has_several else found.noise[0]
        noise = Scale("noise", dims=("curve",) * has_several, prior=noise_prior, posterior=(loc, sd))
    return Parameters(noise=noise, scanned=found.scan and _scanned(found.scan), blocks=tuple(blocks))


def _scanned(scan: Scan) -> ScannedTheta:
    inside = (scan.knots > scan.knots[0]) & (scan.knots < scan.knots[-1])
    mode = scan.knots[np.where(inside, scan.log_density, -np.inf).argmax()]
    table = QuantileTable.of(scan.knots, scan.log_density, mode=mode)
    low, high = scan.window
    return ScannedTheta(
        window=(float(low), float(high)), log_uniform=scan.log_uniform, table=table, main_mode=scan.main_mode
    )


def _is_grouped(block: Block, conditional: Conditional) -> bool:
    return block.grouped and conditional.in_groups


def _law(block: Block) -> Literal["process", "normal", "effects"]:
    if block.is_theta:
        return "effects"
    if block.function is None or (block.function.independent and not block.has_heavy_tails):
        return "normal"
    return "process"


def _tails(block: Block) -> Tails | None:
    if block.process is None or not block.has_heavy_tails:
        return None
    return Tails(block.process.law, prior_sd(block.process, block.shape[-1]))


def _coefs(found: Approximation, at: int) -> Coefs:
    block, conditional = found.blocks[at], found.conditionals[at]
    if found.scan is None:
        curvature = _curvature(found.blocks, found.conditionals, at)
        score = _score(found.blocks, found.conditionals, [coef[None] for coef in found.coefs], at)[0]
    else:
        curvature, score = _at_each_mode(found.blocks, found.scan, at)
    spread = np.asarray(block.sd) if block.precision_root is None else block.precision_root
    origin = None
    if block.loc is not None and curvature.rotation is not None:
        origin = (conditional.inverse @ block.prior_mean.reshape(*conditional.score.shape, 1)).reshape(
            block.shape
        )
    root = block.prior_roots(len(conditional.score))[0]
    log_det = np.log(np.diagonal(root, axis1=1, axis2=2)).sum()
    if block.is_theta and found.placement is not None:
        # With no information, the axes are taken as they stand.
        _, loc, rotation = found.placement
        curvature = Curvature(rotation, information=np.zeros(block.shape), slopes=(), widening=None)
        score = np.zeros(block.shape)
        origin = np.linalg.solve(rotation, loc)
        log_det = np.linalg.slogdet(rotation)[1]
    return Coefs(
        name=block.name,
        dims=tuple(block.coords),
        grouped=_is_grouped(block, conditional),
        law=_law(block),
        loc=block.loc,
        spread=spread,
        tails=_tails(block),
        scale=block.scale and Scale(block.scale_name, dims=(), prior=block.scale, posterior=found.scales[at]),
        used=None,
        origin=origin,
        log_det=log_det,
        score=score,
        curvature=curvature,
    )


def _couplings(conditionals: Sequence[Conditional], at: int) -> list[np.ndarray]:
    """The information between a block's axes and each earlier block, as (group, axis, coefficient)."""
    joined = np.concatenate([conditionals[at].on_shared, conditionals[at].on_group], axis=2)
    widths = [earlier.score.shape[1] for earlier in conditionals[:at]]
    return np.split(joined, np.cumsum(widths, dtype=int), axis=2)[:at]


def _curvature(blocks: Sequence[Block], conditionals: Sequence[Conditional], at: int) -> Curvature:
    block, conditional = blocks[at], conditionals[at]
    grouped = _is_grouped(block, conditional)
    slopes = []
    for earlier, its_own, coupling in zip(blocks, conditionals, _couplings(conditionals, at), strict=False):
        has_axis = len(earlier.shape) > _is_grouped(earlier, its_own)
        if earlier.size:
            slopes.append(coupling.reshape(block.shape + coupling.shape[2:] * has_axis))
    rotation = conditional.rotation if grouped else conditional.rotation[0]
    return Curvature(
        rotation=rotation if len(block.shape) > grouped else None,
        information=conditional.information.reshape(block.shape),
        slopes=tuple(slopes),
        widening=_widening(blocks, conditionals, at),
    )


def _widening(blocks: Sequence[Block], conditionals: Sequence[Conditional], at: int) -> np.ndarray | None:
    """The share of each axis's variance that comes from the spread of the last block's group effects.

    A level is known only as well as the groups' mean is. Were that ignored, few groups would make a funnel.
    """
    last, own = conditionals[-1], conditionals[at]
    has_effects = last.in_groups and blocks[-1].scale and len(blocks[-1].shape) == blocks[-1].grouped
    if own.in_groups or not has_effects:
        return None
    pushes: list[np.ndarray | float] = [0.0] * len(blocks)
    pushes[at] = np.eye(blocks[at].size)[None]
    response = follow(conditionals, pushes)[-1]
    share = last.prior_precision * (response**2).sum(axis=(0, 1)) / own.precision[0]
    return np.minimum(share, 1).reshape(blocks[at].shape)


def _score(
    blocks: Sequence[Block], conditionals: Sequence[Conditional], modes: Sequence[np.ndarray], at: int
) -> np.ndarray:
    """`Coefs.score`, such that the block's conditional mean is its mode. `modes` have a first axis of cases."""

    def by_group(values: np.ndarray, conditional: Conditional) -> np.ndarray:
        return np.moveaxis(values.reshape(len(values), *conditional.score.shape), 0, -1)

    block, own = blocks[at], conditionals[at]
    score = own.precision[..., None] * (own.inverse @ by_group(modes[at] - block.prior_mean, own))
    for mode, earlier, coupling in zip(modes, conditionals, _couplings(conditionals, at), strict=False):
        score += coupling @ by_group(mode, earlier)
    return np.moveaxis(score, -1, 0).reshape(-1, *block.shape)


def _at_each_mode(blocks: Sequence[Block], scan: Scan, at: int) -> tuple[Curvature, np.ndarray]:
    """The curvature at each main mode of a scanned θ, and the score at each knot."""
    score = np.empty((len(scan.knots), *blocks[at].shape))
    for mode, conditionals in enumerate(scan.conditionals):
        served = scan.main_mode == mode
        score[served] = _score(blocks, conditionals, [coef[served] for coef in scan.coefs], at)
    each = [_curvature(blocks, conditionals, at) for conditionals in scan.conditionals]
    return trees.mapped(stacked, *each), score


def stacked(*arrays: np.ndarray, mode: Literal["constant", "edge"] = "constant") -> np.ndarray:
    """Arrays along a new first axis, each padded to the largest's shape."""
    shape = np.max([np.shape(array) for array in arrays], axis=0).astype(int)
    if not len(shape):
        return np.array(arrays)
    return np.array([np.pad(array, [(0, n) for n in shape - array.shape], mode) for array in arrays])


def _with_placeholders(block: Coefs, versions: Sequence[Coefs]) -> Coefs:
    """A function's stacked record, with standard normal placeholders past the last term of each component."""
    used = stacked(*(np.ones_like(own.spread) for own in versions))
    rotation = block.curvature.rotation
    if rotation is not None:
        between = tuple(range(1, rotation.ndim - 2))
        rotation = rotation + np.expand_dims(np.eye(used.shape[1]) * (1 - used[:, None]), between)
    curvature = block.curvature._replace(rotation=rotation)
    return block._replace(used=used, spread=block.spread + (1 - used), curvature=curvature)


def mixed(
    each: Sequence[Approximation], *, weights: np.ndarray, noise_prior: Normal | None
) -> MixedParameters:
    """Join the components of a mixture, under which any function may have another number of terms."""
    whitened = [parameters(found, noise_prior=noise_prior) for found in each]
    joined = trees.mapped(stacked, *whitened)
    functions = {block.name for block in each[0].blocks if block.function is not None}
    blocks = [
        _with_placeholders(block, [own.blocks[at] for own in whitened]) if block.name in functions else block
        for at, block in enumerate(joined.blocks)
    ]
    scanned = trees.mapped(partial(stacked, mode="edge"), *(own.scanned for own in whitened))
    joined = joined._replace(scanned=scanned, blocks=tuple(blocks))
    edges = np.append(0, np.cumsum(weights))
    evidences = np.array([found.evidence for found in each])
    # The floor lets NUTS visit a component that Laplace's approximation underrates. A visit to a hopeless one
    # would only diverge.
    floor = np.where(evidences > evidences.max() - 100, 1e-4, 1e-12)
    share = softmax(evidences + np.log(weights)) + floor
    mode = edges[share.argmax()] + weights[share.argmax()] / 2
    table = QuantileTable.of(np.repeat(edges, 2)[1:-1], np.repeat(np.log(share / weights), 2), mode=mode)
    return MixedParameters(edges=edges, table=table, each=joined, regularity=_regularity(each[0].blocks))


def _regularity(blocks: Sequence[Block]) -> tuple[str, np.ndarray] | None:
    for function in (block.function for block in blocks if block.function):
        if function.processes.learns_alpha:
            return f"{function.prefix}alpha", np.array(function.processes.alphas)
    return None
