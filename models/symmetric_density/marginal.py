"""θ's marginal posterior by Laplace's method, which places the chains and sets the basis size."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from bvmzoo.models._approx import heavy_tails, ladder, laplace, newton, scan
from bvmzoo.models._approx.approximation import Approximation
from bvmzoo.models._approx.quadratic import Conditional, Quadratic
from bvmzoo.models._families.logistic import Factors, Intervals, Logistic
from bvmzoo.models._terms.function import Function
from bvmzoo.models._terms.term import STANDARD, Block, Normal
from bvmzoo.models.symmetric_density.observed import cell_basis, log_base_and_waves, log_widths, sums
from bvmzoo.priors import Process


class Sample(NamedTuple):
    """The data as the search reads them.

    Attributes:
        x: The exact values, or the centres of the distinct intervals of rounding.
        counts: The number of values in each interval. It is empty for exact values.
        nodes: The rule that averages over an interval.
        base: The base density's width and power, and the unit of the process's index.
        power: The power of the likelihood.
    """

    x: np.ndarray
    counts: np.ndarray
    nodes: np.ndarray
    base: np.ndarray
    power: float = 1.0

    def given(self, thetas: np.ndarray, size: int) -> tuple[np.ndarray, Logistic]:
        """At each θ, the part of the log-likelihood that is free of the coefficients, and the rest."""
        normaliser = partial(Logistic, design=cell_basis(size), log_widths=log_widths(self.base))
        if not len(self.counts):
            found = self.power * np.array([sums(self.x, theta, *self.base, size)[0] for theta in thetas])
            return found[:, 0], normaliser(statistic=found[:, 1:], n=self.power * len(self.x))
        points = self.x[:, None] + self.nodes[0] - thetas[:, None, None]
        log_base, waves = log_base_and_waves(points, self.base, size)
        counts = self.power * self.counts
        intervals = Intervals(counts, waves, log_base + self.nodes[1])
        rest = normaliser(statistic=np.zeros((len(thetas), size)), n=counts.sum(), intervals=intervals)
        return np.zeros(len(thetas)), rest


class _Progress(NamedTuple):
    """For each θ, the log posterior's curvature in the coefficients, and what their last step promised."""

    precision: np.ndarray
    gain: np.ndarray


@dataclass(frozen=True, kw_only=True)
class Marginal:
    """The model at one basis size.

    Attributes:
        sample: The data.
        log_prior: θ's log prior density.
        given: The posterior of the coefficients and their scale, given one θ near the best.
        knots: Where θ's marginal is tabulated.
        theta: Its mode.
        theta_sd: Its width there.
        evidence: The log marginal likelihood.
    """

    sample: Sample
    log_prior: scan.LogDensity
    given: Approximation
    knots: np.ndarray
    theta: float
    theta_sd: float = np.inf
    evidence: float = -np.inf

    @property
    def blocks(self) -> Sequence[Block]:
        return self.given.blocks

    @property
    def scales(self) -> Sequence[Normal]:
        return self.given.scales

    @property
    def conditionals(self) -> Sequence[Conditional]:
        return self.given.conditionals

    @property
    def freedom(self) -> float:
        return self.given.freedom

    @cached_property
    def _ridge(self) -> np.ndarray:
        return (np.exp(self.scales[0].loc) * self.blocks[0].sd) ** -2.0

    def _log_posterior(self, likelihood: Logistic, coef: np.ndarray) -> np.ndarray:
        return likelihood.values(coef) - coef**2 @ self._ridge / 2

    def _step(self, likelihood: Logistic, coef: np.ndarray, last: _Progress) -> newton.Step[_Progress]:
        """Newton's step at each θ whose coefficients still move."""
        active = np.flatnonzero(last.gain > 1e-8)
        gradient, information = likelihood.for_rows(active).derivatives(coef[active])
        gradient -= self._ridge * coef[active]
        last.precision[active] = information + np.diag(self._ridge)
        direction, gain = np.zeros_like(coef), np.zeros(len(coef))
        direction[active] = np.linalg.solve(last.precision[active], gradient[..., None])[..., 0]
        gain[active] = np.vecdot(gradient, direction[active])
        return newton.Step(
            direction=direction,
            gain=gain,
            height=self._log_posterior(likelihood, coef),
            objective=partial(self._log_posterior, likelihood),
            is_last=bool(np.all(gain <= 1e-8)),
            state=_Progress(last.precision, gain),
        )

    def _profile(self, thetas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients' mode and the log marginal likelihood at each θ."""
        size = self.blocks[0].size
        modes, logs = [], []
        for some in scan.in_batches(
            thetas, values_each=2 * size * self.sample.counts.size * self.sample.nodes.shape[1]
        ):
            base, likelihood = self.sample.given(some, size)
            start = np.tile(self.given.coefs[0], (len(some), 1))
            unknown = _Progress(np.empty((len(some), size, size)), gain=np.full(len(some), np.inf))
            mode, last = newton.maximise(partial(self._step, likelihood), start, unknown)
            modes.append(mode)
            logs.append(base + last.height - 0.5 * np.linalg.slogdet(last.state.precision)[1])
        return np.concatenate(modes), np.concatenate(logs)

    def log_marginal(self, thetas: np.ndarray) -> np.ndarray:
        return self._profile(thetas)[1] + self.log_prior(thetas)

    def conditional_modes(self, thetas: np.ndarray) -> list[np.ndarray]:
        return [self._profile(thetas)[0]]

    def expand(self, theta: float, coefs: Sequence[np.ndarray]) -> Quadratic:
        return Factors([self.sample.given(np.array([theta]), self.blocks[0].size)[1]]).expand(coefs)


@dataclass(frozen=True, kw_only=True)
class Search:
    """What the fits at all sizes share. The scan of θ starts on `knots`, and the first fit is at `guess`."""

    sample: Sample
    log_prior: scan.LogDensity
    function: Function
    knots: np.ndarray
    guess: float

    def approximate(self, process: Process) -> Approximation:
        """Where the posterior lies under one process."""
        found = ladder.climb([(self.function.ladder, process)], partial(self._fit, process))
        found = heavy_tails.settled(found, lambda blocks, last: self._refit(blocks[0], last))
        table = scan.tabulate(found.log_marginal, found.knots, scan.FINE, most=1000)
        return scan.approximation(found, table, window=(self.knots[0], self.knots[-1]))

    def _fit(self, process: Process, sizes: Sequence[int], smaller: Marginal | None) -> Marginal:
        block = self.function.resized(self.function.unsized(STANDARD), process, *sizes)
        # The first fit is repeated, because the guess may be well off.
        return self._refit(block, smaller or self._refit(block, None))

    def _refit(self, block: Block, last: Marginal | None) -> Marginal:
        """Fit the function at the best θ so far, and scan θ at the scale that results."""
        theta = self.guess if last is None else last.theta
        base, likelihood = self.sample.given(np.array([theta]), block.size)
        given = laplace.find_mode(Factors([likelihood]), [block], start=None if last is None else last.given)
        found = Marginal(
            sample=self.sample, log_prior=self.log_prior, given=given, knots=self.knots, theta=theta
        )
        table = scan.tabulate(found.log_marginal, self.knots, scan.ROUGH, most=300)
        peak = table.peak(near=theta)
        evidence = given.evidence + base[0] + table.log_integral() - table.at(theta)
        return replace(found, knots=table.knots, theta=peak.loc, theta_sd=peak.sd, evidence=evidence)
