"""The choice of basis sizes: more and more terms, until more stop mattering."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np
from scipy.special import softmax

from bvmzoo.models._inputs import alerts
from bvmzoo.models._terms.function import Ladder
from bvmzoo.models._terms.term import Block
from bvmzoo.priors import Process


class Sized(Protocol):
    """A fit with given numbers of terms."""

    @property
    def blocks(self) -> Sequence[Block]:
        """The coefficients."""

    @property
    def evidence(self) -> float:
        """The log marginal likelihood."""

    @property
    def freedom(self) -> float:
        """The functions' effective number of parameters."""

    @property
    def theta(self) -> np.ndarray | float:
        """θ's posterior centre."""

    @property
    def theta_sd(self) -> np.ndarray | float:
        """θ's posterior standard deviation."""


def climb[F: Sized](
    ladders: Sequence[tuple[Ladder, Process]],
    fit: Callable[[Sequence[int], F | None], F],
) -> F:
    """The fit at the first sizes past which no function gains from more terms.

    Args:
        ladders: Each function's sizes and process.
        fit: Takes a size for each function, and a fit with fewer terms to start from, if there is one.
    """
    remaining = [ladder.steps(process) for ladder, process in ladders]
    sizes = [steps.pop(0) for steps in remaining]
    kept = fit(sizes, None)
    untried = list(range(len(ladders)))
    while untried:
        at = untried.pop(0)
        if not remaining[at]:
            continue
        larger = fit([*sizes[:at], remaining[at][0], *sizes[at + 1 :]], kept)
        if _matters(larger, kept):
            kept = larger
            sizes[at] = remaining[at].pop(0)
            # A function that fits better can uncover detail in the others.
            untried = [at, *(other for other in range(len(ladders)) if other != at)]
    return kept


def is_past_hope(smaller_alphas: Sequence[Sized]) -> bool:
    """Whether the evidence for a learned α has fallen so far from its peak that no greater α can matter.

    Those keep the ladder's first size. With more terms they would need a scale too large to compute with.
    """
    evidences = [found.evidence for found in smaller_alphas]
    return bool(evidences) and evidences[-1] < max(evidences) - 30


def warn_if_at_top(each: Sequence[Sized], weights: np.ndarray) -> None:
    """Warn of each function whose ladder ended at its top, under any process that the posterior gives 1%.

    Args:
        each: The fit under each process of the prior.
        weights: The processes' prior probabilities.
    """
    shares = softmax([found.evidence for found in each] + np.log(weights))
    for found, share in zip(each, shares, strict=True):
        for block in found.blocks:
            if share < 0.01 or not (block.function and block.process) or block.process.n_terms is not None:
                continue
            ladder = block.function.ladder
            if ladder.resolution > block.shape[-1] == ladder.sizes[-1]:
                alerts.warn_of_ladder(block.shape[-1])


def _matters(larger: Sized, smaller: Sized) -> bool:
    return not (
        larger.evidence - smaller.evidence < 0.5
        and larger.freedom < 1.05 * smaller.freedom + 0.1
        and np.all(np.abs(larger.theta - smaller.theta) < 0.015 * larger.theta_sd)
    )
