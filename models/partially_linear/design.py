"""The regression that the data and a prior define, and where its posterior lies."""

from typing import Any

import numpy as np
import xarray as xr

from bvmzoo.models import checks
from bvmzoo.models._core import index, linear, nuisance, theta
from bvmzoo.models._core.laplace import prior_precision
from bvmzoo.models._core.part import Part, effects
from bvmzoo.models._core.regression import Gram, Regression, data_priors
from bvmzoo.models.partially_linear.inputs import ROW_VARIABLES
from bvmzoo.models.partially_linear.likelihood import sums
from bvmzoo.models.partially_linear.splines import splines
from bvmzoo.priors import Prior, Process

_SIZES, _KNOTS = (16, 32, 64, 128, 256), 512


class Design:
    """The data, reduced, with the priors that they set.

    With a learned scale, f = level + process − (θ − pilot)′γ̂, where γ̂ is a spline estimate of E[z | x] and the
    pilot is the matching least-squares θ. This is the change of variables in the theorem's proof. It makes
    condition (E) hold by construction, however rough γ is.
    """

    def __init__(self, data: xr.Dataset, prior: Prior | None, default: Process) -> None:
        y, z, x = checks.variables(data, ROW_VARIABLES, "partially_linear").values()
        self.processes, self.weights = nuisance.components(prior, default, len(y))
        learned, ends = self.processes[0].scale == "learn", data.attrs.get("support", (x.min(), x.max()))
        spacing, distinct = index.following(x, *ends), np.unique(x)
        self.index = spacing if learned else index.plain(*ends)
        self.knots = distinct if len(distinct) <= _KNOTS else np.unique(spacing.spaced(_KNOTS - 1))
        self.labels = list(data["covariate"].values)
        self.centre = z.mean(axis=0) * learned
        (diagonal, above), cross, squares, facts = sums(y, z, x, self.centre, self.knots)
        self.hats = np.diag(diagonal) + np.diag(above[:-1], 1) + np.diag(above[:-1], -1)
        self.n, self.means = len(y), facts[:-2]
        self.scale, self.level, self.noise = data_priors(y, np.ones_like(y))
        self.default = theta.effects_precision(z, self.level.sd)
        self.gamma, self.pilot = np.zeros((len(self.knots), z.shape[1])), np.zeros(z.shape[1])
        if learned:
            basis = splines(x, z.shape[1], self.knots).toarray()
            smooth = basis @ np.linalg.lstsq(basis.T @ self.hats @ basis, (cross @ basis).T, rcond=1e-12)[0]
            left = squares - cross @ smooth
            self.gamma, self.pilot = (
                smooth[:, :-1],
                np.linalg.solve(left[:-1, :-1] + squares[:-1, :-1] / (100 * self.n), left[:-1, -1]),
            )
        # The inner products of the centred columns [z − γ̂, y − pilot′γ̂], with the hat functions and each other.
        moved = np.column_stack([self.gamma, self.gamma @ self.pilot])
        self.cross = cross - moved.T @ self.hats
        self.squares = squares - cross @ moved - (self.cross @ moved).T

    def basis(self, process: Process, size: int) -> np.ndarray:
        return nuisance.interval_design(process, self.index(self.knots), size)

    def fit(self, process: Process) -> linear.Linear:
        hyper, p = nuisance.hyperprior(process, self.scale, self.level), len(self.centre)
        precision = np.pad(self.default, (1, 0))
        precision[0, 0] = hyper.level_precision
        regression = Regression([self.n], hyper.scale, self.noise, precision)
        # The columns [level, z − centre, y − level] are the centred ones plus multiples of 1.
        offsets = np.append(hyper.level is not None, self.means)
        offsets[-1] -= hyper.level.loc if hyper.level else 0
        cross = np.pad(self.cross, [(1, 0), (0, 0)]) + np.outer(offsets, self.hats.sum(axis=0))
        squares = np.pad(self.squares, (1, 0)) + self.n * np.outer(offsets, offsets)

        def rung(size: int, below: linear.Linear | None) -> linear.Linear:
            basis = self.basis(process, size) * process.sd(size)
            gram = Gram((basis.T @ self.hats @ basis)[None], (cross @ basis).T[None], squares[None])
            return linear.Linear.of(regression, gram, np.eye(p + 1)[1:], None, below)

        return nuisance.climb(process, _SIZES, rung, resolution=4 * len(self.knots))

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
        theta.warn_if_excluded(theta_prior, fit.theta, fit.theta_sd, self.labels)
        frame = effects(fit.theta, gradient, precision, self.default, theta_prior)[1]
        noise, basis = fit.regression.noise_posterior(fit.found), self.basis(process, len(own) - 1)
        return Part(
            process, hyper, fit.found[0], fit.evidence, inner[None], columns[None], frame, noise, basis
        )
