"""The LAN expansion: γ = 0, because the window is centred."""

import xarray as xr

from bvmzoo.models._periodic import expansion
from bvmzoo.models.lan import Local
from bvmzoo.models.period.inputs import signal
from bvmzoo.models.period.truths import Truth


def local(data: xr.Dataset, truth: Truth) -> Local:
    """The expansion about the truth that simulated the data."""
    return expansion.local(signal(data), truth)
