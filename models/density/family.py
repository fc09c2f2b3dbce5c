"""The logistic density as a `Family`. Its terms are w and, if there are point masses, their log odds."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bvmzoo.models._approx.approximation import Approximation
from bvmzoo.models._families.logistic import Factors, Intervals, Logistic
from bvmzoo.models._graph.reduction import reduced
from bvmzoo.models._graph.trees import Stored
from bvmzoo.models._terms.term import STANDARD, Block, Normal
from bvmzoo.models.density.inputs import Grid
from bvmzoo.models.density.observed import Counts, DensityData, counts


@dataclass(frozen=True, eq=False)
class DensityFamily:
    """A sample, how it was recorded, and the functional's average on each cell and at each atom."""

    x: np.ndarray
    grid: Grid
    functional: np.ndarray
    is_squared_norm: bool
    predictor: Normal = STANDARD
    noise: None = None

    @cached_property
    def _counts(self) -> Counts:
        return reduced(counts, self.x, self.grid)

    def likelihood(self, blocks: Sequence[Block]) -> Factors:
        tally, basis = self._counts, np.asarray(blocks[0].basis)
        with np.errstate(divide="ignore"):
            log_widths, log_shares = np.log(tally.open_widths), np.log(tally.shares)
        continuous = Logistic(
            statistic=tally.exact @ basis,
            n=len(self.x) - tally.atoms.sum(),
            design=basis,
            log_widths=log_widths,
            intervals=Intervals(tally.rounded, basis[tally.cells][None], log_shares[None])
            if len(tally.rounded)
            else None,
        )
        # Each atom is a category, beside one for all the other values whose log odds are 0.
        n_atoms = len(tally.atoms)
        categories = Logistic(
            statistic=tally.atoms, n=len(self.x), design=np.eye(n_atoms + 1, n_atoms), log_widths=np.zeros(1)
        )
        return Factors([continuous, categories][: len(blocks)])

    def observation(self, blocks: Sequence[Block], best: Approximation) -> DensityData:
        stored = {name: Stored(name, getattr(self.grid, name)) for name in ("edges", "open_widths", "atoms")}
        return DensityData(
            x=Stored("x_data", self.x, ("point",)),
            grid=self.grid._replace(**stored),
            basis=blocks[0].basis,
            functional=Stored("functional", self.functional),
            is_squared_norm=self.is_squared_norm,
        )
