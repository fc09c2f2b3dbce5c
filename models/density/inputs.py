"""From a sample to checked data on an interval."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from bvmzoo.models import checks
from bvmzoo.models._inputs import recording
from bvmzoo.models._terms import index
from bvmzoo.models._truths import functionals, functions
from bvmzoo.models._truths.functionals import Functional, SquaredNorm
from bvmzoo.models.aliases import Array
from bvmzoo.models.density.support import default_support


class Grid(NamedTuple):
    """The cells on which the density is constant, and how the sample was recorded.

    Attributes:
        edges: The ends of the cells.
        open_widths: Each cell's width, or 0 if an atom has closed it.
        marks: See `Rounding`.
        steps: See `Rounding`.
        atoms: The values that are point masses.
    """

    edges: Array
    open_widths: Array
    marks: Array
    steps: Array
    atoms: Array

    @classmethod
    def of(cls, data: xr.Dataset) -> Self:
        return cls(**checks.variables(data, cls._fields, "density"))

    @property
    def rounding(self) -> recording.Rounding:
        return recording.Rounding(self.marks, self.steps)


@dataclass(frozen=True)
class Details:
    """What a fit records for its outputs: the sample's name."""

    name: str


@checks.checks_keywords
def data(
    x: ArrayLike,
    *,
    support: ArrayLike | None = None,
    functional: Functional | None = None,
    missing: checks.Missing = "raise",
) -> xr.Dataset:
    """Check a sample.

    Args:
        x: The sample. Rounding, and point masses such as many exact zeros, are inferred from its ties.
        support: The interval (low, high) that holds the density. By default it is the sample's range, widened
            by up to a tenth where the sample tails off. It ends where the sample stops sharply. If no value is
            negative it does not pass 0, nor 1 or 100 if the values look like shares of that.
        functional: A function a, so that θ = E a(X). By default a(x) = x, and θ is the mean.
            `SquaredNorm()` makes θ = ∫p².
        missing: "raise" refuses a missing or infinite value. "drop" leaves it out.
    """
    functionals.checked(functional)
    sample = recording.sample(x, missing)
    if support is None:
        low, high = default_support(sample)
    else:
        ends = checks.points(support, "support")
        if len(ends) != 2 or ends[0] >= ends[1]:
            raise ValueError(f"support must be (low, high) with low < high, not {support!r}.")
        low, high = ends
        problem = f"The sample lies outside the support {low:g} to {high:g}"
        outside = (sample.values < low) | (sample.values > high)
        checks.refuse_rows(outside, np.arange(len(outside)), problem, "Widen support=.")
    return assemble(sample, low, high, functional, checks.label(x, "x"))


def assemble(
    sample: recording.Sample, low: float, high: float, functional: Functional | None, name: str
) -> xr.Dataset:
    """The sample and how it was recorded, the cells on which the density is constant, and the functional."""
    x, (marks, steps), atoms = sample
    cells = 256 if len(x) < 2_000 else 512 if len(x) < 50_000 else 1024
    edges = np.unique(index.tapering(x[~np.isin(x, atoms)], low, high).spaced(cells))
    # Rounding that is far finer than the cells does not change their counts.
    steps = steps * (8 * steps > np.diff(edges)[np.searchsorted(edges[1:-1], marks)])
    reach = recording.Rounding(marks, steps).intervals(atoms)[1] / 2
    # An atom takes its whole interval, unless other values were recorded within that.
    reach *= [np.abs(x[x != atom] - atom).min() > own for atom, own in zip(atoms, reach, strict=True)]
    edges = np.unique(np.clip([*edges, *atoms, *(atoms - reach), *(atoms + reach)], low, high))
    widths = np.diff(edges)
    closed = (np.abs((edges[1:] - widths / 2)[:, None] - atoms) < reach).any(axis=1)

    data = xr.Dataset(
        {
            "x": ("point", x, {"long_name": name}),
            "edges": ("edge", edges),
            "open_widths": ("cell", widths * ~closed),
            "marks": ("mark", marks),
            "steps": ("mark", steps),
            "atoms": ("atom", atoms),
        }
    )
    if not isinstance(functional, SquaredNorm):
        return _with_linear_functional(data, functional or np.asarray)
    if len(atoms):
        raise ValueError(
            f"The sample has a point mass at {checks.listed(atoms, 3)}, so ∫p² is infinite. Leave those values out."
        )
    return data.assign(functional=("cell_or_atom", 1 / widths)).assign_attrs(squared_norm=1)


def _with_linear_functional(data: xr.Dataset, functional: functions.Function) -> xr.Dataset:
    """Add its value at each point, and its average on each cell and at each atom."""
    edges, atoms = data["edges"].values, data["atoms"].values
    inside = edges[:-1, None] + np.diff(edges)[:, None] * (np.arange(16) + 0.5) / 16
    averages = functions.values(functional, inside.ravel()).reshape(inside.shape).mean(axis=1)
    averages = np.append(averages, functions.values(functional, atoms) if len(atoms) else [])
    if not np.ptp(averages):
        raise ValueError("functional is constant on the support, so θ is known.")
    at_points = functions.values(functional, data["x"].values).copy()
    return data.assign(influence=("point", at_points), functional=("cell_or_atom", averages))
