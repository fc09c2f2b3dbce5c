"""Numbers that differ only by rounding error, as 0.1 + 0.2 and 0.3 do."""

import numpy as np

_ALWAYS_TIED = 1.5e-8
_SINGLE_PRECISION = 2.4e-7
_NEVER_TIED = 1e-5
_VOID = 100


def merged(*columns: np.ndarray, origin: float = 0.0) -> list[np.ndarray]:
    """The columns, with values that differ only by rounding error made equal.

    Values are tied if they lie within 1.5e-8 of each other, relative to their distance from `origin`, as in R.
    Single precision and subtraction leave larger errors. A gap counts as one of those if they could have made
    it, and if it is 100 times smaller than every true gap.
    """
    distinct, inverse = np.unique(np.concatenate(columns), return_inverse=True)
    gaps, sizes = np.diff(distinct), np.abs(distinct - origin)
    is_error = gaps <= _ALWAYS_TIED * sizes[1:]

    with np.errstate(over="ignore"):
        is_single = distinct.astype(np.float32) == distinct
    by_conversion = gaps <= _SINGLE_PRECISION * np.abs(distinct[1:])
    by_subtraction = (
        gaps <= np.where(is_single[1:] & is_single[:-1], _NEVER_TIED, _ALWAYS_TIED) * sizes.mean()
    )

    order = np.flatnonzero(~is_error)[np.argsort(gaps[~is_error])]
    ordered, rank = gaps[order], np.arange(1, len(order))
    is_void = (ordered[1:] > _VOID * ordered[:-1]) & (by_conversion | by_subtraction)[order[:-1]]
    # Among values that span many orders of magnitude, the first few gaps can leave a void by chance.
    is_void &= (rank >= 5) | by_conversion[order[:-1]]
    # Errors lie beside true values, so they cannot make up nearly all of the gaps.
    is_void &= rank <= 0.9 * len(order)
    is_error |= gaps <= ordered[:-1][is_void].max(initial=0)

    first = np.append(True, ~is_error)
    return np.split(distinct[first][np.cumsum(first) - 1][inverse], len(columns))
