"""Ways in which simulated data break a model's assumptions."""

from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter
from scipy.special import ndtr

from bvmzoo.models import checks

# The share of the noise's variance that the rows of a cluster have in common.
SHARED_IN_CLUSTER = 0.5


@dataclass(frozen=True, kw_only=True)
class Violations:
    """The departures of a truth's noise from independent standard normals. The defaults are none.

    Attributes:
        unequal_variances: How much the log variance rises with one sd of a covariate, or of the curve's slope.
        heavy_tails: The degrees of freedom of Student noise, above 2.
        serial_noise: The correlation of neighbouring points, in an AR(1) process.
        cluster_size: The number of successive rows that share half of their noise's variance.
        wrong_error_bars: The true sd over the quoted one.
    """

    unequal_variances: float = 0.0
    heavy_tails: float | None = None
    serial_noise: float = 0.0
    cluster_size: int = 1
    wrong_error_bars: float = 1.0

    def __post_init__(self) -> None:
        checks.count(self.cluster_size, "cluster_size")
        checks.positive(self.wrong_error_bars, "wrong_error_bars")
        if not abs(self.unequal_variances) <= 10:
            raise ValueError(
                f"unequal_variances must lie between −10 and 10, not {self.unequal_variances!r}."
            )
        if not abs(self.serial_noise) < 1:
            raise ValueError(f"serial_noise is a correlation between −1 and 1, not {self.serial_noise!r}.")
        if self.heavy_tails is not None and not 2 < self.heavy_tails < np.inf:
            raise ValueError(
                f"heavy_tails is a number of degrees of freedom above 2, not {self.heavy_tails!r}."
            )

    def clusters(self, n: int) -> np.ndarray:
        """The cluster of each of n rows."""
        return np.arange(n) // int(self.cluster_size)

    def clustered_normals(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        """Standard normals with a first axis of rows. Those in a cluster are correlated."""
        own = rng.standard_normal(shape)
        if self.cluster_size == 1:
            return own
        clusters = self.clusters(len(own))
        shared = rng.standard_normal((clusters[-1] + 1, *shape[1:]))[clusters]
        return np.sqrt(SHARED_IN_CLUSTER) * shared + np.sqrt(1 - SHARED_IN_CLUSTER) * own

    def noise(self, driver: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Noise in units of the quoted sd, for rows in order. `driver` is what unequal variances depend on."""
        noise = self.clustered_normals(driver.shape, rng)
        if self.heavy_tails is not None:
            noise *= np.sqrt((self.heavy_tails - 2) / rng.chisquare(self.heavy_tails, len(noise)))
        if self.serial_noise:
            noise[1:] *= np.sqrt(1 - self.serial_noise**2)
            noise = lfilter([1], [1, -self.serial_noise], noise)
        if self.unequal_variances:
            variance = np.exp(self.unequal_variances * (driver - driver.mean()) / driver.std())
            noise *= np.sqrt(variance / variance.mean())
        return self.wrong_error_bars * noise

    def uniforms(self, n: int, rng: np.random.Generator) -> np.ndarray:
        """Uniform values that depend on each other as the noise does, through a normal copula."""
        return rng.random(n) if self == NO_VIOLATIONS else ndtr(self.noise(np.arange(n), rng))


NO_VIOLATIONS = Violations()
