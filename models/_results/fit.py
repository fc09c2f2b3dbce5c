"""A typed view of a fit."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from bvmzoo.models._core import fits
from bvmzoo.priors import Process

migrate = fits.migrate


class Component(NamedTuple):
    process: Process
    size: int
    chosen: np.ndarray


class Fit:
    def __init__(self, idata: xr.DataTree) -> None:
        self.idata = idata

    def draws(self, name: str) -> np.ndarray:
        return fits.draws(self.idata, name)

    def components(self) -> list[Component]:
        return [Component(*found) for found in fits.picked(self.idata)]
