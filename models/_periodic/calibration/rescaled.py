"""Two curves, of which the shorter has a level and an amplitude of its own.

The longer curve is y = level + f + σ ε, and the other is z = its mean + A (offset + f) + τ ε. Divided by A, that
one has f as it stands and the noise τ/A. Given this noise, the misfit is quadratic in u = 1/A. So the grid of
hyperparameters keeps its three axes, with τ/A in place of τ, and u is integrated out at each node.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, cast

import numpy as np

from bvmzoo.models._approx import scan
from bvmzoo.models._approx.conjugate import AtNodes, Gram, Regression, side_by_side
from bvmzoo.models._approx.quadratic import Quadratic
from bvmzoo.models._periodic.marginal import Marginal, solve_each
from bvmzoo.models._periodic.signal import Signal
from bvmzoo.models._terms.term import Block, Normal

# The prior sd of log A, about the ratio of the curves' standard deviations.
_AMPLITUDE_SD = 1.0


@dataclass(frozen=True)
class RescaledRegression(Regression):
    """The priors of that model, with z in units that give it y's spread. Both levels have the same precision."""

    def pool(self, grams: Sequence[Gram], ratio: float) -> Gram:
        return super().pool(side_by_side(*grams), ratio)

    def at(self, grams: Sequence[Gram], scale: np.ndarray, noise: np.ndarray, ratio: float) -> AtNodes:
        """As in `Regression`, but the mean and the precision are those of log u."""
        log_det, reduced = self._without_function(grams, scale, noise, ratio)
        # The levels are integrated out one after the other. Only the upper triangle is kept.
        left = {(j, k): reduced[..., j, k] for j in range(4) for k in range(j, 4)}
        for level in (0, 1):
            pivot = np.abs(left[level, level]) + self.precision.item()
            left = {
                (j, k): x - left[level, j] * left[level, k] / pivot for (j, k), x in left.items() if j > level
            }
            log_det = log_det + np.log(pivot)
        zz, zy, yy = np.abs(left[2, 2]), left[2, 3], left[3, 3]

        # The likelihood is uⁿ exp(−misfit/2). Laplace's method in log u starts from its peak.
        count, prior = self.counts[1], cast(Normal, self.noise)
        root = np.sqrt(zy**2 + 4 * zz * count) + np.abs(zy)
        u = np.where(zy < 0, root / (2 * zz + 1e-300), 2 * count / root)
        misfit, log_u = np.abs(yy + u * (2 * zy + u * zz)), np.log(u)
        own_noise = (noise + ratio)[:, None] - log_u
        slope = (own_noise - prior.loc) / prior.sd**2 - log_u / _AMPLITUDE_SD**2
        precision = zz * u**2 + count + prior.sd**-2 + _AMPLITUDE_SD**-2
        logs = (
            self._log_prior(scale[:, None], (noise[:, None], own_noise)) - 0.5 * (log_u / _AMPLITUDE_SD) ** 2
        )
        logs += 0.5 * (slope**2 / precision - np.log(precision) - log_det - misfit)
        return AtNodes(logs, mean=log_u + slope / precision, precision=precision)


def _unit(signal: Signal) -> float:
    """The shorter curve's spread over the longer one's."""
    longer, shorter = signal.by_length
    return shorter.spread / longer.spread


def _sign(signal: Signal) -> int:
    """The variable `log_amplitude` is always the second curve's over the first's, so it is this times log A."""
    return -1 if signal.longest else 1


@dataclass(frozen=True, kw_only=True)
class RescaledMarginal(Marginal):
    """That model at one basis size. Its blocks are the series, the level, the offset and the log amplitude."""

    @classmethod
    def of(cls, shared: Marginal) -> Self:
        """From the model in which both curves have the longer one's level and amplitude."""
        signal, (series, level) = shared.signal, shared.blocks
        offset = Block(name="offset", sd=level.sd)
        amplitude = Block(name="log_amplitude", loc=_sign(signal) * np.log(_unit(signal)), sd=_AMPLITUDE_SD)
        return cls(
            signal=signal,
            blocks=[series, level, offset, amplitude],
            regression=RescaledRegression(**vars(shared.regression)),
            log_prior=shared.log_prior,
            laws=shared.laws,
            power=shared.power,
        )

    @property
    def _log_noise_unit(self) -> float:
        """A factor on quoted errors has no unit."""
        return 0.0 if self.signal.known_noise else np.log(_unit(self.signal))

    @property
    def noise_prior(self) -> Normal:
        loc, sd = cast(Normal, self.regression.noise)
        return Normal(loc + self._log_noise_unit * np.roll([0, 1], self.signal.longest), sd)

    def _centres(self) -> list[float | None]:
        return [curve.mean for curve in self.signal.by_length]

    def grams(self, thetas: np.ndarray) -> list[Gram]:
        longer, (xx, xr, rr) = super().grams(thetas)
        units = np.array([1, 1 / _unit(self.signal)])
        weight = _unit(self.signal) ** 2 if self.signal.known_noise else 1.0
        return [longer, Gram(weight * xx, weight * xr * units, weight * rr * np.outer(units, units))]

    def _log_u(self, grams: Sequence[Gram]) -> np.ndarray:
        """Its mode for each design, at the central scale and noise."""
        scale, noise, ratio = (law.loc for law in self.laws)
        return self.regression.at(grams, np.array([scale]), np.array([noise]), ratio).mean[0]

    def _noise_posterior(self) -> Sequence[Normal]:
        longer, shorter = super()._noise_posterior()
        log_u = self._log_u(self.grams(np.array([self.theta]))).item()
        return longer, shorter._replace(loc=shorter.loc - log_u + self._log_noise_unit)

    def _whole(self, gram: Gram) -> np.ndarray:
        """All inner products of X and R, in units of the central noise."""
        return np.block([[gram.dense(), gram.xr], [gram.xr.mT, gram.rr]]) * np.exp(-2 * self.laws.noise.loc)

    def conditional_modes(self, thetas: np.ndarray) -> list[np.ndarray]:
        ridge = np.diag(
            [*[np.exp(-2 * self.laws.scale.loc)] * self.size, *[self.regression.precision.item()] * 2]
        )
        solved = []
        for some in scan.in_batches(thetas, values_each=ridge.size):
            grams = self.grams(some)
            whole, log_u = self._whole(self.regression.pool(grams, self.laws.ratio.loc)), self._log_u(grams)
            gradient = whole[:, :-2, -1] + np.exp(log_u)[:, None] * whole[:, :-2, -2]
            solved.append(np.c_[solve_each(whole[:, :-2, :-2] + ridge, gradient), log_u])
        steps = np.concatenate(solved)
        series, level, _, amplitude = self.blocks
        return [
            steps[:, :-3] * series.sd,
            level.prior_mean + steps[:, -3],
            steps[:, -2],
            amplitude.prior_mean - _sign(self.signal) * steps[:, -1],
        ]

    def expand(self, theta: float, coefs: Sequence[np.ndarray]) -> Quadratic:
        """The information is that of Gauss and Newton."""
        sign, units = _sign(self.signal), self._units
        steps = [np.ravel(coef - block.prior_mean) for coef, block in zip(coefs, self.blocks, strict=True)]
        *linear, log_amplitude = np.concatenate(steps) / units
        # The residuals and each curve's slopes in the blocks are combinations of the columns of X and R.
        residual = np.append(np.negative(linear), [np.exp(-sign * log_amplitude), 1])
        in_linear, mean = np.eye(len(residual), len(linear)), np.append(linear, [0, 0])
        slopes = np.c_[in_linear, 0 * mean], np.c_[in_linear, sign * mean]
        weights = 1.0, np.exp(-2 * self.laws.ratio.loc)
        gradient, information = np.zeros(len(units)), np.zeros((len(units), len(units)))
        for gram, own, weight in zip(
            side_by_side(*self.grams(np.array([theta]))), slopes, weights, strict=True
        ):
            products = weight * own.T @ self._whole(gram)[0]
            gradient += products @ residual
            information += products @ own
        return Quadratic.ungrouped(0.0, gradient / units, information / np.outer(units, units))
