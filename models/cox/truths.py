"""True hazards, and data drawn from them."""

from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from numpy.typing import ArrayLike
from scipy.special import log_ndtr, ndtr

from bvmzoo.models import checks
from bvmzoo.models._inputs import frames
from bvmzoo.models._inputs.sampling import with_clusters
from bvmzoo.models._truths import functions
from bvmzoo.models._truths.violations import Violations
from bvmzoo.models.aliases import Seed
from bvmzoo.models.contract import PriorDraw
from bvmzoo.models.cox.inputs import Source, SurvivalRows, assemble
from bvmzoo.priors import Prior, RLProcess

# The mean of a covariate whose rows are split. Most real ones, such as a score or an age, lie far from 0.
_SPLIT_MEAN = 3.0


@dataclass(frozen=True, kw_only=True)
class SurvivalViolations(Violations):
    """`split_at` is the time at which the effect changes, if it does."""

    split_at: float | None = None


_NO_VIOLATIONS = SurvivalViolations()


@dataclass(frozen=True, eq=False)
class Truth:
    """θ₀ and the log baseline hazard on [0, 1].

    The covariates are independent and uniform on [−1, 1]. The censoring time is min(U, 1), with U uniform
    on [0, 2].

    Attributes:
        theta: A number, or one number for each covariate.
        function: The log baseline hazard, taking and returning arrays.
        violations: How the rows break the model's assumptions.
    """

    theta: Any
    function: functions.Function
    violations: SurvivalViolations = field(default=_NO_VIOLATIONS, kw_only=True)

    def __post_init__(self) -> None:
        object.__setattr__(self, "theta", functions.coefficients(self.theta))
        split_at = self.violations.split_at
        if split_at is not None and not (0 < split_at < 1 and len(self.theta) == 2):
            raise ValueError(
                "split_at must lie between 0 and 1, with theta=[the effect before it, that after it]."
            )

    @property
    def labels(self) -> list[str]:
        """The names of the simulated covariates."""
        return [f"z{j + 1}" for j in range(len(self.theta))]

    @cached_property
    def cumulative(self) -> tuple[np.ndarray, np.ndarray]:
        """A fine grid of times, and Λ₀ on it."""
        times = np.linspace(0, 1, 2**15 + 1)
        rate = np.exp(functions.values(self.function, (times[1:] + times[:-1]) / 2))
        return times, np.append(0, np.cumsum(rate * np.diff(times)))


@checks.checks_keywords
def truth(
    beta: float = 2.0, theta: ArrayLike = 0.7, *, cluster_size: int = 1, split_at: float | None = None
) -> Truth:
    """A truth whose log hazard has Hölder regularity β.

    Args:
        beta: The regularity.
        theta: θ₀. A list gives several covariates.
        cluster_size: So many successive people have dependent times and covariates, through a normal copula with
            a correlation of 1/2. Each one's own law stays the same. The data then hold their clusters.
        split_at: The time at which the effect of one covariate, uniform on [2, 4], changes from θ₀'s first
            component to its second. Each person's follow-up is split into rows there.
    """
    violations = SurvivalViolations(cluster_size=cluster_size, split_at=split_at)
    return Truth(theta, functions.Holder(beta, level=0.5), violations=violations)


def _people(truth: Truth, n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Each person's covariates, and the cumulative hazard at which the event comes."""
    violations = truth.violations
    shape = n, len(truth.theta)
    if violations.cluster_size == 1:
        return rng.uniform(-1, 1, shape), rng.exponential(size=n)
    z = 2 * ndtr(violations.clustered_normals(shape, rng)) - 1
    return z, -log_ndtr(violations.clustered_normals((n,), rng))


def _baseline_at_event(truth: Truth, z: np.ndarray, wait: np.ndarray) -> np.ndarray:
    """Λ₀ at each person's event."""
    if truth.violations.split_at is None:
        return wait * np.exp(-z @ truth.theta)
    early, late = np.exp(np.outer(truth.theta, z[:, 0]))
    at_split = np.interp(truth.violations.split_at, *truth.cumulative)
    return np.where(wait < early * at_split, wait / early, at_split + (wait - early * at_split) / late)


def _split(rows: SurvivalRows, at: float) -> tuple[SurvivalRows, np.ndarray]:
    """A row up to that time and one after it, each with the covariate in a column of its own, and their people."""
    n = len(rows.time)
    goes_on = rows.time > at
    person = np.append(np.arange(n), np.flatnonzero(goes_on))
    is_late = np.arange(len(person)) >= n
    split = SurvivalRows.given(
        np.append(np.minimum(rows.time, at), rows.time[goes_on]),
        event=np.append(rows.event & ~goes_on, rows.event[goes_on]),
        covariates=(_SPLIT_MEAN + rows.covariates[person, :1]) * np.column_stack([~is_late, is_late]),
        entry=at * is_late,
    )
    return split, person


@checks.checks_keywords
def simulate(truth: Truth, n: int, seed: Seed = None) -> xr.Dataset:
    """n people, as `data` returns them."""
    rng, n = np.random.default_rng(seed), checks.count(n, "n")
    checks.covariates_fit(len(truth.theta), rows=n)
    z, wait = _people(truth, n, rng)
    times, cumulative = truth.cumulative
    failure = np.interp(_baseline_at_event(truth, z, wait), cumulative, times, right=np.inf)
    censoring = np.minimum(rng.uniform(0, 2, n), 1)
    if not (failure <= censoring).any():
        raise ValueError("There are no events: every simulated row is censored.")
    rows = SurvivalRows.given(np.minimum(failure, censoring), event=failure <= censoring, covariates=z)
    clusters = truth.violations.clusters(n)
    if truth.violations.split_at is not None:
        rows, person = _split(rows, truth.violations.split_at)
        clusters = clusters[person]
    source = Source(
        encoding=asdict(frames.Encoding(truth.labels)),
        time="time",
        strata=[],
        offset=None,
        frame_rows=len(clusters),
    )
    coords = {"row": np.arange(len(clusters)), "covariate": np.array(truth.labels, dtype=str)}
    data = assemble(rows, coords, source).assign_attrs(horizon=1.0)
    return with_clusters(data, clusters) if truth.violations.cluster_size > 1 else data


def prior_draw(n: int, seed: Seed = None, prior: Prior | None = None) -> PriorDraw:
    """A truth with one covariate, drawn from θ ~ N(0, 1) and the prior on the log hazard."""
    rng, prior = np.random.default_rng(seed), prior or RLProcess(1.6, scale=0.5)
    return PriorDraw(Truth(rng.normal(), functions.draw_path(prior, n, rng, 32)), prior, pm.Normal.dist(0, 1))
