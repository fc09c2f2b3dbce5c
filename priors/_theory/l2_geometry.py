"""The concentration function's parts in L², which is the norm of every prior but the RL-type one."""

import math
import warnings
from functools import cached_property

import numpy as np
from scipy import optimize

from bvmzoo.priors._checks import Array
from bvmzoo.priors._theory.coordinates import Truth, coordinates
from bvmzoo.priors._theory.l2_ball import Centre
from bvmzoo.priors.process import Process

_BIN = 0.01  # in log variance


class L2Geometry:
    """A prior and a truth, along the prior's principal axes."""

    norm = "L2"

    def __init__(self, process: Process, f0: Truth, rest: float) -> None:
        self.scale = process.fixed_scale
        self.is_sampled = callable(f0)
        self.spectrum, sd, coefficients, self.rest, self.is_cut = coordinates(process, f0, rest)
        self.squares = coefficients**2
        self.log_variances = 2 * np.log(sd)

    def small_ball(self, eps: float) -> tuple[float, float]:
        return self.spectrum.minus_log_probability(eps / self.scale), 0.0

    def ball_at_truth(self, eps: float) -> tuple[float, float]:
        """−log P(‖Z − f₀‖ < ε), and its error."""
        if eps**2 <= self.rest:
            return math.inf, 0.0
        variances, squares = self._binned
        radius = math.sqrt(eps**2 - self.rest) / self.scale
        return self.spectrum.minus_log_probability(radius, Centre(variances, squares / self.scale**2)), 0.0

    def squared_norms(self) -> tuple[float, float]:
        """‖f₀‖²_H, and the same at half the resolution if f₀ is a function."""
        if self.rest > 0 and not self.is_cut:
            return math.inf, math.inf
        terms = self.squares * np.exp(-self.log_variances) / self.scale**2
        resolved = np.flatnonzero(terms).max(initial=0)
        goes_on = self.is_sampled and self.is_cut and resolved > terms.size // 8
        return terms.sum(), terms[: resolved // 2 if goes_on else None].sum()

    def approximation(self, eps: float) -> float:
        """The nearest h shrinks coefficient k by λₖ/(λₖ + μ). Find the μ that puts it at distance ε."""
        variances, squares = self._binned
        allowed = eps**2 - self.rest
        if allowed <= 0:
            return math.inf
        if allowed >= squares.sum() * (1 - 1e-13):
            return 0.0
        ridge = math.exp(
            optimize.brentq(
                lambda x: math.log(squares @ (1 + variances * math.exp(-x)) ** -2.0 / allowed),
                math.log(variances.min()) + math.log(allowed / squares.sum()) / 2 - 1,
                40,
            )
        )
        return float(squares @ (variances / (variances + ridge) / (variances + ridge))) / self.scale**2

    def check_resolution(self, eps: float) -> None:
        if self.is_cut and self.rest > 0.1 * eps**2:
            warnings.warn(
                f"The first {self.squares.size} terms miss f0 by {math.sqrt(self.rest):.2g}, so the result at "
                f"eps = {eps:.2g} may be too large.",
                stacklevel=3,
            )

    @cached_property
    def _binned(self) -> tuple[Array, Array]:
        """Two variances for each narrow bin of log λ, which keep two moments of the truth's mass in it."""
        used = self.squares > 0
        x, mass = self.log_variances[used], self.squares[used]
        starts = np.flatnonzero(np.diff(x // _BIN, prepend=np.inf))
        total = np.add.reduceat(mass, starts)
        mean = np.add.reduceat(mass * x, starts) / total
        deviation = x - np.repeat(mean, np.diff(starts, append=x.size))
        sd = np.sqrt(np.add.reduceat(mass * deviation**2, starts) / total)
        return np.exp(np.r_[mean - sd, mean + sd]), np.r_[total, total] / 2
