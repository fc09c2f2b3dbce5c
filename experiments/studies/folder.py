"""A study's folder: one writer, one study, and nothing half written."""

import json
import sqlite3
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from filelock import FileLock, Timeout

from bvmzoo.experiments.files import PARTIAL, write_atomically
from bvmzoo.experiments.studies.design import Design
from bvmzoo.experiments.studies.identity import FORMAT, Identity, identified

_DESCRIPTION, _LOCK, _REPLICATIONS = "study.json", ".lock", "replications.sqlite"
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


def _held(folder: Path, identity: Identity) -> dict[str, object] | None:
    """The folder's record, or None if it is new. A folder that holds anything but this study is refused."""
    advice, path = "Choose another folder.", folder / _DESCRIPTION
    if not path.exists():
        if any(entry.name != _LOCK and not entry.name.startswith(PARTIAL) for entry in folder.iterdir()):
            raise ValueError(f"{folder} is not empty and holds no study. {advice}")
        return None
    try:
        held: dict[str, object] = json.loads(path.read_text())
        held_format = held["format"]
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged, or does not describe a study. {advice}") from error
    if held_format != FORMAT:
        raise ValueError(
            f"{folder} has format {held_format}, and this version reads format {FORMAT}. {advice}"
        )
    if difference := identity.difference(held):
        raise ValueError(
            f"{folder} holds a different study: {difference}. {advice} load_study(folder) opens a finished study."
        )
    return held


def _damaged(path: Path) -> OSError:
    return OSError(
        f"{path} is damaged, perhaps by a copy that was cut short. Restore it, or delete it to run the "
        "replications again. load_study(folder) opens the results of a finished study without it."
    )


@contextmanager
def _ledger(path: Path | None) -> Iterator[Ledger]:
    """Open the replications. With no path they are in a temporary file."""
    # A kill can leave an empty file, but not once there are results.
    if path and path.exists() and not path.stat().st_size and path.with_name("results.nc").exists():
        raise _damaged(path)
    try:
        with closing(sqlite3.connect(path or "", timeout=60)) as connection:
            connection.execute(_SCHEMA)
            if path and not _is_whole(connection, path):
                raise _damaged(path)
            yield Ledger(connection)
    except sqlite3.DatabaseError as error:
        if path and error.sqlite_errorname in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
            raise _damaged(path) from error
        raise OSError(
            f"Cannot use {path or 'a temporary file'}: {error}. "
            "If the disk is full, free some space and run the same command to resume."
        ) from error


def _is_whole(connection: sqlite3.Connection, path: Path) -> bool:
    """SQLite reads zeros past the end of a file that is cut within its last page, so the size is checked too."""
    checked, pages, page_size = (
        connection.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("quick_check", "page_count", "page_size")
    )
    return bool(checked == "ok" and path.stat().st_size >= pages * page_size)


class Opened(NamedTuple):
    """A study's replications. `written_by` is the version of another bvmzoo that made them, and closes them."""

    ledger: Ledger
    written_by: str | None = None


@contextmanager
def open_folder(folder: Path | None, design: Design) -> Iterator[Opened]:
    """Hold a folder for one study. Without a folder nothing is kept."""
    with ExitStack() as stack:
        if folder is None:
            yield Opened(stack.enter_context(_ledger(None)))
            return
        identity = stack.enter_context(identified(design))
        folder.mkdir(parents=True, exist_ok=True)
        held = _held(folder, identity)  # Before locking too, so that a refused folder is left untouched.
        if held and not identity.has_software_of(held):
            if identity.unverifiable(held):
                warnings.warn(
                    f"bvmzoo {held['bvmzoo_version']} wrote {folder}, so whether your own model, truth and prior are "
                    "still the same cannot be checked. These are the results that it saved.",
                    stacklevel=6,
                )
            ledger = stack.enter_context(_ledger(folder / _REPLICATIONS))
            yield Opened(ledger, written_by=str(held["bvmzoo_version"]))
            return
        try:
            stack.enter_context(FileLock(folder / _LOCK, timeout=0))
        except Timeout:
            raise ValueError(f"Another study is writing to {folder}. Wait for it to end.") from None
        if _held(folder, identity) is None:
            write_atomically(folder / _DESCRIPTION, lambda to: to.write_text(identity.to_json()))
        yield Opened(stack.enter_context(_ledger(folder / _REPLICATIONS)))
