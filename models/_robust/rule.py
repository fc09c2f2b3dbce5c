"""When a model is calibrated."""

import numpy as np

from bvmzoo.models._inputs import alerts
from bvmzoo.models._robust.units import Units
from bvmzoo.models._terms.function import Processes


def calibrates(robust: bool | None, processes: Processes | None, *, by_default: bool = True) -> bool:
    """What a factory's `robust` comes to. With None, a fixed scale stays the paper's model.

    Args:
        robust: The user's choice.
        processes: The function's prior, if the model has a function.
        by_default: Whether None calibrates this model under a learned scale.
    """
    if robust is None:
        return by_default and (processes is None or processes.learns_scale)
    if not isinstance(robust, bool | np.bool_):
        raise ValueError(f"robust must be True, False or None, not {robust!r}.")
    return bool(robust)


def calibrates_sample(
    robust: bool | None, processes: Processes, units: Units, *, by_default: bool = True
) -> bool:
    """`calibrates`, with a warning if a fixed scale leaves the user's clusters or sampling weights unheeded."""
    is_calibrated = calibrates(robust, processes, by_default=by_default)
    if robust is None and not is_calibrated and not units.is_simple:
        alerts.warn(
            "A prior with a fixed scale gives the paper's model, whose intervals do not allow for clusters or "
            "sampling weights. Pass robust=True to allow for them, or robust=False to keep the paper's model."
        )
    return is_calibrated
