"""−log P(Σ (√λₖ νₖ − aₖ)² < ε²), by inverting the Laplace transform along a contour through its saddle point."""

import math
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from bvmzoo.priors._bases.karhunen_loeve import gauss_legendre
from bvmzoo.priors._checks import Array

_PANEL = gauss_legendre(8)
# Euler–Maclaurin: a sum from N + 1 is the integral from N + 1/2, plus these shares of terms N − 1 to N + 2.
_END = np.array([0, -1, 1, 0]) / 24 - 17 * np.array([-1, 3, -3, 1]) / 5760
# The upper half of a hyperbola that leaves the saddle at 0 upwards and bends left by π/8, and its weights.
_STEP = 0.1
_ANGLES = np.pi / 8 - 1j * np.arange(_STEP / 2, 7.5, _STEP)
_CONTOUR, _SLOPE = np.sin(np.pi / 8) - np.sin(_ANGLES), _STEP / np.pi * np.cos(_ANGLES)
_LINEAR = 1e-10  # below this, log(1 + 2sλ) is taken as linear


class Centre(NamedTuple):
    """A ball's centre: its squared coordinates aₖ², each with the variance λₖ of its axis."""

    variances: Array = np.zeros(0)
    squares: Array = np.zeros(0)

    def pull(self, s: float) -> float:
        """The squared distance from the centre to the mean of the law that is tilted by exp(−s · distance²)."""
        return float(self.squares @ (1 + 2 * s * self.variances) ** -2.0)


ORIGIN = Centre()


class Spectrum(NamedTuple):
    """Variances: `head`, then factor · k^(−power), `copies` times each, at `length` ranks from `first`.

    `head_counts` says how often each variance of the head occurs.
    """

    head: Array
    factor: float = 1
    power: float = 2
    first: float = 1
    copies: int = 1
    length: float = 0
    head_counts: Array | float = 1

    @classmethod
    def continuing(cls, head: Array, *, factor: float, power: float) -> Spectrum:
        """These variances, and after the last of them the power law that passes through it."""
        return cls(head[:-1], factor, power, first=(factor / head[-1]) ** (1 / power), length=math.inf)

    def minus_log_probability(self, eps: float, centre: Centre = ORIGIN) -> float:
        """−log P(Σ (√λₖ νₖ − aₖ)² < ε²)."""
        log_bound = self._log_saddle_bound(eps)
        if centre.squares.any():
            # Half of ε² goes to the centre, and half to the spread.
            log_bound = self._log_saddle_bound(eps / math.sqrt(2))
            while abs(log_bound) <= 600 and centre.pull(math.exp(log_bound)) > eps**2 / 2:
                log_bound += 1
        if abs(log_bound) > 600:
            raise ValueError(
                f"eps = {eps:g} times the scale is beyond the range of floating point for this prior."
            )
        variances, counts = self._rule(math.exp(log_bound))
        in_radii = Centre(centre.variances / eps**2, centre.squares / eps**2)
        return _invert(variances / eps**2, counts, in_radii, log_bound + 2 * math.log(eps))

    @property
    def _head_counts(self) -> Array:
        return np.broadcast_to(self.head_counts, self.head.shape)

    def _log_saddle_bound(self, eps: float) -> float:
        """The saddle s solves ε² = 1/s + Σ λ/(1 + 2sλ). Bound the sum by its length, or by an integral."""
        log_x, p = 2 * math.log(eps), self.power
        in_head = self._head_counts.sum()
        by_count = math.log(2 + in_head + self.copies * self.length) - log_x
        integral = 2 * self.copies * self.factor ** (1 / p) * (math.pi / p) / math.sin(math.pi / p)
        by_integral = (math.log(integral) - log_x) * p / (p - 1)
        return min(by_count, max(math.log(4 + in_head) - log_x, by_integral))

    def _rule(self, saddle: float) -> tuple[Array, Array]:
        """A few hundred variances with real multiplicities, which give the same sums for s up to `saddle`."""
        if self.length == 0:
            return self.head, self._head_counts
        exact = math.ceil(24 * self.power)
        reach = (max(saddle * self.factor, 1) / _LINEAR) ** (1 / self.power)
        count = min(self.length, max(float(math.ceil(reach)), 3 * exact))
        last = self.first + count - 1
        if count <= 3 * exact:
            ranks, weights = self.first + np.arange(count), np.ones(int(count))
        else:
            start, stop = math.log(self.first + exact - 0.5), math.log(last + 0.5)
            panels = math.ceil((stop - start) * self.power / 1.5)
            width = (stop - start) / panels
            inner = np.exp(start + width * (np.arange(panels)[:, None] + _PANEL[0]))
            ends = np.arange(-1, 3)
            ranks = np.r_[
                self.first + np.arange(exact), self.first + exact - 1 + ends, inner.ravel(), last + ends
            ]
            weights = np.r_[np.ones(exact), _END, (width * inner * _PANEL[1]).ravel(), -_END]
        if count < self.length:
            beyond = special.zeta(self.power, self.first + self.length) if self.length < math.inf else 0
            rest = (special.zeta(self.power, last + 1) - beyond) * (last + 1) ** self.power
            ranks, weights = np.append(ranks, last + 1), np.append(weights, rest)
        variances = np.r_[self.head, self.factor * ranks**-self.power]
        return variances, np.r_[self._head_counts, self.copies * weights]


def _invert(variances: Array, counts: Array, centre: Centre, log_bound: float) -> float:
    """−log P(Q < 1) for the squared distance Q, through the smaller of P(Q < 1) and P(Q > 1)."""

    def slope(s: float) -> float:
        return 1 - 1 / s - float(counts @ (variances / (1 + 2 * s * variances))) - centre.pull(s)

    mean = counts @ variances + centre.pull(0)
    if mean >= 1:
        s = math.exp(optimize.brentq(lambda log_s: slope(math.exp(log_s)), -1, log_bound + 1, xtol=1e-14))
        return -_log_tail(s, variances, counts, centre)
    edge = -0.5 / centre.variances.max(initial=variances.max())
    if -edge * (1 - 2 * mean) > 2000:  # Chernoff's bound at edge/2 is below the least float
        return 0.0
    s = edge * optimize.brentq(lambda share: slope(edge * share), 1e-12, 1 - 1e-12, xtol=1e-15)
    return -math.log1p(-math.exp(_log_tail(s, variances, counts, centre)))


def _log_tail(s: float, variances: Array, counts: Array, centre: Centre) -> float:
    """log P(Q < 1) from a saddle s > 0, or log P(Q > 1) from a saddle s < 0. The contour is s(1 + z)."""
    share = 2 * s * variances / (1 + 2 * s * variances)
    kept = 1 / (1 + 2 * s * centre.variances)
    centre_share = 2 * s * centre.variances * kept
    centre_cost = s * centre.squares * kept
    centre_curvature = centre_cost * centre_share * kept
    peak = s - float(counts @ np.log1p(2 * s * variances)) / 2 - centre_cost.sum()
    width = (1 + counts @ share**2 / 2 + 2 * centre_curvature.sum()) ** -0.5
    if width < 1e-4:  # the integrand is Gaussian up to width², and rounding would cost more than that
        return peak + math.log(width / math.sqrt(2 * math.pi))
    z = math.copysign(width, s) * _CONTOUR
    moved = share[:, None] * z
    exponent = z - counts @ (special.log1p(moved) - moved) / 2
    exponent += centre_curvature @ (z**2 / (1 + centre_share[:, None] * z))
    return peak + math.log(width * (np.exp(exponent) / (1 + z) @ _SLOPE).real)
