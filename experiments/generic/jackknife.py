"""The infinitesimal jackknife: the sampling variance of a posterior mean, from one fit's draws.

Row i moves the posterior mean by ψᵢ = Cov(θ, log-likelihood of row i), and the variance is Σψψ′ (Giordano and
Broderick, 2023). The ψ of two halves of the draws are multiplied, so that their Monte Carlo noise does not add to it.
"""

from functools import partial

import numpy as np
import xarray as xr
from arviz_stats.base import array_stats
from numpy.typing import ArrayLike

from bvmzoo.experiments.comparison.quantity import VarName, draws_of, labels_of
from bvmzoo.experiments.generic.clusters import Cluster, Observed, unit_codes
from bvmzoo.experiments.sampling.pointwise import by_cluster
from bvmzoo.models import Fit, Gaussian, checks, is_calibrated, student_factor

_FEWEST_DRAWS = 100


@checks.checks_keywords
def jackknife_gaussian(idata: xr.DataTree, var_name: VarName = "theta", cluster: Cluster = None) -> Gaussian:
    """A Gaussian about the posterior mean, with that mean's variance under repeated sampling.

    It needs no model, so it serves any sampler's fit. It shows a wrong width, but it cannot see bias.

    Args:
        idata: A fit with the groups `posterior` and `log_likelihood`.
        var_name: θ: a variable of the posterior, or a list of them.
        cluster: A label for each row, if rows with the same label may depend on each other. It may be the name of
            an array in the fit's data, or a dict with labels for each variable of `log_likelihood`.
    """
    if not isinstance(idata, xr.DataTree):
        raise ValueError(f"jackknife_gaussian takes a DataTree of draws, not {type(idata).__name__}.")
    draws = draws_of(idata, var_name)
    theta = draws.values.reshape(-1, *draws.shape[-2:])
    terms = _log_likelihoods(idata, like=draws)
    if theta[0].size < _FEWEST_DRAWS or theta.shape[2] < 8:
        raise ValueError(f"The jackknife needs {_FEWEST_DRAWS} draws at least, and thousands to be precise.")
    clusters = unit_codes(list(map(_observed, terms)), cluster, look_up=partial(_labels_named, idata))

    seen = theta
    if var_name == "theta" and is_calibrated(idata):
        seen = np.tensordot(Fit(idata).warp, theta, axes=1)
    middle = theta.shape[2] // 2
    halves = [_pulls(seen, terms, part) for part in (slice(middle), slice(middle, None))]
    if not np.isfinite(halves).all():
        raise ValueError("The draws or their log-likelihoods are not all finite.")
    frequencies = Fit(idata).frequencies if Fit.reads(idata) and "cluster" not in terms[0].dims else None
    copies = np.ones(halves[0].shape[1]) if frequencies is None else frequencies
    if clusters is not None:
        halves = [by_cluster(pulls, clusters) for pulls in halves]
        copies = np.ones(halves[0].shape[1])
    if copies.sum() < 2:
        raise ValueError("The log-likelihood has only one term. The jackknife needs one for each row.")

    first, second = (pulls / copies - pulls.sum(axis=1, keepdims=True) / copies.sum() for pulls in halves)
    covariance = _positive((first * copies) @ second.T * copies.sum() / (copies.sum() - 1))
    freedom = _freedom((first + second) / 2, copies, theta)
    factor = student_factor(freedom)
    return Gaussian.of(
        theta.mean(axis=(1, 2)),
        covariance,
        form="jackknife",
        labels=labels_of(draws),
        robust_covariance=covariance * np.outer(factor, factor),
        robust_freedom=freedom,
    )


def _log_likelihoods(idata: xr.DataTree, *, like: xr.DataArray) -> list[xr.DataArray]:
    group = idata.children.get("log_likelihood")
    if group is None or not group.data_vars:
        raise ValueError(
            "The fit has no log_likelihood group. Use sample(model, log_likelihood=True), "
            "pm.compute_log_likelihood(idata), or your sampler's own way to add it."
        )
    if any(group.sizes.get(dim) != like.sizes[dim] for dim in ("chain", "draw")):
        raise ValueError("The posterior and the log_likelihood group must hold the same chains and draws.")
    return [term.transpose("chain", "draw", ...) for term in group.data_vars.values()]


def _observed(term: xr.DataArray) -> Observed:
    return Observed(str(term.name), term.shape[2:], term.dims[2:])


def _labels_named(idata: xr.DataTree, name: str) -> ArrayLike:
    for group in ("log_likelihood", "constant_data", "observed_data"):
        if group in idata.children and name in idata[group].variables:
            return idata[group].variables[name].values
    raise ValueError(f"cluster is {name!r}, which is not among the fit's data. Pass the labels themselves.")


def _pulls(theta: np.ndarray, terms: list[xr.DataArray], part: slice) -> np.ndarray:
    """ψ from one part of each chain, as (component, observation)."""
    centred = theta[..., part] - theta[..., part].mean(axis=(1, 2), keepdims=True)
    pulls = []
    for term in terms:
        values = term.values.reshape(*term.shape[:2], -1)[:, part]
        with np.errstate(invalid="ignore"):
            pulls.append(sum(centred[:, chain] @ own for chain, own in enumerate(values)))
    return np.hstack(pulls) / (centred[0].size - 1)


def _positive(product: np.ndarray) -> np.ndarray:
    """The nearest covariance. A component whose variance is lost in the Monte Carlo noise gets NaN."""
    known = np.diag(product) > 0
    among_known = np.ix_(known, known)
    units = np.sqrt(np.outer(np.diag(product)[known], np.diag(product)[known]))
    values, vectors = np.linalg.eigh((product + product.T)[among_known] / (2 * units))
    correlation = vectors * values.clip(1e-8) @ vectors.T
    result = np.full_like(product, np.nan)
    result[among_known] = units * correlation / np.sqrt(np.outer(np.diag(correlation), np.diag(correlation)))
    return result


def _freedom(pulls: np.ndarray, copies: np.ndarray, theta: np.ndarray) -> np.ndarray:
    """The degrees of freedom of each variance, which is noisy because both the units and the draws are finite."""
    squares = (pulls / np.maximum(np.abs(pulls).max(axis=1, keepdims=True), 1e-300)) ** 2
    # Normal pulls of one variance have a kurtosis of 3, and then there are as many degrees as units.
    of_units = 3 * (squares @ copies) ** 2 / np.maximum(squares**2 @ copies, 1e-300)
    of_draws = np.array([array_stats.ess(own, method="sd") / 4 if np.ptp(own) else 1.0 for own in theta])
    return (1 / (1 / of_units.clip(1, copies.sum() - 1) + 1 / of_draws)).clip(1)
