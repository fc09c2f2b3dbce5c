"""From a sample to checked data."""

from typing import Any

import numpy as np
import xarray as xr

from bvmzoo.models._core import checks


@checks.checks_keywords
def data(x: Any, *, missing: checks.Missing = "raise") -> xr.Dataset:
    """Check a sample from a density that is symmetric about an unknown centre.

    Args:
        x: The sample.
        missing: "raise" refuses a missing or infinite value. "drop" leaves it out.
    """
    sample = checks.sample(x, missing)
    values, counts = np.unique(sample, return_counts=True)
    if counts.max() > max(len(sample) / 2, 2):
        raise ValueError(f"Over half of the sample equals {values[counts.argmax()]:g}, so it has no density.")
    return assemble(sample, checks.label(x, "x"))


def assemble(x: np.ndarray, name: str, width: float | None = None) -> xr.Dataset:
    """The sample, and the width of the Cauchy density that the model bends: by default the interquartile range."""
    return xr.Dataset(
        {"x": ("point", x, {"long_name": name})},
        attrs={"width": width or np.ptp(np.quantile(x, [0.25, 0.75]))},
    )
