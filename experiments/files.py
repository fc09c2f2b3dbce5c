"""Writing a file so that a failure leaves the earlier one whole."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

PARTIAL = ".partial-"


def write_atomically(path: Path, write: Callable[[Path], Any]) -> None:
    """Have `write` fill a neighbouring file, which takes the place of `path` once it is on the disk."""
    partial = path.with_name(PARTIAL + path.name)
    try:
        write(partial)
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
