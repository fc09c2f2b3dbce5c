"""Smoothing when rows come in clusters.

Taken as independent, a cluster's rows would pass off their shared noise as detail of the function. So the scales
and the basis sizes are chosen with the log-likelihood divided by the design effect, and are then held.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import xarray as xr

from bvmzoo.models._approx import laplace
from bvmzoo.models._approx.approximation import Approximation
from bvmzoo.models._approx.laplace import Likelihood, Noise
from bvmzoo.models._approx.quadratic import Quadratic
from bvmzoo.models._families.family import Family
from bvmzoo.models._graph.plan import Observation
from bvmzoo.models._robust.scores import Axes, ScoredFamily, unit_scores
from bvmzoo.models._robust.units import Units
from bvmzoo.models._terms.term import Block, Blocked, Normal

# A smaller design effect hardly changes the smoothing.
_LEAST_EFFECT = 1.25
# The sd of the log of a scale that is held.
_HELD = 0.01


def design_effect(data: xr.Dataset, terms: Sequence[Blocked], family: ScoredFamily, units: Units) -> float:
    """How many times the variance of a typical score of the function exceeds that of independent rows."""
    if units.clusters is None:
        return 1.0
    blocks = [term.block(data, family.predictor) for term in terms]
    if not any(block.scale for block in blocks):
        return 1.0
    # A pilot with few terms leaves the clusters' noise in its residuals.
    most = int(np.clip(units.count / 4, 4, 16))
    small = [
        block.function.resized(block, block.process, min(most, block.shape[-1]))
        if block.function and block.process
        else block
        for block in blocks
    ]
    pilot = laplace.find_mode(family.likelihood(small), small, noise=family.noise)
    axes = Axes.of(pilot, family)
    scores = family.row_scores(pilot, axes.directions)

    def squares(grouped: Units) -> np.ndarray:
        strata = range(len(axes.from_prior))
        return np.sum(
            [(own**2).sum(axis=0) for at in strata for _, own in unit_scores(scores, grouped, at)], 0
        )

    ratio = float(np.median(squares(units) / squares(replace(units, clusters=None))))
    return ratio if ratio > _LEAST_EFFECT else 1.0


class _Tempered(NamedTuple):
    plain: Likelihood
    power: float

    def value(self, coefs: Sequence[np.ndarray]) -> float:
        return self.power * self.plain.value(coefs)

    def expand(self, coefs: Sequence[np.ndarray]) -> Quadratic:
        return self.plain.expand(coefs).times(self.power)


@dataclass(frozen=True)
class DiscountedFamily:
    """A `Family` whose search counts `design_effect` rows as one."""

    plain: Family
    design_effect: float

    @property
    def predictor(self) -> Normal:
        return self.plain.predictor

    @property
    def noise(self) -> Noise | None:
        noise = self.plain.noise
        return noise and noise._replace(n_rows=noise.n_rows / self.design_effect)

    def likelihood(self, blocks: Sequence[Block]) -> Likelihood:
        return _Tempered(self.plain.likelihood(blocks), 1 / self.design_effect)

    def observation(self, blocks: Sequence[Block], best: Approximation) -> Observation:
        return self.plain.observation(blocks, best)

    def with_scales_held(self, found: Approximation) -> Approximation:
        """The mode under the whole likelihood, with each scale held where it smooths as much as in `found`."""
        scales = [
            scale if block.scale is None else Normal(scale.loc - np.log(self.design_effect) / 2, _HELD)
            for block, scale in zip(found.blocks, found.scales, strict=True)
        ]
        blocks = [
            replace(block, scale=block.scale and scale)
            for block, scale in zip(found.blocks, scales, strict=True)
        ]
        start = replace(found, scales=scales)
        return laplace.find_mode(self.plain.likelihood(blocks), blocks, noise=self.plain.noise, start=start)
