"""Studies of θ's posterior under repeated sampling from a fixed truth."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, SupportsFloat, Unpack

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from scipy.special import ndtri

from bvmzoo.experiments.comparison.components import Fit, marginals, normals, reference_for
from bvmzoo.experiments.comparison.distance import Normal
from bvmzoo.experiments.comparison.marginals import nearest_turn
from bvmzoo.experiments.comparison.quantity import VarName, labels_of
from bvmzoo.experiments.comparison.verdicts import measure
from bvmzoo.experiments.plots.convergence import plot_convergence
from bvmzoo.experiments.plots.coverage import plot_coverage
from bvmzoo.experiments.plots.phase import plot_phase
from bvmzoo.experiments.studies.design import Design, Measured, Numbers, Options, Setting, resolve
from bvmzoo.experiments.studies.fingerprint import fingerprint
from bvmzoo.experiments.studies.fitting import check, nuts
from bvmzoo.experiments.studies.grid import arguments, design
from bvmzoo.experiments.studies.runner import run
from bvmzoo.experiments.studies.simulation import Simulation
from bvmzoo.experiments.studies.summaries import mean_and_error, share_and_error, with_errors
from bvmzoo.models.contract import Indexed, Model, Proved
from bvmzoo.models.records import Gaussian
from bvmzoo.models.table import Table

_COVERAGES = ("coverage", "gaussian_coverage", "robust_coverage")


def _replicate(setting: Setting, data_seed: int, fit_seed: int, *, ci_prob: float) -> Measured:
    model, truth, prior = setting.model, setting.truth, setting.prior
    data = model.simulate(truth, n=setting.n, seed=data_seed)
    gaussian = model.efficient_gaussian(data, truth)
    if setting.exact:
        fit = model.exact_posterior(data, prior, **setting.model_options)
    else:
        fit = nuts(setting, data, prior, fit_seed)
    return _measured(fit, gaussian, truth.theta, ci_prob=ci_prob)


def _replicate_simulation(setting: Setting, data_seed: int, fit_seed: int, *, ci_prob: float) -> Measured:
    simulation: Simulation = setting.model
    fit, gaussian = simulation.replicate(
        setting.n, data_seed=data_seed, fit_seed=fit_seed, draws=setting.draws, chains=setting.chains
    )
    return _measured(fit, gaussian, simulation.theta, ci_prob=ci_prob, var_name=simulation.var_name)


def _measured(
    fit: Fit, gaussian: Gaussian, true_theta: ArrayLike, *, ci_prob: float, var_name: VarName = "theta"
) -> Measured:
    parts = marginals(fit, gaussian, var_name)
    check(parts)
    reach = ndtri((1 + ci_prob) / 2)
    rows: list[dict[str, SupportsFloat]] = []
    references = normals(reference_for(fit, gaussian))
    each = zip(
        parts, normals(gaussian), normals(gaussian.robust), references, np.ravel(true_theta), strict=True
    )
    for part, normal, robust, reference, theta in each:
        row = measure(part, reference, ci_prob)
        length = row["upper"] - row["lower"]
        off_centre = nearest_turn(theta - row["lower"] - length / 2, 0, normal.period)
        error = nearest_turn(part.mean - theta, 0, normal.period)
        rows.append(
            {name: row[name] for name in ("bias", "sd_ratio", "tv", "tv_floor", "ess")}
            | {
                "coverage": abs(off_centre) <= length / 2,
                "gaussian_coverage": _covers(normal, theta, reach),
                "robust_coverage": _covers(robust, theta, reach),
                "length": length,
                "length_ratio": length / (2 * reach * normal.sd),
                "error": error,
                "score": error / normal.sd,
            }
        )
    return Measured(labels_of(gaussian.mean), {name: [float(row[name]) for row in rows] for name in rows[0]})


def _covers(normal: Normal, theta: float, reach: float) -> float:
    """Whether θ lies within so many standard deviations of the centre. It is NaN if there is no Gaussian."""
    error = nearest_turn(normal.mean - theta, 0, normal.period)
    return float(np.heaviside(reach * normal.sd - abs(error), 1))


def _summarise(values: Mapping[str, np.ndarray]) -> dict[str, float]:
    risk, risk_error = np.array(mean_and_error(values["score"] ** 2))
    return with_errors(
        {name: share_and_error(values[name]) for name in _COVERAGES}
        | {name: mean_and_error(values[name]) for name in ("length", "length_ratio", "error", "bias")}
        | {"efficiency": (1 / risk, risk_error / risk**2)}
        | {name: mean_and_error(values[name]) for name in ("sd_ratio", "tv")}
    ) | {name: mean_and_error(values[name])[0] for name in ("tv_floor", "ess")}


def _uses_truncated_prior(model: Any, cells: list[Any]) -> bool:
    """Whether the paper has a region of its own for a truncated prior, and every setting has that prior."""
    functions = model.paper_prior, model.in_proved_region
    return all("truncated" in arguments(function) for function in functions) and all(
        fingerprint(cell.prior) == fingerprint(model.paper_prior(cell.alpha, truncated=True))
        for cell in cells
    )


def _with_region(result: xr.Dataset, grid: Design) -> xr.Dataset:
    """Mark the settings that the theorem covers, and map its region around them."""
    model = grid.settings[0].model
    if not (isinstance(model, Proved) and isinstance(model, Indexed)):
        return result
    cells: list[Any] = grid.settings
    papers = [fingerprint(cell.prior) == fingerprint(model.paper_prior(cell.alpha)) for cell in cells]
    is_proved = model.in_proved_region
    if _uses_truncated_prior(model, cells):
        papers, is_proved = [True] * len(cells), partial(is_proved, truncated=True)  # type: ignore[call-arg]
    proved = np.logical_and(papers, [cell.power == 1 and is_proved(cell.alpha, cell.beta) for cell in cells])
    sides = {}
    for name in ("alpha", "beta"):
        axis = grid.axes[name]
        margin = 0.12 * np.ptp(axis) or 0.5
        sides[f"region_{name}"] = np.linspace(max(axis[0] - margin, 1e-3), axis[-1] + margin, 200)
    region = [is_proved(a, b) for a in sides["region_alpha"] for b in sides["region_beta"]]
    result["proved"] = result["reps"].copy(data=np.reshape(proved, result["reps"].shape))
    return result.assign_attrs(sides, region=np.array(region, dtype=np.int8), paper_prior=int(all(papers)))


def _study(
    name: str,
    plot: Callable[[xr.Dataset], Figure],
    model: Model | Simulation | str,
    n: Numbers,
    reps: int,
    ci_prob: float,
    options: Options,
) -> Table:
    if not 0 < ci_prob < 1:
        raise ValueError(f"ci_prob must lie between 0 and 1, not {ci_prob}.")
    if isinstance(model, Simulation):
        model.refuse_options([key for key, value in options.items() if value is not None])
        grid = design(name, partial(_replicate_simulation, ci_prob=ci_prob), model, n, options)
    else:
        grid = design(name, partial(_replicate, ci_prob=ci_prob), resolve(model), n, options)

    def finish(result: xr.Dataset) -> xr.Dataset:
        result = result.assign_attrs(ci_prob=ci_prob)
        # Folders from bvmzoo 0.1.0 do not hold it.
        if result["robust_coverage"].isnull().all() and result["gaussian_coverage"].notnull().any():
            result = result.drop_vars(["robust_coverage", "robust_coverage_se"])
        return _with_region(result, grid) if plot is plot_phase else result

    return run(grid, reps, options, summarise=_summarise, finish=finish, plot=plot)


def coverage(
    model: Model | Simulation | str,
    n: Numbers,
    *,
    reps: int = 1000,
    ci_prob: float = 0.95,
    **options: Unpack[Options],
) -> Table:
    """Measure credible intervals' coverage and length, and the posterior mean's bias and efficiency.

    Args:
        model: Any object that meets the model contract, or a bundled model's name. Or a `Simulation` of any
            PyMC model, whose plug-in Gaussian then takes the oracle's place.
        n: One or more sample sizes.
        reps: Replications of each setting.
        ci_prob: The probability of the equal-tailed intervals.
        **options: The prior, the truth, the sampler, and where to run and save. See `Options`.

    Returns:
        For each setting: `reps`; how many `failed`, and the commonest `cause`; how many `warned`. For each
        component of θ too, over the replications that did not fail, and with Monte Carlo errors in `_se`:
        `coverage`, and the oracle interval's `gaussian_coverage` and `robust_coverage`; `length`, and
        its `length_ratio` to the
        oracle's; the posterior mean's `error` in θ's units; its `efficiency`, the bound over its mean squared
        error; and the means of `compare`'s `bias`, `sd_ratio`, `tv`, `tv_floor` and `ess`.
    """
    return _study("coverage", plot_coverage, model, n, reps, ci_prob, options)


def convergence(
    model: Model | Simulation | str,
    n: Numbers,
    *,
    reps: int = 100,
    ci_prob: float = 0.95,
    **options: Unpack[Options],
) -> Table:
    """Measure the TV distance to the oracle Gaussian against n. All else is as for `coverage`."""
    return _study("convergence", plot_convergence, model, n, reps, ci_prob, options)


def phase(
    model: Model | str, n: Numbers, *, reps: int = 100, ci_prob: float = 0.95, **options: Unpack[Options]
) -> Table:
    """Measure TV, bias and coverage over a grid of `alpha` and `beta`, each by default 1, 1.5, ..., 4.

    Arguments and result are as for `coverage`. If the model has a proved region, `proved` marks the
    settings that lie in it and use the paper's prior.
    """
    given: Any = options
    for name in ("alpha", "beta"):
        given[name] = np.linspace(1, 4, 7) if given.get(name) is None else np.atleast_1d(given[name])
    return _study("phase", plot_phase, model, n, reps, ci_prob, options)
