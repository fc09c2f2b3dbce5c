"""A Dataset that prints as tables."""

from collections.abc import Hashable

import pandas as pd
import xarray as xr

_WIDTH = 100
_MOST_ROWS = 250


def _number(value: float) -> str:
    return f"{value:.0f}" if 1000 <= abs(value) < 1e6 else f"{value:.3g}"


class Table(xr.Dataset):
    """An `xarray.Dataset` that prints one table for each set of dims, with a column for each variable.

    A variable whose attrs hold `curve` is there to be plotted, and is left out of the tables.
    """

    __slots__ = ()

    def frames(self) -> list[pd.DataFrame]:
        """The tables that are printed."""
        groups: dict[tuple[Hashable, ...], list[Hashable]] = {}
        for name, variable in self.data_vars.items():
            if "curve" not in variable.attrs:
                groups.setdefault(variable.dims, []).append(name)
        return [
            self[names].to_dataframe(dims)[names]
            if dims
            else pd.DataFrame({name: [self[name].values[()]] for name in names}, index=[""])
            for dims, names in groups.items()
        ]

    def __repr__(self) -> str:
        tables = [
            frame.to_string(float_format=_number, line_width=_WIDTH, max_rows=_MOST_ROWS)
            for frame in self.frames()
        ]
        return "\n\n".join(tables) or super().__repr__()

    def _repr_html_(self) -> str:
        tables = [frame.to_html(float_format=_number, max_rows=_MOST_ROWS) for frame in self.frames()]
        return "\n".join(tables) or super()._repr_html_()
