"""A normal prior that stands in for a heavy-tailed one, so that the search can say where the posterior lies.

EM steps widen the stand-in for the coefficients that the data show to be large. The model keeps its own prior.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from bvmzoo.models._approx.quadratic import Conditional
from bvmzoo.models._terms.function import prior_sd
from bvmzoo.models._terms.term import Block

_MOST_STEPS = 12
# The first step looks through a prior this many times wider, or it would never see a lone large coefficient.
_FIRST_WIDENING = 100.0


class Fitted(Protocol):
    """A fit under the stand-ins that its blocks hold."""

    @property
    def blocks(self) -> Sequence[Block]: ...

    @property
    def conditionals(self) -> Sequence[Conditional]:
        """Each block's posterior given those before it, at the best θ."""


def settled[F: Fitted](found: F, refit: Callable[[list[Block], F], F]) -> F:
    """The fit once its stand-ins have stopped changing. `refit` takes new blocks and the last fit."""
    if not any(block.has_heavy_tails for block in found.blocks):
        return found
    for widening in [_FIRST_WIDENING, *[1.0] * _MOST_STEPS]:
        pairs = zip(found.blocks, found.conditionals, strict=True)
        blocks = [_reweighted(block, conditional, widening) for block, conditional in pairs]
        ratios = [np.ravel(new.sd / old.sd) for new, old in zip(blocks, found.blocks, strict=True)]
        found = refit(blocks, found)
        if np.abs(np.log(np.concatenate(ratios))).max() < 0.05:
            break
    return found


def _reweighted(block: Block, conditional: Conditional, widening: float) -> Block:
    if block.process is None or not block.has_heavy_tails:
        return block
    wider = conditional._replace(log_scale=conditional.log_scale + np.log(widening))
    on_axes = wider.position + wider.pull / wider.precision
    mean = (wider.rotation @ on_axes[..., None])[..., 0]
    mean_square = (mean**2 + wider.variances).reshape(block.shape)
    sd = prior_sd(block.process, block.shape[-1])
    standardised = mean_square * conditional.prior_precision / sd**2
    return replace(block, sd=sd * np.sqrt(block.process.law.working_variance(standardised)))
