"""A place for PyTensor's compiled code when the home folder is read-only, as in many containers and clusters."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path


def _is_writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


def provide() -> None:
    """Point PyTensor, whose import fails without such a place, at a folder that lasts as long as this process."""
    flags, home = os.environ.get("PYTENSOR_FLAGS", ""), Path(os.path.expanduser("~"))
    configured = "compiledir" in flags or "PYTENSORRC" in os.environ or os.path.exists(home / ".pytensorrc")
    if configured or os.name != "posix" or _is_writable(home / ".pytensor"):
        return
    folder = tempfile.mkdtemp(prefix="bvmzoo-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    os.environ["PYTENSOR_FLAGS"] = f"base_compiledir={folder},{flags}"
