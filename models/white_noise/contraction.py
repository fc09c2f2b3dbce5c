"""How far the posterior lies from the true signal, and how far the theory says it should."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from bvmzoo.models._core import fits
from bvmzoo.models._core.bounds import theory_bounds
from bvmzoo.models.white_noise.factory import components
from bvmzoo.models.white_noise.truths import Truth, padded
from bvmzoo.priors import Prior, Process

_SUMMED = 2**18


def distances(
    data: xr.Dataset,
    truth: Truth,
    prior: Prior | None = None,
    fit: xr.DataTree | None = None,
    draws: int = 1000,
    seed: Any = None,
) -> xr.Dataset:
    """Posterior draws of the L² distance ‖f − f₀‖₂, as `l2` along `draw`.

    The terms past the last stored one are added by their expected value, which they hardly vary from.

    Args:
        data: From `simulate`.
        truth: The truth behind the data.
        prior: The prior. Without `fit`, it must be one process with a fixed scale.
        fit: A fit of `model(data, prior)`. By default the draws come from the exact posterior.
        draws: How many exact draws to take.
        seed: For the exact draws.
    """
    processes, _ = components(data, prior)
    n = float(data["sd"][0]) ** -2
    if fit is not None:
        coef = fits.draws(fit, "coef")
        scale = fits.draws(fit, "scale") if "scale" in fit["posterior"] else np.ones(len(coef))
        level = fits.level(fit)
        squares = np.empty(len(coef))
        for process, size, own in fits.picked(fit):
            gaps = coef[own, :size] + np.outer(level[own], np.eye(1, size)) - padded(truth.coefficients, size)
            typical = np.median(scale) if process.scale == "learn" else process.fixed_scale
            squares[own] = (gaps**2).sum(axis=1) + _tail(process, typical, truth, n, size)
    elif len(processes) > 1 or processes[0].scale == "learn" or not data.attrs["known_noise"]:
        raise ValueError(
            "Exact distances need one prior with a fixed scale, as paper_prior(alpha). Or pass fit=."
        )
    else:
        (process,), x, rng = processes, data["x"].values, np.random.default_rng(seed)
        informed = n * (process.fixed_scale * process.sd(len(x))) ** 2
        share = informed / (1 + informed)
        bias, sd = share * x - padded(truth.coefficients, len(x)), np.sqrt(share / n)
        # Terms that add under 1e-8 of the variance of the squared distance are also taken at their mean.
        variances = (2 * sd**4 + 4 * (bias * sd) ** 2)[::-1].cumsum()[::-1]
        size = int((variances > 1e-8 * variances[0]).sum())
        squares = np.array(
            [np.sum((bias[:size] + sd[:size] * rng.standard_normal(size)) ** 2) for _ in range(draws)]
        )
        squares += np.sum(bias[size:] ** 2 + sd[size:] ** 2) + _tail(
            process, process.fixed_scale, truth, n, len(x)
        )
    return xr.Dataset({"l2": ("draw", np.sqrt(squares))})


def _tail(process: Process, scale: float, truth: Truth, n: float, size: int) -> float:
    """Σ E (fⱼ − f₀ⱼ)² past `size` terms, over both the data and the posterior."""
    count = max(_SUMMED, len(truth.coefficients), process.fixed_terms or 0)
    sd = scale * process.sd(count)
    # Past the summed terms, the prior's power law is integrated.
    later = np.geomspace(1, 1e40, 4000)
    beyond = sd[-1] * later ** (-0.5 - process.alpha) * (process.fixed_terms is None)
    share, last = (n * x**2 / (1 + n * x**2) for x in (sd[size:], beyond))
    squares = ((1 - share) * padded(truth.coefficients, count)[size:]) ** 2 + share * (1 + share) / n
    rest = (1 - last[0]) ** 2 * truth.rest + count * np.trapezoid(
        last * (1 + last) / n * later, np.log(later)
    )
    return float(squares.sum() + rest)


def rate_bounds(truth: Truth, prior: Prior | None, n: Sequence[int]) -> xr.Dataset:
    """The radii of the ring in L²: εₙ as `upper` and ζₙ as `lower`, with the theory's `exponent`."""
    return theory_bounds(prior, truth.coefficients, truth.beta, n, truth.rest)
