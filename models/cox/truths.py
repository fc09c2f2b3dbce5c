"""True hazards, and data drawn from them."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from numpy.typing import ArrayLike

from bvmzoo.models import checks
from bvmzoo.models._inputs import frames
from bvmzoo.models._truths import functions
from bvmzoo.models.aliases import Seed
from bvmzoo.models.contract import PriorDraw
from bvmzoo.models.cox.inputs import Source, SurvivalRows, assemble
from bvmzoo.priors import Prior, RLProcess


@dataclass(frozen=True, eq=False)
class Truth:
    """θ₀ and the log baseline hazard on [0, 1].

    The covariates are independent and uniform on [−1, 1]. The censoring time is min(U, 1), with U uniform
    on [0, 2].

    Attributes:
        theta: A number, or one number for each covariate.
        function: The log baseline hazard, taking and returning arrays.
    """

    theta: Any
    function: functions.Function

    def __post_init__(self) -> None:
        object.__setattr__(self, "theta", functions.coefficients(self.theta))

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
def truth(beta: float = 2.0, theta: ArrayLike = 0.7) -> Truth:
    """A truth whose log hazard has Hölder regularity β. A list as `theta` gives several covariates."""
    return Truth(theta, functions.Holder(beta, level=0.5))


@checks.checks_keywords
def simulate(truth: Truth, n: int, seed: Seed = None) -> xr.Dataset:
    """n independent rows, as `data` returns them."""
    rng, n = np.random.default_rng(seed), checks.count(n, "n")
    checks.covariates_fit(len(truth.theta), rows=n)
    z = rng.uniform(-1, 1, (n, len(truth.theta)))
    times, cumulative = truth.cumulative
    failure = np.interp(rng.exponential(size=n) * np.exp(-z @ truth.theta), cumulative, times, right=np.inf)
    censoring = np.minimum(rng.uniform(0, 2, n), 1)
    if not (failure <= censoring).any():
        raise ValueError("There are no events: every simulated row is censored.")
    rows = SurvivalRows.given(np.minimum(failure, censoring), event=failure <= censoring, covariates=z)
    source = Source(
        encoding=asdict(frames.Encoding(truth.labels)), time="time", strata=[], offset=None, frame_rows=n
    )
    coords = {"row": np.arange(n), "covariate": np.array(truth.labels, dtype=str)}
    return assemble(rows, coords, source).assign_attrs(horizon=1.0)


def prior_draw(n: int, seed: Seed = None, prior: Prior | None = None) -> PriorDraw:
    """A truth with one covariate, drawn from θ ~ N(0, 1) and the prior on the log hazard."""
    rng, prior = np.random.default_rng(seed), prior or RLProcess(1.6, scale=0.5)
    return PriorDraw(Truth(rng.normal(), functions.draw_path(prior, n, rng, 32)), prior, pm.Normal.dist(0, 1))
