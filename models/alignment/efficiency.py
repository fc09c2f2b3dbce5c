"""The efficient Gaussian of the shift between two curves: Ĩ = ‖f₀′‖²/(σ² + τ²)."""

import xarray as xr

from bvmzoo.models import checks
from bvmzoo.models._approx.influence import Influence
from bvmzoo.models._periodic import efficiency
from bvmzoo.models.alignment.inputs import signal
from bvmzoo.models.alignment.truths import Truth
from bvmzoo.models.records import Gaussian


def efficient_gaussian(data: xr.Dataset, truth: Truth | None = None) -> Gaussian:
    """The oracle form given a truth. Without one, the least-squares estimate with its estimated information."""
    return influence(data, truth).gaussian(period=signal(data).theta_period)


def influence(data: xr.Dataset, truth: Truth | None = None) -> Influence:
    """Each point's pull on that estimate."""
    if truth is not None:
        # The oracle knows the second curve's level and amplitude.
        level, amplitude = truth.violations.second_level, truth.violations.second_amplitude
        z, sd = checks.variables(data, ("z", "z_sd"), "alignment").values()
        data = data.assign(z=("z_point", (z - level) / amplitude), z_sd=("z_point", sd / amplitude))
    return efficiency.influence(signal(data), truth)
