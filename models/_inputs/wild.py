"""Wild values: codes for a missing measurement, such as −99, that were left among the numbers."""

import numpy as np

from bvmzoo.models import checks
from bvmzoo.models._inputs import alerts

_NINES = [float("9" * whole + "." + "9" * decimals) for whole in range(2, 8) for decimals in range(4)]
_REMEDY = (
    "If they stand for missing values, set them to NaN and leave those rows out, as missing='drop' does."
)


def _apart(values: np.ndarray, suspects: np.ndarray, ranges: float) -> np.ndarray:
    """The suspects that lie further from the other values than so many times the range of those."""
    others = values[~suspects]
    if len(others) < 4 or not np.ptp(others):
        return np.zeros_like(suspects)
    distance = np.abs(values - np.clip(values, others.min(), others.max()))
    return suspects & (distance > ranges * np.ptp(others))


def _codes(values: np.ndarray) -> np.ndarray:
    """Where a value is written with nines alone, and lies well apart from the others."""

    def is_nines(some: np.ndarray) -> np.ndarray:
        return np.isin(np.abs(some).round(4), _NINES)

    if not is_nines(np.array([values.min(), values.max()])).any():
        return np.zeros(len(values), dtype=bool)
    return _apart(values, is_nines(values), ranges=2)


def _problem(values: np.ndarray, wild: np.ndarray, name: str) -> str:
    return (
        f"Column {name!r} lies between {values[~wild].min():g} and {values[~wild].max():g}, but for the wild "
        f"values {checks.listed(f'{value:g}' for value in np.unique(values[wild]))}"
    )


def warn_of_codes(values: np.ndarray, name: str) -> None:
    """Warn of likely codes, in a column where so extreme a value could be real."""
    if (codes := _codes(values)).any():
        alerts.warn(f"{_problem(values, codes, name)}. {_REMEDY}")


def refuse_in_curve(values: np.ndarray, noise: np.ndarray | float, name: str) -> None:
    """Refuse codes in a curve, and an extreme value so far from all others that its noise cannot explain it."""
    wild = _codes(values)
    if len(values) >= 20:
        extreme = (values == values.min()) | (values == values.max())
        wild |= _apart(values, extreme, ranges=8) & (np.abs(values - np.median(values)) > 5 * noise)
    if wild.any():
        checks.refuse_rows(wild, np.arange(len(values)), _problem(values, wild, name), _REMEDY)
