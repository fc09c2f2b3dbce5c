"""An unknown function under a process prior, as the first terms of that process's expansion."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
import xarray as xr

from bvmzoo.models import checks
from bvmzoo.models._terms.designs import Design
from bvmzoo.models._terms.index import Index
from bvmzoo.models._terms.term import Block, Normal
from bvmzoo.priors import Mixture, Prior, Process, SeriesProcess

_WIDE = Normal(0.0, 2.0)
_EVEN_POINTS = (np.arange(64) + 0.5) / 64


def is_cosine(process: Process) -> bool:
    """Whether the process is the even one, which has no constant term."""
    return isinstance(process, SeriesProcess) and process.basis == "cosine"


def interval_design(process: Process, u: np.ndarray, size: int, *, centred: bool = False) -> np.ndarray:
    """The basis on [0, 1] for a function that is not periodic. Cosines take half a period, so f need not be even.

    If `centred`, each term is less its average over [0, 1].
    """
    basis = process.design(np.clip(u, 0, 1) / (2 if is_cosine(process) else 1), size)
    return basis - interval_design(process, _EVEN_POINTS, size).mean(axis=0) if centred else basis


def prior_sd(process: Process, size: int) -> np.ndarray:
    """The coefficients' standard deviations, with a fixed scale but without a learned one."""
    return process.sd(size) * (1.0 if process.scale == "learn" else process.scale)


class Processes(NamedTuple):
    """A prior on f at one sample size, and what it asks of the rest of the model.

    A fixed scale gives the papers' model exactly. A learned one switches on all four properties below.

    Attributes:
        components: One process, or those of a mixture.
        weights: Their prior probabilities.
        alphas: Their regularities, if there are several.
        learns_alpha: Whether the mixture stands for `alpha="learn"`.
    """

    components: Sequence[Process]
    weights: np.ndarray
    alphas: Sequence[float] = ()
    learns_alpha: bool = False

    @classmethod
    def of(cls, prior: Prior | None, *, default: Prior, n: float) -> Self:
        prior = default if prior is None else prior
        if not isinstance(prior, Process | Mixture):
            raise ValueError(
                f"prior must be a Process, such as an RLProcess or a SeriesProcess, or a Mixture, not {prior!r}."
            )
        learns_alpha = isinstance(prior, Process) and prior.learns_alpha
        if isinstance(prior, Process) and learns_alpha:
            prior = Mixture.over_regularity(prior)
        prior = prior.at(max(round(float(n)), 1))
        if not isinstance(prior, Mixture):
            return cls([prior], np.ones(1))
        return cls(prior.components, np.asarray(prior.weights, dtype=float), prior.alphas, learns_alpha)

    @property
    def learns_scale(self) -> bool:
        """Whether the scale has a hyperprior."""
        return self.components[0].scale == "learn"

    @property
    def needs_level(self) -> bool:
        """Whether a free level is added to the process."""
        return self.learns_scale or is_cosine(self.components[0])

    @property
    def centres_covariates(self) -> bool:
        """Whether f describes the average row, and not one whose covariates are 0."""
        return self.learns_scale

    @property
    def follows_data(self) -> bool:
        """Whether the process's index follows the data, and is not just their axis rescaled."""
        return self.learns_scale

    def require_gaussian(self) -> None:
        """Refuse heavy tails, under which f cannot be integrated out."""
        if not (first := self.components[0]).law.is_normal:
            raise ValueError(
                f"No exact posterior is known under a {type(first).__name__}. Sample the model with NUTS."
            )

    def require_series(self, *, even: bool) -> None:
        """Refuse a prior that is not a cosine series if f is even, or not a full series if it is not."""
        first = self.components[0]
        if not isinstance(first, SeriesProcess) or is_cosine(first) != even:
            bases = "'cosine'" if even else "'fourier' or 'trigonometric'"
            raise ValueError(f"This model's prior must be a SeriesProcess with basis={bases}, not {first!r}.")


class Ladder(NamedTuple):
    """The basis sizes to try.

    Attributes:
        sizes: Increasing numbers of terms. The last is also the limit for a truncated process.
        resolution: The most terms that the data can tell apart. A ladder that reaches it is complete.
    """

    sizes: Sequence[int]
    resolution: float = np.inf

    def steps(self, process: Process) -> list[int]:
        """The sizes that a process goes through. A truncated one has only its own."""
        if isinstance(process.n_terms, int):
            checks.at_most(process.n_terms, self.sizes[-1], "terms in this model's prior")
            return [process.n_terms]
        return [size for size in self.sizes if size <= max(self.resolution, self.sizes[0])]


@dataclass(frozen=True, eq=False, kw_only=True)
class Function:
    """f = scale × Σ coefₖ eₖ, with the variables `coef` and `scale` and the dim `term`.

    Attributes:
        processes: The prior.
        ladder: The basis sizes.
        scale_prior: The prior of log scale if that is learned, in units of the predictor's spread.
        index: The map from the user's axis to [0, 1], if there is one.
        points: The places in [0, 1] where the family needs f. None if it reads the coefficients themselves.
        design: The map from f at those points to the rows, if the family needs one.
        by: A dim and its labels, if each of those groups has a function of its own. They share the scale.
        periodic: Whether [0, 1] is one period.
        centred: Whether f is less its average over [0, 1], which a level then gives alone.
        independent: Whether the likelihood treats each coefficient apart from the others.
        prefix: Put before the names of the variables and the dim.
    """

    processes: Processes
    ladder: Ladder
    scale_prior: Normal = _WIDE
    index: Index | None = None
    points: np.ndarray | None = None
    design: Design | None = None
    by: dict[str, np.ndarray] = field(default_factory=dict)
    periodic: bool = False
    centred: bool = False
    independent: bool = False
    prefix: str = ""

    def block(self, data: xr.Dataset, predictor: Normal) -> Block:
        first = self.processes.components[0]
        return self.resized(self.unsized(predictor), first, self.ladder.steps(first)[0])

    def unsized(self, predictor: Normal) -> Block:
        """The block before it has a process and a size."""
        scale = self.scale_prior._replace(loc=self.scale_prior.loc + np.log(predictor.sd))
        return Block(
            name=f"{self.prefix}coef",
            scale=scale if self.processes.learns_scale else None,
            scale_name=f"{self.prefix}scale",
            grouped=bool(self.by) or self.independent,
            design=self.design,
            details={"index": self.index, "periodic": self.periodic, "centred": self.centred},
            function=self,
        )

    def resized(self, block: Block, process: Process, size: int) -> Block:
        """The block with so many terms of one of the prior's processes. A fixed scale goes into its `sd`."""
        if block.process is process and block.shape[-1] == size:
            return block
        return replace(
            block,
            coords={**self.by, f"{self.prefix}term": size},
            sd=prior_sd(process, size),
            basis=None
            if self.points is None
            else interval_design(process, self.points, size, centred=self.centred),
            process=process,
        )
