"""Checks on users' columns and arguments. Each error names the column, the first rows and the remedy."""

import functools
import inspect
import warnings
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from difflib import get_close_matches
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api import types

from bvmzoo.models._inputs import arrays

MAX_ROWS = 20_000_000
MAX_COVARIATES = 1_000
MAX_CELLS = 400_000_000
Missing = Literal["raise", "drop"]

_LOOKS_NUMERIC = r"\s*[<>≤≥=~$€£(]*\s*[-+−]?[\d.,'\s\u00a0\u202f]*\d[.,]?([eE][-+]?\d+)?\s*[%$€£)]?\s*"
_NUMBERS = {"floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty"}


class KeywordError(ValueError, TypeError):
    """A keyword that the function does not take."""


def nearest(name: object, known: Iterable[object]) -> str:
    """A sentence that lists the known names closest to a misspelt one."""
    names = {str(item).casefold(): repr(item) for item in known}
    close = get_close_matches(str(name).casefold(), names, n=3, cutoff=0.5)
    if close:
        return f"Did you mean {' or '.join(names[item] for item in close)}?"
    return f"The names are {listed(names.values(), 12)}."


def listed(items: Iterable[object], most: int = 5) -> str:
    """The first few items, and how many more there are."""
    items = list(items)
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + more


def checks_keywords[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Make a function answer a misspelt keyword with the nearest names."""
    known = inspect.signature(function).parameters

    @functools.wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> R:
        for name in kwargs.keys() - known.keys():
            raise KeywordError(f"{function.__name__}() has no keyword {name!r}. {nearest(name, known)}")
        return function(*args, **kwargs)

    return checked


def refuse_rows(bad: np.ndarray, index: pd.Index | np.ndarray, problem: str, remedy: str) -> None:
    """Raise if any row is marked as bad."""
    if bad.any():
        raise ValueError(f"{problem} in rows {listed(index[bad])}. {remedy}")


def at_most(count: int, limit: int, what: str) -> None:
    """Refuse a size past its limit."""
    if count > limit:
        raise ValueError(f"{count:,} {what} are too many: the limit is {limit:,}.")


def covariates_fit(covariates: int, *, rows: int) -> None:
    """Refuse a matrix of covariates that is past the limits, before it is made."""
    at_most(covariates, MAX_COVARIATES, "covariates")
    at_most(covariates * rows, MAX_CELLS, "cells (rows × covariates)")


def count(value: object, name: str, limit: float = MAX_ROWS) -> int:
    """A whole number from 1 to the limit."""
    if not (isinstance(value, int | float | np.number) and 1 <= value <= limit and value == int(value)):
        raise ValueError(f"{name} must be a whole number from 1 to {limit:,.0f}, not {value!r}.")
    return int(value)


def variables(data: Any, names: Iterable[str], model: str) -> dict[str, np.ndarray]:
    """The arrays of a Dataset that a model's `data` or `simulate` made."""
    if not all(name in getattr(data, "data_vars", ()) for name in names):
        raise ValueError(
            f"Expected the result of {model}.data(...) or {model}.simulate(...), not this {type(data).__name__}."
        )
    return {name: data[name].values for name in names}


def positive(value: object, name: str) -> float:
    """A finite number above zero. A duration is taken in days."""
    arrays.refuse_unit(arrays.unit(value), name)
    if isinstance(value, timedelta | np.timedelta64):
        value = pd.Timedelta(value) / pd.Timedelta(days=1)
    if not (isinstance(value, int | float | np.number) and np.isfinite(value) and value > 0):
        raise ValueError(f"{name} must be a finite number above 0, not {value!r}.")
    return float(value)


def series(values: object, name: str) -> pd.Series:
    """Any one-dimensional container as a pandas Series."""
    arrays.refuse_unit(arrays.unit(values), name)
    values = arrays.unmasked(values)
    if hasattr(values, "to_pandas"):
        values = values.to_pandas()
    if np.ndim(values) > 1:
        raise ValueError(f"{name!r} must be one column of values, but its shape is {np.shape(values)}.")
    return values if isinstance(values, pd.Series) else pd.Series(values)


def label(values: object, default: str) -> str:
    """The user's name for a column, for an axis."""
    name = getattr(values, "name", None)
    return default if name in (None, "") else str(name)


def is_constant(values: np.ndarray) -> bool:
    """Whether the values differ by no more than rounding error."""
    return bool(np.ptp(values) <= 1e-13 * np.abs(values).max())


def is_text(column: pd.Series) -> bool:
    """Whether a column that is not categorical holds text."""
    return types.infer_dtype(column) in {"string", "mixed", "mixed-integer", "bytes"}


def refuse_numeric_text(column: pd.Series, name: str) -> None:
    """Refuse text that is mostly numbers, such as "1,5" or "<0.1"."""
    counts = column.dropna().astype(str).value_counts()
    numeric = np.asarray(counts.index.str.fullmatch(_LOOKS_NUMERIC), dtype=bool)
    if numeric.any() and (numeric.mean() >= 0.5 or counts[numeric].sum() >= counts.sum() / 2):
        unparsed = column.notna() & pd.to_numeric(column.astype(object), errors="coerce").isna()
        shown = column[unparsed] if unparsed.any() else column.dropna()
        raise ValueError(
            f"Column {name!r} is text that looks numeric: {listed(map(repr, shown.iloc[:3]))} in rows "
            f"{listed(shown.index[:3])}. Convert it to numbers with pandas.to_numeric, or to a categorical "
            "with .astype('category') if the values are labels."
        )


def numbers(column: pd.Series, name: str) -> np.ndarray:
    """A column as floats, with NaN where it is missing. Durations become days."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    kind = types.infer_dtype(column)
    if column.dtype.kind == "m" or kind == "timedelta":
        column = pd.to_timedelta(column) / pd.Timedelta(days=1)
    elif column.dtype.kind == "M" or kind in {"date", "datetime", "datetime64", "period"}:
        raise ValueError(f"Column {name!r} holds dates. Subtract a start date from it to make a duration.")
    elif kind not in _NUMBERS and not column.isna().all():
        refuse_numeric_text(column, name)
        raise ValueError(
            f"Column {name!r} must hold numbers, but it holds {listed(map(repr, column.unique()), 3)}. "
            "If these are dates, parse them and subtract a start date to make a duration."
        )
    return column.to_numpy(dtype=float, na_value=np.nan, copy=True)


def complete_rows(gaps: Mapping[str, np.ndarray], index: pd.Index, missing: Missing | None) -> np.ndarray:
    """The rows to keep, given where each column is missing or infinite. None means that no row may be dropped."""
    if missing not in ("raise", "drop", None):
        raise ValueError(f"missing must be 'raise' or 'drop', not {missing!r}.")
    keep = np.ones(len(index), dtype=bool)
    for name, bad in gaps.items():
        if missing != "drop":
            remedy = (
                "Fill them in, or pass missing='drop' to leave those rows out."
                if missing
                else "Fill them in."
            )
            refuse_rows(bad, index, f"Column {name!r} is missing or infinite", remedy)
        keep &= ~bad
    if not keep.any():
        raise ValueError("The data have no rows" + (" without a missing value." if len(keep) else "."))
    if not keep.all():
        where = listed(repr(name) for name, bad in gaps.items() if bad.any())
        warnings.warn(
            f"Dropped {(~keep).sum():,} of {len(keep):,} rows with missing values in {where}.", stacklevel=4
        )
    return keep


def columns(values: Mapping[str, Any], missing: Missing | None = None) -> dict[str, np.ndarray]:
    """Arrays of one length as finite floats. Rows are paired by position."""
    for name, value in values.items():
        arrays.refuse_unit(arrays.unit(value), name)
        at_most(len(value) if np.ndim(value) else 1, MAX_ROWS, "rows")
    raw = {name: series(value, name) for name, value in values.items()}
    if len({len(column) for column in raw.values()}) > 1:
        lengths = listed(f"{name} has {len(column):,}" for name, column in raw.items())
        raise ValueError(f"The arrays have different lengths: {lengths}.")
    floats = {name: numbers(column, name) for name, column in raw.items()}
    index = next(iter(raw.values())).index
    keep = complete_rows({name: ~np.isfinite(column) for name, column in floats.items()}, index, missing)
    return {name: column[keep] for name, column in floats.items()}


def points(values: object, name: str, within: tuple[float, float] | None = None) -> np.ndarray:
    """Points to predict at, as a vector. Those outside the range `within` are refused."""
    array = numbers(series(values, name), name)
    if not (len(array) and np.isfinite(array).all()):
        raise ValueError(f"{name} must hold at least one number, and none that is missing or infinite.")
    if within is not None:
        low, high = within
        outside = np.abs(array - np.clip(array, low, high)) > 1e-7 * (high - low)  # As float32 rounds.
        if outside.any():
            raise ValueError(
                f"{name} = {listed(f'{value:g}' for value in array[outside])} lies outside the range of the "
                f"data, {low:g} to {high:g}. The fit says nothing there."
            )
    return array


def power(value: object) -> float:
    """The power of a tempered likelihood."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) <= 1:
        raise ValueError(f"power must be a number above 0 and at most 1, not {value!r}.")
    return float(value)
