"""A Dataset that prints as tables."""

import math
from collections.abc import Hashable
from html import escape

import pandas as pd
import xarray as xr

_WIDTH = 110
_MOST_ROWS = 250


def _number(value: float) -> str:
    return f"{value:.0f}" if 100 <= abs(value) < 1e6 else f"{value:#.3g}" if value else "0"


def interval(lower: float, upper: float) -> str:
    """Write an interval with enough digits to show its length, however far it lies from zero."""
    size = max(abs(lower), abs(upper)) / (upper - lower) if upper > lower else 1
    digits = 3 + max(0, math.floor(math.log10(size))) if math.isfinite(size) else 3
    return f"[{lower:.{digits}g}, {upper:.{digits}g}]"


def _estimate(value: float, error: float) -> str:
    return f"{_number(value)} ± {error:.2g}" if error > 1e-10 * abs(value) else _number(value)


class Table(xr.Dataset):
    """An `xarray.Dataset` that prints one table for each set of dims, with a column for each variable.

    `x` and `x_se` print as one column. So do `xlower` and `xupper`, if the Dataset's attrs hold `ci_prob`.
    A variable whose attrs hold `curve` is there to be plotted, and is not printed. The attr `note` is.
    """

    __slots__ = ()

    def _tidy(self, frame: pd.DataFrame) -> pd.DataFrame:
        for name in list(frame):
            stem = name.removesuffix("lower")
            if f"{name}_se" in frame:
                frame[name] = list(map(_estimate, frame[name], frame.pop(f"{name}_se"), strict=True))
            elif stem != name and f"{stem}upper" in frame and "ci_prob" in self.attrs:
                frame[name] = list(map(interval, frame[name], frame.pop(f"{stem}upper"), strict=True))
                frame = frame.rename(columns={name: f"{stem}{100 * self.attrs['ci_prob']:g}%"})
        return frame.loc[:, (frame.astype(str) != "").any()]

    def _frames(self) -> list[pd.DataFrame]:
        groups: dict[tuple[Hashable, ...], list[Hashable]] = {}
        for name, variable in self.data_vars.items():
            if "curve" not in variable.attrs:
                groups.setdefault(variable.dims, []).append(name)
        frames = [
            self[names].to_dataframe(dims)[names]
            if dims
            else pd.DataFrame({name: [self[name].values[()]] for name in names}, index=[""])
            for dims, names in groups.items()
        ]
        return [self._tidy(frame.rename(columns=str)) for frame in frames]

    def __repr__(self) -> str:
        tables = [
            frame.to_string(float_format=_number, line_width=_WIDTH, max_rows=_MOST_ROWS)
            for frame in self._frames()
        ]
        return "\n\n".join([*tables, self.attrs.get("note", "")]).rstrip() or super().__repr__()

    def _repr_html_(self) -> str:
        tables = [frame.to_html(float_format=_number, max_rows=_MOST_ROWS) for frame in self._frames()]
        return "".join([*tables, escape(self.attrs.get("note", ""))]) or super()._repr_html_()
