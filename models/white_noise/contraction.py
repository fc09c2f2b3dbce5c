"""How far the posterior lies from the true signal, and how far the theory says it should."""

from collections.abc import Sequence
from typing import cast

import numpy as np
import xarray as xr
from scipy.special import softmax

from bvmzoo.models._results.fit import Fit
from bvmzoo.models._truths.bounds import theory_bounds
from bvmzoo.models.aliases import Seed
from bvmzoo.models.white_noise.inputs import Spectrum
from bvmzoo.models.white_noise.specification import Specification
from bvmzoo.models.white_noise.truths import Truth, padded
from bvmzoo.priors import Prior, SeriesProcess

_SUMMED = 2**18


def distances(
    data: xr.Dataset,
    truth: Truth,
    prior: Prior | None = None,
    fit: xr.DataTree | None = None,
    draws: int = 1000,
    seed: Seed = None,
) -> xr.Dataset:
    """Posterior draws of the L² distance ‖f − f₀‖₂, as `l2` along `draw`.

    The terms past the last stored one are added by their expected value, which they hardly vary from.

    Args:
        data: From `simulate`.
        truth: The truth behind the data.
        prior: The prior.
        fit: A fit of `model(data, prior)`. By default the draws come from the exact posterior.
        draws: How many exact draws to take.
        seed: For the exact draws.
    """
    if fit is not None:
        view = Fit(fit, "white_noise")
        n = Spectrum.of(data).n * float(fit["constant_data"].dataset.get("power", 1.0))
        coef = view.draws("coef")
        scale = view.draws("scale") if view.has("scale") else np.ones(len(coef))
        level = view.level()
        squares = np.empty(len(coef))
        for process, size, own in view.components():
            gaps = coef[own, :size] + np.outer(level[own], np.eye(1, size)) - padded(truth.coefficients, size)
            typical = np.median(scale) if process.scale == "learn" else process.scale
            squares[own] = (gaps**2).sum(axis=1) + _tail(
                cast(SeriesProcess, process), typical, truth, n, size
            )
    else:
        squares = _exact_squares(data, truth, prior, draws, np.random.default_rng(seed))
    return xr.Dataset({"l2": ("draw", np.sqrt(squares))})


def _exact_squares(
    data: xr.Dataset, truth: Truth, prior: Prior | None, draws: int, rng: np.random.Generator
) -> np.ndarray:
    """Draws of the squared distance. The component and the hyperparameters are drawn first, from their grid."""
    specified = Specification.of(data, prior)
    x = specified.family.spectrum.x
    nodes, log_weights = specified.nodes()
    # One node needs no draw, which leaves the random numbers of a fixed prior to the coefficients alone.
    counts = rng.multinomial(draws, softmax(np.concatenate(log_weights))) if len(nodes) > 1 else [draws]
    squares = []
    for node, count in zip(nodes, counts, strict=True):
        if not count:
            continue
        mean, sd = node.posterior(x)
        drawn = _squared_norms(mean - padded(truth.coefficients, len(x)), sd, count, rng)
        squares.append(drawn + _tail(cast(SeriesProcess, node.process), node.scale, truth, node.n, len(x)))
    return rng.permutation(np.concatenate(squares))


def _squared_norms(mean: np.ndarray, sd: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draws of Σ N(mean, sd²)². Terms that add under 1e-8 of its variance are taken at their expected value."""
    variances = (2 * sd**4 + 4 * (mean * sd) ** 2)[::-1].cumsum()[::-1]
    size = int((variances > 1e-8 * variances[0]).sum())
    heads = [np.sum((mean[:size] + sd[:size] * rng.standard_normal(size)) ** 2) for _ in range(count)]
    return np.array(heads) + np.sum(mean[size:] ** 2 + sd[size:] ** 2)


def _tail(process: SeriesProcess, scale: float, truth: Truth, n: float, size: int) -> float:
    """Σ E (fⱼ − f₀ⱼ)² past `size` terms, over both the data and the posterior."""
    count = max(_SUMMED, len(truth.coefficients), process.fixed_terms or 0)
    sd = scale * process.sd(count)
    # Past the summed terms, the prior's power law is integrated.
    later = np.geomspace(1, 1e40, 4000)
    beyond = sd[-1] * later ** (-0.5 - process.fixed_alpha) * (process.fixed_terms is None)
    share, last = (n * x**2 / (1 + n * x**2) for x in (sd[size:], beyond))
    squares = ((1 - share) * padded(truth.coefficients, count)[size:]) ** 2 + share * (1 + share) / n
    rest = (1 - last[0]) ** 2 * truth.rest + count * np.trapezoid(
        last * (1 + last) / n * later, np.log(later)
    )
    return float(squares.sum() + rest)


def rate_bounds(truth: Truth, prior: Prior | None, n: Sequence[int]) -> xr.Dataset:
    """The radii of the ring in L²: εₙ as `upper` and ζₙ as `lower`, with the theory's `exponent`."""
    return theory_bounds(prior, truth.coefficients, truth.beta, n, truth.rest)
