"""From arrays to a checked periodic signal."""

import xarray as xr
from numpy.typing import ArrayLike

from bvmzoo.models import checks
from bvmzoo.models._periodic import rounded_times, samples
from bvmzoo.models._periodic.signal import Signal
from bvmzoo.models.aliases import Duration


@checks.checks_keywords
def data(
    t: ArrayLike,
    y: ArrayLike,
    *,
    period: Duration = 1.0,
    noise: ArrayLike | None = None,
    missing: checks.Missing = "raise",
) -> xr.Dataset:
    """Check samples of a signal that is periodic and symmetric about an unknown centre.

    Args:
        t: The times, in any order and at any spacing. They may span many periods.
        y: The values.
        period: The period, in the units of t.
        noise: The noise's standard deviation, as one number or one per point. By default it is unknown.
        missing: "raise" refuses a missing or infinite value. "drop" leaves its point out.
    """
    attrs = {"period": checks.positive(period, "period"), "known_noise": int(noise is not None)}
    result = xr.Dataset(samples.checked("y", t, y, noise, missing, "the centre"), attrs=attrs)
    samples.refuse_flat(list(signal(result).curves), noise is not None, "the centre")
    return rounded_times.allowed_for(result, signal(result), attrs["period"])


def signal(data: xr.Dataset) -> Signal:
    """The data as a curve that θ shifts. With known noise, n is Σ 1/noise², as in the white-noise model."""
    curve = samples.curve(data, "y", "symmetry")
    known = bool(data.attrs["known_noise"])
    window = -curve.period / 4, curve.period / 4
    return Signal([curve], window=window, circular=True, even=True, known_noise=known, n=curve.weight.sum())
