"""Columns of labels: their levels, and the slips of typing that would make one level into two."""

import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bvmzoo.models import checks
from bvmzoo.models._inputs import alerts

Level = str | int | float | bool


def _level(value: Any) -> Level:
    """A label as JSON can hold it. Numbers stay numbers, and 1.0 is the same label as 1."""
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    if isinstance(value, float):
        rounded = float(f"{value:.15g}")
        return int(rounded) if rounded.is_integer() and abs(rounded) < 1e15 else rounded
    return value if isinstance(value, int) else str(value)


def _with_levels(values: pd.Categorical, names: Sequence[str], levels: Sequence[Level]) -> pd.Categorical:
    """The same cells under new levels. `names` gives, as text, the new level of each old one."""
    positions = pd.Index([str(level) for level in levels], dtype=object).get_indexer(names)
    return pd.Categorical.from_codes(np.append(positions, -1)[values.codes], pd.Index(levels, dtype=object))


def of(values: pd.Series) -> pd.Categorical:
    """A column as labels in a fixed order. Blank and infinite cells are missing."""
    coded = pd.Categorical(values).remove_unused_categories()
    found = [_level(value) for value in coded.categories]
    levels = {str(level): level for level in found if str(level).strip() and level not in (np.inf, -np.inf)}
    twins = pd.Index([_plain(name) for name in levels]).duplicated(keep=False)
    if twins.any():
        shown = checks.listed(repr(name) for name, twin in zip(levels, twins, strict=True) if twin)
        raise ValueError(
            f"Column {values.name!r} has labels that differ only by spaces, case or encoding: {shown}. Make them equal."
        )
    return _with_levels(coded, [str(level) for level in found], list(levels.values()))


def _plain(label: str) -> str:
    """A label without what typing varies. Case counts in labels as short as the genotypes Aa and aa."""
    text = " ".join(unicodedata.normalize("NFKC", label).split())
    return text.casefold() if len(text) > 2 else text


def recode(values: pd.Categorical, levels: Sequence[Level], what: str) -> pd.Categorical:
    """Labels as the fit holds them, matched by how they are written. One that it has not seen is refused."""
    known = {str(level) for level in levels}
    if unseen := [level for level in values.categories if str(level) not in known]:
        raise ValueError(
            f"The fit has not seen {checks.listed(map(repr, unseen))} in {what}. "
            f"It knows {checks.listed(map(repr, levels), 12)}."
        )
    return _with_levels(values, [str(level) for level in values.categories], levels)


def warn_of_strays(counts: Mapping[Any, int], column: Hashable) -> None:
    """Warn of a rare label that differs from a common one only by punctuation, given each label's rows."""
    alike = defaultdict(list)
    for label in counts:
        if isinstance(label, str):
            alike["".join(filter(str.isalnum, _plain(label)))].append(label)
    for group in alike.values():
        common = max(group, key=counts.__getitem__)
        for label in group:
            if counts[common] >= 3 and 0 < counts[label] <= max(1, counts[common] / 50):
                alerts.warn(
                    f"Column {column!r} holds {label!r} in {counts[label]:,} of its rows, and {common!r} in "
                    f"{counts[common]:,}. They count as two labels. If that is a slip, make them equal."
                )


def refuse_identifier(values: pd.Categorical, column: Hashable) -> None:
    """Refuse a covariate that has a label for nearly every row."""
    count = len(values.categories)
    if count > max(10, 0.6 * len(values)):
        raise ValueError(
            f"Column {column!r} has {count:,} labels in {len(values):,} rows, as an identifier has, so their "
            "effects cannot be estimated. Leave it out."
        )
