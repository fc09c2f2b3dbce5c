"""How fast the posterior of the function contracts around the truth."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Protocol, Unpack, runtime_checkable

import numpy as np
import xarray as xr

from bvmzoo.experiments.comparison.components import theta_draws
from bvmzoo.experiments.comparison.marginals import Sampled
from bvmzoo.experiments.plots.ring import plot_ring
from bvmzoo.experiments.studies.design import Measured, Numbers, Options, Setting, require, resolve
from bvmzoo.experiments.studies.fitting import check, nuts
from bvmzoo.experiments.studies.grid import design
from bvmzoo.experiments.studies.runner import run
from bvmzoo.experiments.studies.summaries import mean_and_error, with_errors
from bvmzoo.models.contract import Expandable, Model
from bvmzoo.models.table import Table
from bvmzoo.priors import Prior

_QUANTILES = {"radius": 0.5, "radius_05": 0.05, "radius_95": 0.95}


@runtime_checkable
class Contracting(Protocol):
    """A model whose posterior distance to the true function can be measured."""

    def distances(
        self,
        data: xr.Dataset,
        truth: Any,
        prior: Prior | None = None,
        fit: xr.DataTree | None = None,
        draws: int = ...,
        seed: int | None = ...,
    ) -> xr.Dataset:
        """Posterior draws of some of `l2`, `hellinger` and `sup`, along the dim `draw`.

        A model that is `Solvable` also takes `fit=None`, and then draws from its exact posterior.
        """

    def rate_bounds(self, truth: Any, prior: Prior | None, n: Sequence[int]) -> xr.Dataset:
        """εₙ as `upper` and ζₙ as `lower` along `n`, NaN where unknown, and the theory's `exponent`."""


def _replicate(setting: Setting, data_seed: int, fit_seed: int, *, lower: float = np.nan) -> Measured:
    model, truth, prior = setting.model, setting.truth, setting.prior
    data = model.simulate(truth, n=setting.n, seed=data_seed)
    fit = None
    if not setting.exact:
        fit = nuts(setting, data, prior, fit_seed)
        theta, diverging = theta_draws(fit)
        check(Sampled(chains, diverging) for chains in theta.values.reshape(-1, *theta.shape[-2:]))
    if isinstance(model, Contracting):
        found = model.distances(data, truth, prior=prior, fit=fit, draws=setting.draws, seed=fit_seed)
    else:
        local = model.local(data, truth)
        found = xr.Dataset({"lan": ("draw", [local.norm(0, f - local.function) for f in local.draws(fit).T])})
    draws = np.stack([variable.values for variable in found.values()])
    values = {name: np.quantile(draws, q, axis=1).tolist() for name, q in _QUANTILES.items()}
    values["mass_inside"] = np.heaviside(lower - draws, 1).mean(axis=1).tolist()
    return Measured([str(name) for name in found], values)


def _summarise(values: Mapping[str, np.ndarray]) -> dict[str, float]:
    logs = {name: mean_and_error(np.log(values[name])) for name in _QUANTILES}
    radii = {name: (np.exp(mean), np.exp(mean) * error) for name, (mean, error) in logs.items()}
    return with_errors(radii | {"mass_inside": mean_and_error(values["mass_inside"])})


def _exponents(result: xr.Dataset) -> tuple[xr.DataArray, xr.DataArray]:
    """The least-squares slope of −log radius on log n, with the error that the radii's errors give it."""
    known = result["radius"].notnull()
    log_n = xr.ufuncs.log(result["n"].broadcast_like(known).where(known))
    centred = log_n - log_n.mean("n")
    weights = centred / (centred**2).sum("n")
    variances = (weights * result["radius_se"] / result["radius"]) ** 2
    return (
        -(weights * np.log(result["radius"])).sum("n", min_count=2),
        variances.where(known, 0).sum("n", skipna=False).where(known.sum("n") > 1) ** 0.5,
    )


def _bounds(model: Model, cells: Sequence[Setting]) -> xr.Dataset:
    """The theory's figures along cells that differ in n, and perhaps with it in their truth."""
    if not isinstance(model, Contracting) or cells[0].power != 1:
        unknown = ("n", np.full(len(cells), np.nan))
        return xr.Dataset({"upper": unknown, "lower": unknown, "exponent": np.nan})
    if all(cell.truth is cells[0].truth for cell in cells):
        return model.rate_bounds(cells[0].truth, cells[0].prior, [cell.n for cell in cells])
    each = [model.rate_bounds(cell.truth, cell.prior, [cell.n]) for cell in cells]
    return xr.concat(each, "n", data_vars="minimal", coords="minimal", compat="override")


def rates(model: Model | str, n: Numbers, *, reps: int = 20, **options: Unpack[Options]) -> Table:
    """Measure the posterior's distance to the true function against n, and fit its exponent.

    Args:
        model: A model that is also `Contracting`, or a bundled model's name. For one that has only `local`,
            the distance is the LAN norm of f − f₀, and the theory's figures are NaN.
        n: The sample sizes. An exponent needs at least two.
        reps: Replications of each setting.
        **options: As for `coverage`. Give `alpha`, one or several, or a `prior`.

    Returns:
        For each setting and `distance`, with Monte Carlo errors in `_se`: the posterior median `radius` and
        the quantiles `radius_05` and `radius_95`, as geometric means over the replications; and
        `mass_inside`, the posterior mass within ζₙ. `exponent` is the fitted r in radius ∝ n^(−r), and
        `theory` the theory's. `upper` and `lower` are εₙ and ζₙ. Failures are counted as in `coverage`.
    """
    subject = resolve(model)
    measured = isinstance(subject, Contracting)
    if not (measured or isinstance(subject, Expandable)):
        require(subject, Contracting, "A study of rates")
    if not measured or options.get("power", 1) != 1:
        if options.get("method") == "exact":
            raise ValueError(
                "This model's exact posterior is that of θ alone, so a study of rates needs NUTS."
            )
        options["method"] = "nuts" if options.get("method", "auto") == "auto" else options["method"]
    grid = design("rates", _replicate, subject, n, options)
    sizes = grid.axes["n"].tolist()
    bounds = [
        _bounds(subject, grid.settings[start : start + len(sizes)])
        for start in range(0, len(grid.settings), len(sizes))
    ]
    upper, lower = (np.concatenate([bound[name].values for bound in bounds]) for name in ("upper", "lower"))
    settings = [
        replace(cell, replicate=partial(_replicate, lower=float(f"{radius:.8g}")))
        for cell, radius in zip(grid.settings, lower, strict=True)
    ]

    def finish(result: xr.Dataset) -> xr.Dataset:
        dims, shape = result["reps"].dims, result["reps"].shape
        exponent, error = _exponents(result)
        theory = xr.Variable(
            dims[:-1], np.reshape([float(bound["exponent"]) for bound in bounds], shape[:-1])
        )
        return result.assign(
            upper=(dims, upper.reshape(shape)),
            lower=(dims, lower.reshape(shape)),
            exponent=exponent,
            exponent_se=error,
            theory=xr.zeros_like(exponent) + theory,
        )

    grid = replace(grid, settings=settings)
    return run(grid, reps, options, summarise=_summarise, finish=finish, plot=plot_ring, dim="distance")
