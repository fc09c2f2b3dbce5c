"""A model of the user's own, made from terms and a family."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from numpy.typing import ArrayLike

from bvmzoo.models import checks, planning
from bvmzoo.models._additive import efficiency, prediction
from bvmzoo.models._additive.identification import refuse_functions_of_smooth
from bvmzoo.models._additive.truths import AdditiveTruth, with_responses
from bvmzoo.models._approx.influence import Influence
from bvmzoo.models._families.gaussian import GaussianFamily
from bvmzoo.models._families.predictor import Offset
from bvmzoo.models._families.rows import RowFamily
from bvmzoo.models._graph.plan import Plan
from bvmzoo.models._inputs import frames, labels, wild
from bvmzoo.models._results.fit import Fit
from bvmzoo.models._robust.calibration import Calibration
from bvmzoo.models._robust.rule import calibrates
from bvmzoo.models._robust.units import Units
from bvmzoo.models._terms.designs import Columns
from bvmzoo.models._terms.levels import GroupEffect, Level
from bvmzoo.models._terms.linear import Linear
from bvmzoo.models._terms.smooth import Smooth
from bvmzoo.models._terms.term import Term
from bvmzoo.models._truths import functions
from bvmzoo.models._truths.violations import NO_VIOLATIONS, Violations
from bvmzoo.models.aliases import Frame, Seed, Tensor
from bvmzoo.models.records import Gaussian
from bvmzoo.priors import Prior

MAX_GROUPS = 100_000
# Only the largest group effect is kept sparse.
MAX_OTHER_GROUPS = 1_000


@dataclass(frozen=True, eq=False)
class AdditiveModel:
    """A regression whose linear predictor is a sum of terms.

    It has the functions of every model of the zoo, so `sample`, `compare`, `save` and the studies take it.

    Attributes:
        response: The column of responses.
        terms: At most one `Linear`, whose coefficients are θ, and any others. A `Level` is added if there is none.
        family: `GaussianFamily`, `BinomialFamily`, `PoissonFamily`, or your own subclass of `RowFamily`.
        name: The name that its fits record.
    """

    response: str
    terms: Sequence[Term]
    _: KW_ONLY
    family: type[RowFamily] = GaussianFamily
    name: str = "additive"

    def __post_init__(self) -> None:
        if strays := [term for term in self.terms if not isinstance(term, Term)]:
            raise ValueError(
                f"{strays[0]!r} is no term. Use Linear, Smooth, GroupEffect, Level, or a Term of your own."
            )
        if not (isinstance(self.family, type) and issubclass(self.family, RowFamily)):
            raise ValueError(f"family must be a class such as BinomialFamily, not {self.family!r}.")
        if sum(isinstance(term, Linear) for term in self.terms) > 1:
            raise ValueError("Put all the linear covariates into one Linear term: their coefficients are θ.")
        if any(self.response in term.columns for term in self.terms):
            raise ValueError(f"Column {self.response!r} is the outcome, so it cannot be in a term too.")
        names = Counter(term.named("coef") for term in self.terms if isinstance(term, Smooth))
        names.update(term.name for term in self.terms if isinstance(term, GroupEffect | Level))
        if repeated := [name for name, count in names.items() if count > 1]:
            raise ValueError(
                f"Two terms would both be called {repeated[0]!r}. Give one another name= or prefix=."
            )

    def _ordered(self, data: xr.Dataset | None = None) -> list[Term]:
        """The terms as they are whitened: θ, the functions, the level, and the group effects by size."""
        has_level = any(isinstance(term, Level) for term in self.terms)

        def rank(term: Term) -> tuple[int, int]:
            if isinstance(term, GroupEffect):
                return 3, 0 if data is None else data.sizes[term.name]
            return 0 if isinstance(term, Linear) else 2 if isinstance(term, Level) else 1, 0

        return sorted([*self.terms] if has_level else [*self.terms, Level()], key=rank)

    def _encoded(self, frame: pd.DataFrame, fit: Fit | None) -> xr.Dataset:
        return xr.merge([term.encode(frame, fit) for term in self.terms], join="exact", compat="no_conflicts")

    def _complete(
        self, frame: pd.DataFrame, also: Sequence[str], missing: checks.Missing | None
    ) -> np.ndarray:
        """The rows in which no column that the model reads is missing."""
        names = [*also, *(name for term in self.terms for name in term.columns)]
        gaps = {str(name): _gaps(frames.column(frame, name), str(name)) for name in names}
        return checks.complete_rows(gaps, frame.index, missing)

    @checks.checks_keywords
    def data(self, df: Frame, *, missing: checks.Missing = "raise") -> xr.Dataset:
        """Check a data frame once, and encode its columns.

        Args:
            df: A pandas or Polars frame. It is not changed.
            missing: "raise" refuses a missing or infinite cell in a used column. "drop" leaves its row out.
        """
        frame = frames.table(df)
        keep = self._complete(frame, [self.response], missing)
        frame = frame[keep]
        y = checks.numbers(frames.column(frame, self.response), str(self.response))
        self.family(y).check(str(self.response), frame.index.to_numpy())
        wild.warn_of_codes(y, str(self.response))
        data = self._encoded(frame, None).assign(y=("row", y)).assign_coords(row=np.flatnonzero(keep))
        covariates = data["covariate"].values.tolist() if "covariate" in data.coords else []
        if len(y) < len(covariates) + 5:
            raise ValueError(
                f"{len(y)} rows are too few for {len(covariates)} covariates and the other terms."
            )
        for term in self.terms:
            if covariates and isinstance(term, Smooth):
                x = data[term.named("x")].values
                groups = None if term.grouping is None else term.grouping.codes(data)
                refuse_functions_of_smooth(
                    data["covariates"].values, covariates, x, str(term.column), groups=groups
                )
        effects = [term for term in self._ordered(data) if isinstance(term, GroupEffect)]
        for effect in effects:
            limit = MAX_GROUPS if effect is effects[-1] else MAX_OTHER_GROUPS
            checks.at_most(data.sizes[effect.name], limit, f"groups in column {effect.column!r}")
        return data

    def _family(self, data: xr.Dataset) -> RowFamily:
        return self.family(checks.variables(data, ["y"], "AdditiveModel")["y"])

    @checks.checks_keywords
    def model(
        self,
        data: xr.Dataset,
        prior: Prior | None = None,
        theta_prior: Tensor | None = None,
        *,
        robust: bool | None = None,
        power: float = 1.0,
    ) -> pm.Model:
        """A plain PyMC model.

        Args:
            data: From `data` or `simulate`.
            prior: Replaces that of every smooth.
            theta_prior: Replaces that of the linear term.
            robust: Whether to calibrate the posterior to the robust variance, which allows for unequal variances
                and overdispersion. By default it is, unless a smooth has a fixed scale.
            power: Below 1, the likelihood is raised to this power, which widens θ by about 1/√power.
        """
        return self.plan(data, prior, theta_prior, robust=robust, power=power).build()

    def plan(
        self,
        data: xr.Dataset,
        prior: Prior | None = None,
        theta_prior: Tensor | None = None,
        *,
        robust: bool | None = None,
        power: float = 1.0,
    ) -> Plan:
        """The arrays of `model`."""
        family = self._family(data)
        if theta_prior is not None:
            self._linear("theta_prior")
        terms = self._ordered(data)
        for at, term in enumerate(terms):
            if isinstance(term, Smooth) and prior is not None:
                terms[at] = replace(term, prior=prior)
            if isinstance(term, Linear) and theta_prior is not None:
                terms[at] = replace(term, prior=theta_prior)
        solution = planning.solve(data, terms, family)
        functions = [block.function for block in solution.each[0].blocks if block.function]
        if all(calibrates(robust, processes) for processes in [None, *(own.processes for own in functions)]):
            has_theta = any(isinstance(term, Linear) for term in terms)
            influence = self.influence(data) if has_theta else Influence.of_nothing(len(family.y))
            solution = planning.calibrate(solution, Calibration(influence, Units.of(data)))
        return planning.finish(self.name, data, planning.temper(solution, power))

    def _linear(self, purpose: str) -> Linear:
        for term in self.terms:
            if isinstance(term, Linear):
                return term
        raise ValueError(f"{purpose} needs a θ, and this model has no Linear term.")

    def efficient_gaussian(self, data: xr.Dataset, truth: AdditiveTruth | None = None) -> Gaussian:
        """The Gaussian that θ's posterior should approach. See `influence`."""
        return self.influence(data, truth).gaussian(labels=list(data["covariate"].values))

    def influence(self, data: xr.Dataset, truth: AdditiveTruth | None = None) -> Influence:
        """Each row's pull on the maximum-likelihood θ̂, with undersmoothed splines in place of the smooths.

        Given the truth that simulated the data, the true smooths are taken off first, and the noise is known.
        The sd of a group effect is estimated in both forms.
        """
        self._linear("An efficient Gaussian")
        family = self._family(data)
        if truth is None:
            return efficiency.influence(data, self._ordered(data), family, noise=family.noise, form="plug-in")
        if "true_smooths" not in data:
            raise ValueError("The oracle form needs data that were simulated from this truth.")
        known = Offset(Columns(data["true_smooths"].values[:, None], np.zeros(1)), np.ones(1))
        return efficiency.influence(
            data, self._ordered(data), replace(family, offset=known), noise=None, form="oracle"
        )

    @checks.checks_keywords
    def predict(
        self,
        idata: xr.DataTree,
        rows: Frame | None = None,
        *,
        scale: Literal["response", "link"] = "response",
        ci_prob: float = 0.95,
    ) -> xr.Dataset:
        """The expected response, or the linear predictor, along `row`.

        Args:
            idata: A fit of this model.
            rows: A frame with the columns that the terms read. By default, the fitted rows.
            scale: Which of the two.
            ci_prob: The probability of each row's interval, and of the band that holds all these rows at once.
        """
        if scale not in ("response", "link"):
            raise ValueError(f"scale must be 'response' or 'link', not {scale!r}.")
        fit = Fit(idata, self.name)
        if rows is None:
            encoded = fit.idata["constant_data"].to_dataset()
        else:
            frame = frames.table(rows)
            self._complete(frame, [], None)
            encoded = self._encoded(frame, fit).assign_coords(row=frames.row_labels(frame))
        link = self.family.mean if scale == "response" else np.asarray
        name = str(self.response) if scale == "response" else "linear predictor"
        return prediction.at_rows(fit, self._ordered(), encoded, link=link, name=name, ci_prob=ci_prob)

    @checks.checks_keywords
    def smooth(
        self,
        idata: xr.DataTree,
        column: str,
        x: ArrayLike | None = None,
        *,
        group: object = None,
        ci_prob: float = 0.95,
    ) -> xr.Dataset:
        """One smooth term with bands, less its average over the fitted rows, which the level takes up.

        Args:
            idata: A fit of this model.
            column: The smooth's column.
            x: Points within the range of the data. By default they cover it.
            group: Whose function to give, if the smooth has `by=`.
            ci_prob: The probability of both bands.
        """
        smooths = {term.column: term for term in self.terms if isinstance(term, Smooth)}
        if column not in smooths:
            raise ValueError(f"There is no smooth of {column!r}. {checks.nearest(column, smooths)}")
        return prediction.smooth(Fit(idata, self.name), smooths[column], x, group=group, ci_prob=ci_prob)

    @checks.checks_keywords
    def truth(
        self,
        beta: float = 2.0,
        theta: ArrayLike = 0.5,
        *,
        unequal_variances: float = 0.0,
        heavy_tails: float | None = None,
    ) -> AdditiveTruth:
        """A truth whose smooths have Hölder regularity β. One number as `theta` serves every linear column.

        Normal noise may have a log variance that rises by `unequal_variances` with one sd of the first linear
        column, or be replaced by Student's with `heavy_tails` degrees of freedom.
        """
        violations = Violations(unequal_variances=unequal_variances, heavy_tails=heavy_tails)
        if violations != NO_VIOLATIONS and not issubclass(self.family, GaussianFamily):
            raise ValueError(
                "unequal_variances and heavy_tails describe normal noise, which this family has not."
            )
        vector = functions.coefficients(theta)
        if np.ndim(theta) == 0:
            vector = np.repeat(vector, len(self._linear("A truth").columns))
        return AdditiveTruth(vector, checks.positive(beta, "beta"), violations=violations)

    @checks.checks_keywords
    def simulate(self, truth: AdditiveTruth, n: int, seed: Seed = None) -> xr.Dataset:
        """n independent rows, as `data` returns them. Each term draws its own columns, and any noise is 1."""
        rng = np.random.default_rng(seed)
        n = checks.count(n, "n")
        drawn = [(term, *term.simulate(n, truth.beta, rng)) for term in self._ordered()]
        # θ's columns are drawn first, so that a later term that reads one of them too has the last word.
        frame = pd.DataFrame({name: column for _, columns, _ in drawn for name, column in columns.items()})
        data = self._encoded(frame, None).assign_coords(row=np.arange(n))
        terms = [(term, values) for term, _, values in drawn]
        return with_responses(data, truth, terms=terms, family=self.family, rng=rng)


def _gaps(column: pd.Series, name: str) -> np.ndarray:
    is_labels = isinstance(column.dtype, pd.CategoricalDtype) or checks.is_text(column)
    return frames.gaps(labels.of(column) if is_labels else checks.numbers(column, name))
