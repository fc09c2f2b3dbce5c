"""Turn a study's keywords into its grid of settings, refusing what does not fit together."""

from annotationlib import Format
from collections.abc import Callable
from difflib import get_close_matches
from functools import partial
from inspect import signature
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bvmzoo.experiments.studies.design import Design, Measured, Numbers, Options, Setting, require, whole
from bvmzoo.models import checks
from bvmzoo.models.contract import Indexed, Solvable, Truth
from bvmzoo.priors import Prior, Process


class _Cell(NamedTuple):
    alpha: float | None
    beta: float | None
    n: int


def _axis(name: str, values: Numbers) -> np.ndarray:
    axis = np.asarray(values, dtype=float)
    if axis.ndim > 1 or not axis.size or not (np.isfinite(axis) & (axis > 0)).all():
        raise ValueError(f"{name} must be one or more positive numbers, not {values!r}.")
    if np.unique(axis).size < axis.size:
        raise ValueError(f"{name} repeats a value: {values!r}.")
    return np.sort(axis) if axis.ndim else axis


def _priors(
    model: Any, alphas: list[float], prior: Prior | Callable[[float], Prior] | None
) -> dict[float | None, Prior | None]:
    if not alphas:
        if callable(prior):
            raise ValueError("A family of priors needs alpha, to choose among them.")
        return {None: prior}
    if prior is None:
        require(model, Indexed, "Giving alpha without a family of priors")
        prior = model.paper_prior
    if not callable(prior):
        raise ValueError("Give alpha or a prior, not both; or make prior a function of alpha.")
    return {alpha: prior(alpha) for alpha in alphas}


def arguments(function: Callable[..., object]) -> list[str]:
    """The names that a function takes."""
    return list(signature(function, annotation_format=Format.STRING).parameters)


def _open_arguments(function: Callable[..., object]) -> list[str]:
    """Those that have no value yet."""
    parameters = signature(function, annotation_format=Format.STRING).parameters
    return [name for name, own in parameters.items() if own.default is None or own.default is own.empty]


def _truths(model: Any, betas: list[float], theta: ArrayLike | None, truth: Any) -> Callable[[_Cell], Truth]:
    """The function from a cell of the grid to its truth."""
    is_truth = hasattr(truth, "theta")
    if theta is None and not is_truth and callable(truth) and "n" in _open_arguments(truth):
        return partial(_moving_truth, truth)
    by_beta: dict[float | None, Truth]
    if truth is None:
        given = {} if theta is None else {"theta": theta}
        by_beta = {beta: model.truth(beta=beta, **given) for beta in betas} or {None: model.truth(**given)}
    elif theta is not None or is_truth == bool(betas) or not (is_truth or callable(truth)):
        raise ValueError(
            "Give truth a truth, without beta or theta; or a function of beta, with beta; or a function of n."
        )
    else:
        by_beta = {beta: truth(beta) for beta in betas} or {None: truth}
    return lambda cell: by_beta[cell.beta]


def _moving_truth(truth: Callable[..., Truth], cell: _Cell) -> Truth:
    taken = ["beta"] * ("beta" in arguments(truth)) + _open_arguments(truth)
    if cell.beta is not None and "beta" not in taken:
        raise ValueError("beta is given, but the function for truth has no argument beta.")
    given = {name: value for name, value in cell._asdict().items() if name in taken and value is not None}
    try:
        signature(truth, annotation_format=Format.STRING).bind(**given)
    except TypeError as error:
        raise ValueError(f"The function for truth is {error}. Give that to the study.") from None
    return truth(**given)


def _is_gaussian(prior: Prior | None) -> bool:
    """Whether the prior is Gaussian given its hyperparameters, as an exact posterior needs."""
    return not isinstance(prior, Process) or prior.law.is_normal


def design(
    name: str, replicate: Callable[[Setting, int, int], Measured], model: Any, n: Numbers, options: Options
) -> Design:
    """The grid of α × β × n. α and β are dims of the result only if they are given as sequences."""
    known = sorted(Options.__optional_keys__)
    for key in sorted(set(options) - set(known)):
        nearest = get_close_matches(key, [*known, "reps"]) or known
        raise ValueError(f"{name} has no option {key!r}. Did you mean {' or '.join(nearest)}?")
    method = options.get("method", "auto")
    if method not in ("auto", "exact", "nuts"):
        raise ValueError(f"method must be 'auto', 'exact' or 'nuts', not {method!r}.")
    if method == "exact":
        require(model, Solvable, "The exact method")
    sizes = np.atleast_1d(_axis("n", n))
    if (sizes % 1).any() or sizes.max() >= 2**63:
        raise ValueError(f"n must be whole numbers below 2**63, not {n!r}.")
    given = {"alpha": options.get("alpha"), "beta": options.get("beta")}
    axes = {key: _axis(key, values) for key, values in given.items() if values is not None}
    alphas, betas = (np.ravel(axes.get(key, [])).tolist() for key in given)
    axes["n"] = sizes.astype(np.int64)
    draws = whole("draws", options.get("draws", 500), 50)
    chains = whole("chains", options.get("chains", 2), 1)
    seed = whole("seed", options.get("seed", 0), 0)
    robust = options.get("robust")
    if robust not in (True, False, None):
        raise ValueError(f"robust must be True, False or None, not {robust!r}.")
    power = checks.power(options.get("power", 1.0))
    for keyword, is_given in (("robust", robust is not None), ("power", power != 1)):
        if is_given and keyword not in arguments(model.model):
            raise ValueError(f"This model's factory has no keyword {keyword}. Leave it out.")
    priors = _priors(model, alphas, options.get("prior"))
    is_gaussian = all(map(_is_gaussian, priors.values()))
    if method == "exact" and not is_gaussian:
        raise ValueError("No exact posterior is known under a prior with heavy tails. Use method='nuts'.")
    truth_of = _truths(model, betas, options.get("theta"), options.get("truth"))
    settings = [
        Setting(
            replicate=replicate,
            model=model,
            n=cell.n,
            alpha=cell.alpha,
            beta=cell.beta,
            truth=truth_of(cell),
            prior=priors[cell.alpha],
            exact=method != "nuts" and isinstance(model, Solvable) and is_gaussian,
            draws=draws,
            chains=chains,
            seed=seed,
            robust=None if robust is None else bool(robust),
            power=power,
        )
        for cell in map(_Cell._make, product(priors, betas or [None], axes["n"].tolist()))
    ]
    return Design(name, axes, settings)
