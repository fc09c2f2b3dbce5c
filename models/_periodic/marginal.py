"""θ's marginal posterior. Given θ the model is linear and Gaussian, so f integrates out exactly."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.special import logsumexp

from bvmzoo.models._approx import conjugate, evidence, scan
from bvmzoo.models._approx.approximation import UNSCALED, Approximation
from bvmzoo.models._approx.conjugate import Gram, Grid, Hyperparameters, Laws, Regression
from bvmzoo.models._approx.quadratic import Conditional, Quadratic, conditionals_at
from bvmzoo.models._approx.scan import Tabulated, Window
from bvmzoo.models._periodic.calibration.stretch import UNSTRETCHED, Stretch
from bvmzoo.models._periodic.curves import Harmonics, slots
from bvmzoo.models._periodic.signal import Signal
from bvmzoo.models._terms.term import Block, Normal

_WEAK = 30.0
_ROUGH_JUMP = 3.0
_SURVEY = scan.Accuracy(tolerance=0.002, depth=12.0)
_NOT_SCANNED = Tabulated(np.zeros(0), np.zeros(0))


def solve_each(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Solve a batch of linear systems. On regular times all have one matrix."""
    if (matrices == matrices[0]).all():
        return np.linalg.solve(matrices[0], vectors.T).T
    return np.linalg.solve(matrices, vectors[..., None])[..., 0]


@dataclass(frozen=True, kw_only=True)
class Marginal:
    """The model at one basis size.

    Attributes:
        signal: The data.
        blocks: The series, and the level if there is one.
        regression: Their priors, and that of the noise.
        log_prior: θ's log prior density.
        laws: The posterior of the scale and the noise.
        rough: A rough table of θ's posterior.
        theta: Its mode, once it has been scanned.
        theta_sd: Its width there.
        evidence: The log marginal likelihood.
        freedom: The series' effective number of parameters.
        surveyed: With few points, a grid that holds the scale and the noise at every θ.
        stretch: Takes θ to the value that the likelihood sees.
        power: The power of the likelihood. The regression's counts have it too.
    """

    signal: Signal
    blocks: Sequence[Block]
    regression: Regression
    log_prior: scan.LogDensity
    laws: Laws
    rough: Tabulated = _NOT_SCANNED
    theta: float = np.nan
    theta_sd: float = np.inf
    evidence: float = 0.0
    freedom: float = 0.0
    surveyed: Grid | None = None
    stretch: Stretch = UNSTRETCHED
    power: float = 1.0

    @property
    def size(self) -> int:
        return self.blocks[0].size

    @property
    def scales(self) -> list[Normal]:
        return [self.laws.scale, *[UNSCALED] * (len(self.blocks) - 1)]

    @property
    def noise_prior(self) -> Normal | None:
        """The prior of the variable `noise`, if there is one."""
        return self.regression.noise

    def _centres(self) -> list[float | None]:
        """The prior mean of each curve's level, the longest curve first."""
        return [float(self.blocks[1].prior_mean) if len(self.blocks) > 1 else None] * len(self.signal.curves)

    def grams(self, thetas: np.ndarray) -> list[Gram]:
        harmonics = Harmonics(slots(self.size, even=self.signal.even), self.blocks[0].sd)
        seen = self.stretch(thetas)
        whole = [
            curve.grams(seen if curve.moves else seen[:1], harmonics, centre)
            for curve, centre in zip(self.signal.by_length, self._centres(), strict=True)
        ]
        return whole if self.power == 1 else [conjugate.pooled([gram], [self.power]) for gram in whole]

    def _batches(self, thetas: np.ndarray, nodes: int = 1) -> list[np.ndarray]:
        return scan.in_batches(thetas, values_each=max((self.size + 64) ** 2, nodes))

    def log_likelihood(self, thetas: np.ndarray) -> np.ndarray:
        """log p(y | θ) at the central scale and noise."""
        logs = [self.regression.at_centre(self.grams(some), self.laws) for some in self._batches(thetas)]
        return np.concatenate(logs)

    def at_centre(self, thetas: np.ndarray) -> np.ndarray:
        """log p(y, θ) at the central scale and noise."""
        return self.log_likelihood(thetas) + self.log_prior(thetas)

    def integrated(self, thetas: np.ndarray) -> np.ndarray:
        """log p(y, θ), with the scale and the noise integrated out."""
        axes = self.surveyed or conjugate.grid_around(self.laws)
        batches = self._batches(thetas, nodes=math.prod(map(len, axes)))
        logs = [logsumexp(self.regression.on_grid(self.grams(some), axes), axis=0) for some in batches]
        return np.concatenate(logs) + evidence.log_cell_volume(axes) + self.log_prior(thetas)

    @property
    def is_weak(self) -> bool:
        """Whether the whole window holds mass, so that no single θ can stand for it."""
        values = self.rough.values
        return bool(values.max() - np.median(values) < _WEAK and np.ptp(values) < 2 * _WEAK)

    @property
    def has_unknowns(self) -> bool:
        """Whether the scale or the noise is unknown."""
        return any(law.sd for law in self.laws)

    @property
    def needs_survey(self) -> bool:
        """Few points fit almost exactly at some θ and loosely at most, so each θ has a noise of its own."""
        return self.regression.has_few_rows and self.has_unknowns

    def coarse(self, window: Window) -> np.ndarray:
        highest = self.size if self.signal.even else max(self.size // 2, 1)
        return self.signal.curves[-1].scan_points(*window, highest)

    def scanned(self, window: Window) -> Marginal:
        """With θ scanned at the present scale and noise."""
        return replace(self, rough=scan.tabulate(self.at_centre, self.coarse(window), scan.ROUGH))

    def refitted(self, window: Window) -> Marginal:
        """Scan θ, and then update the scale and the noise at its best value."""
        rough = self.scanned(window).rough
        peak = rough.peak(near=None if np.isnan(self.theta) else self.theta)
        grams = self.grams(np.array([peak.loc]))
        laws, given_theta = self.regression.search(grams, self.laws)
        return replace(
            self,
            laws=laws,
            rough=rough,
            theta=peak.loc,
            theta_sd=peak.sd,
            evidence=given_theta + rough.log_integral() - self.regression.at_centre(grams, self.laws).item(),
            freedom=self.regression.freedom(grams, laws),
        )

    def averaged(self, window: Window) -> Marginal:
        """With the posterior of the scale and the noise over all θ, where that at the best θ cannot stand for it."""
        if self.needs_survey:
            return self.resurveyed(window)
        if not self.is_weak:
            return self
        thetas = np.append(np.linspace(*window, 34)[1:-1], self.theta)
        wide = Hyperparameters(*(law._replace(sd=2 * law.sd) for law in self.laws))
        return replace(self, laws=self.regression.search(self.grams(thetas), wide)[0])

    def resurveyed(self, window: Window) -> Marginal:
        """Scan θ with the scale and the noise integrated over all of their range. This starts from `rough`."""
        # The probes are too sparse for their weights to be known, so all get the same.
        probes = np.union1d(self.rough.quantiles(24), np.linspace(*window, 42)[1:-1])
        axes, _ = self.regression.survey(self.grams(probes), self.log_prior(probes))
        integrated = replace(self, surveyed=axes).integrated
        table = scan.tabulate(integrated, self.coarse(window), _SURVEY)
        typical = table.quantiles(32)
        _, laws = self.regression.survey(self.grams(typical), self.log_prior(typical) - integrated(typical))
        return replace(
            self,
            laws=laws,
            surveyed=axes,
            rough=table,
            theta=table.best,
            # The highest of several broad modes is no guide to the basis size, so the ladder goes by the rest.
            theta_sd=np.inf,
            evidence=table.log_integral(),
            freedom=self.regression.freedom(self.grams(np.array([table.best])), laws),
        )

    def stretched(self, stretch: Stretch, window: Window) -> Marginal:
        """With the likelihood seen through a map of θ. The scale and the noise stay as they are."""
        calibrated = replace(self, stretch=stretch)
        if self.signal.circular:
            return calibrated.scanned(window)
        # A period's scan is long, and its knots serve again where the map takes them.
        return replace(calibrated, rough=self.rough._replace(knots=stretch.inverse(self.rough.knots)))

    def table(self, window: Window, *, exact: bool) -> Tabulated:
        """θ's log marginal on fine knots. Unless `exact` or the signal is weak, at the central scale and noise."""
        if self.surveyed:
            return self.rough
        inside = (self.rough.knots > window[0]) & (self.rough.knots < window[1])
        start = np.unique([*window, *self.rough.knots[inside]])
        if self.signal.circular and not inside.all():
            start = self.coarse(window)
        start = start[np.append(True, np.diff(start) > 1e-13 * np.abs(start).max())]
        fine = scan.tabulate(self.at_centre, start, scan.FINE)
        return self._with_integral(fine) if self.has_unknowns and (exact or self.is_weak) else fine

    def _with_integral(self, fine: Tabulated) -> Tabulated:
        knots, values = fine
        # Integrating only fattens the tails, as from a normal law to Student's, so this bound is safe.
        count = sum(self.regression.counts) + 4
        near = count / 2 * np.log1p(2 * (values.max() - values) / count) < _WEAK
        # What integrating adds is smooth along the knots, so it is computed at one in six and interpolated.
        index = np.flatnonzero(near)
        ends = index[np.diff(index, prepend=-2) > 1], index[np.diff(index, append=len(knots) + 1) > 1]
        chosen = np.unique(np.concatenate([index[::6], *ends]))
        added = np.nan_to_num(self.integrated(knots[chosen]) - values[chosen], neginf=0)
        better = values[near] + PchipInterpolator(knots[chosen], added)(knots[near])
        # On a minor mode that the knots do not resolve it is not smooth, and could pass for the highest.
        jumps = np.abs(np.diff(values, prepend=values[0])) + np.abs(np.diff(values, append=values[-1]))
        doubtful = (jumps[near] > _ROUGH_JUMP) & (better > better[values[near].argmax()] - _WEAK / 2)
        if doubtful.any():
            better[doubtful] = self.integrated(knots[near][doubtful])
        values = np.minimum(values - values.max() + better.max(), better.max() - _WEAK)
        values[near] = better
        return Tabulated(knots, values)

    @cached_property
    def _units(self) -> np.ndarray:
        """The coefficients' prior sds at scale 1, and a 1 for the level. The inner products are in these units."""
        return np.append(self.blocks[0].sd, np.ones(len(self.blocks) - 1))

    def _normal_equations(self, thetas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The information in the series and the level at each θ, and the gradient at their prior means."""
        gram = self.regression.pool(self.grams(thetas), self.laws.ratio.loc)
        whole = np.block([[gram.dense(), gram.xr], [gram.xr.mT, gram.rr]]) * np.exp(-2 * self.laws.noise.loc)
        kept = len(self._units)
        return whole[:, :kept, :kept], whole[:, :kept, -1]

    def conditional_modes(self, thetas: np.ndarray) -> list[np.ndarray]:
        ridge = np.append(np.full(self.size, np.exp(-2 * self.laws.scale.loc)), self.regression.precision)
        ridge = np.diag(ridge[: len(self._units)])
        solved = []
        for some in scan.in_batches(thetas, values_each=ridge.size):
            information, gradient = self._normal_equations(some)
            solved.append(solve_each(information + ridge, gradient))
        steps = np.concatenate(solved) * self._units
        return [steps[:, : self.size], *(level.prior_mean + steps[:, -1] for level in self.blocks[1:])]

    def expand(self, theta: float, coefs: Sequence[np.ndarray]) -> Quadratic:
        (information,), (gradient,) = self._normal_equations(np.array([theta]))
        at_means = Quadratic.ungrouped(
            0.0, gradient / self._units, information / np.outer(self._units, self._units)
        )
        return at_means.moved(self.blocks, coefs)

    @property
    def conditionals(self) -> list[Conditional]:
        """Each block's posterior given those before it, at the best θ."""
        coefs = [mode[0] for mode in self.conditional_modes(np.array([self.theta]))]
        log_scales = [scale.loc for scale in self.scales]
        return conditionals_at(self.expand(self.theta, coefs), self.blocks, coefs, log_scales)

    def _noise_posterior(self) -> Sequence[Normal]:
        """The posterior of each curve's log noise, the longest curve first."""
        return self.regression.noise_posterior(self.laws)

    def approximation(self, window: Window) -> Approximation:
        noise = self._noise_posterior()
        return scan.approximation(
            self,
            self.table(window, exact=False),
            window=window,
            noise=noise[::-1] if self.signal.longest else noise,
            log_uniform=self.signal.is_log_uniform,
        )
