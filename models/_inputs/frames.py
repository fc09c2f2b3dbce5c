"""From a user's data frame to checked columns and a matrix of covariates, at fitting and at prediction."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from bvmzoo.models import checks
from bvmzoo.models._inputs import arrays, labels, wild
from bvmzoo.models._inputs.formulas import Formula, Matrix

type Parsed = np.ndarray | pd.Categorical

_UNITS = "bvmzoo_units"


def table(frame: Any) -> pd.DataFrame:
    """A pandas or Polars frame, an astropy table, a mapping of columns, or one row, as a pandas frame."""
    if isinstance(frame, pd.Series):
        frame = frame.to_dict()
    if not (isinstance(frame, Mapping) or hasattr(frame, "columns")):
        raise ValueError(f"Expected a data frame, not {type(frame).__name__}.")
    # pandas drops units, so they are noted for `column`, which knows whether they matter.
    given = frame if isinstance(frame, Mapping) else frame.columns
    units = {name: arrays.unit(given[name]) for name in given} if isinstance(given, Mapping) else {}
    if isinstance(frame, Mapping):
        frame = {name: np.nan if units[name] else arrays.unmasked(value) for name, value in frame.items()}
        lengths = {name: len(value) for name, value in frame.items() if np.ndim(value)}
        if len(set(lengths.values())) > 1:
            raise ValueError(f"The columns have different lengths: {lengths}.")
        frame = pd.DataFrame(frame, index=None if lengths else [0])
    checks.at_most(len(frame), checks.MAX_ROWS, "rows")
    if not isinstance(frame, pd.DataFrame):
        frame = frame.to_pandas()
    if any(units.values()):
        frame.attrs[_UNITS] = units
    return frame


def key(name: Hashable | list) -> Hashable:
    """A column's name as pandas takes it. JSON makes a list of the tuple that names a MultiIndex column."""
    return tuple(name) if isinstance(name, list) else name


def names(given: object, frame: pd.DataFrame) -> list[Any]:
    """One column's name, several, or none, as a list."""
    is_one = isinstance(given, tuple) and given in list(frame.columns)
    if is_one or isinstance(given, str) or not isinstance(given, Iterable | None):
        given = [given]
    return [
        name.item() if isinstance(name, np.generic) else name for name in ([] if given is None else given)
    ]


def column(frame: pd.DataFrame, name: Hashable) -> pd.Series:
    """The one column of that name."""
    if not isinstance(name, Hashable) or name not in frame.columns:
        raise ValueError(f"There is no column {name!r}. {checks.nearest(name, frame.columns)}")
    arrays.refuse_unit(frame.attrs.get(_UNITS, {}).get(name, ""), name)
    # pandas sorts a MultiIndex to look a name up, and warns if it has to.
    if isinstance(frame.columns, pd.MultiIndex) and list(frame.columns).count(name) == 1:
        return frame.iloc[:, list(frame.columns).index(name)]
    if isinstance(frame[name], pd.DataFrame):
        raise ValueError(f"Several columns are named {name!r}. Rename or drop all but one.")
    return frame[name]


def row_labels(frame: pd.DataFrame) -> np.ndarray:
    """A frame's index, as a coordinate can hold it."""
    return (frame.index.map(str) if isinstance(frame.index, pd.MultiIndex) else frame.index).to_numpy()


def gaps(values: np.ndarray | pd.Categorical) -> np.ndarray:
    """Where a parsed column is missing or infinite."""
    return values.codes < 0 if isinstance(values, pd.Categorical) else ~np.isfinite(values)


@dataclass(frozen=True)
class Encoding:
    """How columns become covariates. Its fields are plain JSON, so a saved fit can encode new rows.

    Attributes:
        columns: The names of the columns that it reads.
        formula: The formula, if the columns do not enter as they are.
        levels: The labels of each categorical column, in order.
        state: What the formula learned from the fitted rows.
        strata: The columns whose every value has a baseline of its own.
    """

    columns: list[Any]
    formula: str | None = None
    levels: dict[str, list[labels.Level]] = field(default_factory=dict)
    state: object = None
    strata: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, covariates: list[Any], formula: str | None, strata: Sequence[Hashable] = ()) -> Self:
        """The encoding that the user asked for, before it has seen data."""
        if formula is not None:
            if covariates:
                raise ValueError("Pass covariates= or formula=, not both.")
            return cls(Formula(formula).columns(), formula, strata=list(map(str, strata)))
        checks.at_most(len(covariates), checks.MAX_COVARIATES, "covariates")
        if repeated := {name for name in covariates if covariates.count(name) > 1}:
            raise ValueError(f"covariates= lists {checks.listed(map(repr, repeated))} more than once.")
        return cls(covariates)

    def parse(self, frame: pd.DataFrame) -> dict[str, Parsed]:
        """Each used column of the frame to fit, as floats or as labels."""
        declared = Formula(self.formula).declared_labels() if self.formula else set()
        parsed: dict[str, Parsed] = {}
        for name in self.columns:
            values = column(frame, name)
            if isinstance(values.dtype, pd.CategoricalDtype) or name in declared:
                parsed[str(name)] = labels.of(values)
            elif checks.is_text(values):
                checks.refuse_numeric_text(values, str(name))
                parsed[str(name)] = labels.of(values)
            else:
                parsed[str(name)] = checks.numbers(values, str(name))
        return parsed

    def fit(
        self, parsed: Mapping[str, Parsed], index: pd.Index, keep: np.ndarray
    ) -> tuple[Self, np.ndarray, list[str]]:
        """Learn the encoding from the kept rows. Returns it with the covariate matrix and its labels."""
        kept = {name: values[keep] for name, values in parsed.items()}
        levels = {}
        for name, values in kept.items():
            if not isinstance(values, pd.Categorical):
                wild.warn_of_codes(values, name)
                continue
            kept[name] = values = values.remove_unused_categories()
            levels[name] = list(values.categories)
            labels.refuse_identifier(values, name)
            checks.at_most(len(levels[name]), checks.MAX_COVARIATES, f"categories of column {name!r}")
            if len(levels[name]) < 2:
                raise ValueError(
                    f"Column {name!r} is constant, so it has no effect to estimate. Leave it out."
                )
            labels.warn_of_strays(values.value_counts().to_dict(), name)
        matrix = self._matrix(kept, index[keep])
        if repeated := [label for label, count in Counter(matrix.labels).items() if count > 1]:
            raise ValueError(f"Two covariates would both be called {repeated[0]!r}. Rename a column.")
        return replace(self, levels=levels, state=matrix.learned), matrix.values, matrix.labels

    def transform(self, frame: pd.DataFrame, covariates: Sequence[str]) -> np.ndarray:
        """The named covariates of new rows, encoded as the fitted rows were."""
        parsed: dict[str, Parsed] = {}
        for name in map(key, self.columns):
            values = column(frame, name)
            if known := self.levels.get(str(name)):
                parsed[str(name)] = labels.recode(labels.of(values), known, f"column {name!r}")
            else:
                parsed[str(name)] = checks.numbers(values, str(name))
        checks.complete_rows({name: gaps(values) for name, values in parsed.items()}, frame.index, None)
        matrix = self._matrix(parsed, frame.index)
        return matrix.values[:, [matrix.labels.index(name) for name in covariates]]

    def _matrix(self, parsed: Mapping[str, Parsed], index: pd.Index) -> Matrix:
        if self.formula is None or not parsed:
            return _as_they_are(parsed, len(index))
        columns = {name: pd.Series(values) for name, values in parsed.items()}
        matrix = Formula(self.formula).matrix(columns, self.state, self.strata)
        for name, values in zip(matrix.labels, matrix.values.T, strict=True):
            remedy = "Change the term, as log(x) to log(1 + x), or leave those rows out."
            checks.refuse_rows(
                ~np.isfinite(values), index, f"The formula's term {name!r} is not finite", remedy
            )
        return matrix


def _as_they_are(parsed: Mapping[str, Parsed], n_rows: int) -> Matrix:
    """Numeric columns unchanged, and an indicator for each label of the others but the first."""
    widths = [len(x.categories) - 1 if isinstance(x, pd.Categorical) else 1 for x in parsed.values()]
    checks.covariates_fit(sum(widths), rows=n_rows)
    covariates, names = [], []
    for name, values in parsed.items():
        if isinstance(values, pd.Categorical):
            covariates += [values.codes == code for code in range(1, len(values.categories))]
            names += [f"{name}[T.{level}]" for level in values.categories[1:]]
        else:
            covariates.append(values)
            names.append(name)
    return Matrix(np.array(covariates, dtype=float).reshape(len(names), n_rows).T, names, None)


def refuse_collinear(matrix: np.ndarray, names: Sequence[str], groups: np.ndarray | None = None) -> None:
    """Refuse covariates that are constant, or combinations of others, within the groups."""
    if not names:
        return
    if len(names) >= len(matrix):
        raise ValueError(f"{len(matrix)} rows are too few for {len(names)} covariates.")
    size = np.abs(matrix).max(axis=0)
    if groups is None:
        centred, scope = matrix - matrix.mean(axis=0), ""
    else:
        centred, scope = (
            matrix - pd.DataFrame(matrix).groupby(groups).transform("mean").to_numpy(),
            " within strata",
        )
    spread = np.abs(centred).max(axis=0)
    if (flat := spread <= 1e-13 * size).any():
        shown = checks.listed(map(repr, np.array(names, dtype=object)[flat]))
        raise ValueError(
            f"Covariate {shown} is constant{scope}, so it has no effect to estimate. Leave it out."
        )
    centred /= spread
    gram = centred.T @ centred
    values, vectors = np.linalg.eigh(gram / np.sqrt(np.outer(np.diag(gram), np.diag(gram))))
    involved = np.abs(vectors[:, values < 1e-11]).sum(axis=1) > 1e-4
    if involved.any():
        shown = checks.listed(map(repr, np.array(names, dtype=object)[involved]), 12)
        raise ValueError(
            f"Covariates {shown} are collinear{scope}: one is a combination of others. Leave one out."
        )
