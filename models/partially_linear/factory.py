"""From regression data to a PyMC model, or to θ's exact posterior."""

from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from bvmzoo.models._core import checks, index, linear, nuisance, theta
from bvmzoo.models._core.laplace import prior_precision
from bvmzoo.models._core.part import Part, effects
from bvmzoo.models._core.plan import Plan, assemble, row_labels
from bvmzoo.models._core.regression import Gram, Regression, data_priors
from bvmzoo.models.partially_linear.inputs import ROW_VARIABLES
from bvmzoo.models.partially_linear.likelihood import likelihood, sums
from bvmzoo.models.records import ExactPosterior
from bvmzoo.priors import Prior, Process, RLProcess

# A rough prior undersmooths f, which guards θ against a rough E[z | x].
DEFAULT_PRIOR = RLProcess(1, scale="learn")
_SIZES, _KNOTS = (16, 32, 64, 128, 256), 512


@checks.checks_keywords
def model(data: xr.Dataset, prior: Prior | None = None, theta_prior: Any = None) -> pm.Model:
    """y = θ′z + f(x) + noise, with a Gaussian process prior on f and unknown noise.

    Args:
        data: From `data` or `simulate`.
        prior: An `RLProcess`, a `SeriesProcess` or a mixture. By default it is `RLProcess(1, scale="learn")`.
            A learned scale comes with a free level, centred covariates and an index that follows the data.
        theta_prior: A PyMC distribution made with `.dist`, for one coefficient or for all. By default
            θ ~ N(0, 100 Var(y) Cov(z)⁻¹).

    Returns:
        A model with the variables `theta`, `coef` and `noise`, and `scale` and `level` if learned.
    """
    return plan(data, prior, theta_prior).build()


def plan(data: xr.Dataset, prior: Prior | None = None, theta_prior: Any = None) -> Plan:
    """The arrays of `model`."""
    design = _Design(data, prior)
    theta_prior = theta.checked(theta_prior, len(design.centre))
    parts = [design.part(process, theta_prior) for process in design.processes]
    fixed = {"centre": design.centre, "knots": design.knots, "noise_prior": design.noise}
    fixed |= {"theta_root": np.linalg.cholesky(design.default, upper=True)} if theta_prior is None else {}
    containers = {
        "y_data" if name == "y" else name: (data[name].dims, data[name].values) for name in ROW_VARIABLES
    }
    coords = {"covariate": data["covariate"].values} | row_labels(data)
    recipe = {"index": design.index, "names": [data[name].attrs["long_name"] for name in ("x", "y")]}
    return assemble(
        "partially_linear",
        likelihood,
        parts,
        design.weights,
        data=containers,
        fixed=fixed,
        coords=coords,
        recipe=recipe,
        theta_prior=theta_prior,
    )


@checks.checks_keywords
def exact_posterior(data: xr.Dataset, prior: Prior | None = None) -> ExactPosterior:
    """θ's posterior under `model(data, prior)`, with all else integrated out."""
    design = _Design(data, prior)
    fits = [design.fit(process) for process in design.processes]
    return linear.exact(fits, design.processes, design.weights, list(data["covariate"].values))


def paper_prior(alpha: float) -> RLProcess:
    """The Riemann–Liouville type prior that the paper uses for Cox's model."""
    return RLProcess(alpha)


class _Design:
    """The data, reduced, with the priors that they set."""

    def __init__(self, data: xr.Dataset, prior: Prior | None) -> None:
        y, z, x = checks.variables(data, ROW_VARIABLES, "partially_linear").values()
        self.processes, self.weights = nuisance.components(prior, DEFAULT_PRIOR, len(y))
        learned, ends = self.processes[0].scale == "learn", data.attrs.get("support", (x.min(), x.max()))
        spacing, distinct = index.following(x, *ends), np.unique(x)
        self.index = spacing if learned else index.plain(*ends)
        self.knots = distinct if len(distinct) <= _KNOTS else np.unique(spacing.spaced(_KNOTS - 1))
        self.centre = z.mean(axis=0) * learned
        self.sums, self.n = sums(y, z, x, self.centre, self.knots), len(y)
        self.scale, self.level, self.noise = data_priors(y, np.ones_like(y))
        self.default = theta.effects_precision(z, self.level.sd)

    def basis(self, process: Process, size: int) -> np.ndarray:
        return nuisance.interval_design(process, self.index(self.knots), size)

    def fit(self, process: Process) -> linear.Linear:
        hyper, p = nuisance.hyperprior(process, self.scale, self.level), len(self.centre)
        precision = np.pad(self.default, (1, 0))
        precision[0, 0] = hyper.level_precision
        regression = Regression([self.n], hyper.scale, self.noise, precision)
        # The columns [level, z − centre, y − level] are the centred ones plus multiples of 1.
        (diagonal, above), cross, squares, facts = self.sums
        offsets = np.append(hyper.level is not None, facts[:-2])
        offsets[-1] -= hyper.level.loc if hyper.level else 0
        hats = np.diag(diagonal) + np.diag(above[:-1], 1) + np.diag(above[:-1], -1)
        cross = np.pad(cross, [(1, 0), (0, 0)]) + np.outer(offsets, hats.sum(axis=0))
        squares = np.pad(squares, (1, 0)) + self.n * np.outer(offsets, offsets)

        def rung(size: int, below: linear.Linear | None) -> linear.Linear:
            basis = self.basis(process, size) * process.sd(size)
            gram = Gram((basis.T @ hats @ basis)[None], (cross @ basis).T[None], squares[None])
            return linear.Linear.of(regression, gram, np.eye(p + 1)[1:], None, below)

        return nuisance.climb(process, _SIZES, rung)

    def part(self, process: Process, theta_prior: Any) -> Part:
        fit, hyper = self.fit(process), nuisance.hyperprior(process, self.scale, self.level)
        (hessian,), (natural,) = fit.regression.information([fit.gram], fit.found)
        linear_part = slice(1, 1 + len(self.centre))
        own = np.delete(np.arange(len(natural)), linear_part)
        inner, columns = (
            hessian[np.ix_(own, own)],
            np.column_stack([natural[own], -hessian[own, linear_part]]),
        )
        ridge = np.diag(prior_precision(hyper, fit.found[0].loc, len(own) - 1))
        explained = hessian[linear_part, own] @ np.linalg.solve(inner + ridge, columns)
        precision = hessian[linear_part, linear_part] + explained[:, 1:]
        gradient = natural[linear_part] - explained[:, 0] - precision @ fit.theta
        frame = effects(fit.theta, gradient, precision, self.default, theta_prior)[1]
        noise, basis = fit.regression.noise_posterior(fit.found), self.basis(process, len(own) - 1)
        return Part(
            process, hyper, fit.found[0], fit.evidence, inner[None], columns[None], frame, noise, basis
        )
