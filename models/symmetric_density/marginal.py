"""θ's marginal posterior, which places the chains and sets the basis size."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bvmzoo.models._core import laplace, nuisance, scan
from bvmzoo.models._core.logistic import Intervals, Logistic
from bvmzoo.models._core.nuisance import Hyperprior, Normal
from bvmzoo.models._core.part import Part, scanned
from bvmzoo.models.symmetric_density.likelihood import MIDDLES, log_base_and_waves, log_widths, sums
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
    """θ's marginal posterior by Laplace's method.

    Attributes:
        x: The exact values, or the centres of the distinct intervals of rounding.
        counts: The number of values in each interval. It is empty for exact values.
        nodes: The rule that averages over an interval.
        base: The base density's width and power, and the unit of the process's index.
        resolution: The most terms that the data can tell apart.
        process: The prior on the even process.
        log_prior: θ's log prior density.
    """

    x: np.ndarray
    counts: np.ndarray
    nodes: np.ndarray
    base: tuple[float, float, float]
    resolution: float
    process: Process
    log_prior: Any

    @property
    def hyper(self) -> Hyperprior:
        return nuisance.hyperprior(self.process, _SCALE, None)

    def given(self, thetas: np.ndarray, size: int) -> tuple[np.ndarray, Logistic]:
        """The part of the log-likelihood that is free of the coefficients, and the rest, at each θ."""
        design = laplace.design(self.process.design(MIDDLES, size), self.process, self.hyper)
        sd, widths = np.append(0, self.process.sd(size)), log_widths(self.base)
        if not len(self.counts):
            found = np.array([sums(self.x, value, *self.base, size)[0] for value in thetas])
            return found[:, 0], Logistic(found * sd, len(self.x), design, widths)
        points = self.x[:, None] + self.nodes[0] - thetas[:, None, None]
        log_base, waves = log_base_and_waves(points, self.base, size)
        intervals = Intervals(self.counts, np.insert(waves, 0, 0, axis=-1) * sd, log_base + self.nodes[1])
        nothing = np.zeros((len(thetas), len(sd)))
        return nothing[:, 0], Logistic(nothing, self.counts.sum(), design, widths, intervals)

    def profile(self, thetas: np.ndarray, mode: laplace.Mode) -> tuple[np.ndarray, ...]:
        """The Hessian, the coefficients' mode and the log marginal at each θ, a few θ at a time."""
        step = max(2_000_000 // (max(len(self.counts), 1) * self.nodes.shape[1] * mode.x.size), 1)
        pieces = [self._profile(thetas[start : start + step], mode) for start in range(0, len(thetas), step)]
        return tuple(map(np.concatenate, zip(*pieces, strict=True)))

    def _profile(self, thetas: np.ndarray, mode: laplace.Mode) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`profile`, by damped Newton steps."""
        base, target = self.given(thetas, mode.x.shape[1] - 1)
        ridge = laplace.prior_precision(self.hyper, mode.scale.loc, mode.x.shape[1] - 1)
        x, hessian = np.repeat(mode.x, len(thetas), axis=0), np.empty((len(thetas), len(ridge), len(ridge)))
        active = np.arange(len(thetas))
        for _ in range(60):
            some, old = target.for_rows(active), x[active]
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
        """The whitening, from a scan that starts on these knots."""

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

        fit = nuisance.climb(self.process, _SIZES, rung, resolution=self.resolution)
        mode, size = fit.mode, fit.mode.x.shape[1] - 1
        table = scan.tabulate(partial(self.log_marginal, mode), fit.knots, scan.FINE, most=1000)
        ridge = laplace.prior_precision(self.hyper, mode.scale.loc, size)

        def conditional(thetas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            hessian, x, _ = self.profile(thetas, mode)
            return hessian, x

        frame = scanned(*table, conditional, ridge)
        return Part(
            self.process,
            self.hyper,
            mode.scale,
            fit.evidence,
            *frame,
            basis=self.process.design(MIDDLES, size),
        )
