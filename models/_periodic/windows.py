"""θ's range: where to cut a circle, and warnings for when the range leaves out what the data favour."""

import numpy as np

from bvmzoo.models._approx import scan
from bvmzoo.models._approx.scan import Window
from bvmzoo.models._inputs import alerts
from bvmzoo.models._periodic.marginal import Marginal

# How far past each end of a search to look, and the lead in log-likelihood that a mode there must have.
_BEYOND = 1.15
_LEAD = 3.0


def cut(marginal: Marginal, *, widening: float) -> Window:
    """The usual window, unless its ends hold mass once the modes are widened. Then it starts where density is least."""
    low, high = marginal.signal.window
    rough = marginal.rough
    if rough.at(low) < rough.values.max() - 20 * max(widening, 1) ** 2 or np.ptp(rough.values) < 1:
        return low, high
    mode = marginal.signal.wrap(marginal.theta)
    start = mode - (mode - rough.knots[rough.values.argmin()]) % (high - low)
    return start, start + high - low


def _best(marginal: Marginal, window: Window) -> tuple[float, float]:
    """The θ that fits best within a window, and its log-likelihood."""
    table = scan.tabulate(
        marginal.log_likelihood, marginal.coarse(window), scan.Accuracy(tolerance=0.2, depth=2.0)
    )
    return table.peak().loc, float(table.values.max())


def warn_if_too_narrow(marginal: Marginal, window: Window) -> None:
    """Warn if a θ outside the window in use fits clearly better than any inside, or if a period piles at an end."""
    signal = marginal.signal
    (low, high), narrowed = signal.window, window != signal.window
    if signal.circular and not narrowed:
        return
    knots, values = marginal.rough
    inside = marginal.log_likelihood(knots if narrowed else knots[[values.argmax()]]).max()
    if narrowed:
        theta, height = _best(marginal, signal.window)
        if height > inside + _LEAD:
            alerts.warn_of_excluded_mode(f"{theta:.6g}")
    if signal.circular:
        return
    for end, beyond in ((low, (low / _BEYOND, low)), (high, (high, high * _BEYOND))):
        if end not in window:
            continue
        theta, height = _best(marginal, beyond)
        piles = np.isclose(knots[values.argmax()], end, rtol=1e-12, atol=0) and np.ptp(values) > 10
        if piles or height > inside + _LEAD:
            alerts.warn(
                f"A period of {theta:.6g}, at or just outside the end of search=({low:g}, {high:g}), fits better "
                "than any within it. Widen the search."
            )
