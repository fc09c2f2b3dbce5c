"""The LAN expansion: ‖h, a‖² = h²‖f₀′‖² + ‖a‖², so γ = 0."""

import xarray as xr

from bvmzoo.models._periodic import expansion
from bvmzoo.models.lan import Local
from bvmzoo.models.symmetry.inputs import signal
from bvmzoo.models.symmetry.truths import Truth


def local(data: xr.Dataset, truth: Truth) -> Local:
    """The expansion about the truth that simulated the data."""
    return expansion.local(signal(data), truth)
