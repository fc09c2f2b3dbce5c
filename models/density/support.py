"""The default interval on which a sample's density lives."""

import numpy as np

from bvmzoo.models._inputs.recording import Sample

# Where quantities end by their nature: amounts at 0, and shares at 1 or at 100.
_FLOOR, _CEILINGS = 0.0, (1.0, 100.0)


def default_support(sample: Sample) -> tuple[float, float]:
    """The sample's range, widened where it tails off, and never past 0 if no value is negative."""
    x, has_floor = sample.values, sample.values.min() >= _FLOOR
    ordered = sample.rounding.spread(x[~np.isin(x, sample.atoms)])
    ceiling = next((end for end in _CEILINGS if has_floor and _is_share(x, whole=end)), np.inf)
    low = _lower_end(ordered, _FLOOR if has_floor else -np.inf, sample.atoms)
    high = -_lower_end(-ordered[::-1], -ceiling, -sample.atoms)
    # Adding 0 turns −0 into 0.
    return float(min(low, x.min())), float(max(high, x.max())) + 0.0


def _is_share(x: np.ndarray, *, whole: float) -> bool:
    """Whether values that are not negative stop just short of a whole, or fill most of it."""
    return bool(x.max() <= whole and (whole - x.max() < np.ptp(x) / 20 or np.ptp(x) > 0.8 * whole))


def _lower_end(ordered: np.ndarray, bound: float, atoms: np.ndarray) -> float:
    """Where the density of sorted values starts, which is not below a natural bound or a point mass beside them.

    A smooth density cannot jump. So where the sample stops sharply, the support must stop with it.
    """
    bound = max(bound, atoms[atoms <= ordered[0]].max(initial=-np.inf))
    n, length = len(ordered), np.ptp(ordered)
    k = min(max(int(np.sqrt(n)), 10), (n - 1) // 2)
    outer, inner = ordered[k] - ordered[0], ordered[2 * k] - ordered[k]
    # At a jump the outer k values take as much room as the next k. If the density falls linearly to 0, twice that.
    if n >= 50 and outer < 1.6 * inner:
        spacing = outer / k
        return bound if ordered[0] - bound < 7 * spacing else ordered[0] - spacing
    return max(bound, ordered[0] - np.clip(2 * (ordered[n // 10] - ordered[0]), length / n, length / 10))
