"""From a data frame to checked survival data."""

import json
from collections.abc import Hashable, Sequence
from dataclasses import asdict, dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr

from bvmzoo.models import checks
from bvmzoo.models._inputs import frames, labels, near_ties
from bvmzoo.models._inputs.sampling import SamplingColumns
from bvmzoo.models.aliases import Array, Frame

MAX_STRATA = 1_000


class SurvivalRows(NamedTuple):
    """The variables of checked survival data. `stratum_index` numbers the strata from 0."""

    time: Array
    event: Array
    covariates: Array
    entry: Array
    weight: Array
    offset: Array
    stratum_index: Array

    @classmethod
    def of(cls, data: xr.Dataset) -> Self:
        return cls(**checks.variables(data, cls._fields, "cox"))

    @classmethod
    def given(cls, time: np.ndarray, **columns: np.ndarray) -> Self:
        """Rows in which the absent columns have their neutral value."""
        neutral = {name: np.full(len(time), float(name == "weight")) for name in cls._fields[1:]}
        return cls(time, **neutral | columns)


@dataclass(frozen=True)
class Source:
    """How the rows came from the user's frame, in plain values.

    Attributes:
        encoding: The fields of the covariates' `Encoding`.
        time: The name of the time axis.
        strata: The columns of the strata.
        offset: The column of the offset, if any.
        frame_rows: The number of rows before any were dropped.
    """

    encoding: dict
    time: str
    strata: list[Hashable]
    offset: Hashable | None
    frame_rows: int

    @classmethod
    def of(cls, data: xr.Dataset) -> Self:
        return cls(**json.loads(data.attrs["source"]))


@dataclass(frozen=True)
class Details:
    """What a fit records for its outputs: where its rows came from, and whether they have sampling weights."""

    source: Source
    sampling_weights: bool


@checks.checks_keywords
def data(
    df: Frame,
    time: Hashable,
    event: Hashable,
    covariates: Sequence[Hashable] | None = None,
    *,
    formula: str | None = None,
    event_value: object = None,
    entry: Hashable | None = None,
    strata: Hashable | Sequence[Hashable] | None = None,
    weights: Hashable | None = None,
    sampling_weights: Hashable | None = None,
    cluster: Hashable | None = None,
    offset: Hashable | None = None,
    missing: checks.Missing = "raise",
) -> xr.Dataset:
    """Check survival data once, and encode the covariates.

    Args:
        df: A pandas or Polars frame. It is not changed.
        time: The column of exit times. Durations are taken in days.
        event: The column that tells an event (1 or true) from censoring (0 or false).
        covariates: Columns to use as they are. Text and categorical ones are compared with their first level.
        formula: In place of `covariates`, a right-hand side such as "hormon + log(nodes) + C(grade)".
        event_value: The value of `event` that marks an event, or a list of them. All others are censored.
        entry: The column of entry times. A row is at risk on (entry, time], so several rows can describe
            one person whose covariates change.
        strata: One or more columns. Each combination of their values gets its own baseline hazard.
        weights: The column of frequency weights. Whole numbers give the fit of the rows written out, as in
            a life table. If any is not whole, they are sampling weights. Rows of weight 0 are left out.
        sampling_weights: In place of `weights`, the column of survey or inverse probability weights.
        cluster: The column that names each row's cluster, such as a person with several events or two eyes.
            Rows of one cluster may be correlated in any way.
        offset: A column to add to the log hazard with coefficient 1.
        missing: "raise" refuses a missing or infinite cell in a used column. "drop" leaves its row out.

    Returns:
        The data along `row`, whose labels are positions in `df`.
    """
    if weights is not None and sampling_weights is not None:
        raise ValueError(
            "Pass weights= or sampling_weights=, not both. Write out the rows that `weights` counts."
        )
    frame = frames.table(df)
    strata = frames.names(strata, frame)
    encoding = frames.Encoding.of(frames.names(covariates, frame), formula, strata)
    if outcome := {time, event} & set(encoding.columns):
        raise ValueError(f"Column {outcome.pop()!r} is the outcome, so it cannot be a covariate too.")
    names = {"time": time, "entry": entry, "weight": weights, "offset": offset}
    names = {role: name for role, name in names.items() if name is not None}
    rows = {role: checks.numbers(frames.column(frame, name), str(name)) for role, name in names.items()}
    rows["event"] = _events(frames.column(frame, event), event_value)
    groups = {str(name): labels.of(frames.column(frame, name)) for name in strata}
    parsed = encoding.parse(frame)
    used = {str(names.get(role, event)): values for role, values in rows.items()} | groups | parsed
    sampling = SamplingColumns.read(frame, cluster=cluster, sampling_weights=sampling_weights)
    used |= sampling.used
    keep = checks.complete_rows({name: frames.gaps(x) for name, x in used.items()}, frame.index, missing)
    clocks = [role for role in ("time", "entry") if role in rows]
    for role, times in zip(clocks, near_ties.merged(*(rows[role][keep] for role in clocks)), strict=True):
        rows[role][keep] = times
    _refuse_impossible({role: values[keep] for role, values in rows.items()}, names, frame.index[keep])
    keep &= (rows.get("weight", np.ones(1)) > 0) & sampling.has_weight
    rows = {role: values[keep] for role, values in rows.items()}
    if not rows["event"].any():
        raise ValueError(f"There are no events: column {event!r} marks every row as censored.")
    if not rows["time"].any():
        raise ValueError(f"Every time in column {time!r} is 0, so there is no follow-up.")
    encoding, matrix, covariate_labels = encoding.fit(parsed, frame.index, keep)
    coords = {"row": np.flatnonzero(keep), "covariate": np.array(covariate_labels, dtype=str)}
    if groups:
        groups = {name: values[keep] for name, values in groups.items()}
        stratum = strata_of(groups)
        checks.at_most(len(stratum.categories), MAX_STRATA, f"strata of {checks.listed(map(repr, groups))}")
        for name, values in groups.items():
            labels.warn_of_strays(values.value_counts().to_dict(), name)
        rows["stratum_index"], coords["stratum"] = stratum.codes, np.array(stratum.categories, dtype=str)
    frames.refuse_collinear(matrix, covariate_labels, rows.get("stratum_index"))
    in_days = frames.column(frame, time).dtype.kind == "m"
    source = Source(
        encoding=asdict(encoding),
        time=f"{time} (days)" if in_days else str(time),
        strata=strata,
        offset=offset,
        frame_rows=len(frame),
    )
    return sampling.added_to(assemble(SurvivalRows.given(covariates=matrix, **rows), coords, source), keep)


def assemble(rows: SurvivalRows, coords: dict[str, np.ndarray], source: Source) -> xr.Dataset:
    """The Dataset that every function of the model reads."""
    variables = {
        name: (("row", "covariate")[: x.ndim], np.asarray(x, dtype=float))
        for name, x in rows._asdict().items()
    }
    attrs = {"source": json.dumps(asdict(source)), "dropped": source.frame_rows - len(rows.time)}
    return xr.Dataset(variables, coords, attrs)


def strata_of(groups: dict[str, pd.Categorical]) -> pd.Categorical:
    """Each row's stratum, labelled as "meno=1, grade=2"."""
    keys = pd.MultiIndex.from_arrays([group.codes for group in groups.values()])
    codes, found = keys.factorize(sort=True)
    pairs = list(groups.items())
    names = [
        ", ".join(f"{name}={x.categories[code]}" for (name, x), code in zip(pairs, key, strict=True))
        for key in found
    ]
    return pd.Categorical.from_codes(codes, names)


def _events(column: pd.Series, event_value: object) -> np.ndarray:
    """1 for an event, 0 for censoring and NaN for a missing cell."""
    codes, uniques = pd.factorize(column, sort=False)
    found = [value.item() if isinstance(value, np.generic) else value for value in uniques]
    present = [value for value in found if str(value).strip() not in ("", "inf", "-inf", "nan")]
    shown = f"Column {column.name!r} holds {checks.listed(sorted(map(repr, present)), 8)}"
    if event_value is None:
        if not all(value in (0, 1) for value in present):
            raise ValueError(f"{shown}, not 0 and 1. Pass event_value= to say which value marks an event.")
        marks: list[object] = [1]
    else:
        marks = (
            list(event_value) if isinstance(event_value, list | tuple | set | np.ndarray) else [event_value]
        )
        if absent := [mark for mark in marks if mark not in present]:
            raise ValueError(f"{shown}, so there are no events of event_value={absent[0]!r}.")
        plain = {str(mark).strip().casefold() for mark in marks}
        if twins := [x for x in present if x not in marks and str(x).strip().casefold() in plain]:
            raise ValueError(f"{shown}. Clean {twins[0]!r}, or list it in event_value= too.")
        labels.warn_of_strays(dict(zip(found, np.bincount(codes[codes >= 0]), strict=True)), column.name)
    return np.array(
        [*(value in marks if value in present else np.nan for value in found), np.nan], dtype=float
    )[codes]


def _refuse_impossible(rows: dict[str, np.ndarray], names: dict[str, Hashable], index: pd.Index) -> None:
    for role in ("time", "entry", "weight"):
        if role in rows:
            remedy = (
                "Correct them." if role == "weight" else "Measure times from a start that precedes them all."
            )
            checks.refuse_rows(rows[role] < 0, index, f"Column {names[role]!r} is negative", remedy)
    if "entry" in rows:
        problem = f"The entry {names['entry']!r} is not before the exit {names['time']!r}"
        checks.refuse_rows(
            rows["entry"] >= rows["time"], index, problem, "Correct those rows, or leave them out."
        )
    if "offset" in rows:
        problem = f"The offset {names['offset']!r} is beyond ±100"
        checks.refuse_rows(
            np.abs(rows["offset"]) > 100, index, problem, "It is added to the log hazard: take its log."
        )
