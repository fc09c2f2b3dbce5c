"""The free variables of a model, each whitened given those before it.

The order is: the mixture's component, the scales, the noise, a scanned θ, and then the blocks of coefficients.
These records say what each variable's prior is, and where its posterior lies.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import pymc as pm
import pytensor.tensor as pt

from bvmzoo.models._graph import trees
from bvmzoo.models._graph.whitened import Affine, Quantile, QuantileTable, segment
from bvmzoo.models._terms.log_uniform import LogUniform
from bvmzoo.models._terms.theta_priors import EffectsPrior
from bvmzoo.models.aliases import Array, Tensor
from bvmzoo.priors._distributions.coefficients import coefficients_dist
from bvmzoo.priors._laws import NORMAL, Law

UNCALIBRATED = "uncalibrated theta"


class Variables(NamedTuple):
    """What a family's observed variable can depend on.

    Attributes:
        coefs: θ and each term's coefficients, by the name of their variable.
        noise: The noise's sd, which is 1 if it is known or the family has none.
        component: Which process of a mixture is in use, if the prior is one.
        power: The power of the likelihood, if it is tempered.
    """

    coefs: dict[str, Tensor]
    noise: Array
    component: Tensor | None
    power: Tensor | None = None


def as_uncalibrated(theta: Tensor) -> Tensor:
    """Mark the θ of a calibrated model's plain likelihood, so that `graphs.uncalibrated` finds it."""
    theta.name = UNCALIBRATED
    return theta


def on_points(coef: Tensor, basis: Tensor | None, component: Tensor | None) -> Tensor:
    """A term's values at the points of its basis. A mixture has a basis for each component."""
    if basis is None:
        return coef
    return pt.dot(coef, (basis[component] if basis.ndim == 3 else basis).T)


def _lengths(dims: Sequence[str]) -> list[Tensor]:
    return [pm.modelcontext(None).dim_lengths[dim] for dim in dims]


class Scale(NamedTuple):
    """A scale or a noise. Its prior is log-normal, and its posterior nearly so. Each is a (mean, sd) of the log."""

    name: str
    dims: tuple[str, ...]
    prior: tuple[Array, Array]
    posterior: tuple[Array, Array]

    def add(self) -> Tensor:
        prior = pm.LogNormal.dist(*self.prior, size=_lengths(self.dims))
        return Affine.add(self.name, prior, *self.posterior, dims=self.dims)

    def squared_ratio(self, value: Tensor) -> Tensor:
        """The square of a value over that of the posterior's centre."""
        return (value / pt.exp(self.posterior[0])) ** 2


class Curvature(NamedTuple):
    """The likelihood's curvature in a block, along axes on which the block's prior is N(0, scale² I).

    Attributes:
        rotation: Takes those axes to the coefficients. None if each coefficient has an axis to itself.
        information: The information along each axis, at the central noise.
        slopes: For each earlier block, how much its coefficients take off the score along the axes.
        widening: The share of the variance along each axis that grows with the last block's scale, if any does.
    """

    rotation: Array | None
    information: Array
    slopes: tuple[Array, ...]
    widening: Array | None


class Tails(NamedTuple):
    """A prior that is not normal: its law, and its standard deviations at scale 1."""

    law: Law
    sd: Array


class Coefs(NamedTuple):
    """A block of coefficients.

    Attributes:
        name: The variable's name.
        dims: Its dims.
        grouped: Whether the first dim runs over groups that are independent given the earlier blocks.
        law: Which distribution states the prior.
        loc: The prior mean, if it is not 0.
        spread: The prior sds at scale 1. For the law "effects", the root of the prior's precision.
        tails: The prior, if it is not normal. `spread` then describes a normal one that stands in for it.
        scale: The scale, if it is learned.
        used: 1 for each coefficient that this component of a mixture has, and 0 for a placeholder.
        origin: The point on the axes of `curvature` at which the score is taken, if it is not 0.
        log_det: The log determinant of the rotation.
        score: The score along the axes if every earlier block is 0. With a scanned θ, one for each knot.
        curvature: With a scanned θ, one for each of its main modes.
    """

    name: str
    dims: tuple[str, ...]
    grouped: bool
    law: Literal["process", "normal", "effects"]
    loc: Array | None
    spread: Array
    tails: Tails | None
    scale: Scale | None
    used: Array | None
    origin: Array | None
    log_det: Array
    score: Array
    curvature: Curvature

    def prior(self, scale: Array) -> Tensor:
        if self.law == "effects":
            return EffectsPrior.dist(self.spread)
        if self.law == "process":
            law, sd = self.tails or (NORMAL, self.spread)
            return coefficients_dist(law, sd, scale, size=_lengths(self.dims[:-1]) or None)
        loc = 0.0 if self.loc is None else self.loc
        return pm.Normal.dist(loc, scale * self.spread, size=_lengths(self.dims))

    def add(
        self, prior: Tensor, score: Tensor, *, scale: Array, gain: Tensor | None, growth: Array
    ) -> Tensor:
        """Add the variable.

        Args:
            prior: Its prior.
            score: The score along its axes, given the earlier blocks.
            scale: Its scale.
            gain: The noise's precision over its central value, if the noise is unknown.
            growth: The variance of the last block's effects over its central value.
        """
        rotation, information, _, widening = self.curvature
        if widening is not None:
            gain = 1 / ((1 - widening) / (1.0 if gain is None else gain) + widening * growth)
        if gain is not None:
            information, score = gain * information, gain * score
        precision = information + 1 / scale**2
        mean = score / precision
        sd = 1 / pt.sqrt(precision)
        if rotation is None:
            mean = self.spread * mean if self.loc is None else self.loc + self.spread * mean
            return Affine.add(self.name, prior, mean, self.spread * sd, dims=self.dims)
        if self.origin is not None:
            mean += self.origin
        return Affine.add(self.name, prior, mean, sd, rotation, self.log_det, dims=self.dims)


def _pull(slope: Tensor, earlier: Tensor, *, same_groups: bool) -> Tensor:
    """A slope times an earlier block's coefficients. Within groups, each group sees only its own."""
    if same_groups:
        product = slope * (earlier[:, None] if slope.ndim > earlier.ndim else earlier)
        return product.sum(axis=-1) if earlier.ndim > 1 else product
    if slope.ndim == earlier.ndim == 1:
        # For two short vectors, this is quicker than a call to BLAS.
        return (slope * earlier).sum()
    return pt.dot(slope, earlier.ravel() if earlier.ndim > 1 else earlier)


class ScannedTheta(NamedTuple):
    """A scalar θ whose marginal posterior is tabulated.

    Attributes:
        window: The ends of its default prior.
        log_uniform: Whether that prior is log-uniform, and not uniform.
        table: Its marginal posterior.
        main_mode: For each knot of the table, the main mode whose curvature serves there.
    """

    window: tuple[Array, Array]
    log_uniform: bool
    table: QuantileTable
    main_mode: Array

    def default_prior(self) -> Tensor:
        return (LogUniform if self.log_uniform else pm.Uniform).dist(*self.window)

    def given(self, theta: Tensor, block: Coefs) -> Coefs:
        """A block's record at one θ. The score is linear between knots."""
        knots = self.table.columns[0]
        left = segment(knots, theta)
        share = (theta - knots[left]) / pt.maximum(knots[left + 1] - knots[left], 1e-300)
        return block._replace(
            score=block.score[left] + share * (block.score[left + 1] - block.score[left]),
            curvature=trees.mapped(lambda each: each[self.main_mode[left]], block.curvature),
        )


class Parameters(NamedTuple):
    """The free variables under one process."""

    noise: Scale | None
    scanned: ScannedTheta | None
    blocks: tuple[Coefs, ...]

    def add(self, theta_prior: Tensor | None) -> Variables:
        """Add them to the current model. A user's prior replaces θ's default one."""
        scales = [1.0 if block.scale is None else block.scale.add() for block in self.blocks]
        last = self.blocks[-1].scale
        growth = 1.0 if last is None else last.squared_ratio(scales[-1])
        noise, gain = 1.0, None
        if self.noise is not None:
            noise = self.noise.add()
            gain = (1 / self.noise.squared_ratio(noise)).mean()
        coefs, blocks = {}, self.blocks
        if self.scanned is not None:
            prior = self.scanned.default_prior() if theta_prior is None else theta_prior
            coefs["theta"] = Quantile.add("theta", prior, *self.scanned.table)
            blocks = tuple(self.scanned.given(coefs["theta"], block) for block in blocks)
        for block, scale in zip(blocks, scales, strict=True):
            score = block.score
            for earlier, slope in zip(blocks, block.curvature.slopes, strict=False):
                score -= _pull(slope, coefs[earlier.name], same_groups=block.grouped and earlier.grouped)
            prior = theta_prior if block.law == "effects" and theta_prior is not None else block.prior(scale)
            values = block.add(prior, score, scale=scale, gain=gain, growth=growth)
            coefs[block.name] = values if block.used is None else values * block.used
        return Variables(coefs, noise, component=None)


class MixedParameters(NamedTuple):
    """The free variables under a mixture of processes. Whitened, all look alike, so NUTS moves among them.

    Attributes:
        edges: A uniform variable picks the component between whose edges it falls.
        table: That variable's posterior.
        each: The components' records, along a first axis of every leaf.
        regularity: If α is learned, its variable's name and its value under each component.
    """

    edges: Array
    table: QuantileTable
    each: Parameters
    regularity: tuple[str, Array] | None

    def add(self, theta_prior: Tensor | None) -> Variables:
        pick = Quantile.add("pick", pm.Uniform.dist(0, 1), *self.table)
        component = pm.Deterministic("component", segment(self.edges, pick))
        if self.regularity is not None:
            name, alphas = self.regularity
            pm.Deterministic(name, alphas[component])
        chosen = trees.mapped(lambda each: each[component], self.each)
        return chosen.add(theta_prior)._replace(component=component)
