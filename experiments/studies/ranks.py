"""Simulation-based calibration: a truth drawn from the prior has a uniform rank among the posterior draws."""

from collections.abc import Mapping
from functools import lru_cache, partial
from typing import Unpack

import numpy as np
import xarray as xr

from bvmzoo.experiments.comparison.components import theta_draws
from bvmzoo.experiments.comparison.distance import Normal
from bvmzoo.experiments.comparison.marginals import MIN_ESS, Sampled, nearest_turn
from bvmzoo.experiments.comparison.quantity import labels_of
from bvmzoo.experiments.plots.calibration import plot_calibration
from bvmzoo.experiments.studies.design import Measured, Numbers, Options, Setting, require, resolve
from bvmzoo.experiments.studies.fitting import check, nuts
from bvmzoo.experiments.studies.grid import design
from bvmzoo.experiments.studies.runner import run
from bvmzoo.experiments.studies.summaries import mean_and_error, with_errors
from bvmzoo.models.contract import Calibratable, Model
from bvmzoo.models.table import Table

# Ranks are among so few draws that every fit which passes the ESS check has nearly independent ones.
_KEPT = MIN_ESS // 2 - 1
_LEVELS = np.arange(1, _KEPT + 1) / (_KEPT + 1)
_SPREAD = np.sqrt(_LEVELS * (1 - _LEVELS))


def _replicate(setting: Setting, data_seed: int, fit_seed: int, *, period: float | None) -> Measured:
    truth_seed, noise_seed = np.random.default_rng(data_seed).integers(2**63, size=2).tolist()
    truth, prior, theta_prior = setting.model.prior_draw(setting.n, seed=truth_seed, prior=setting.prior)
    data = setting.model.simulate(truth, n=setting.n, seed=noise_seed)
    theta, diverging = theta_draws(nuts(setting, data, prior, fit_seed, theta_prior))
    components = theta.values.reshape(-1, *theta.shape[-2:])
    check(Sampled.of(chains, Normal(np.nan, np.nan, period), diverging) for chains in components)
    draws = components.reshape(len(components), -1)
    thinned = draws[:, np.linspace(0, draws.shape[1] - 1, _KEPT).astype(int)]
    below = nearest_turn(thinned, 0, period) < nearest_turn(np.ravel(truth.theta), 0, period)[:, None]
    return Measured(labels_of(theta), {"rank": below.sum(axis=1).tolist()})


def _excess(counts: np.ndarray, reps: int) -> np.ndarray:
    """The ranks' distribution function, less the uniform one."""
    return counts.cumsum(axis=-1)[..., :-1] / reps - _LEVELS


@lru_cache(maxsize=16)
def _null(reps: int) -> np.ndarray:
    """The largest standardised excess, in each of many samples of uniform ranks."""
    counts = np.random.default_rng(0).multinomial(reps, np.full(_KEPT + 1, 1 / (_KEPT + 1)), size=9999)
    return np.abs(_excess(counts, reps) / _SPREAD).max(axis=1)


def _summarise(values: Mapping[str, np.ndarray]) -> dict[str, float | np.ndarray]:
    ranks = values["rank"]
    p_value, excess, band = np.nan, np.full(_KEPT, np.nan), np.full(_KEPT, np.nan)
    if ranks.size:
        null = _null(ranks.size)
        excess = _excess(np.bincount(ranks.astype(int), minlength=_KEPT + 1), ranks.size)
        p_value = (1 + (null >= np.abs(excess / _SPREAD).max() - 1e-12).sum()) / (1 + null.size)
        band = np.quantile(null, 0.95, method="higher") * _SPREAD
    mean_rank = with_errors({"mean_rank": mean_and_error(ranks / _KEPT)})
    return {"p_value": p_value, **mean_rank, "ecdf_excess": excess, "ecdf_band": band}


def _finish(result: xr.Dataset) -> xr.Dataset:
    for name in ("ecdf_excess", "ecdf_band"):
        result[name].attrs["curve"] = 1
    return result.rename(point="rank").assign_coords(rank=np.arange(_KEPT))


def calibration(model: Model | str, n: Numbers, *, reps: int = 200, **options: Unpack[Options]) -> Table:
    """Check the model and NUTS together: draw θ₀ from the prior, simulate, fit, and rank θ₀ among 49 draws.

    Args:
        model: A model that is also `Calibratable`, or a bundled model's name.
        n: One or more sample sizes.
        reps: Replications of each setting.
        **options: As for `coverage`, except that the truth comes from the prior and the method is NUTS.

    Returns:
        For each setting and component of θ: the `p_value` of a Monte Carlo test that the ranks are uniform,
        at least 0.0001; `mean_rank`, scaled so that it should be 1/2; and along `rank`, their distribution
        function less the uniform one, `ecdf_excess`, with the half-width `ecdf_band` of the test's 95% band.
        Failures are counted as in `coverage`. Many of them can bias the other ranks.
    """
    subject = resolve(model)
    require(subject, Calibratable, "Calibration")
    fixes_truth = any(options.get(key) is not None for key in ("beta", "theta", "truth"))
    if fixes_truth or options.get("method", "auto") not in ("auto", "nuts"):
        raise ValueError(
            "Calibration runs NUTS on truths from the prior. Drop beta, theta, truth and method."
        )
    options["method"] = "nuts"
    example = subject.truth()
    period = subject.efficient_gaussian(subject.simulate(example, n=200, seed=0), example).period
    grid = design("calibration", partial(_replicate, period=period), subject, n, options)
    return run(grid, reps, options, summarise=_summarise, finish=_finish, plot=plot_calibration)
