"""`bvmzoo demo`: the three models of the Bernstein–von Mises paper on simulated truths, and a real trial."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from rich import box
from rich.console import Console
from rich.table import Column, Table

from bvmzoo.experiments.comparison.quantity import labels_of
from bvmzoo.experiments.comparison.verdicts import compare
from bvmzoo.experiments.plots.bvm import plot_bvm
from bvmzoo.experiments.plots.fit import plot_fit
from bvmzoo.experiments.sampling import sample
from bvmzoo.models import dataset
from bvmzoo.models.contract import Model, Solvable, Truth, by_name
from bvmzoo.models.table import interval

_N = 20_000
_NUMBERS = {
    "tv": ".3f",
    "tv_floor": ".3f",
    "bias": "+.2f",
    "sd_ratio": ".2f",
    "ess": ".0f",
}


class _Case(NamedTuple):
    name: str
    module: Model
    data: xr.Dataset
    truth: Truth | None = None


def _simulated() -> Iterator[_Case]:
    for name in ("symmetry", "alignment", "cox"):
        module = by_name(name)
        truth = module.truth()
        yield _Case(name, module, module.simulate(truth, n=_N, seed=1), truth)


def _fit(case: _Case, out: Path) -> Iterator[list[str]]:
    """Fit one case, save its two figures, and yield a row of the table for each component of θ."""
    module, data = case.module, case.data
    idata = sample(module.model(data), seed=1, progressbar=False)
    gaussian = module.efficient_gaussian(data, case.truth)
    exact = module.exact_posterior(data) if isinstance(module, Solvable) else None
    figures = {
        "theta": plot_bvm(idata, gaussian, exact, case.truth).get_viz("figure"),
        "function": plot_fit(module.predict(idata)),
    }
    for kind, figure in figures.items():
        figure.savefig(out / f"{case.name}-{kind}.png", dpi=130)
        plt.close(figure)
    result = {name: np.ravel(values) for name, values in compare(idata, gaussian).items()}
    for at, label in enumerate(labels_of(gaussian.mean) or ["θ"]):
        yield [
            case.name if at == 0 else "",
            label,
            interval(result["lower"][at], result["upper"][at]),
            *(format(result[name][at], style) for name, style in _NUMBERS.items()),
            result["verdict"][at],
        ]


def demo(out: Path) -> None:
    """Fit every case, print one table, and save the figures in `out`."""
    out.mkdir(parents=True, exist_ok=True)
    cox, trial = by_name("cox"), dataset("gbsg")
    covariates = ["hormon", "age", "size", "nodes", "pgr"]
    real = _Case("gbsg", cox, cox.data(trial, time="rfstime", event="status", covariates=covariates))
    numbers = [Column(name, justify="right") for name in _NUMBERS]
    table = Table(
        "data", "theta", "95% interval", *numbers, "verdict", box=box.SIMPLE_HEAD, padding=(0, 1, 0, 0)
    )
    console = Console(width=100, markup=False, highlight=False)
    for case in (*_simulated(), real):
        console.print(f"Fitting {case.name} ...")
        for row in _fit(case, out):
            table.add_row(*row)
    console.print(table)
    console.print(
        "tv is the total variation distance from the posterior of theta to the efficient Gaussian, and\n"
        "tv_floor is what exact Gaussian draws would show. Under 0.1 counts as close. bias is in Gaussian\n"
        f"standard deviations. Simulated data have n = {_N:,} and use the oracle Gaussian; gbsg is a\n"
        "Cox fit to real data and uses the plug-in one. The verdict misspecified means that the data\n"
        "break the model, so the interval is too narrow. cox.model(data, robust=True) repairs it.\n"
        f"\n{trial.attrs['credit']}\n"
    )
    console.print(f"The figures are in {out.resolve()}", soft_wrap=True)
