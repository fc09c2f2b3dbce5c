"""The prior on f as a model uses it: its components, its hyperpriors, and how many terms to keep."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from bvmzoo.models import checks
from bvmzoo.models._core import convergence
from bvmzoo.priors import Mixture, Prior, Process, RLProcess, SeriesProcess


class Normal(NamedTuple):
    """A normal law, or its approximation to a posterior. For a scale or a noise it is that of the logarithm."""

    loc: float
    sd: float


class Hyperprior(NamedTuple):
    """What surrounds the process in f = level + scale × process.

    Attributes:
        scale: The law of log scale. Its sd is 0 if the scale is fixed.
        level: The law of the level, or None if the process supplies its own constant.
    """

    scale: Normal
    level: Normal | None

    @property
    def level_precision(self) -> float:
        return 1.0 if self.level is None else self.level.sd**-2


def hyperprior(process: Process, scale: Normal, level: Normal | None) -> Hyperprior:
    """The model's hyperpriors if the scale is learned, and otherwise the process exactly as the user gave it."""
    if process.scale == "learn":
        return Hyperprior(scale, level)
    return Hyperprior(Normal(np.log(process.scale), 0.0), level if is_cosine(process) else None)


def is_cosine(process: Process) -> bool:
    """Whether the process is the even one, which has no constant term."""
    return isinstance(process, SeriesProcess) and process.basis == "cosine"


def components(prior: Prior | None, default: Prior, n: float) -> tuple[list[Process], np.ndarray]:
    """The processes of a prior at sample size n, and their prior weights."""
    prior = default if prior is None else prior
    if not isinstance(prior, RLProcess | SeriesProcess | Mixture):
        raise ValueError(f"prior must be an RLProcess, a SeriesProcess or a Mixture of them, not {prior!r}.")
    prior = prior.at(max(round(float(n)), 1))
    if isinstance(prior, Mixture):
        return list(prior.components), np.asarray(prior.weights, dtype=float)
    return [prior], np.ones(1)


def require_series(processes: Sequence[Process], *, even: bool) -> None:
    """Refuse a prior that is not a cosine series if f is even, or not a full series if it is not."""
    if not isinstance(processes[0], SeriesProcess) or is_cosine(processes[0]) != even:
        bases = "'cosine'" if even else "'fourier' or 'trigonometric'"
        raise ValueError(
            f"This model's prior must be a SeriesProcess with basis={bases}, not {processes[0]!r}."
        )


def interval_design(process: Process, u: np.ndarray, size: int) -> np.ndarray:
    """The basis on [0, 1] for a function that is not periodic. Cosines take half a period, so f need not be even."""
    return process.design(np.clip(u, 0, 1) / (2 if is_cosine(process) else 1), size)


class Rung(Protocol):
    """A fit with a given number of terms."""

    @property
    def evidence(self) -> float:
        """The log marginal likelihood."""

    @property
    def freedom(self) -> float:
        """The effective number of parameters of f."""

    @property
    def theta(self) -> np.ndarray:
        """θ's posterior centre."""

    @property
    def theta_sd(self) -> np.ndarray:
        """θ's posterior standard deviation."""


def climb[R: Rung](
    process: Process, sizes: Sequence[int], fit: Callable[[int, R | None], R], *, resolution: float = np.inf
) -> R:
    """Fit with more and more terms, and keep the first size past which more terms stop mattering.

    Args:
        process: If it is truncated, its own number of terms is used.
        sizes: The ladder. Its last entry is also the limit for a truncated process.
        fit: Takes a size and the fit below it, if any.
        resolution: The most terms that the data can tell apart. A ladder that reaches it is complete.
    """
    if isinstance(process.n_terms, int):
        checks.at_most(process.n_terms, sizes[-1], "terms in this model's prior")
        return fit(process.n_terms, None)
    sizes, top = [size for size in sizes if size <= max(resolution, sizes[0])], sizes[-1]
    kept = fit(sizes[0], None)
    for size in sizes[1:]:
        larger = fit(size, kept)
        if (
            larger.evidence - kept.evidence < 0.5
            and larger.freedom < 1.05 * kept.freedom + 0.1
            and np.all(np.abs(larger.theta - kept.theta) < 0.015 * larger.theta_sd)
        ):
            return kept
        kept = larger
    if resolution > top == sizes[-1]:
        convergence.warn_of_ladder(top)
    return kept
