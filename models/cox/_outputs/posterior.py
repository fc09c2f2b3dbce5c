"""A Cox fit read back from its DataTree: the data, new rows, and draws of each stratum's baseline hazard."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from bvmzoo.models import checks
from bvmzoo.models._inputs import frames, labels
from bvmzoo.models._inputs.sampling import with_clusters
from bvmzoo.models._results.fit import Fit
from bvmzoo.models.aliases import Duration, Frame
from bvmzoo.models.cox._family.observed import DIRECTION
from bvmzoo.models.cox.hazard import Hazards, cell_of
from bvmzoo.models.cox.inputs import Source, SurvivalRows, assemble, strata_of
from bvmzoo.models.cox.jumps import INSTANT

_VALUES_AT_ONCE = 8_000_000


class Rows(NamedTuple):
    """Rows to predict for. The covariates are less the model's centre."""

    labels: np.ndarray
    covariates: np.ndarray
    offset: np.ndarray
    stratum: np.ndarray


class Posterior(Fit):
    """What the outputs of a Cox fit share."""

    def __init__(self, idata: xr.DataTree) -> None:
        super().__init__(idata, "cox")
        self.source = Source(**self.description.details["source"])
        self.encoding = frames.Encoding(**self.source.encoding)
        self.strata_columns = [frames.key(name) for name in self.source.strata]
        self.strata = list(self.labels("stratum"))
        self.edges = self.constant("edges")
        self.centre = self.constant("centre")
        self.theta = self.draws("theta") if len(self.centre) else np.zeros((self.n_draws, 0))
        self.baseline = cache(self._baseline)

    def log_hazard(self, stratum: int, times: np.ndarray, *, instants: bool = False) -> np.ndarray:
        """The log baseline hazard, as (time, draw). It is smooth but for jumps and the term for γ̂.

        A jump that takes an instant has no hazard to show, and is left out unless `instants` is set.
        """
        group = stratum if self.strata else None
        inside = np.clip(times, self.edges[:2].mean(), self.edges[-2:].mean())
        logs = self.function(group=group)(inside) + self.level(group) - self.constant("log_span")
        cells = cell_of(self.edges, times)
        if self.has("gamma"):
            first_cell = int(stratum) * (len(self.edges) - 1)
            logs += self.constant("gamma")[first_cell + cells] @ self.draws(DIRECTION).T
        if self.has("jump_cells"):
            rates = self.draws("jump_rate")[:, stratum] if self.strata else self.draws("jump_rate")
            for cell, rate in zip(self.constant("jump_cells").astype(int), rates.T, strict=True):
                if instants or self.edges[cell] < self.edges[cell + 1] * (1 - 2 * INSTANT):
                    logs[cells == cell] = rate
        return logs

    def _baseline(self, stratum: int) -> Hazards:
        middles = (self.edges[1:] + self.edges[:-1]) / 2
        return Hazards(self.edges, np.exp(self.log_hazard(stratum, middles, instants=True)))

    def data(self) -> xr.Dataset:
        """The data that were fitted."""
        rows = SurvivalRows(self.observed("time"), *map(self.constant, SurvivalRows._fields[1:]))
        coords = {dim: self.labels(dim) for dim in ("row", "covariate", *["stratum"] * bool(self.strata))}
        data = assemble(rows, coords, self.source)
        if self.description.details.get("sampling_weights"):
            data = data.assign_attrs(sampling_weights=1)
        return with_clusters(data, self.constant("cluster_index")) if self.has("cluster_index") else data

    def rows(self, frame: Frame | None) -> Rows:
        """New rows, encoded as the fitted ones were. With no frame, the average row of each stratum."""
        if frame is None:
            return self._average_rows()
        table = frames.table(frame)
        if not len(table):
            raise ValueError("There are no rows to predict for.")
        offset = np.zeros(len(table))
        if (name := frames.key(self.source.offset)) is not None:
            offset = checks.columns({str(name): frames.column(table, name)})[str(name)]
        stratum = np.zeros(len(table), dtype=int)
        if self.strata:
            groups = {str(name): labels.of(frames.column(table, name)) for name in self.strata_columns}
            checks.complete_rows(
                {name: frames.gaps(group) for name, group in groups.items()}, table.index, None
            )
            stratum = labels.recode(strata_of(groups), list(map(str, self.strata)), "the strata").codes
        covariates = self.encoding.transform(table, list(self.labels("covariate"))) - self.centre
        return Rows(labels=frames.row_labels(table), covariates=covariates, offset=offset, stratum=stratum)

    def _average_rows(self) -> Rows:
        share = self.constant("weight") / self.constant("weight").sum()
        names = np.array(self.strata or ["average"])
        return Rows(
            labels=names,
            covariates=np.tile(share @ self.constant("covariates") - self.centre, (len(names), 1)),
            offset=np.full(len(names), share @ self.constant("offset")),
            stratum=np.arange(len(names)),
        )

    def predictor(self, rows: Rows, index: np.ndarray | int) -> np.ndarray:
        """Draws of θ′z + offset for the chosen rows. The draw is the last axis."""
        return rows.covariates[index] @ self.theta.T + np.asarray(rows.offset[index])[..., None]

    def batches(self, times: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """A bounded number of times at once, each batch followed by the edges, which set the simultaneous band."""
        step = max(_VALUES_AT_ONCE // self.n_draws, len(self.edges))
        for start in range(0, len(times), step):
            some = slice(start, start + step)
            yield some, np.append(times[some], self.edges[1:])

    def split(self, n_points: int) -> list[np.ndarray]:
        """The positions in a batch of its times, and of its edges."""
        return np.split(np.arange(n_points), [n_points - len(self.edges) + 1])

    def times(self, times: ArrayLike | Duration | None) -> np.ndarray:
        """Times within the follow-up. By default, 101 that span it."""
        if times is None:
            return np.linspace(self.edges[0], self.edges[-1], 101)
        return checks.points(times, "time", (0.0, self.edges[-1]))
