"""A smooth function of one numeric column."""

import re
from dataclasses import KW_ONLY, dataclass

import numpy as np
import pandas as pd
import xarray as xr

from bvmzoo.models import checks
from bvmzoo.models._graph.trees import Stored, plain
from bvmzoo.models._inputs import frames, wild
from bvmzoo.models._results.fit import Fit
from bvmzoo.models._terms import index, splines
from bvmzoo.models._terms.designs import Gather, Indicators, Interpolation
from bvmzoo.models._terms.function import Function, Ladder, Processes
from bvmzoo.models._terms.levels import Grouping
from bvmzoo.models._terms.term import Block, Normal
from bvmzoo.models._truths.functions import Holder
from bvmzoo.priors import Prior, RLProcess

DEFAULT_PRIOR = RLProcess(1, scale="learn")
MAX_BY_GROUPS = 20
_SIZES = (16, 32, 64, 128, 256)
_MOST_KNOTS = 512


@dataclass(frozen=True)
class Smooth:
    """f(x), with a Gaussian process prior. It is linear between at most 512 knots.

    For a column "age" the variables are `s_age_coef`, along `s_age_term`, and `s_age_scale` if that is learned.

    Attributes:
        column: The numeric column x.
        prior: A `Process` or a `Mixture`. By default it is `RLProcess(1, scale="learn")`.
        by: A column of labels, if each of those groups has a function of its own, with its own constant.
            They share the scale.
        prefix: Takes the place of "s_age_" in those names.
    """

    column: str
    prior: Prior | None = None
    _: KW_ONLY
    by: str | None = None
    prefix: str | None = None

    def named(self, role: str) -> str:
        """The name of one of the term's variables, such as "coef" or "x"."""
        prefix = re.sub(r"\W", "_", f"s_{self.column}_") if self.prefix is None else self.prefix
        return prefix + role

    @property
    def grouping(self) -> Grouping | None:
        return None if self.by is None else Grouping(self.by, self.named("by"))

    @property
    def columns(self) -> list[str]:
        return [self.column] if self.by is None else [self.column, self.by]

    def encode(self, frame: pd.DataFrame, fit: Fit | None) -> xr.Dataset:
        x = checks.numbers(frames.column(frame, self.column), str(self.column))
        if fit is not None:
            knots = fit.constant(self.named("knots"))
            checks.points(x, str(self.column), within=(knots[0], knots[-1]))
        elif len(np.unique(x)) < 3:
            raise ValueError(f"Column {self.column!r} has under 3 distinct values. Make it a linear term.")
        else:
            wild.warn_of_codes(x, str(self.column))
        encoded = xr.Dataset() if self.grouping is None else self.grouping.encode(frame, fit)
        checks.at_most(encoded.sizes.get(self.named("by"), 1), MAX_BY_GROUPS, f"groups in column {self.by!r}")
        if fit is None and self.grouping is not None:
            distinct = pd.Series(x).groupby(self.grouping.codes(encoded)).nunique()
            for label in encoded[self.grouping.dim].values[distinct < 3].tolist():
                raise ValueError(
                    f"Group {label!r} has under 3 distinct values of {self.column!r}. Merge it with another."
                )
        return encoded.assign({self.named("x"): ("row", x)})

    def _groups(self, data: xr.Dataset) -> Indicators | None:
        return None if self.grouping is None else self.grouping.design(data)

    def function(self, data: xr.Dataset) -> Function:
        """The function on these data, with its index and its knots."""
        x = data[self.named("x")].values
        processes = Processes.of(self.prior, default=DEFAULT_PRIOR, n=len(x))
        ends = data.attrs.get("support", (x.min(), x.max()))
        spacing = index.following(x, *ends)
        knots = np.unique(x)
        if len(knots) > _MOST_KNOTS:
            knots = np.unique(spacing.spaced(_MOST_KNOTS - 1))
        chosen = spacing if processes.follows_data else index.plain(*ends)
        return Function(
            processes=processes,
            ladder=Ladder(_SIZES, resolution=4 * len(knots)),
            index=chosen,
            points=chosen(knots),
            design=Interpolation(
                x=Stored(self.named("x"), x, ("row",)),
                knots=Stored(self.named("knots"), knots),
                groups=self._groups(data),
            ),
            by={} if self.by is None else {self.named("by"): data[self.named("by")].values},
            prefix=self.named(""),
        )

    def block(self, data: xr.Dataset, predictor: Normal) -> Block:
        return self.function(data).block(data, predictor)

    def undersmoothed(self, data: xr.Dataset) -> Gather:
        """The splines that stand for f where no prior may be used."""
        x = data[self.named("x")].values
        groups = plain(self._groups(data))
        n = len(x) // data.sizes.get(self.named("by"), 1)
        return splines.at(x, splines.breaks(x, n=n, n_covariates=data.sizes.get("covariate", 0))).within(
            groups
        )

    def evaluate(self, fit: Fit, rows: xr.Dataset) -> np.ndarray:
        x = rows[self.named("x")].values
        if self.grouping is None:
            return fit.function(self.named("coef"))(x)
        codes = self.grouping.codes(rows)
        draws = np.empty((len(x), fit.n_draws))
        for code in np.unique(codes):
            draws[codes == code] = fit.function(self.named("coef"), group=code)(x[codes == code])
        return draws

    def simulate(
        self, n: int, beta: float, rng: np.random.Generator
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """x is uniform on [0, 1], and f has Hölder regularity β. With `by`, two groups have f and −f."""
        x = rng.random(n)
        if self.by is None:
            return {self.column: x}, Holder(beta)(x)
        signs = rng.choice([-1, 1], n)
        return {self.column: x, self.by: signs}, signs * Holder(beta)(x)
