"""The LAN expansion: ‖h, a‖² = ‖a‖² + ‖a − h f₀′‖² for unit noise, so γ = −f₀′/2."""

import xarray as xr

from bvmzoo.models._periodic import expansion
from bvmzoo.models.alignment.inputs import signal
from bvmzoo.models.alignment.truths import Truth
from bvmzoo.models.lan import Local


def local(data: xr.Dataset, truth: Truth) -> Local:
    """The expansion about the truth that simulated the data."""
    return expansion.local(signal(data), truth)
