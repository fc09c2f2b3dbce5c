"""From noisy coefficients to a PyMC model, or to θ's exact posterior."""

from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from bvmzoo.models import checks
from bvmzoo.models._core import linear, nuisance, theta
from bvmzoo.models._core.nuisance import Hyperprior, Normal
from bvmzoo.models._core.part import Part
from bvmzoo.models._core.plan import Plan, assemble
from bvmzoo.models._core.regression import Gram, Regression
from bvmzoo.models.records import ExactPosterior
from bvmzoo.models.white_noise.inputs import VARIABLES
from bvmzoo.models.white_noise.likelihood import likelihood
from bvmzoo.priors import Prior, Process, SeriesProcess

DEFAULT_PRIOR = SeriesProcess(1, basis="trigonometric", scale="learn")
_SIZES = (17, 33, 65, 129, 257, 513, 1025, 2049)


@checks.checks_keywords
def model(data: xr.Dataset, prior: Prior | None = None, theta_prior: Any = None) -> pm.Model:
    """Xⱼ = fⱼ + ξⱼ/√n, with a series prior on f.

    Args:
        data: From `data` or `simulate`.
        prior: A trigonometric or fourier `SeriesProcess`, or a mixture of them. By default it is trigonometric
            with α = 1 and a learned scale.
        theta_prior: Must be None, because the prior on f sets that of θ.

    Returns:
        A model with the variables `coef` and `theta`, and `scale`, `level` and `noise` where they are unknown.
    """
    return plan(data, prior, theta_prior).build()


def plan(data: xr.Dataset, prior: Prior | None = None, theta_prior: Any = None) -> Plan:
    """The arrays of `model`."""
    theta.refuse_for_functional(theta_prior)
    processes, weights = components(data, prior)
    parts = []
    for process in processes:
        fit, hyper = fit_process(data, process, exact=False)
        hessian, natural = fit.regression.information([fit.gram], fit.found)
        noise = fit.regression.noise_posterior(fit.found)
        parts.append(
            Part(
                process,
                hyper,
                fit.found[0],
                fit.evidence,
                hessian,
                natural[..., None],
                {},
                noise,
                diagonal=True,
            )
        )
    fixed: dict[str, Any] = {"functional": data["functional"].values[: max(part.size for part in parts)]}
    fixed |= {"noise_prior": fit.regression.noise} if noise else {}
    containers = {"x_data": (("coefficient",), data["x"].values), "sd": (("coefficient",), data["sd"].values)}
    recipe = {name: np.asarray(data.attrs[name]).tolist() for name in ("start", "length", "names")}
    return assemble(
        "white_noise", likelihood, parts, weights, data=containers, fixed=fixed, coords={}, recipe=recipe
    )


@checks.checks_keywords
def exact_posterior(data: xr.Dataset, prior: Prior | None = None) -> ExactPosterior:
    """θ's posterior under `model(data, prior)`. With a fixed scale and known noise it uses every coefficient."""
    processes, weights = components(data, prior)
    return linear.exact(
        [fit_process(data, process, exact=True)[0] for process in processes], processes, weights
    )


def paper_prior(alpha: float) -> SeriesProcess:
    """The trigonometric prior of the lower-bound paper's equation (5)."""
    return SeriesProcess(alpha, basis="trigonometric")


def components(data: xr.Dataset, prior: Prior | None) -> tuple[list[Process], np.ndarray]:
    """The prior's processes and weights."""
    sd = checks.variables(data, VARIABLES, "white_noise")["sd"]
    processes, weights = nuisance.components(prior, DEFAULT_PRIOR, sd[0] ** -2)
    nuisance.require_series(processes, even=False)
    return processes, weights


def fit_process(data: xr.Dataset, process: Process, *, exact: bool) -> tuple[linear.Linear, Hyperprior]:
    """The fit under one process. If `exact`, a fixed prior with known noise keeps every coefficient."""
    x, sd, functional = (data[name].values for name in VARIABLES)
    n, spread = sd[0] ** -2, float(np.linalg.norm(x[1:]))
    hyper = nuisance.hyperprior(process, Normal(np.log(spread), 2.0), Normal(x[0], 10 * spread))
    noise = None if data.attrs["known_noise"] else Normal(np.log(spread / 3), 2.5)
    regression = Regression([len(x)], hyper.scale, noise, np.array([[hyper.level_precision]]))
    level = np.eye(1, len(x))[0] * (hyper.level is not None)
    # The first coefficient is taken less the level's prior mean, which θ gets back at the end.
    shift, columns = x[0] * level[0] * functional[0], np.column_stack([level, x - x[0] * level])
    squares = n * columns.T @ columns * (1 + 1e-13 * np.eye(2))

    def rung(size: int, below: linear.Linear | None) -> linear.Linear:
        factor = process.sd(size)
        gram = Gram(n * factor[None] ** 2, n * (factor[:, None] * columns[:size])[None], squares[None])
        fit = linear.Linear.of(
            regression, gram, level[None, :1] * functional[0], (factor * functional[:size])[None], below
        )
        return fit._replace(theta=fit.theta + shift, means=fit.means + shift)

    if exact and not hyper.scale.sd and noise is None:
        return rung(min(process.fixed_terms or len(x), len(x)), None), hyper
    # A lone high frequency would escape a ladder that starts below it.
    clear = np.flatnonzero(x[: _SIZES[-1]] ** 2 > 40 * spread**2 / len(x)).max(initial=0)
    sizes = sorted({min(size, len(x)) for size in _SIZES if size > clear})
    return nuisance.climb(process, sizes, rung, resolution=len(x)), hyper
