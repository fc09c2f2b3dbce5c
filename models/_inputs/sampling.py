"""The columns that say how rows were sampled: their clusters and their sampling weights."""

from collections.abc import Hashable
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr

from bvmzoo.models import checks
from bvmzoo.models._inputs import alerts, frames, labels

_FEW_CLUSTERS = 8


class SamplingColumns(NamedTuple):
    """The two columns, each with its name, if the user gave them."""

    cluster: Hashable | None
    clusters: pd.Categorical | None
    weight: Hashable | None
    weights: np.ndarray | None

    @classmethod
    def read(
        cls, frame: pd.DataFrame, *, cluster: Hashable | None, sampling_weights: Hashable | None
    ) -> Self:
        clusters = weights = None
        if cluster is not None:
            clusters = _clusters(frames.column(frame, cluster))
        if sampling_weights is not None:
            weights = checks.numbers(frames.column(frame, sampling_weights), str(sampling_weights))
            problem = f"Column {sampling_weights!r} is negative"
            checks.refuse_rows(np.isfinite(weights) & (weights < 0), frame.index, problem, "Correct them.")
            if not (weights > 0).any():
                raise ValueError(f"Column {sampling_weights!r} has no weight above 0.")
        return cls(cluster, clusters, sampling_weights, weights)

    @property
    def used(self) -> dict[str, frames.Parsed]:
        """The columns by name, to be checked for missing cells."""
        pairs = ((self.cluster, self.clusters), (self.weight, self.weights))
        return {str(name): values for name, values in pairs if values is not None}

    @property
    def has_weight(self) -> np.ndarray:
        """The rows that count. One of weight 0 is left out."""
        return np.ones(1, dtype=bool) if self.weights is None else self.weights > 0

    def added_to(self, data: xr.Dataset, keep: np.ndarray) -> xr.Dataset:
        """Checked data, with `weight` and `cluster_index` for the rows that were kept."""
        if self.weights is not None:
            data = data.assign(weight=("row", self.weights[keep])).assign_attrs(sampling_weights=1)
        if self.clusters is None:
            return data
        present, codes = np.unique(self.clusters.codes[keep], return_inverse=True)
        if len(present) < 2:
            raise ValueError(
                f"Column {self.cluster!r} has only one cluster, so no variance can be estimated."
            )
        if len(present) < _FEW_CLUSTERS:
            alerts.warn(
                f"Column {self.cluster!r} has only {len(present)} clusters. They say little about the variance, "
                "so the intervals are wide, and may still cover too seldom."
            )
        names = self.clusters.categories[present]
        return with_clusters(
            data, codes, names.to_numpy() if names.dtype.kind in "iuf" else np.array(list(map(str, names)))
        )


def with_clusters(data: xr.Dataset, codes: np.ndarray, names: np.ndarray | None = None) -> xr.Dataset:
    """The data with each row's cluster. By default the clusters are named by their numbers."""
    names = np.arange(codes.max() + 1) if names is None else names
    return data.assign(cluster_index=("row", codes.astype(np.int64))).assign_coords(cluster=names)


def _clusters(column: pd.Series) -> pd.Categorical:
    """Text is checked as other labels are. Numbers and dates need no check, and there may be millions."""
    if isinstance(column.dtype, pd.CategoricalDtype) or checks.is_text(column):
        return labels.of(column)
    codes, names = pd.factorize(column.mask(column.isin([np.inf, -np.inf])), sort=True)
    return pd.Categorical.from_codes(codes, pd.Index(np.asarray(names)))
