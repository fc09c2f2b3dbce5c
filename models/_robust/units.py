"""The independent units of a sample: its rows, or its clusters."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import xarray as xr
from scipy import sparse


@dataclass(frozen=True, eq=False, kw_only=True)
class Units:
    """How the rows were sampled.

    Attributes:
        copies: How many people each row stands for. It is 1 but for frequency weights.
        sampling_weights: Each row's sampling weight, if they have any.
        clusters: Each row's cluster, numbered from 0, if they have any.
    """

    copies: np.ndarray
    sampling_weights: np.ndarray | None = None
    clusters: np.ndarray | None = None

    @classmethod
    def independent(cls, n_rows: int) -> Self:
        return cls(copies=np.ones(n_rows))

    @classmethod
    def of(cls, data: xr.Dataset) -> Self:
        """From checked data. Weights are frequencies if they are whole, unless they came as sampling weights."""
        ones = np.ones(data.sizes["row"])
        weight = data["weight"].values if "weight" in data else ones
        clusters = data["cluster_index"].values.astype(np.int64) if "cluster_index" in data else None
        if data.attrs.get("sampling_weights") or not np.array_equal(weight, weight.round()):
            return cls(copies=ones, sampling_weights=weight, clusters=clusters)
        return cls(copies=weight, clusters=clusters)

    @property
    def is_simple(self) -> bool:
        """Whether there are neither clusters nor sampling weights."""
        return self.clusters is None and self.sampling_weights is None

    @cached_property
    def count(self) -> float:
        """The number of units."""
        return float(self.copies.sum() if self.clusters is None else np.count_nonzero(self.sizes))

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of rows in each unit."""
        return (
            np.ones(len(self.copies), dtype=np.int64) if self.clusters is None else np.bincount(self.clusters)
        )

    @property
    def repeats(self) -> np.ndarray:
        """How many equal units each of `totals` adds up."""
        return self.copies if self.clusters is None else np.ones(len(self.sizes))

    @property
    def effective_weights(self) -> np.ndarray:
        """Each row's weight. Sampling weights are scaled to add up to the effective sample size, (Σw)²/Σw²."""
        if self.sampling_weights is None:
            return self.copies
        shares = self.sampling_weights / self.sampling_weights.sum()
        return shares / (shares @ shares)

    @cached_property
    def membership(self) -> sparse.csr_array:
        """The indicators of each unit's rows, as (unit, row)."""
        rows = np.arange(len(self.copies))
        units = rows if self.clusters is None else self.clusters
        return sparse.csr_array((np.ones(len(rows)), (units, rows)))

    def totals(self, values: np.ndarray) -> np.ndarray:
        """The sum over each unit's rows."""
        return values if self.clusters is None else self.membership @ values

    def rows_of(self, chosen: np.ndarray) -> np.ndarray:
        """The rows of some units that are equally large, as (unit, position)."""
        if self.clusters is None:
            return chosen[:, None]
        return self.membership[chosen].indices.reshape(len(chosen), -1)
