"""From a sample to checked data."""

from typing import Any

import numpy as np
import xarray as xr
from scipy.special import betaln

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
    """The sample, and the `base`: the width and power of Student's density, and the unit of the process's index.

    Given a width, the density is Cauchy's. Otherwise it is the one that fits best, so that the process need not
    strain to thin its tails.
    """
    base = (width, 1.0, width) if width else _student(x)
    return xr.Dataset({"x": ("point", x, {"long_name": name})}, attrs={"base": list(base)})


def _student(x: np.ndarray) -> tuple[float, float, float]:
    """The base with the highest likelihood, for 1 to 16 degrees of freedom, by EM steps."""
    quantiles = np.quantile(x, (np.arange(min(len(x), 2000)) + 0.5) / min(len(x), 2000))
    squares, power = (
        (quantiles - np.median(quantiles + quantiles[::-1]) / 2)[:, None] ** 2,
        np.array([1, 1.5, 2.5, 4.5, 8.5]),
    )
    spread = np.median(squares) * (2 * power - 1)
    for _ in range(30):
        spread = 2 * power * np.mean(squares * spread / (spread + squares), axis=0)
    best = np.argmin(
        power * np.log1p(squares / spread).mean(axis=0) + np.log(spread) / 2 + betaln(0.5, power - 0.5)
    )
    return float(np.sqrt(spread[best])), float(power[best]), float(np.sqrt(np.quantile(squares, 0.6)))
