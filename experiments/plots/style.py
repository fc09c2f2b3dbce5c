"""What all the figures share: the palette, plain text and grids of panels."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, TypedDict

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
INK = "#222222"
GREY = "#999999"
SEQUENTIAL = "YlOrBr"
DIVERGING = "PuOr"
_DASHES = ("-", "--", "-.", ":")
_SYMBOLS = {"alpha": "α", "beta": "β"}


class LineStyle(TypedDict):
    """Keywords for a line in Matplotlib."""

    color: str
    linestyle: str


def line_style(index: int) -> LineStyle:
    """The colour and dashes of the index-th curve."""
    lap, colour = divmod(index, len(PALETTE))
    return {"color": PALETTE[colour], "linestyle": _DASHES[lap % len(_DASHES)]}


def label(ax: Axes, title: str = "", x: str = "", y: str = "") -> None:
    """Name a panel and its axes in plain text, and drop its box."""
    ax.set_title(title, parse_math=False, fontsize="medium")
    ax.set_xlabel(x, parse_math=False)
    ax.set_ylabel(y, parse_math=False)
    ax.spines[["top", "right"]].set_visible(False)


def legend(owner: Axes | Figure, entries: Sequence[tuple[Artist, str]]) -> None:
    """A legend in plain text. A figure's goes below its panels."""
    place: dict[str, Any] = {}
    if isinstance(owner, Figure):
        longest = max(len(name) for _, name in entries)
        columns = max(1, int(owner.get_figwidth() / (0.6 + 0.075 * longest)))
        place = {"loc": "outside lower center", "ncols": min(columns, len(entries))}
    box = owner.legend([handle for handle, _ in entries], ["-"] * len(entries), frameon=False, **place)
    for text, (_, name) in zip(box.get_texts(), entries, strict=True):
        text.set(text=name, parse_math=False)


def layout(count: int, columns: int | None = None) -> tuple[int, int, tuple[float, float]]:
    """Rows, columns and figure size for `count` panels."""
    columns = columns or min(count, max(3, int(np.ceil(np.sqrt(count)))))
    rows = -(-count // columns)
    width, height = (4.2, 3.0) if count <= 12 else (2.6, 1.9)
    return rows, columns, (max(width * columns, 6.4), max(height * rows, 3.4) + 0.6)


def panels(count: int, columns: int | None = None) -> tuple[Figure, list[Axes]]:
    """A figure with `count` panels, row by row."""
    rows, columns, size = layout(count, columns)
    figure = plt.figure(figsize=size, layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def slices(result: xr.Dataset, variable: str, *keep: str) -> Iterator[tuple[str, xr.Dataset]]:
    """Each named slice of `result` over the dims of `variable`, other than those to keep."""
    if variable not in result:
        raise ValueError(f"This plot needs the variable {variable!r}. The Dataset has {list(result)}.")
    dims = [dim for dim in result[variable].dims if dim not in keep]
    for index in product(*(range(result.sizes[dim]) for dim in dims)):
        names = []
        for dim, at in zip(dims, index, strict=True):
            value = result[dim].values[at]
            text = f"{value:g}" if isinstance(value, float) else str(value)
            names.append(text if isinstance(value, str) else f"{_SYMBOLS.get(str(dim), dim)} = {text}")
        yield ", ".join(names), result.isel(dict(zip(dims, index, strict=True)))


def against_n(ax: Axes, result: xr.Dataset, variable: str, index: int) -> Artist:
    """Draw a study's summary against n on a log axis, with bars of two Monte Carlo errors."""
    ax.set_xscale("log")
    if result.sizes["n"] <= 6:
        ax.set_xticks(result["n"].values, [f"{n:g}" for n in result["n"].values])
        ax.set_xticks([], minor=True)
    error = 2 * result[f"{variable}_se"].fillna(0).values
    n, values = result["n"].values, result[variable].values
    return ax.errorbar(n, values, error, marker="o", markersize=4, capsize=2, **line_style(index)).lines[0]
