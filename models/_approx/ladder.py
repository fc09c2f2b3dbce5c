"""The choice of basis sizes: more and more terms, until more stop mattering."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from bvmzoo.models._inputs import alerts
from bvmzoo.models._terms.function import Ladder
from bvmzoo.priors import Process


class Sized(Protocol):
    """A fit with given numbers of terms."""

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
    *,
    warns: bool = True,
) -> F:
    """The fit at the first sizes past which no function gains from more terms.

    Args:
        ladders: Each function's sizes and process.
        fit: Takes a size for each function, and a fit with fewer terms to start from, if there is one.
        warns: Whether to warn of a ladder that ends at its top.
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
    if warns:
        for (ladder, process), size in zip(ladders, sizes, strict=True):
            warn_if_at_top(ladder, process, size)
    return kept


def warn_if_at_top(ladder: Ladder, process: Process, size: int) -> None:
    if process.n_terms is None and ladder.resolution > size == ladder.sizes[-1]:
        alerts.warn_of_ladder(size)


def _matters(larger: Sized, smaller: Sized) -> bool:
    return not (
        larger.evidence - smaller.evidence < 0.5
        and larger.freedom < 1.05 * smaller.freedom + 0.1
        and np.all(np.abs(larger.theta - smaller.theta) < 0.015 * larger.theta_sd)
    )
