"""From a sample to checked data."""

from dataclasses import dataclass

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy.special import betaln

from bvmzoo.models import checks
from bvmzoo.models._inputs import recording


@dataclass(frozen=True)
class Details:
    """What a fit records for its outputs: the sample's name."""

    name: str


@checks.checks_keywords
def data(x: ArrayLike, *, missing: checks.Missing = "raise") -> xr.Dataset:
    """Check a sample from a density that is symmetric about an unknown centre.

    Args:
        x: The sample. If it was rounded, the step is inferred from its ties.
        missing: "raise" refuses a missing or infinite value. "drop" leaves it out.
    """
    sample = recording.sample(x, missing)
    values, counts = np.unique(sample.values, return_counts=True)
    if counts.max() > max(len(sample.values) / 2, 2):
        raise ValueError(f"Over half of the sample equals {values[counts.argmax()]:g}, so it has no density.")
    _refuse_lopsided_atoms(sample)
    # One step for all values, so that rounding keeps the density symmetric.
    step = np.quantile(sample.rounding.intervals(sample.values)[1], 0.75)
    return assemble(sample.values, checks.label(x, "x"), mark=values[counts.argmax()], step=step)


def _refuse_lopsided_atoms(sample: recording.Sample) -> None:
    """A point mass must lie at the centre, or have a mirror image. Any other would draw θ towards itself."""
    x, atoms = sample.values, sample.atoms
    quartiles = np.quantile(x, [0.25, 0.5, 0.75])
    unmatched = np.abs((atoms[:, None] + atoms) / 2 - quartiles[1]).min(axis=1, initial=np.inf)
    for atom in atoms[unmatched > 4 * np.ptp(quartiles) / np.sqrt(len(x))]:
        raise ValueError(
            f"{np.sum(x == atom):,} values equal {atom:g}, a point mass with no mirror image, so the sample is not "
            "symmetric. Leave them out if they mark missing or capped values, or use the model density."
        )


def assemble(
    x: np.ndarray, name: str, width: float | None = None, *, mark: float = 0.0, step: float = 0.0
) -> xr.Dataset:
    """The sample, its rounding, and the `base`: the width and power of Student's density, and the index's unit.

    Args:
        x: The sample.
        name: The user's name for it.
        width: If given, the base is Cauchy's density of this width. Otherwise it is the one that fits best, so
            that the process need not strain to thin its tails.
        mark: A value that was rounded to.
        step: The step of rounding. One far below the finest wave of the basis is taken as 0.
    """
    base = (width, 1.0, width) if width else _student(x)
    attrs = {"base": list(base), "mark": float(mark), "step": float(step) if step > base[2] / 100 else 0.0}
    return xr.Dataset({"x": ("point", x, {"long_name": name})}, attrs=attrs)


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
