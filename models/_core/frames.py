"""From a user's data frame to checked columns and a matrix of covariates, at fitting and at prediction."""

import unicodedata
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from bvmzoo.models._core import checks, formulas

MAX_COVARIATES = 1_000
MAX_CELLS = 400_000_000


def table(frame: Any) -> pd.DataFrame:
    """A pandas or Polars frame, a mapping of columns, or one row, as a pandas frame."""
    if isinstance(frame, pd.Series):
        frame = frame.to_dict()
    if isinstance(frame, Mapping):
        lengths = {name: len(value) for name, value in frame.items() if np.ndim(value)}
        if len(set(lengths.values())) > 1:
            raise ValueError(f"The columns have different lengths: {lengths}.")
        frame = pd.DataFrame(frame, index=None if lengths else [0])
    if not hasattr(frame, "columns"):
        raise ValueError(f"Expected a data frame, not {type(frame).__name__}.")
    checks.at_most(len(frame), checks.MAX_ROWS, "rows")
    return frame if isinstance(frame, pd.DataFrame) else frame.to_pandas()


def column(frame: pd.DataFrame, name: Hashable) -> pd.Series:
    """The one column of that name."""
    if not isinstance(name, Hashable) or name not in frame.columns:
        raise ValueError(f"There is no column {name!r}. {checks.nearest(name, frame.columns)}")
    if isinstance(frame[name], pd.DataFrame):
        raise ValueError(f"Several columns are named {name!r}. Rename or drop all but one.")
    return frame[name]


def labels(values: pd.Series) -> pd.Categorical:
    """A column as text labels in a fixed order. Blank cells are missing, and 1.0 is the same label as 1."""
    coded = pd.Categorical(values).remove_unused_categories()
    text = [f"{level:.15g}" if isinstance(level, float) else str(level) for level in coded.categories]
    levels = list(dict.fromkeys(level for level in text if level.strip()))
    twins = pd.Index([_plain(level) for level in levels]).duplicated(keep=False)
    if twins.any():
        shown = checks.listed(repr(level) for level, twin in zip(levels, twins, strict=True) if twin)
        raise ValueError(
            f"Column {values.name!r} has labels that differ only by spaces, case or encoding: {shown}. Make them equal."
        )
    codes = np.append(pd.Index(levels, dtype=object).get_indexer(text), -1)[coded.codes]
    return pd.Categorical.from_codes(codes, pd.Index(levels, dtype=object))


def _plain(label: str) -> str:
    """A label without what typing varies. Case counts in labels as short as the genotypes Aa and aa."""
    text = " ".join(unicodedata.normalize("NFKC", label).split())
    return text.casefold() if len(text) > 2 else text


def recode(values: pd.Categorical, levels: Sequence[str], what: str) -> pd.Categorical:
    """Labels in the training order. One that the fit has not seen is refused."""
    unseen = [level for level in values.categories if level not in levels]
    if unseen:
        raise ValueError(
            f"The fit has not seen {checks.listed(map(repr, unseen))} in {what}. "
            f"It knows {checks.listed(map(repr, levels), 12)}."
        )
    return values.set_categories(list(levels))


def gaps(values: np.ndarray | pd.Categorical) -> np.ndarray:
    """Where a parsed column is missing or infinite."""
    return values.codes < 0 if isinstance(values, pd.Categorical) else ~np.isfinite(values)


@dataclass(frozen=True)
class Encoding:
    """How columns become covariates. Its fields are plain JSON, so a saved fit can encode new rows."""

    columns: list[Any]
    formula: str | None = None
    levels: dict[str, list[str]] = field(default_factory=dict)
    state: Any = None

    @classmethod
    def of(cls, covariates: Any, formula: str | None) -> Self:
        """The encoding that the user asked for, before it has seen data."""
        if formula is not None:
            if covariates is not None:
                raise ValueError("Pass covariates= or formula=, not both.")
            return cls(formulas.columns(formula), formula)
        names = [] if covariates is None else [covariates] if isinstance(covariates, str) else covariates
        names = [name.item() if isinstance(name, np.generic) else name for name in names]
        checks.at_most(len(names), MAX_COVARIATES, "covariates")
        if repeated := {name for name in names if names.count(name) > 1}:
            raise ValueError(f"covariates= lists {checks.listed(map(repr, repeated))} more than once.")
        return cls(names)

    def parse(self, frame: pd.DataFrame, *, fitted: bool = False) -> dict[str, Any]:
        """Each used column as floats or as labels."""
        parsed: dict[str, Any] = {}
        for name in self.columns:
            values, key = column(frame, name), str(name)
            if fitted:
                known = self.levels.get(key)
                parsed[key] = (
                    recode(labels(values), known, f"column {key!r}") if known else checks.numbers(values, key)
                )
            elif isinstance(values.dtype, pd.CategoricalDtype) or formulas.is_factor(self.formula, key):
                parsed[key] = labels(values)
            elif checks.is_text(values):
                checks.refuse_numeric_text(values, key)
                parsed[key] = labels(values)
            else:
                parsed[key] = checks.numbers(values, key)
        return parsed

    def fit(
        self, parsed: Mapping[str, Any], index: pd.Index, keep: np.ndarray
    ) -> tuple[Self, np.ndarray, list[str]]:
        """Learn the encoding from the kept rows. Returns it with the covariate matrix and its labels."""
        kept = {name: values[keep] for name, values in parsed.items()}
        levels = {}
        for name, values in kept.items():
            if isinstance(values, pd.Categorical):
                kept[name] = values.remove_unused_categories()
                levels[name] = list(kept[name].categories)
                checks.at_most(len(levels[name]), MAX_COVARIATES, f"categories of column {name!r}")
                if len(levels[name]) < 2:
                    raise ValueError(
                        f"Column {name!r} is constant, so it has no effect to estimate. Leave it out."
                    )
        width = len(kept) + sum(len(known) - 2 for known in levels.values())
        checks.at_most(width * int(keep.sum()), MAX_CELLS, "cells (rows × covariates)")
        matrix, names, state = self._matrix(kept, index[keep])
        checks.at_most(len(names), MAX_COVARIATES, "covariates")
        return replace(self, levels=levels, state=state), matrix, names

    def transform(self, frame: pd.DataFrame) -> np.ndarray:
        """The covariates of new rows, encoded as the training rows were."""
        parsed = self.parse(frame, fitted=True)
        checks.complete_rows({name: gaps(values) for name, values in parsed.items()}, frame.index, None)
        return self._matrix(parsed, frame.index)[0]

    def _matrix(self, parsed: Mapping[str, Any], index: pd.Index) -> tuple[np.ndarray, list[str], Any]:
        if self.formula is not None and parsed:
            return formulas.evaluate(self.formula, pd.DataFrame(parsed), index, self.state)
        terms: dict[str, np.ndarray] = {}
        for name, values in parsed.items():
            if isinstance(values, pd.Categorical):
                others = list(enumerate(values.categories))[1:]
                terms |= {f"{name}[T.{level}]": values.codes == code for code, level in others}
            else:
                terms[name] = values
        return (
            np.array(list(terms.values()), dtype=float).reshape(len(terms), len(index)).T,
            list(terms),
            None,
        )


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
