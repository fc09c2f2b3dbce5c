"""θ̂'s variance under noise of any smooth spectrum, from the slowest cosines in the whitened scores.

With whitened residuals r and the hat matrix H, let B hold θ̂'s weights on the whitened noise, times each cosine
in time order, and G = B′(I − H)B. The variance is the model's times ‖B′r‖²/tr G, and it has (tr G)²/tr G²
degrees of freedom.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.fft import dct

from bvmzoo.models._periodic.least_squares.estimation import best_frequency, frequency_limit
from bvmzoo.models._periodic.least_squares.linearised import Estimate

_FEWEST_COSINES = 16
_MOST_COSINES = 400
_MOST_BINS = 4_096
# With fewer degrees of freedom than this, the model's own variance makes up the rest.
_LEAST_FREEDOM = 5.0


class Inflation(NamedTuple):
    """θ̂'s variance over that which the model gives it, and the degrees of freedom of this estimate."""

    ratio: float
    freedom: float


def inflation(found: Estimate) -> Inflation:
    signal = found.basis.signal
    needed = best_frequency(signal, found.theta, highest=found.basis.highest, gains=found.basis.gains)
    # Frequencies that were too weak to fit would pass for slow noise, so H takes out twice as many.
    rich = replace(found.basis, highest=min(2 * needed, frequency_limit(signal)))
    slopes = np.transpose([rich.whitened(rich.residual(slope)) for slope in found.slopes])
    axes = np.linalg.qr(slopes)[0].T
    residuals = rich.whitened(rich.residual(found.residuals))
    residuals -= axes @ residuals @ axes

    wanted = int(np.clip(0.4 * signal.n_points ** (2 / 3), _FEWEST_COSINES, _MOST_COSINES))
    cosines = _Cosines(
        places=np.concatenate([_places(curve.t) for curve in signal.curves]),
        weights=rich.whitened(found.direction),
        most=wanted + 2 * len(rich.terms.slots),
    )
    on_terms = np.array([cosines.products(rich.whitened(column)) for column in rich.columns()])
    on_slopes = np.array([cosines.products(axis) for axis in axes])
    whole = cosines.gram()
    left = whole - on_terms.T @ rich.solve(on_terms) - on_slopes.T @ on_slopes

    # Within few cycles the fit absorbs the slowest cosines, and further ones take their place.
    count = 1 + int(np.searchsorted(np.cumsum(np.diag(left) / np.diag(whole).mean()), wanted))
    left, sums = left[:count, :count], cosines.products(residuals)[:count]
    if not np.trace(left) > 1e-6 * np.trace(whole):
        return Inflation(ratio=1.0, freedom=_LEAST_FREEDOM)
    ratio = sums @ sums / np.trace(left)
    freedom = np.trace(left) ** 2 / np.sum(left**2)
    share = min(freedom / _LEAST_FREEDOM, 1)
    return Inflation(ratio=float(share * ratio + 1 - share), freedom=float(max(freedom, _LEAST_FREEDOM)))


def _places(t: np.ndarray) -> np.ndarray:
    """Each time's rank, on a scale from 0 to 1. Ties share their middle rank, so the order of rows cannot matter."""
    _, which, ties = np.unique(t, return_inverse=True, return_counts=True)
    return (np.cumsum(ties) - ties / 2)[which] / len(t)


class _Cosines:
    """The columns of B. Two curves share their cosines, so that noise which they have in common counts too."""

    def __init__(self, *, places: np.ndarray, weights: np.ndarray, most: int) -> None:
        self.n_bins = min(len(places), _MOST_BINS)
        self.bins = (places * self.n_bins).astype(int)
        self.weights = weights
        self.frequencies = np.arange(1, min(most, (self.n_bins - 1) // 2) + 1)

    def _transform(self, values: np.ndarray) -> np.ndarray:
        return dct(np.bincount(self.bins, values, minlength=self.n_bins)) / 2

    def products(self, values: np.ndarray) -> np.ndarray:
        """B′ values."""
        return self._transform(self.weights * values)[self.frequencies]

    def gram(self) -> np.ndarray:
        """B′B, by 2 cos a cos b = cos(a − b) + cos(a + b)."""
        sums, k = self._transform(self.weights**2), self.frequencies
        return (sums[np.abs(k - k[:, None])] + sums[k + k[:, None]]) / 2
