"""Fits on disk, as netCDF files that hold numbers and text alone."""

import os
from pathlib import Path

import xarray as xr

from bvmzoo.experiments.files import write_atomically
from bvmzoo.models._core import fits


def save(idata: xr.DataTree, path: str | os.PathLike[str]) -> None:
    """Write a fit to a netCDF file. If the write fails, an earlier file at that path stays whole."""
    write_atomically(
        Path(path).expanduser().resolve(), lambda to: to.write_bytes(idata.to_netcdf(engine="h5netcdf"))
    )


def load(path: str | os.PathLike[str]) -> xr.DataTree:
    """Read a fit into memory and close its file. A fit in a newer format is refused."""
    idata = xr.load_datatree(Path(path).expanduser(), engine="h5netcdf")
    if "constant_data" in idata.children and "format_version" in idata["constant_data"]:
        fits.recipe(idata)
    return idata
