"""When a model is calibrated."""

import numpy as np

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
