"""Fits and results on disk, as netCDF files that hold numbers and text alone."""

import os
from pathlib import Path

import xarray as xr

from bvmzoo.experiments.files import write_netcdf
from bvmzoo.models import migrate
from bvmzoo.models.table import Table


def save(idata: xr.DataTree, path: str | os.PathLike[str]) -> None:
    """Write a fit to a netCDF file. If the write fails, an earlier file at that path stays whole."""
    write_netcdf(Path(path).expanduser().resolve(), idata)


def load(path: str | os.PathLike[str]) -> xr.DataTree:
    """Read a fit into memory and close its file. A fit in a newer format is refused."""
    return migrate(_read(Path(path).expanduser()))


def load_study(folder: str | os.PathLike[str]) -> Table:
    """The results that a study saved in its folder, whatever code or version of bvmzoo ran it."""
    result = _read(Path(folder).expanduser() / "results.nc").to_dataset()
    return Table(result.data_vars, result.coords, result.attrs)


def _read(path: Path) -> xr.DataTree:
    try:
        return xr.load_datatree(path, engine="h5netcdf")
    except OSError as error:
        if error.errno is not None:
            raise
        raise OSError(f"{path} is damaged, or is not a netCDF file: {error}") from error
