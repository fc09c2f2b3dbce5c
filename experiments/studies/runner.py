"""Run what a study still lacks, then write its results."""

import csv
from collections.abc import Callable
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

import matplotlib.pyplot as plt
import xarray as xr
from matplotlib.figure import Figure
from rich import progress
from rich.console import Console

from bvmzoo.experiments.files import write_atomically, write_netcdf
from bvmzoo.experiments.storage import load_study
from bvmzoo.experiments.studies.design import Design, Options, whole
from bvmzoo.experiments.studies.execution.dispatch import execute
from bvmzoo.experiments.studies.fitting import warn_if_sampling_is_slow
from bvmzoo.experiments.studies.folder import Ledger, open_folder
from bvmzoo.experiments.studies.identity import FORMAT
from bvmzoo.experiments.studies.summaries import Summarise, tabulate
from bvmzoo.models import checks
from bvmzoo.models.table import Table

MAX_REPS = 10_000_000
MAX_WORKERS = 1_024


def _fill(design: Design, ledger: Ledger, reps: int, options: Options) -> None:
    missing = [ledger.missing(index, reps) for index in range(len(design.settings))]
    total, left = reps * len(missing), sum(map(len, missing))
    if left and not design.settings[0].exact:
        warn_if_sampling_is_slow()
    console = Console(stderr=True, quiet=not options.get("progressbar", True))
    logging = not (console.is_terminal or console.is_jupyter)
    bar = progress.Progress(
        "{task.description}",
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        "elapsed,",
        progress.TimeRemainingColumn(),
        "left",
        console=console,
        disable=console.quiet,
        speed_estimate_period=600,
    )
    with (
        bar,
        closing(execute(design.settings, missing, options.get("workers"), options.get("client"))) as work,
    ):
        task = bar.add_task(design.name, total=total, completed=total - left)
        for finished in work:
            ledger.add(finished.rows)
            bar.advance(task, len(finished.rows))
            before, left = left, left - len(finished.rows)
            # A log file gets no live bar, so it gets a line for each tenth.
            if logging and left and 10 * left // total < 10 * (before - 1) // total:
                console.print(bar.get_renderable())


def _refuse_to_extend(design: Design, ledger: Ledger, reps: int, reason: str) -> None:
    """Replications from two versions of the code must not be mixed."""
    finished = min(ledger.missing(index, reps).min(initial=reps) for index in range(len(design.settings)))
    if finished < reps:
        reading = f"Pass reps={finished} to read what it holds, or choose" if finished else "Choose"
        raise ValueError(f"{reason}, so replications cannot be added to it. {reading} another folder.")


def _recorded_software(folder: Path | None) -> dict[str, str]:
    """The versions that made a folder's results, if it has any."""
    if folder is None or not (folder / "results.nc").exists():
        return {}
    return {name: value for name, value in load_study(folder).attrs.items() if name.endswith("_version")}


def _write_problems(path: Path, design: Design, ledger: Ledger, reps: int) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow([*design.axes, "rep", "failure", "warning"])
        for index, setting in enumerate(design.settings):
            cell = [getattr(setting, name) for name in design.axes]
            rows = (row for row in ledger.rows(index, reps) if row.failure or row.warning)
            writer.writerows([*cell, row.rep, row.failure, row.warning] for row in rows)


def _write_results(folder: Path, result: Table, plot: Callable[[xr.Dataset], Figure]) -> None:
    flat = result[[name for name, variable in result.items() if "curve" not in variable.attrs]]
    dims = dict.fromkeys(dim for variable in flat.values() for dim in variable.dims)
    write_atomically(folder / "summary.csv", flat.to_dataframe(list(dims)).to_csv)
    write_netcdf(folder / "results.nc", result)
    figure = plot(result)
    try:
        write_atomically(folder / f"{result.attrs['study']}.png", lambda to: figure.savefig(to, dpi=130))
    finally:
        plt.close(figure)


def run(
    design: Design,
    reps: int,
    options: Options,
    *,
    summarise: Summarise,
    finish: Callable[[xr.Dataset], xr.Dataset],
    plot: Callable[[xr.Dataset], Figure],
    dim: str = "covariate",
) -> Table:
    """Bring a study to `reps` replications of each setting.

    Args:
        design: The study.
        reps: Replications of each setting.
        options: The user's keywords.
        summarise: Reduces the replications of one setting and label.
        finish: Adds what needs all the settings together.
        plot: Draws the result.
        dim: The name of the labels' dim.
    """
    checks.at_most(whole("reps", reps, 1), MAX_REPS, "replications")
    if options.get("workers") is not None:
        checks.at_most(whole("workers", options["workers"], 1), MAX_WORKERS, "workers")
        if options.get("client") is not None:
            raise ValueError("Give workers or a Dask client, not both: a cluster has its own workers.")
    out = options.get("out")
    folder = None if out is None else Path(out).expanduser()
    with open_folder(folder, design) as (ledger, written_by):
        if written_by is None:
            _fill(design, ledger, reps, options)
            software = {f"{name}_version": version(name) for name in ("numpy", "pymc", "nutpie")}
        else:
            _refuse_to_extend(design, ledger, reps, f"{folder} was written by another bvmzoo, {written_by}")
            software = _recorded_software(folder) | {"bvmzoo_version": written_by}
        summary = finish(tabulate(design, ledger, reps, summarise, dim))
        # netCDF holds no booleans.
        attrs = {
            key: int(value) if isinstance(value, bool) else value
            for key, value in design.describe().items()
            if key not in design.axes
        }
        result = Table(
            summary.data_vars, summary.coords, {**attrs, **software, "format": FORMAT, **summary.attrs}
        )
        if folder is not None and written_by is None:
            write_atomically(folder / "problems.csv", lambda to: _write_problems(to, design, ledger, reps))
            _write_results(folder, result, plot)
    return result
