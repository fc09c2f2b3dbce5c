"""Numbers that differ only by rounding error, as 0.1 + 0.2 and 0.3 do."""

import numpy as np

_ALWAYS_TIED = 1.5e-8
_NEVER_TIED = 1e-5
_VOID = 100


def merged(*columns: np.ndarray) -> list[np.ndarray]:
    """The columns, with values that differ only by rounding error made equal.

    Values within 1.5e-8 of each other, relatively, are tied, as in R. Single precision and subtraction leave
    larger errors. Those show as gaps below 1e-5 of the mean size, and 100 times smaller than any true gap.
    """
    distinct, inverse = np.unique(np.concatenate(columns), return_inverse=True)
    gaps = np.diff(distinct)
    is_error = gaps <= _ALWAYS_TIED * np.abs(distinct[1:])
    order = np.flatnonzero(~is_error)[np.argsort(gaps[~is_error])]
    ordered, rank = gaps[order], np.arange(1, len(order))
    is_void = (ordered[:-1] < _NEVER_TIED * np.abs(distinct).mean()) & (ordered[1:] > _VOID * ordered[:-1])
    # Errors lie beside true values, so they cannot be nearly all of the gaps.
    is_void &= rank <= 0.9 * len(order)
    # Among values that span many orders of magnitude, the first few gaps can leave a void by chance.
    is_void &= (rank >= 5) | (ordered[:-1] < _NEVER_TIED * np.abs(distinct[order[:-1]]))
    is_error |= gaps <= ordered[:-1][is_void].max(initial=0)
    first = np.append(True, ~is_error)
    return np.split(distinct[first][np.cumsum(first) - 1][inverse], len(columns))
