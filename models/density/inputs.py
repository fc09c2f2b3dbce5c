"""From a sample to checked data on an interval."""

from typing import Any

import numpy as np
import xarray as xr

from bvmzoo.models._core import checks, functions, index

VARIABLES = ("x", "influence", "edges", "functional")


@checks.checks_keywords
def data(
    x: Any,
    *,
    support: Any = None,
    functional: functions.Function | None = None,
    missing: checks.Missing = "raise",
) -> xr.Dataset:
    """Check a sample.

    Args:
        x: The sample.
        support: The interval (low, high) that holds the density. By default it is the sample's range, widened
            at each end by a tenth, or by less where the sample stops sharply.
        functional: A function a, so that θ = E a(X). By default a(x) = x, and θ is the mean.
        missing: "raise" refuses a missing or infinite value. "drop" leaves it out.
    """
    sample = checks.sample(x, missing)
    if support is None:
        ends = np.quantile(sample, [0, 0.1, 0.9, 1])
        margins = np.clip(2 * np.diff(ends)[::2], np.ptp(sample) / len(sample), np.ptp(sample) / 10)
        low, high = ends[0] - margins[0], ends[-1] + margins[1]
    else:
        ends = checks.points(support, "support")
        if len(ends) != 2 or ends[0] >= ends[1]:
            raise ValueError(f"support must be (low, high) with low < high, not {support!r}.")
        low, high = ends
        problem = f"The sample lies outside the support {low:g} to {high:g}"
        checks.refuse_rows(
            (sample < low) | (sample > high), np.arange(len(sample)), problem, "Widen support=."
        )
    return assemble(sample, low, high, functional, checks.label(x, "x"))


def assemble(
    x: np.ndarray, low: float, high: float, functional: functions.Function | None, name: str
) -> xr.Dataset:
    """The sample, the cells on which the density is constant, and the functional at both."""
    cells = 256 if len(x) < 2_000 else 512 if len(x) < 50_000 else 1024
    edges = np.unique(index.tapering(x, low, high).spaced(cells))
    inside = edges[:-1, None] + np.diff(edges)[:, None] * (np.arange(16) + 0.5) / 16
    averages = functions.values(functional or np.asarray, inside.ravel()).reshape(inside.shape).mean(axis=1)
    if not np.ptp(averages):
        raise ValueError("functional is constant on the support, so θ is known.")
    columns = {
        "influence": ("point", functions.values(functional or np.asarray, x).copy()),
        "edges": ("edge", edges),
    }
    return xr.Dataset({"x": ("point", x, {"long_name": name}), **columns, "functional": ("cell", averages)})
