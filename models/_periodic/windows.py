"""Warnings for when θ's range leaves out what the data favour."""

from collections.abc import Callable

import numpy as np

from bvmzoo.models._core import convergence, scan
from bvmzoo.models._periodic.curves import Signal

LogDensity = Callable[[np.ndarray], np.ndarray]
Window = tuple[float, float]

# How far past each end of a search to look, and the lead in log-likelihood that a mode there must have.
_BEYOND, _LEAD = 1.15, 3.0


def _best(log_likelihood: LogDensity, points: np.ndarray) -> tuple[float, float]:
    """The highest point near those given, and its height."""
    knots, values = scan.tabulate(log_likelihood, points, (0.2, 2.0))
    return float(knots[values.argmax()]), float(values.max())


def warn_if_too_narrow(
    signal: Signal,
    window: Window,
    table: tuple[np.ndarray, np.ndarray],
    log_likelihood: LogDensity,
    scan_points: Callable[[Window], np.ndarray],
) -> None:
    """Warn if a θ outside the window fits clearly better than any inside, or if a period piles at an end.

    Args:
        signal: The data, with θ's range under the default prior.
        window: θ's range under the prior in use.
        table: Values of θ that resolve every mode in the window, and the log posterior there.
        log_likelihood: θ's log marginal likelihood.
        scan_points: Gives values of θ that are close enough to see every mode in a range.
    """
    (low, high), narrowed = signal.window, window != signal.window
    if signal.circular and not narrowed:
        return
    knots, values = table
    inside = log_likelihood(knots if narrowed else knots[[values.argmax()]]).max()
    if narrowed:
        theta, height = _best(log_likelihood, scan_points(signal.window))
        if height > inside + _LEAD:
            convergence.warn_of_excluded_mode(f"{theta:.6g}")
    if signal.circular:
        return
    for end, beyond in ((low, (low / _BEYOND, low)), (high, (high, high * _BEYOND))):
        if end not in window:
            continue
        theta, height = _best(log_likelihood, scan_points(beyond))
        piles = np.isclose(knots[values.argmax()], end, rtol=1e-12, atol=0) and np.ptp(values) > 10
        if piles or height > inside + _LEAD:
            convergence.warn(
                f"A period of {theta:.6g}, at or just outside the end of search=({low:g}, {high:g}), fits better "
                "than any within it. Widen the search."
            )
