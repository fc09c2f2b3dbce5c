"""The shape of noise that a curve's residuals prefer. Jitter and serial noise must each earn their place by BIC."""

from collections.abc import Callable
from itertools import product

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from bvmzoo.models._periodic.noise import kalman
from bvmzoo.models._periodic.noise.shape import AS_QUOTED, NoiseShape

# The log odds of a share of the variance lie within this of 0.
_MOST_LOG_ODDS = 9.0
# A new shape must lower BIC by this much, so that refitting comes to rest.
_LEAST_GAIN = 2.0
# Longer curves are screened for correlation first, which is far quicker than the search.
_MOST_UNSCREENED = 2_000
_SCREEN_Z = 3.0


def preferred(
    t: np.ndarray, sd: np.ndarray, residuals: np.ndarray, *, fitted: np.ndarray, present: NoiseShape
) -> NoiseShape:
    """The shape with the least BIC, or the `present` one if that is about as good.

    Args:
        t: The times.
        sd: The quoted errors.
        residuals: What a fit left of the values.
        fitted: The fit's design, as (column, point). A fit takes up slow noise, and the likelihood allows for it.
        present: The shape under which the fit was made.
    """
    found = _Residuals(t, sd, residuals, fitted=fitted)
    has_uneven_errors = bool(np.ptp(sd) > 1e-6 * sd.max())
    candidates = [AS_QUOTED]
    if has_uneven_errors:
        candidates.append(found.with_jitter())
    if len(t) <= _MOST_UNSCREENED or found.looks_serial(candidates[-1]):
        candidates.append(found.with_serial_noise(jitter=False))
        if has_uneven_errors:
            candidates.append(found.with_serial_noise(jitter=True))
    best = min(candidates, key=found.bic)
    return best if best == present or found.bic(best) < found.bic(present) - _LEAST_GAIN else present


class _Residuals:
    """Residuals in time order, with their quoted errors and the design that was fitted."""

    def __init__(self, t: np.ndarray, sd: np.ndarray, values: np.ndarray, *, fitted: np.ndarray) -> None:
        order = np.argsort(t, kind="stable")
        self.sd = sd[order]
        self.values = values[order]
        self.gaps = np.diff(t[order], prepend=-np.inf)
        self.span = float(np.ptp(t))
        self.typical_sd = float(np.median(sd))
        self.rows = np.vstack([_orthonormal(fitted[:, order]), self.values])

    def deviance(self, shape: NoiseShape) -> float:
        """−2 × the restricted log-likelihood (REML) at the best factor, up to a constant."""
        if shape.serial_sd:
            steps = shape.steps(self.gaps, self.sd)
            whitened, precision = self.rows.copy(), steps[2]
            kalman.whiten_rows(whitened, steps, 0, np.zeros(len(whitened)))
        else:
            precision = shape.nugget(self.sd) ** -0.5
            whitened = precision * self.rows
        products = whitened @ whitened.T
        products += np.diag(1e-12 * np.diag(products) + 1e-300)
        *of_design, of_residuals = np.log(np.diag(np.linalg.cholesky(products)))
        freedom = len(self.values) - len(of_design)
        return 2 * (freedom * of_residuals + sum(of_design) - np.log(precision).sum())

    def bic(self, shape: NoiseShape) -> float:
        n_parameters = bool(shape.jitter) + 2 * bool(shape.serial_sd)
        return self.deviance(shape) + n_parameters * np.log(len(self.values))

    def looks_serial(self, independent: NoiseShape) -> bool:
        """Whether neighbouring sums of 1, 2, 4, ... points are correlated."""
        sums = self.values / np.sqrt(independent.nugget(self.sd))
        while len(sums) >= 8:
            if sums[1:] @ sums[:-1] > _SCREEN_Z * (sums @ sums) / np.sqrt(len(sums)):
                return True
            sums = sums[:-1:2] + sums[1::2]
        return False

    def _shape(self, *, jitter: float, serial: float = -np.inf, log_time: float = 0.0) -> NoiseShape:
        """From the log odds of jitter within the independent noise, and of serial noise within the whole."""
        independent = expit(-serial)
        return NoiseShape(
            error_weight=float(np.sqrt(independent * expit(-jitter))),
            jitter=float(self.typical_sd * np.sqrt(independent * expit(jitter))),
            serial_sd=float(self.typical_sd * np.sqrt(expit(serial))),
            serial_time=float(self.span * np.exp(log_time)),
        )

    def with_jitter(self) -> NoiseShape:
        return self._best(lambda odds: self._shape(jitter=odds), [_log_odds(7)])

    def with_serial_noise(self, *, jitter: bool) -> NoiseShape:
        def shape(serial: float, log_time: float, jitter: float = -np.inf) -> NoiseShape:
            return self._shape(jitter=jitter, serial=serial, log_time=log_time)

        gaps = self.gaps[1:][self.gaps[1:] > 1e-9 * self.span]
        shortest = np.log(np.quantile(gaps, 0.1) / self.span) - 1
        axes = [_log_odds(5), np.linspace(shortest, 0, 8)]
        return self._best(shape, [*axes, _log_odds(4)] if jitter else axes)

    def _best(self, shape: Callable[..., NoiseShape], axes: list[np.ndarray]) -> NoiseShape:
        """The best point of a grid, improved within the grid's range if it shows any promise."""

        def deviance(point: tuple[float, ...] | np.ndarray) -> float:
            return self.deviance(shape(*point))

        start = min(product(*axes), key=deviance)
        if deviance(start) > self.deviance(AS_QUOTED) - _LEAST_GAIN:
            return shape(*start)
        inwards = np.diag(np.where(np.array(start) < [axis.mean() for axis in axes], 1.0, -1.0))
        simplex = start + np.vstack([np.zeros(len(axes)), inwards])
        found = minimize(
            deviance,
            start,
            method="Nelder-Mead",
            bounds=[(axis[0], axis[-1]) for axis in axes],
            options={"initial_simplex": simplex, "xatol": 0.1, "fatol": 0.02},
        )
        return shape(*found.x)


def _log_odds(count: int) -> np.ndarray:
    """Log odds over their whole range, which are closest where neither share is small."""
    even = np.linspace(-1, 1, count)
    return _MOST_LOG_ODDS * even * np.abs(even)


def _orthonormal(rows: np.ndarray) -> np.ndarray:
    """Orthonormal rows that span the same space, which on few distinct phases is a smaller one."""
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    _, sizes, axes = np.linalg.svd(rows / np.where(lengths > 0, lengths, 1), full_matrices=False)
    return axes[sizes > 1e-6 * sizes.max(initial=0)]
