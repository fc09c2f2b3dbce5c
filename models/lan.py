"""The local asymptotic normality (LAN) expansion of a model about its truth, on a grid for f."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from bvmzoo.priors import Process


@dataclass(frozen=True, eq=False)
class Local:
    """Λₙ(θ, f) = √n Wₙ(h, a) − n ‖h, a‖²/2 + Rₙ(θ, f), where h = θ − θ₀ and a = f − f₀.

    Functions are vectors of values at `points`. Where θ is a functional of f, h adds nothing to a, so the
    norm and Wₙ ignore it.

    Attributes:
        n: The sample size.
        theta: θ₀, as a vector.
        points: The grid.
        function: f₀.
        weight: The measure of each point in the norm: ‖0, a‖² = Σ weight × a².
        gamma: The least favourable direction, as (point, component of θ).
        known_information: The information with f known, ‖1, 0‖². None if θ is a functional of f.
        theta_score: Wₙ(1, 0).
        function_score: Wₙ(0, a) is its inner product with a.
        log_ratio: Λₙ(θ, f), the log-likelihood less that of the truth.
        basis: Takes a process and a size, and gives its basis at the points.
        draws: Takes a fit, and gives its draws of f as (point, draw).
        centred: Whether f counts only up to a constant, as a log density does.
        offset: The prior's mean function.
    """

    n: float
    theta: np.ndarray
    points: np.ndarray
    function: np.ndarray
    weight: np.ndarray
    gamma: np.ndarray
    known_information: np.ndarray | None
    theta_score: np.ndarray
    function_score: np.ndarray
    log_ratio: Callable[[np.ndarray, np.ndarray], float]
    basis: Callable[[Process, int], np.ndarray]
    draws: Callable[[xr.DataTree], np.ndarray]
    centred: bool = False
    offset: np.ndarray | float = 0.0

    def isometry(self, a: np.ndarray) -> np.ndarray:
        """Columns of functions, mapped to where the norm ‖0, a‖ is the Euclidean one."""
        return np.sqrt(self.weight)[:, None] * (a - self.centred * (self.weight @ a) / self.weight.sum())

    @property
    def information(self) -> np.ndarray:
        """The efficient information Ĩ = ‖1, 0‖² − ‖0, γ‖², or ‖0, γ‖² for a functional."""
        direction = self.isometry(self.gamma)
        lost = direction.T @ direction
        return lost if self.known_information is None else self.known_information - lost

    def norm(self, h: ArrayLike, a: np.ndarray) -> float:
        """The LAN norm: ‖h, a‖² = h′Ĩh + ‖0, a + γh‖²."""
        step = self._step(h)
        return float(
            np.sqrt(
                step @ self.information @ step + np.sum(self.isometry((a + self.gamma @ step)[:, None]) ** 2)
            )
        )

    def score(self, h: ArrayLike, a: np.ndarray) -> float:
        """Wₙ(h, a), which is asymptotically N(0, ‖h, a‖²)."""
        return float(self.theta_score @ self._step(h) + self.function_score @ a)

    def remainder(self, theta: ArrayLike, f: np.ndarray) -> float:
        """Rₙ(θ, f)."""
        vector = np.atleast_1d(np.asarray(theta, dtype=float))
        h, a = vector - self.theta, f - self.function
        return (
            self.log_ratio(vector, f) + self.n * self.norm(h, a) ** 2 / 2 - np.sqrt(self.n) * self.score(h, a)
        )

    def _step(self, h: ArrayLike) -> np.ndarray:
        return np.broadcast_to(h, self.theta.shape) * (self.known_information is not None)
