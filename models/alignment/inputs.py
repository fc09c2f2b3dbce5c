"""From arrays to two checked periodic curves."""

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
    z: ArrayLike,
    *,
    t_z: ArrayLike | None = None,
    period: Duration = 1.0,
    noise: ArrayLike | None = None,
    noise_z: ArrayLike | None = None,
    missing: checks.Missing = "raise",
) -> xr.Dataset:
    """Check samples of one periodic curve, y, and of the same curve delayed by θ, z.

    Args:
        t: The times of y, in any order and at any spacing. They may span many periods.
        y: The first curve.
        z: The delayed curve.
        t_z: The times of z, if they differ from t.
        period: The period, in the units of t.
        noise: The standard deviation of y's noise, as one number or one per point. By default each curve has
            its own unknown noise.
        noise_z: That of z's noise, if it differs from `noise`.
        missing: "raise" refuses a missing or infinite value. "drop" leaves its point out of that curve.
    """
    if noise is None and noise_z is not None:
        raise ValueError("noise_z needs noise too: give the noise of both curves, or of neither.")
    attrs = {"period": checks.positive(period, "period"), "known_noise": int(noise is not None)}
    first = samples.checked("y", t, y, noise, missing, "the shift")
    second = samples.checked(
        "z", t if t_z is None else t_z, z, noise if noise_z is None else noise_z, missing, "the shift"
    )
    result = xr.Dataset(first | second, attrs=attrs)
    samples.refuse_flat(list(signal(result).curves), noise is not None, "the shift")
    return rounded_times.allowed_for(result, signal(result), attrs["period"])


def signal(data: xr.Dataset) -> Signal:
    """The data as a fixed curve and one that θ shifts."""
    y, z = samples.curve(data, "y", "alignment", moves=False), samples.curve(data, "z", "alignment")
    n = data.attrs.get("n", (len(y.t) + len(z.t)) / 2)
    return Signal(
        curves=[y, z],
        window=(-y.period / 2, y.period / 2),
        circular=True,
        even=False,
        known_noise=bool(data.attrs["known_noise"]),
        n=n,
    )
