"""A Cox fit read back from its DataTree: the data, new rows, and draws of each stratum's baseline hazard."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bvmzoo.models import checks
from bvmzoo.models._core import fits
from bvmzoo.models._core.index import Index
from bvmzoo.models._core.nuisance import interval_design
from bvmzoo.models._inputs import frames, labels
from bvmzoo.models.cox import grid
from bvmzoo.models.cox._family.layout import cell_of
from bvmzoo.models.cox.inputs import ROW_VARIABLES, assemble, strata_of
from bvmzoo.models.cox.jumps import INSTANT

_VALUES_AT_ONCE = 8_000_000


class Rows(NamedTuple):
    """Rows to predict for. The covariates are less the model's centre."""

    labels: np.ndarray
    covariates: np.ndarray
    offset: np.ndarray
    stratum: np.ndarray


@dataclass(frozen=True)
class Baseline:
    """Draws of a hazard that is constant on cells. `rate` is (cell, draw), and `cumulative` is (edge, draw)."""

    edges: np.ndarray
    rate: np.ndarray
    cumulative: np.ndarray

    def at(self, times: np.ndarray) -> np.ndarray:
        """Λ, as (time, draw). It is 0 before the first entry."""
        cell = cell_of(self.edges, times)
        return self.cumulative[cell] + self.rate[cell] * np.maximum(times - self.edges[cell], 0)[:, None]

    def restricted_mean(self, relative: np.ndarray, horizon: float) -> np.ndarray:
        """∫₀^horizon exp(−relative × Λ), in closed form. The last axis of `relative` is the draw."""
        total = np.full(relative.shape, min(self.edges[0], horizon))
        for cell in np.flatnonzero(self.edges[:-1] < horizon):
            length = min(self.edges[cell + 1], horizon) - self.edges[cell]
            step = np.maximum(relative * (self.rate[cell] * length), 1e-300)
            total -= np.exp(-relative * self.cumulative[cell]) * np.expm1(-step) * (length / step)
        return total


class Posterior:
    """What the outputs of a Cox fit share."""

    def __init__(self, idata: xr.DataTree) -> None:
        recipe = fits.recipe(idata, "cox")
        self.idata, self.source, self.clock = idata, recipe["source"], Index(*recipe["clock"])
        self.encoding = frames.Encoding(**self.source["encoding"])
        self.strata_columns = [frames.key(name) for name in self.source["strata"]]
        self.constants = idata["constant_data"].to_dataset()
        self.edges, self.centre = self.constants["edges"].values, self.constants["centre"].values
        self.strata = list(idata["posterior"].dataset["stratum"].values) if self.source["strata"] else []
        count = idata["posterior"].sizes["chain"] * idata["posterior"].sizes["draw"]
        self.theta = fits.draws(idata, "theta") if len(self.centre) else np.zeros((count, 0))
        # A study's fit holds no data, and one under `pm.do` may have no draws of θ.
        labelled = self.constants if "covariate" in self.constants.coords else idata["posterior"].dataset
        self.covariates = list(labelled["covariate"].values) if len(self.centre) else []
        self.baseline = cache(self._baseline)

    def log_hazard(self, stratum: int, times: np.ndarray, *, instants: bool = False) -> np.ndarray:
        """The log baseline hazard, as (time, draw). It is smooth but for jumps, and level past the outer midpoints.

        A jump that takes an instant has no hazard to show, and is left out unless `instants` is set.
        """
        middles = grid.cell_index(self.clock, self.edges)
        path = fits.paths(self.idata, interval_design, stratum if self.strata else None)
        logs = path(np.clip(self.clock(times), middles[0], middles[-1])) - float(self.constants["log_span"])
        if "jump_cells" in self.constants:
            rates, cells = fits.draws(self.idata, "jump_rate"), cell_of(self.edges, times)
            rates = rates[:, stratum] if self.strata else rates
            for cell, rate in zip(self.constants["jump_cells"].values.astype(int), rates.T, strict=True):
                if instants or self.edges[cell] < self.edges[cell + 1] * (1 - 2 * INSTANT):
                    logs[cells == cell] = rate
        return logs

    def _baseline(self, stratum: int) -> Baseline:
        rate = np.exp(self.log_hazard(stratum, (self.edges[1:] + self.edges[:-1]) / 2, instants=True))
        steps = np.pad(rate * np.diff(self.edges)[:, None], [(1, 0), (0, 0)])
        return Baseline(self.edges, rate, steps.cumsum(axis=0))

    def data(self) -> xr.Dataset:
        """The data that were fitted."""
        rows = {name: self.constants[name].values for name in ROW_VARIABLES[1:]}
        coords: dict[str, Any] = {
            "row": self.constants["row"].values,
            "covariate": self.constants["covariate"].values,
        }
        coords |= {"stratum": self.strata} if self.strata else {}
        return assemble(
            rows | {"time": self.idata["observed_data"].dataset["time"].values}, coords, self.source
        )

    def rows(self, frame: Any) -> Rows:
        """New rows, encoded as the fitted ones were. With no frame, the average row of each stratum."""
        if frame is None:
            weight = self.constants["weight"].values / self.constants["weight"].values.sum()
            names = np.array(self.strata or ["average"])
            average = np.tile(weight @ self.constants["covariates"].values - self.centre, (len(names), 1))
            return Rows(
                names,
                average,
                np.full(len(names), weight @ self.constants["offset"].values),
                np.arange(len(names)),
            )
        frame = frames.table(frame)
        if not len(frame):
            raise ValueError("There are no rows to predict for.")
        offset, stratum = np.zeros(len(frame)), np.zeros(len(frame), dtype=int)
        if (name := frames.key(self.source["offset"])) is not None:
            offset = checks.columns({str(name): frames.column(frame, name)})[str(name)]
        if self.strata:
            groups = {str(name): labels.of(frames.column(frame, name)) for name in self.strata_columns}
            checks.complete_rows(
                {name: frames.gaps(group) for name, group in groups.items()}, frame.index, None
            )
            stratum = labels.recode(strata_of(groups), list(map(str, self.strata)), "the strata").codes
        covariates = self.encoding.transform(frame, self.covariates) - self.centre
        index = frame.index.map(str) if isinstance(frame.index, pd.MultiIndex) else frame.index
        return Rows(index.to_numpy(), covariates, offset, stratum)

    def predictor(self, rows: Rows, index: Any) -> np.ndarray:
        """Draws of θ′z + offset for the chosen rows. The draw is the last axis."""
        return rows.covariates[index] @ self.theta.T + np.asarray(rows.offset[index])[..., None]

    def batches(self, times: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """A bounded number of times at once, each batch followed by the edges, which set the simultaneous band."""
        step = max(_VALUES_AT_ONCE // len(self.theta), len(self.edges))
        for start in range(0, len(times), step):
            some = slice(start, start + step)
            yield some, np.append(times[some], self.edges[1:])

    def split(self, n_points: int) -> list[np.ndarray]:
        """The positions in a batch of its times, and of its edges."""
        return np.split(np.arange(n_points), [n_points - len(self.edges) + 1])

    def times(self, times: Any) -> np.ndarray:
        """Times within the follow-up. By default, 101 that span it."""
        if times is None:
            return np.linspace(self.edges[0], self.edges[-1], 101)
        return checks.points(times, "time", (0.0, self.edges[-1]))
