"""From saved replications to a Dataset of means with their Monte Carlo errors."""

import json
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import xarray as xr

from bvmzoo.experiments.studies.design import Design
from bvmzoo.experiments.studies.folder import Ledger, Row

type Summary = Mapping[str, float | np.ndarray]
# Takes each measured quantity over the replications that did not fail. A quantity that none gave is empty.
type Summarise = Callable[[Mapping[str, np.ndarray]], Summary]


def mean_and_error(values: np.ndarray) -> tuple[float, float]:
    """The mean of the values that are not NaN, and its standard error."""
    known = values[~np.isnan(values)]
    if known.size < 2 or np.isinf(known).any():
        return (float(known.mean()) if known.size else np.nan), np.nan
    return float(known.mean()), float(known.std(ddof=1) / np.sqrt(known.size))


def share_and_error(flags: np.ndarray) -> tuple[float, float]:
    """A proportion and its binomial standard error, which stays positive when all the flags agree."""
    share, count = mean_and_error(flags)[0], int((~np.isnan(flags)).sum())
    inner = np.clip(share, 1 / (count + 2), 1 - 1 / (count + 2))
    return share, float(np.sqrt(inner * (1 - inner) / max(count, 1)))


def with_errors(estimates: Mapping[str, tuple[float, float]]) -> dict[str, float]:
    """Name each estimate, and its error with the suffix `_se`."""
    return {
        name + suffix: value
        for name, pair in estimates.items()
        for suffix, value in zip(("", "_se"), pair, strict=True)
    }


class _Tally(NamedTuple):
    """How a setting's replications went. `cause` is the commonest reason for a failure."""

    reps: int
    failed: int
    warned: int
    cause: str


def _collect(rows: Iterator[Row]) -> tuple[dict[str | None, dict[str, array]], _Tally]:
    """A setting's values by label and quantity, and its tally."""
    values: dict[str | None, dict[str, array]] = defaultdict(lambda: defaultdict(lambda: array("d")))
    causes: Counter[str] = Counter()
    reps = warned = 0
    for row in rows:
        reps += 1
        warned += row.warning is not None
        if row.measured is None:
            causes[str(row.failure)] += 1
            continue
        measured = json.loads(row.measured)
        for name, entries in measured["values"].items():
            for label, entry in zip(measured["labels"] or [None], entries, strict=True):
                values[label][name].append(entry)
    cause = causes.most_common(1)[0][0] if causes else ""
    return values, _Tally(reps=reps, failed=causes.total(), warned=warned, cause=cause)


def tabulate(design: Design, ledger: Ledger, reps: int, summarise: Summarise, dim: str) -> xr.Dataset:
    """Summarise one setting at a time. Labels run along `dim`, and array summaries along `point`."""

    def summary(values: Mapping[str, array]) -> Summary:
        columns = {name: np.asarray(column) for name, column in values.items()}
        return summarise(defaultdict(lambda: np.empty(0), columns))

    cells, tallies = [], []
    for index in range(len(design.settings)):
        values, tally = _collect(ledger.rows(index, reps))
        cells.append({label: summary(columns) for label, columns in values.items()})
        tallies.append(tally)
    labels = list(dict.fromkeys(label for cell in cells for label in cell)) or [None]
    sizes = {name: axis.size for name, axis in design.axes.items() if axis.ndim}
    variables: dict[str, tuple[list[str], np.ndarray]] = {
        name: (list(sizes), np.reshape([getattr(tally, name) for tally in tallies], list(sizes.values())))
        for name in _Tally._fields
    }
    coords: dict[str, object] = dict(design.axes)
    if labels != [None]:
        sizes[dim], coords[dim] = len(labels), labels
    blank = summary({})
    for name, empty in blank.items():
        entries = [cell.get(label, blank)[name] for cell in cells for label in labels]
        shape = sizes | ({"point": np.size(empty)} if np.ndim(empty) else {})
        variables[name] = (list(shape), np.array(entries).reshape(list(shape.values())))
    return xr.Dataset(variables, coords)
