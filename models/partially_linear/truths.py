"""True partially linear regressions, and data drawn from them."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from numpy.typing import ArrayLike

from bvmzoo.models import checks
from bvmzoo.models._inputs.sampling import with_clusters
from bvmzoo.models._truths import functions
from bvmzoo.models._truths.violations import NO_VIOLATIONS, Violations
from bvmzoo.models.aliases import Seed
from bvmzoo.models.contract import PriorDraw
from bvmzoo.models.partially_linear.inputs import assemble
from bvmzoo.priors import Prior, RLProcess


@dataclass(frozen=True, eq=False)
class Truth:
    """θ₀ and f₀. x is uniform on [0, 1], and each covariate is gamma(x) plus its own N(0, 1) noise, so Ĩ = I/noise².

    Attributes:
        theta: A number, or one number for each covariate.
        function: f₀ on [0, 1], taking and returning arrays.
        gamma: E[z | x], the least favourable direction.
        noise: The standard deviation of the noise.
        violations: How the noise breaks the model's assumptions.
    """

    theta: Any
    function: functions.Function
    gamma: functions.Function = np.zeros_like
    noise: float = 1.0
    violations: Violations = field(default=NO_VIOLATIONS, kw_only=True)

    def __post_init__(self) -> None:
        object.__setattr__(self, "theta", functions.coefficients(self.theta))
        checks.positive(self.noise, "noise")


@checks.checks_keywords
def truth(
    beta: float = 2.0,
    theta: ArrayLike = 0.7,
    *,
    gamma_beta: float | None = None,
    unequal_variances: float = 0.0,
    heavy_tails: float | None = None,
    serial_noise: float = 0.0,
    cluster_size: int = 1,
) -> Truth:
    """A truth whose f₀ has Hölder regularity β.

    Args:
        beta: The regularity.
        theta: θ₀. A list gives several covariates.
        gamma_beta: The regularity of E[z | x], by default β too.
        unequal_variances: How much the noise's log variance rises with one sd of the first covariate.
        heavy_tails: The degrees of freedom of Student noise.
        serial_noise: The correlation of the noise in successive rows.
        cluster_size: So many successive rows share half of the variance of the noise and of each covariate. The
            data then hold their clusters.
    """
    violations = Violations(
        unequal_variances=unequal_variances,
        heavy_tails=heavy_tails,
        serial_noise=serial_noise,
        cluster_size=cluster_size,
    )
    gamma = functions.Holder(beta if gamma_beta is None else gamma_beta, 1.0)
    return Truth(theta, functions.Holder(beta, 1.0), gamma, violations=violations)


@checks.checks_keywords
def simulate(truth: Truth, n: int, seed: Seed = None) -> xr.Dataset:
    """n rows, as `data` returns them."""
    rng, n, p = np.random.default_rng(seed), checks.count(n, "n"), len(truth.theta)
    checks.covariates_fit(p, rows=n)
    violations = truth.violations
    x = rng.random(n)
    z = functions.values(truth.gamma, x)[:, None] + violations.clustered_normals((n, p), rng)
    y = z @ truth.theta + functions.values(truth.function, x) + truth.noise * violations.noise(z[:, 0], rng)
    data = assemble(y, z, x, [f"z{j + 1}" for j in range(p)], np.arange(n), ("x", "y"))
    data = data.assign_attrs(support=[0.0, 1.0])
    return with_clusters(data, violations.clusters(n)) if violations.cluster_size > 1 else data


def prior_draw(n: int, seed: Seed = None, prior: Prior | None = None) -> PriorDraw:
    """A truth with one covariate, drawn from θ ~ N(0, 1) and the prior on f. The noise's wide prior is not drawn."""
    rng, prior = np.random.default_rng(seed), prior or RLProcess(1)
    drawn = Truth(rng.normal(), functions.draw_path(prior, n, rng), functions.Holder(2, 1.0))
    return PriorDraw(drawn, prior, pm.Normal.dist(0, 1))
