"""From a fit, or from some values, to the likelihood's peak."""

from collections.abc import Mapping

import numpy as np
import pymc as pm
import xarray as xr
from numpy.typing import ArrayLike
from pymc.initial_point import make_initial_point_fn

from bvmzoo.experiments.generic.curvature import Curvature, NoGaussian
from bvmzoo.experiments.generic.likelihood import Problem, Values
from bvmzoo.models import checks

_DRAWS_TRIED = 8
_MOST_STEPS = 40
_MOST_HALVINGS = 40
# The longest last step in standard errors, for each component of θ and on average for all parameters.
_LAST_STEP = 0.1
# From a start this many standard errors off, Newton's step is no guide.
_FAR = 5.0
_MOST_SWEEPS = 10


def candidates(model: pm.Model, at: xr.DataTree | Mapping[str, ArrayLike]) -> list[dict[str, np.ndarray]]:
    """The given values; or a fit's posterior mean, and some draws in case that lies between two modes."""
    names = [rv.name for rv in model.free_RVs]
    if isinstance(at, xr.DataTree):
        if "posterior" not in at.children or not set(names) & set(at["posterior"].data_vars):
            raise ValueError(
                "at must be a fit of this model, with a posterior that holds its free variables."
            )
        posterior = at["posterior"].data_vars
        draws = {
            name: np.concatenate(posterior[name].transpose("chain", "draw", ...).values, dtype=float)
            for name in names
            if name in posterior
        }
        count = len(next(iter(draws.values())))
        tried = np.linspace(0, count - 1, _DRAWS_TRIED).astype(int)
        mean = {name: values.mean(axis=0) for name, values in draws.items()}
        return [mean, *({name: values[draw] for name, values in draws.items()} for draw in tried)]
    if not isinstance(at, Mapping):
        raise ValueError(
            f"at must be a fit, or a dict of the free variables' values, not {type(at).__name__}."
        )
    for name in at:
        if name not in names:
            raise ValueError(
                f"at names {name!r}, which is not a free variable. {checks.nearest(name, names)}"
            )
    return [{str(name): np.asarray(value, dtype=float) for name, value in at.items()}]


def completed(model: pm.Model, given: list[dict[str, np.ndarray]]) -> list[Values]:
    """The values, with the model's initial ones for any variable that they lack."""
    initial = make_initial_point_fn(model=model, return_transformed=False)(0)
    for name, value in given[0].items():
        if value.shape != initial[name].shape:
            raise ValueError(
                f"{name!r} has the shape {value.shape} in at, and {initial[name].shape} in the model."
            )
    return [initial | values for values in given]


def start(problem: Problem, options: list[Values]) -> np.ndarray:
    """The coordinates of the first values, unless most of the others are likelier."""
    points = [problem.coordinates.of(values) for values in options]
    heights = [_height(problem, point) if np.isfinite(point).all() else -np.inf for point in points]
    if max(heights) == -np.inf:
        raise ValueError(
            "The likelihood is 0 at the given point, or a value lies outside its variable's range. "
            "Check that at belongs to this model and these data."
        )
    return points[0 if heights[0] > np.median(heights) else int(np.argmax(heights))]


def _height(problem: Problem, point: np.ndarray) -> float:
    total = problem.rows(point).values.sum()
    return float(total) if np.isfinite(total) else -np.inf


def peak(problem: Problem, found: Curvature) -> Curvature:
    """Newton's method. A nuisance that runs off to infinity stops when it hardly gains."""
    if found.distance > _FAR**2 * found.rank:
        found = Curvature.at(problem, _one_at_a_time(problem, found))
    for _ in range(_MOST_STEPS):
        is_near = found.distance < _LAST_STEP**2 * found.rank
        if is_near and found.is_concave_in_theta and _is_settled_in_theta(found):
            return found
        step = found.axes @ found.score + found.convex @ found.convex_score.clip(-1, 1)
        if (higher := first_above(problem, found.point, step, found.centre.values.sum())) is None:
            break
        found = Curvature.at(problem, higher)
    raise NoGaussian(
        "The likelihood has no smooth peak in θ near this point. The data may bound θ on one side only, or the "
        "likelihood may end at an edge, or have kinks, as Laplace's has. With kinks, use jackknife_gaussian."
    )


def _one_at_a_time(problem: Problem, found: Curvature) -> np.ndarray:
    """A better start. Each variable in turn follows its gradient, with a step that doubles for as long as that pays."""
    point, height = found.point, found.centre.values.sum()
    for _ in range(_MOST_SWEEPS):
        before = height
        for place in found.free:
            gradient, step = problem.rows(point).gradient[place], np.zeros(len(point))
            # To first order, this step gains 1.
            step[place] = gradient / max(gradient @ gradient, 1e-300)
            while (reached := _height(problem, point + step)) > height + 0.5:
                point, height, step = point + step, reached, 2 * step
        if height < before + found.rank:
            break
    return point


def _is_settled_in_theta(found: Curvature) -> bool:
    return bool(np.all(np.abs(found.theta_slopes @ found.score) < _LAST_STEP * found.theta_sd))


def first_above(problem: Problem, point: np.ndarray, step: np.ndarray, height: float) -> np.ndarray | None:
    """The end of the step, which is halved until the log-likelihood there is above a height."""
    ends = (point + step / 2**halvings for halvings in range(_MOST_HALVINGS))
    return next((end for end in ends if _height(problem, end) > height), None)
