"""What every term gives the rest of a model: one block of coefficients."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Protocol, runtime_checkable

import numpy as np
import pandas as pd
import xarray as xr
from scipy.linalg import solve_triangular

from bvmzoo.models._terms.designs import Design
from bvmzoo.models.aliases import Tensor

if TYPE_CHECKING:
    from bvmzoo.models._results.fit import Fit
    from bvmzoo.models._terms.function import Function
    from bvmzoo.priors import Process


class Normal(NamedTuple):
    """A normal law, or its approximation to a posterior. For a scale or a noise it is that of the logarithm."""

    loc: float
    sd: float


STANDARD = Normal(0.0, 1.0)


@dataclass(frozen=True, eq=False, kw_only=True)
class Block:
    """Coefficients with the prior N(loc, (scale × sd)²), which become one PyMC variable.

    Attributes:
        name: The variable's name.
        coords: Its dims in order, each with its labels or its length.
        sd: The prior standard deviations at scale 1. They broadcast to the variable's shape. Under heavy
            tails they are those of the normal prior that stands in during the search.
        loc: The prior mean, if it is not 0.
        scale: The prior of log scale, if the scale is learned.
        scale_name: The name of the scale's variable.
        grouped: Whether the first dim runs over groups that the likelihood does not tie to each other.
        basis: Takes the coefficients to the term's values at some points, as (point, coefficient).
        design: Takes those values, or with no basis the coefficients, to the rows of the data.
        details: What `Term.evaluate` needs to know later, as JSON. A fit keeps it.
        precision_root: For θ alone, the upper triangular R of its default prior N(0, (R′R)⁻¹), in place of `sd`.
        theta_prior: For θ alone, a user's prior.
        function: For an unknown function, the term that gives the block at other basis sizes.
        process: The process that the function has here.
    """

    name: str
    coords: Mapping[str, np.ndarray | int] = field(default_factory=dict)
    sd: np.ndarray | float = 1.0
    loc: np.ndarray | float | None = None
    scale: Normal | None = None
    scale_name: str = "scale"
    grouped: bool = False
    basis: np.ndarray | None = None
    design: Design | None = None
    details: Mapping[str, object] = field(default_factory=dict)
    precision_root: np.ndarray | None = None
    theta_prior: Tensor | None = None
    function: Function | None = None
    process: Process | None = None

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(labels if isinstance(labels, int) else len(labels) for labels in self.coords.values())

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_theta(self) -> bool:
        return self.precision_root is not None

    @property
    def has_heavy_tails(self) -> bool:
        return self.process is not None and not self.process.law.is_normal

    @cached_property
    def prior_mean(self) -> np.ndarray:
        return np.zeros(self.shape) + (0.0 if self.loc is None else self.loc)

    def prior_roots(self, n_groups: int) -> tuple[np.ndarray, np.ndarray]:
        """For each group, a square root of the prior covariance at scale 1, and its inverse."""
        identity = np.eye(self.size // n_groups)
        if self.precision_root is not None:
            return solve_triangular(self.precision_root, identity)[None], self.precision_root[None]
        sd = (np.zeros(self.shape) + self.sd).reshape(n_groups, -1, 1)
        return identity * sd, identity / sd


class Blocked(Protocol):
    """The side of a `Term` that a factory needs."""

    def block(self, data: xr.Dataset, predictor: Normal) -> Block:
        """The term's coefficients for these data.

        `predictor` is the centre and the spread that the family expects of the terms' sum. Default priors are
        stated in those units, so that no answer depends on the units of the response.
        """


@runtime_checkable
class Term(Blocked, Protocol):
    """One summand of a model's linear predictor, which can be evaluated at any rows."""

    @property
    def columns(self) -> list[str]:
        """The columns of the data frame that it reads."""

    def encode(self, frame: pd.DataFrame, fit: Fit | None) -> xr.Dataset:
        """Check those columns, and give them as numbers along `row`. Given a fit, encode them as its rows were."""

    def evaluate(self, fit: Fit, rows: xr.Dataset) -> np.ndarray:
        """Posterior draws of the term at encoded rows, as (row, draw)."""

    def simulate(
        self, n: int, beta: float, rng: np.random.Generator
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """For a study: n values of each column, and the term's true value there. β is a function's regularity."""
