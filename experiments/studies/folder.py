"""A study's folder: one writer, one study, and nothing half written."""

import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from filelock import FileLock, Timeout

from bvmzoo.experiments.files import PARTIAL, write_atomically

FORMAT = 1
_DESCRIPTION, _LOCK = "study.json", ".lock"
_SCHEMA = """CREATE TABLE IF NOT EXISTS replications (
    setting INTEGER, rep INTEGER, measured TEXT, failure TEXT, warning TEXT, PRIMARY KEY (setting, rep)
) WITHOUT ROWID"""


class Row(NamedTuple):
    """One finished replication. It has either `measured`, as JSON, or the cause of its `failure`."""

    setting: int
    rep: int
    measured: str | None
    failure: str | None
    warning: str | None


class Ledger(NamedTuple):
    """The finished replications. SQLite saves each batch whole or not at all."""

    connection: sqlite3.Connection

    def add(self, rows: Iterable[Row]) -> None:
        with self.connection:
            self.connection.executemany("INSERT INTO replications VALUES (?, ?, ?, ?, ?)", rows)

    def rows(self, setting: int, reps: int) -> Iterator[Row]:
        """Those of a setting's first `reps` replications that have finished, in order."""
        query = "SELECT * FROM replications WHERE setting = ? AND rep < ? ORDER BY rep"
        return map(Row._make, self.connection.execute(query, (setting, reps)))

    def missing(self, setting: int, reps: int) -> np.ndarray:
        """The indices of the others."""
        finished = np.fromiter((row.rep for row in self.rows(setting, reps)), dtype=int)
        return np.setdiff1d(np.arange(reps), finished)


def _check(folder: Path, description: dict[str, Any]) -> None:
    """Refuse a folder that holds anything but this study."""
    advice = "Choose another folder."
    if not (folder / _DESCRIPTION).exists():
        if any(path.name not in (_LOCK, PARTIAL + _DESCRIPTION) for path in folder.iterdir()):
            raise ValueError(f"{folder} is not empty and holds no study. {advice}")
        return
    try:
        held = json.loads((folder / _DESCRIPTION).read_text())
        held_format = held["format"]
    except (ValueError, KeyError, TypeError):
        raise ValueError(f"{folder / _DESCRIPTION} does not describe a study. {advice}") from None
    if held_format != FORMAT:
        raise ValueError(
            f"{folder} has format {held_format}, and this version reads format {FORMAT}. {advice}"
        )
    changes = [
        f"the {key.removesuffix('_digest')} changed"
        if key.endswith("_digest")
        else f"{key} was {held.get(key)} and is now {description.get(key)}"
        for key in description | held
        if held.get(key) != description.get(key)
    ]
    if changes:
        raise ValueError(f"{folder} holds a different study: {changes[0]}. {advice}")


@contextmanager
def open_ledger(folder: Path | None, description: Callable[[], dict[str, Any]]) -> Iterator[Ledger]:
    """Hold a folder for one study. Without a folder the ledger is a temporary file."""
    with ExitStack() as stack:
        if folder is not None:
            stated = {"format": FORMAT, **description()}
            folder.mkdir(parents=True, exist_ok=True)
            _check(folder, stated)  # Before locking too, so that a refused folder is left untouched.
            try:
                stack.enter_context(FileLock(folder / _LOCK, timeout=0))
            except Timeout:
                raise ValueError(f"Another study is writing to {folder}. Wait for it to end.") from None
            _check(folder, stated)
            if not (folder / _DESCRIPTION).exists():
                write_atomically(
                    folder / _DESCRIPTION, lambda to: to.write_text(json.dumps(stated, indent=1))
                )
        try:
            path = "" if folder is None else folder / "replications.sqlite"
            connection = stack.enter_context(closing(sqlite3.connect(path, timeout=60)))
            connection.execute(_SCHEMA)
            yield Ledger(connection)
        except sqlite3.DatabaseError as error:
            raise OSError(
                f"Cannot save to {folder or 'a temporary file'}: {error}. "
                "If the disk is full, free some space and run the same command to resume."
            ) from error
