"""Terms that are constant over rows: a level for all, and an effect for each group."""

from dataclasses import KW_ONLY, dataclass, field

import numpy as np
import pandas as pd
import xarray as xr

from bvmzoo.models._graph.trees import Stored
from bvmzoo.models._inputs import frames, labels
from bvmzoo.models._results.fit import Fit
from bvmzoo.models._terms.designs import Constant, Indicators
from bvmzoo.models._terms.term import Block, Normal

_SIMULATED_SD = 0.5


@dataclass(frozen=True, eq=False)
class Level:
    """A constant, with a normal prior. By default it is the variable `level`.

    Attributes:
        loc: The prior mean, as a distance from the predictor's centre in units of its spread.
        sd: The prior sd, in the same units.
        name: The variable's name.
        by: A dim and its labels, if each of a family's groups has a constant of its own.
        along: Another, if a family takes several such constants.
    """

    _: KW_ONLY
    loc: np.ndarray | float = 0.0
    sd: float = 10.0
    name: str = "level"
    by: dict[str, np.ndarray] = field(default_factory=dict)
    along: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def columns(self) -> list[str]:
        return []

    def encode(self, frame: pd.DataFrame, fit: Fit | None) -> xr.Dataset:
        return xr.Dataset()

    def block(self, data: xr.Dataset, predictor: Normal) -> Block:
        return Block(
            name=self.name,
            coords=self.by | self.along,
            loc=predictor.loc + self.loc * predictor.sd,
            sd=float(self.sd * predictor.sd),
            grouped=bool(self.by),
            design=Constant(),
        )

    def evaluate(self, fit: Fit, rows: xr.Dataset) -> np.ndarray:
        return fit.draws(self.name)[None]

    def simulate(
        self, n: int, beta: float, rng: np.random.Generator
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        return {}, np.zeros(n)


@dataclass(frozen=True)
class Grouping:
    """A column of labels, encoded as the variable `{dim}_index`, whose values are positions along `dim`."""

    column: str
    dim: str

    def encode(self, frame: pd.DataFrame, fit: Fit | None) -> xr.Dataset:
        groups = labels.of(frames.column(frame, self.column))
        if fit is not None:
            groups = labels.recode(groups, fit.labels(self.dim).tolist(), f"column {self.column!r}")
        elif len(groups.categories) < 2:
            raise ValueError(f"Column {self.column!r} has only one group, so there is nothing to compare.")
        else:
            labels.warn_of_strays(groups.value_counts().to_dict(), self.column)
        codes = {f"{self.dim}_index": ("row", groups.codes.astype(np.int64))}
        return xr.Dataset(codes, {self.dim: np.array(groups.categories.tolist())})

    def codes(self, data: xr.Dataset) -> np.ndarray:
        return data[f"{self.dim}_index"].values

    def design(self, data: xr.Dataset) -> Indicators:
        return Indicators(
            Stored(f"{self.dim}_index", self.codes(data), ("row",)), np.array(data.sizes[self.dim])
        )


@dataclass(frozen=True)
class GroupEffect:
    """An effect for each label of a column, drawn from N(0, sd²) with an unknown sd.

    By default the variables are `group_effect`, along `group`, and `group_sd`.

    Attributes:
        column: The column of labels.
        name: Takes the place of "group" in those names.
        sd_prior: The mean and sd of log sd's normal prior, in units of the predictor's spread.
    """

    column: str
    _: KW_ONLY
    name: str = "group"
    sd_prior: tuple[float, float] = (-1.0, 1.0)

    @property
    def _grouping(self) -> Grouping:
        return Grouping(self.column, self.name)

    @property
    def columns(self) -> list[str]:
        return [self.column]

    def encode(self, frame: pd.DataFrame, fit: Fit | None) -> xr.Dataset:
        return self._grouping.encode(frame, fit)

    def block(self, data: xr.Dataset, predictor: Normal) -> Block:
        loc, sd = map(float, self.sd_prior)
        return Block(
            name=f"{self.name}_effect",
            coords={self.name: data[self.name].values},
            scale=Normal(loc + np.log(predictor.sd), sd),
            scale_name=f"{self.name}_sd",
            grouped=True,
            design=self._grouping.design(data),
        )

    def evaluate(self, fit: Fit, rows: xr.Dataset) -> np.ndarray:
        return fit.draws(f"{self.name}_effect").T[self._grouping.codes(rows)]

    def simulate(
        self, n: int, beta: float, rng: np.random.Generator
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """About √n groups, whose effects have an sd of 0.5."""
        effects = rng.normal(0, _SIMULATED_SD, max(round(n**0.5), 2))
        codes = rng.integers(len(effects), size=n)
        return {self.column: codes}, effects[codes]
