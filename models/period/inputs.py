"""From arrays to a checked signal and a range of periods."""

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from bvmzoo.models import checks
from bvmzoo.models._inputs import arrays
from bvmzoo.models._periodic import rounded_times, samples
from bvmzoo.models._periodic.curves import StretchedCurve
from bvmzoo.models._periodic.signal import Signal
from bvmzoo.models.aliases import Duration

MAX_CYCLES = 100_000


@checks.checks_keywords
def data(
    t: ArrayLike,
    y: ArrayLike,
    search: tuple[Duration, Duration],
    *,
    noise: ArrayLike | None = None,
    missing: checks.Missing = "raise",
) -> xr.Dataset:
    """Check samples of a signal whose period is unknown.

    Args:
        t: The times, regular or not, in any order.
        y: The values.
        search: The shortest and the longest period to consider, in the units of t.
        noise: The noise's standard deviation, as one number or one per point. By default it is unknown.
        missing: "raise" refuses a missing or infinite value. "drop" leaves its point out.
    """
    arrays.refuse_unit(arrays.unit(search), "search")
    if np.shape(np.asarray(search, dtype=object)) != (2,) or not checks.positive(
        search[0], "search"
    ) < checks.positive(search[1], "search"):
        raise ValueError(f"search must be (shortest, longest) with 0 < shortest < longest, not {search!r}.")
    low, high = (checks.positive(end, "search") for end in search)
    result = xr.Dataset(samples.checked("y", t, y, noise, missing, "the period"))
    first, last = float(result["y_t"].min()), float(result["y_t"].max())
    if last - first < low:
        raise ValueError(
            f"The times span {last - first:g}, less than the shortest period {low:g}, so none is identified."
        )
    checks.at_most(int((last - first) / low), MAX_CYCLES, "cycles of the shortest period in search=")
    result = result.assign_attrs(
        search=[low, high], origin=(first + last) / 2, known_noise=int(noise is not None)
    )
    return rounded_times.allowed_for(result, signal(result), low)


def signal(data: xr.Dataset) -> Signal:
    """The data as a curve that θ stretches about the middle of the times."""
    plain, (low, high) = samples.curve(data, "y", "period"), data.attrs["search"]
    curve = StretchedCurve(plain.t - data.attrs["origin"], plain.y, plain.weight)
    known = bool(data.attrs["known_noise"])
    return Signal([curve], window=(low, high), circular=False, even=False, known_noise=known, n=len(curve.t))
