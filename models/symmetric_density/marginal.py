"""θ's marginal posterior, which places the chains and sets the basis size."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bvmzoo.models._core import laplace, nuisance, scan
from bvmzoo.models._core.logistic import Logistic
from bvmzoo.models._core.nuisance import Hyperprior, Normal
from bvmzoo.models._core.part import Part, scanned
from bvmzoo.models.symmetric_density.likelihood import MIDDLES, log_widths, sums
from bvmzoo.priors import Process

_SIZES, _SCALE = (8, 16, 32, 64, 128), Normal(np.log(2), 1.5)


class _Rung(NamedTuple):
    mode: laplace.Mode
    theta: Any
    theta_sd: Any
    evidence: float
    freedom: float
    knots: np.ndarray


@dataclass(frozen=True)
class Marginal:
    """θ's marginal posterior by Laplace's method. Given θ, the log-likelihood is concave in the coefficients."""

    x: np.ndarray
    base: tuple[float, float, float]
    process: Process
    log_prior: Any

    @property
    def hyper(self) -> Hyperprior:
        return nuisance.hyperprior(self.process, _SCALE, None)

    def given(self, thetas: np.ndarray, size: int) -> tuple[np.ndarray, Logistic]:
        """The base's part of the log-likelihood, and the rest, at each θ."""
        found = np.array([sums(self.x, value, *self.base, size)[0] for value in thetas])
        design = laplace.design(self.process.design(MIDDLES, size), self.process, self.hyper)
        statistic = found * np.append(0, self.process.sd(size))
        return found[:, 0], Logistic(statistic, len(self.x), design, log_widths(self.base))

    def profile(self, thetas: np.ndarray, mode: laplace.Mode) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The Hessian, the coefficients' mode and the log marginal at each θ, by damped Newton steps."""
        base, target = self.given(thetas, mode.x.shape[1] - 1)
        ridge = laplace.prior_precision(self.hyper, mode.scale.loc, mode.x.shape[1] - 1)
        x, hessian = np.repeat(mode.x, len(thetas), axis=0), np.empty((len(thetas), len(ridge), len(ridge)))
        active = np.arange(len(thetas))
        for _ in range(60):
            some, old = target._replace(statistic=target.statistic[active]), x[active]
            gradient, hessian[active] = some.derivatives(old)
            step = np.linalg.solve(hessian[active] + np.diag(ridge), (gradient - ridge * old)[..., None])[
                ..., 0
            ]
            height, gain = some.values(old) - old**2 @ ridge / 2, np.vecdot(gradient - ridge * old, step)
            for _ in range(30):
                worse = some.values(old + step) - (old + step) ** 2 @ ridge / 2 < height - 1e-7
                if not worse.any():
                    break
                step[worse] /= 2
            x[active] += step
            if not len(active := active[gain > 1e-8]):
                break
        volume = np.linalg.slogdet(hessian + np.diag(ridge))[1]
        return hessian, x, base + target.values(x) - 0.5 * (x**2 @ ridge + volume) + self.log_prior(thetas)

    def log_marginal(self, mode: laplace.Mode, thetas: np.ndarray) -> np.ndarray:
        return self.profile(thetas, mode)[2]

    def part(self, knots: np.ndarray, guess: float) -> Part:
        def rung(size: int, below: _Rung | None) -> _Rung:
            centre, mode = (guess, None) if below is None else (below.theta, below.mode)
            for _ in range(2 if below is None else 1):
                base, target = self.given(np.array([centre]), size)
                mode = laplace.find_mode(target, self.hyper, laplace.start(mode, 0, 1, size), np.eye(0))
                table = scan.tabulate(partial(self.log_marginal, mode), knots, scan.ROUGH, most=300)
                evidence = mode.evidence + base[0] + scan.log_integral(*table) - np.interp(centre, *table)
                centre, sd = scan.peak(*table, centre)
            assert mode is not None
            return _Rung(mode, centre, sd, evidence, mode.freedom, table[0])

        fit = nuisance.climb(
            self.process, nuisance.resolvable(_SIZES, self.process, len(np.unique(self.x)) / 3), rung
        )
        mode, size = fit.mode, fit.mode.x.shape[1] - 1
        table = scan.tabulate(partial(self.log_marginal, mode), fit.knots, scan.FINE, most=1000)
        ridge = laplace.prior_precision(self.hyper, mode.scale.loc, size)
        frame = scanned(*table, lambda at: self.profile(at, mode)[:2], ridge)
        return Part(
            self.process,
            self.hyper,
            mode.scale,
            fit.evidence,
            *frame,
            basis=self.process.design(MIDDLES, size),
        )
