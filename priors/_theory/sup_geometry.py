"""The concentration function's parts for an RL-type prior, in sup norm."""

import math
import warnings

import numpy as np
from scipy import linalg, optimize

from bvmzoo.priors._checks import Array
from bvmzoo.priors._theory import box, sup_ball
from bvmzoo.priors._theory.coordinates import Truth, values_of
from bvmzoo.priors.rl import RLProcess

_INTERVALS = 512


class SupGeometry:
    """An RL-type prior and a truth. The RKHS is exact, and the distance is measured on a grid."""

    norm = "sup"

    def __init__(self, process: RLProcess, f0: Truth, seed: int) -> None:
        if process.n_terms is not None:
            raise ValueError("The theory of an RL-type prior needs the whole process: leave n_terms as None.")
        if not callable(f0):
            raise ValueError("For an RL-type prior, f0 must be a function on [0, 1], not coefficients.")
        self.scale, self.seed = process.fixed_scale, seed
        self.unit = RLProcess(process.fixed_alpha, degree=process.degree)
        fine = values_of(f0, np.linspace(0, 1, 2 * _INTERVALS + 1)) / self.scale
        self.values = fine[::2]
        self.unresolved = self.scale * np.abs(np.diff(fine, 4)).max() / 6  # a lone spike's height
        self.first = int(process.degree == -1)  # without a constant term, every path is 0 at t = 0
        self.binding = np.zeros(0, dtype=int)  # the bounds that held the last solution start the next

    def small_ball(self, eps: float) -> tuple[float, float]:
        return sup_ball.curve(self.unit, self.seed)(eps / self.scale)

    def ball_at_truth(self, eps: float) -> tuple[float, float]:
        """−log P(sup |Z − f₀| < ε), and its standard error. The grid gives only what the centre adds to φᴮ."""
        eps = eps / self.scale
        if self.first and abs(self.values[0]) >= eps:
            return math.inf, 0.0
        factor, values = self._system(_INTERVALS)
        singular, rng = linalg.svdvals(factor), np.random.default_rng(self.seed)

        def on_grid(radius: float, centre: box.Centre | None = None) -> tuple[float, float]:
            return box.minus_log_probability(
                factor / radius, singular / radius, rng, centre=centre, least_steps=48
            )

        # The grid misses the peaks between its points, which a narrower ball makes up for.
        curve = sup_ball.curve(self.unit, self.seed)
        level = on_grid(eps)[0]
        radii = eps * np.linspace(1, 1.5, 51)
        gaps = np.array([level - curve(radius)[0] for radius in radii])
        if gaps[-1] < 0 and level > 0.1:
            raise ValueError(
                f"eps is too small for a ball about f0: paths move too far between {_INTERVALS + 1} points. "
                "`concentration` at eps and at eps/2 bounds the result from below and above."
            )
        radius = 2 * eps - np.interp(0, gaps, radii) if level > 0.1 else eps
        moved, moved_error = on_grid(radius, box.Centre(values / radius, inside=self._nearest(0.9 * radius)))
        centred, centred_error = on_grid(radius)
        whole, whole_error = curve(eps)
        return whole + max(moved - centred, 0), math.hypot(whole_error, moved_error, centred_error)

    def squared_norms(self) -> tuple[float, float]:
        """The least ‖h‖²_H with h = f₀ on the finest grid that rounding allows, and on half."""
        if self.first and abs(self.values[0]) > 1e-14 * np.abs(self.values).max():
            return math.inf, math.inf
        norms: list[float] = []
        for power in range(1, _INTERVALS.bit_length()):
            factor, values = self._system(2**power)
            if len(norms) >= 2 and np.diag(factor).min() < 1e-10:
                break
            norms.append(np.sum(linalg.solve_triangular(factor, values, lower=True) ** 2))
        return norms[-1], norms[-2]

    def approximation(self, eps: float) -> float:
        eps = eps / self.scale
        if self.first and abs(self.values[0]) >= eps:
            return math.inf
        return float(np.sum(self._nearest(eps) ** 2))

    def _nearest(self, eps: float) -> Array:
        """The shortest z with |Lz − f₀| ≤ ε. Points join the programme only once they break their bound."""
        factor, values = self._system(_INTERVALS)
        rows, bounds = np.vstack([factor, -factor]), np.r_[values, -values] - eps
        z, working = np.zeros(values.size), np.zeros(bounds.size, dtype=bool)
        working[self.binding] = True
        if bounds[working].max(initial=0) > 0:
            z = _least_distance(rows[working], bounds[working], bounds.max())
        else:
            working[:] = False
        while True:
            excess = np.where(working, 0, bounds - rows @ z)
            broken = np.flatnonzero(excess > 1e-7 * eps)
            if broken.size == 0:
                self.binding = np.flatnonzero(bounds - rows @ z > -1e-7 * eps)
                return z
            working[broken[:: 1 + broken.size // 48]] = working[excess.argmax()] = True
            z = _least_distance(rows[working], bounds[working], max(np.linalg.norm(z), bounds.max()))

    def check_resolution(self, eps: float) -> None:
        if self.unresolved > eps / 2:
            warnings.warn(
                f"f0 moves by {self.unresolved:.2g} between the {_INTERVALS + 1} points of the grid, so the "
                f"approximation term at eps = {eps:.2g} may be too small.",
                stacklevel=3,
            )

    def _system(self, intervals: int) -> tuple[Array, Array]:
        factor = sup_ball.grid_factor(self.unit, intervals)
        return factor, self.values[:: _INTERVALS // intervals][self.first :]


def _least_distance(rows: Array, bounds: Array, guess: float) -> Array:
    """The shortest z with rows · z ≥ bounds, by Lawson and Hanson's dual. `guess` is the order of ‖z‖."""
    basis, triangle = linalg.qr(rows.T, mode="economic")
    target = np.append(np.zeros(len(triangle)), 1)
    for _ in range(8):
        matrix = np.vstack([triangle, bounds / guess])
        multipliers, distance = optimize.nnls(matrix, target, maxiter=100 * bounds.size)
        if distance > 0.01:
            # The multipliers are large and cancel, so z comes from the bounds that they show to be active.
            active = multipliers > 0
            q, r = linalg.qr(triangle[:, active], mode="economic")
            return basis @ (q @ linalg.solve_triangular(r, bounds[active], trans="T"))
        guess /= max(distance, 1e-6)
    raise ValueError(
        "eps is too small: rounding error hides every function of the RKHS that is so close to f0."
    )
