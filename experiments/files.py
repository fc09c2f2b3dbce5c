"""Writing a file so that a failure, or a second writer, leaves one whole file."""

import os
import sys
import uuid
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

import xarray as xr

PARTIAL = ".partial-"


def write_atomically(path: Path, write: Callable[[Path], object]) -> None:
    """Have `write` fill a new neighbouring file, which takes the place of `path` once it is on the disk."""
    partial = path.with_name(f"{PARTIAL}{uuid.uuid4().hex}{path.suffix}")
    try:
        write(partial)
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_netcdf(path: Path, content: xr.Dataset | xr.DataTree) -> None:
    """Write a netCDF file. HDF5 handles a full disk badly, so the file is built in memory."""
    # Beside a default Dask client, xarray would ask the cluster for a lock on a file that has no name.
    dask = sys.modules.get("dask")
    with dask.config.set(scheduler=dask.get) if dask else nullcontext():
        image = content.to_netcdf(engine="h5netcdf")
    write_atomically(path, lambda to: to.write_bytes(image))
