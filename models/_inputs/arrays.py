"""Arrays that carry more than their numbers: a mask, or physical units."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr


def unit(values: object) -> str:
    """The unit of an astropy, Pint or unyt value, or "" if it has none."""
    if isinstance(values, xr.DataArray):
        values = values.data
    if isinstance(values, list | tuple):
        return next(filter(None, map(unit, values[:2])), "")
    if isinstance(values, pd.Series | pd.DataFrame):
        return ""
    if hasattr(values, "jd"):
        return "astropy time"
    found = getattr(values, "unit", getattr(values, "units", ""))
    # pandas names the resolution of its durations with text.
    return "" if found is None or isinstance(found, str) else str(found)


def refuse_unit(found: str, name: object) -> None:
    """Refuse a value that has a unit. To drop it would mix hours with days, or mag with mmag, in silence."""
    if found:
        raise ValueError(
            f"{name!r} has units ({found}). Pass plain numbers, with one unit for all times and one for all values: "
            "use .to_value(unit) on a Quantity, .mjd on a Time, .value on a table's column, or .m_as(unit) in Pint."
        )


def unmasked(values: Any) -> Any:
    """An array as pandas can read it, with its masked cells missing. Anything else stays as it is."""
    if not isinstance(values, np.ndarray) or values.ndim != 1:
        return values
    mask = getattr(values, "mask", False)
    plain = np.asarray(getattr(values, "unmasked", values))
    plain = plain.astype(plain.dtype.newbyteorder("="), copy=False)  # FITS files are big-endian.
    return pd.Series(plain).mask(mask).to_numpy() if np.any(mask) else plain
