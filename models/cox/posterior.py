"""A Cox fit read back from its DataTree: the data, new rows, and draws of each stratum's baseline hazard."""

from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bvmzoo.models._core import checks, fits, frames
from bvmzoo.models._core.index import Index
from bvmzoo.models._core.nuisance import interval_design
from bvmzoo.models.cox import grid
from bvmzoo.models.cox.inputs import ROW_VARIABLES, assemble, strata_of
from bvmzoo.models.cox.layout import cell_of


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
        self.constants = idata["constant_data"].to_dataset()
        self.edges, self.centre = self.constants["edges"].values, self.constants["centre"].values
        self.strata = list(idata["posterior"].dataset["stratum"].values) if self.source["strata"] else []
        count = idata["posterior"].sizes["chain"] * idata["posterior"].sizes["draw"]
        self.theta = fits.draws(idata, "theta") if len(self.centre) else np.zeros((count, 0))
        self.baseline = cache(self._baseline)

    def log_hazard(self, stratum: int, times: np.ndarray) -> np.ndarray:
        """The smooth log baseline hazard, as (time, draw). It is level outside the outer cells' midpoints."""
        middles = grid.cell_index(self.clock, self.edges)
        path = fits.paths(self.idata, interval_design, stratum if self.strata else None)
        return path(np.clip(self.clock(times), middles[0], middles[-1])) - float(self.constants["log_span"])

    def _baseline(self, stratum: int) -> Baseline:
        rate = np.exp(self.log_hazard(stratum, (self.edges[1:] + self.edges[:-1]) / 2))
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
            labels = np.array(self.strata or ["average"])
            average = np.tile(weight @ self.constants["covariates"].values - self.centre, (len(labels), 1))
            return Rows(
                labels,
                average,
                np.full(len(labels), weight @ self.constants["offset"].values),
                np.arange(len(labels)),
            )
        frame = frames.table(frame)
        if not len(frame):
            raise ValueError("There are no rows to predict for.")
        offset, stratum = np.zeros(len(frame)), np.zeros(len(frame), dtype=int)
        if (name := self.source["offset"]) is not None:
            offset = checks.columns({str(name): frames.column(frame, name)})[str(name)]
        if self.strata:
            groups = {str(name): frames.labels(frames.column(frame, name)) for name in self.source["strata"]}
            checks.complete_rows(
                {name: frames.gaps(group) for name, group in groups.items()}, frame.index, None
            )
            stratum = frames.recode(strata_of(groups), list(map(str, self.strata)), "the strata").codes
        covariates = frames.Encoding(**self.source["encoding"]).transform(frame) - self.centre
        labels = frame.index.map(str) if isinstance(frame.index, pd.MultiIndex) else frame.index
        return Rows(labels.to_numpy(), covariates, offset, stratum)

    def predictor(self, rows: Rows, index: Any) -> np.ndarray:
        """Draws of θ′z + offset for the chosen rows. The draw is the last axis."""
        return rows.covariates[index] @ self.theta.T + np.asarray(rows.offset[index])[..., None]

    def times(self, times: Any) -> np.ndarray:
        """Times within the follow-up. By default, 101 that span it."""
        if times is None:
            return np.linspace(self.edges[0], self.edges[-1], 101)
        return checks.points(times, "time", (0.0, self.edges[-1]))
