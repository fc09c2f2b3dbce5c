"""The efficient and robust Gaussians of any continuous PyMC model, from its likelihood alone."""

import warnings
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pymc as pm
import xarray as xr
from numpy.typing import ArrayLike

from bvmzoo import experiments, models
from bvmzoo.experiments.comparison.quantity import VarName, component_labels, names_in
from bvmzoo.experiments.generic import search
from bvmzoo.experiments.generic.clusters import Cluster, unit_codes
from bvmzoo.experiments.generic.curvature import Curvature, NoGaussian
from bvmzoo.experiments.generic.estimate import Estimate
from bvmzoo.experiments.generic.likelihood import Problem
from bvmzoo.experiments.sampling.labels import known_coords, labelled
from bvmzoo.models import Gaussian, checks, graphs

_MOST_NUISANCE_SHARE = 0.4
_FEW_PARAMETERS = 5
# A smaller bias, in standard errors, cannot be told from the noise of its own estimate.
_LEAST_BIAS = 0.1
# The correction leaves a share of the bias that is about twice the parameters' share of the rows.
_MOST_BIAS_LEFT = 0.3


@checks.checks_keywords
def efficient_gaussian(
    model: pm.Model,
    at: xr.DataTree | Mapping[str, ArrayLike],
    var_name: VarName = "theta",
    cluster: Cluster = None,
    *,
    potentials: Sequence[str] | None = None,
) -> Gaussian:
    """The Gaussian that θ's posterior should approach, from the likelihood of any continuous PyMC model.

    No prior enters it. `sd` trusts the likelihood, and `robust_sd` does not.

    Args:
        model: The model.
        at: A fit of it, from any sampler. Or the true value of each free variable by name, which gives the oracle
            form. If some are left out, the rest only start the search.
        var_name: θ: a free variable or a Deterministic, or a list of them.
        cluster: A label for each row, if rows with the same label may depend on each other. It may be the name of
            a data container or a coordinate, or a dict with labels for each observed variable.
        potentials: The model's Potentials that are terms of the likelihood, with one entry for each row.
            A model that has Potentials needs this, if only as `[]`.

    Raises:
        ValueError: If θ has no such Gaussian, with the reason.
    """
    names = names_in(var_name)
    _check(model, names, potentials)
    given = search.candidates(model, at)
    options = search.completed(model, given)
    problem = Problem.of(model, options[0], names=names, potentials=potentials or [])
    clusters = graphs.clusters(model) if cluster is None else None
    if clusters is None:
        clusters = unit_codes(problem.observed, cluster, look_up=partial(_labels_named, model))
    labels = _labels(model, var_name, problem)

    point = search.start(problem, options)
    problem.rows.compile_if_slow(point)
    found = Curvature.at(problem, point)
    _refuse_if_crowded(found, n_rows=problem.rows.size)
    is_oracle = not isinstance(at, xr.DataTree) and problem.needed <= set(given[0])
    if not is_oracle:
        try:
            found = search.peak(problem, found)
        except NoGaussian as error:
            if not isinstance(at, xr.DataTree):
                error.add_note("The search may also have started too far from the peak. Pass a fit as at.")
            raise
    _check_identified(found, labels or names)
    if not found.is_concave_in_theta:
        raise NoGaussian(
            "The log-likelihood does not curve downwards in θ at these values. Pass a fit as at."
        )

    estimate = Estimate(problem.rows, found)
    estimate.refuse_if_rough()
    centre, covariance = _one_step(found) if is_oracle else _less_bias(problem, estimate)
    spread = estimate.influence(
        clusters=clusters, frequencies=graphs.frequencies(model), is_fitted=not is_oracle
    ).gaussian()
    expansion = np.full((len(found.theta), len(estimate.independent)), np.nan)
    expansion[found.identified] = estimate.expansion
    freedom = np.full(len(found.theta), np.min(spread.robust_freedom))
    freedom[np.flatnonzero(found.identified)[estimate.independent]] = spread.robust_freedom
    return Gaussian.of(
        np.where(found.identified, centre, np.nan),
        np.where(np.outer(found.identified, found.identified), covariance, np.nan),
        form="oracle" if is_oracle else "plug-in",
        labels=labels,
        robust_covariance=expansion @ spread.robust_covariance @ expansion.T,
        robust_freedom=freedom,
    )


def _one_step(found: Curvature) -> tuple[np.ndarray, np.ndarray]:
    """θ after a Newton step, and its covariance."""
    slopes = found.jacobian @ found.axes
    return found.theta + slopes @ found.score, slopes @ slopes.T


def _less_bias(problem: Problem, estimate: Estimate) -> tuple[np.ndarray, np.ndarray]:
    """The same with the nuisance's bias taken off.

    At the peak a noise's sd is too small, so the covariance is taken at the corrected point if it is larger there.
    """
    peak, move = estimate.found, estimate.bias_move()
    centre, covariance = _one_step(peak)
    bias = peak.jacobian @ move
    size = np.abs(bias[peak.identified]) / peak.theta_sd
    if not np.all(2 * size * peak.rank / problem.rows.size < _MOST_BIAS_LEFT):
        raise NoGaussian(
            f"With {peak.rank:,} parameters for {problem.rows.size:,} observations, the likelihood alone would bias "
            f"θ by {size.max():.1f} standard errors, which is too much to correct. "
            "jackknife_gaussian keeps the prior, and still checks the width."
        )
    if size.max() > _LEAST_BIAS:
        centre -= bias
    moved = search.first_above(problem, peak.point, -move, peak.centre.values.sum() - peak.rank / 2)
    if moved is not None and (unbiased := Curvature.at(problem, moved)).is_concave_in_theta:
        wider = _one_step(unbiased)[1]
        ratios = np.sqrt(np.diag(wider)[peak.identified]) / peak.theta_sd
        covariance = wider if ratios.mean() > 1 else covariance
    return centre, covariance


def _check(model: pm.Model, names: Sequence[str], potentials: Sequence[str] | None) -> None:
    if not isinstance(model, pm.Model):
        raise ValueError(f"efficient_gaussian takes a PyMC model first, not {type(model).__name__}.")
    known = [variable.name for variable in model.free_RVs + model.deterministics]
    for name in names:
        if name not in known:
            raise ValueError(
                f"var_name is {name!r}, which is no free variable or Deterministic. {checks.nearest(name, known)}"
            )
    if discrete := [rv.name for rv in model.free_RVs if not rv.dtype.startswith("float")]:
        raise NoGaussian(
            f"The likelihood has no derivative in the discrete {checks.listed(map(repr, discrete))}. "
            "Sum that out of the model, or use jackknife_gaussian."
        )
    if any(rv.dtype != "float64" for rv in model.free_RVs):
        raise ValueError(
            "The derivatives need double precision. Build the model with floatX set to 'float64'."
        )
    present = [potential.name for potential in model.potentials]
    if potentials is None and present:
        raise ValueError(
            f"A Potential can be part of the prior or of the likelihood. Of {checks.listed(map(repr, present))}, "
            "list those of the likelihood in potentials=[...], or pass potentials=[] if there are none."
        )
    if isinstance(potentials, str) or not set(potentials or []) <= set(present):
        raise ValueError(f"potentials must be a list of names from {present}, not {potentials!r}.")
    if not (model.observed_RVs or potentials):
        raise NoGaussian("The model has no observed variable, and so no likelihood.")


def _labels_named(model: pm.Model, name: str) -> ArrayLike:
    containers = {variable.name: variable for variable in model.data_vars}
    if name in containers:
        return containers[name].get_value()
    if model.coords.get(name) is not None:
        return np.fromiter(model.coords[name], dtype=object)
    raise ValueError(
        f"cluster is {name!r}, which is no data container or coordinate of the model. Pass the labels themselves."
    )


def _labels(model: pm.Model, var_name: VarName, problem: Problem) -> list[str] | None:
    arrays = dict(zip(names_in(var_name), map(np.zeros, problem.theta.shapes), strict=True))
    return component_labels(labelled(arrays, model.named_vars_to_dims, known_coords(model)), var_name)


def _refuse_if_crowded(found: Curvature, *, n_rows: int) -> None:
    if found.rank >= n_rows:
        raise NoGaussian(
            f"The likelihood has only {n_rows:,} independent terms, which is no more than its parameters. A joint "
            "density, as of a marginal Gaussian process or a time series, is one term. Write it row by row."
        )
    if found.rank - len(found.theta) > max(_MOST_NUISANCE_SHARE * n_rows, _FEW_PARAMETERS):
        raise NoGaussian(
            f"The likelihood has {found.rank:,} parameters for {n_rows:,} observations. A nuisance that grows with "
            "the rows, such as an effect for each pair, has no efficient Gaussian without its prior. "
            "jackknife_gaussian keeps the prior, and with cluster= it checks the width."
        )


def _check_identified(found: Curvature, labels: Sequence[str]) -> None:
    if found.identified.all():
        return
    lost = checks.listed(
        repr(label) for label, known in zip(labels, found.identified, strict=True) if not known
    )
    message = (
        f"The likelihood alone does not identify {lost}: other parameters can make up for any change in it, as group "
        "effects do for their own mean and sd. Its posterior rests on the prior, so it has no efficient Gaussian. "
        "jackknife_gaussian, with the groups as clusters, checks its width."
    )
    if not found.identified.any():
        raise NoGaussian(message)
    warnings.warn(message, skip_file_prefixes=(*experiments.__path__, *models.__path__))
