"""θ's prior: the default for coefficients of covariates, and a user's own distribution as plain functions."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable, _support_point, support_point
from pymc.distributions.shape_utils import change_dist_size
from pymc.logprob.abstract import MeasurableOp, _logprob
from pymc.util import check_dist_not_registered
from scipy.optimize import minimize

from bvmzoo.models import checks
from bvmzoo.models._graph import whitened
from bvmzoo.models._graph.precision import double
from bvmzoo.models._inputs import alerts
from bvmzoo.models.aliases import Tensor


class EffectsPrior(SymbolicRandomVariable):
    """θ ~ N(0, (R′R)⁻¹) for an upper triangular R, whose density needs no solve."""

    default_output = 1
    _print_name = ("MvNormal", r"\operatorname{MvNormal}")

    @classmethod
    def dist(cls, root: Tensor) -> Tensor:
        rng, matrix = pt.random.shared_rng(seed=None), root.type()
        inner = rng.type()
        next_rng, noise = pt.random.normal(size=matrix.shape[:1], rng=inner, return_next_rng=True)
        draw = pt.linalg.solve_triangular(matrix, noise, lower=False)
        return cls(inputs=[inner, matrix], outputs=[next_rng, draw], ndim_supp=1, name=cls.__name__)(
            rng, root
        )


@_logprob.register(EffectsPrior)
def _effects_logp(
    op: EffectsPrior, values: Sequence[Tensor], rng: Tensor, root: Tensor, **_: object
) -> Tensor:
    return (pt.log(pt.diagonal(root)) - 0.5 * (pt.dot(values[0], root.T) ** 2 + np.log(2 * np.pi))).sum(
        axis=-1
    )


@_support_point.register(EffectsPrior)
def _effects_support_point(op: EffectsPrior, rv: Tensor, rng: Tensor, root: Tensor) -> Tensor:
    return pt.zeros_like(root[0])


def checked(dist: Tensor, size: int | None = None) -> Tensor:
    """A user's prior with θ's shape: a scalar, or a vector of that size. None stays None."""
    if dist is None:
        return None
    owner = getattr(dist, "owner", None)
    if owner is None or not isinstance(owner.op, MeasurableOp) or not dist.dtype.startswith("float"):
        raise ValueError(
            "theta_prior must be a continuous PyMC distribution with no name, as pm.Normal.dist(0, 1)."
        )
    check_dist_not_registered(dist)
    if size is not None and dist.ndim == 0:
        return change_dist_size(dist, (size,))
    shape, wanted = tuple(map(int, _function([], dist.shape)())), () if size is None else (size,)
    if shape != wanted:
        raise ValueError(f"theta_prior has shape {shape}, but θ has shape {wanted}.")
    return dist


def refuse_for_functional(dist: Tensor) -> None:
    """Where θ is a functional of f, it has no prior of its own."""
    if dist is not None:
        raise ValueError(
            "Here θ is a functional of the function, so prior= sets its prior. Leave out theta_prior."
        )


def _function(inputs: list[Tensor], outputs: Tensor | list[Tensor]) -> Callable:
    """Interpreted, because it runs too few times to repay a compile."""
    function = pytensor.function(
        inputs, outputs, mode=pytensor.Mode("py", "fast_compile"), on_unused_input="ignore"
    )

    def quiet(*args: np.ndarray) -> object:
        with np.errstate(all="ignore"):
            return function(*args)

    return quiet


@double()
def log_density(dist: Tensor | None) -> Callable[[np.ndarray], np.ndarray]:
    """A scalar prior's log density at many points. The default prior is flat."""
    if dist is None:
        return np.zeros_like
    points = pt.dvector()
    return _function([points], whitened.log_density(dist, points))


@double()
def _support(dist: Tensor) -> np.ndarray:
    """The lower and the upper end of each component's support, as two rows. They are huge if it has none."""
    bound, ends = (
        whitened.constraint(dist),
        [pt.full(dist.shape, end, dtype="float64") for end in (-1e300, 1e300)],
    )
    return np.sort(
        _function([], [bound.backward(end, *dist.owner.inputs) if bound else end for end in ends])(), 0
    )


def warn_if_excluded(dist: Tensor, centre: np.ndarray, sd: np.ndarray, labels: np.ndarray) -> None:
    """Warn if the support of a user's prior lies over 2 sd from where the data put a coefficient."""
    if dist is None:
        return
    excluded = np.abs(centre - np.clip(centre, *_support(dist))) > 2 * sd
    if excluded.any():
        places = (f"{centre[at]:.4g} for {str(labels[at])!r}" for at in np.flatnonzero(excluded).tolist())
        alerts.warn_of_excluded_mode(checks.listed(places))


def window(dist: Tensor | None, usual: tuple[float, float], *, circular: bool) -> tuple[float, float]:
    """The range of a scalar θ under a user's prior.

    On a line it is the usual range, within the prior's support. On a circle it is that support or, if this
    spans many periods, the one period about the prior's centre.
    """
    if dist is None:
        return usual
    ends, middle = _support(dist), _function([], support_point(dist))()
    length = usual[1] - usual[0]
    if circular:
        reach = np.inf if ends.max() / 8 - ends.min() / 8 <= length else length / 2
        usual = middle - reach, middle + reach
    low, high = max(ends.min(), usual[0]), min(ends.max(), usual[1])
    if not low < high:
        raise ValueError(f"theta_prior puts no mass on θ's range, {usual[0]:g} to {usual[1]:g}.")
    return float(low), float(high)


class Placement(NamedTuple):
    """θ's posterior mode, then that mode and a square root of the covariance in the prior's unconstrained space."""

    theta: np.ndarray
    loc: np.ndarray
    root: np.ndarray


@double()
def locate(
    dist: Tensor, centre: np.ndarray, gradient: np.ndarray, precision: np.ndarray, sd: np.ndarray
) -> Placement:
    """Where θ's posterior lies under a user's prior, if the log-likelihood is quadratic about `centre`."""
    bound, inputs, free = whitened.constraint(dist), dist.owner.inputs, pt.dvector()
    theta = bound.backward(free, *inputs) if bound else free
    gap = theta - centre
    loss = gap @ (0.5 * precision @ gap - gradient) - whitened.log_density(dist, theta).sum()
    loss -= bound.log_jac_det(free, *inputs).sum() if bound else 0
    objective, constrained = _function([free], [loss, pt.grad(loss, free)]), _function([free], theta)
    guesses = [pt.as_tensor(centre), support_point(dist).astype("float64")]
    starts = _function([], [bound.forward(guess, *inputs) if bound else guess for guess in guesses])()
    loc = min(starts, key=lambda start: np.nan_to_num(objective(start)[0], nan=np.inf))
    if len(loc) != len(centre):
        raise ValueError("theta_prior must have a density on as many dimensions as θ has.")
    root = np.diag(np.full(len(sd), 0.3) if bound else sd)

    def standardised(v: np.ndarray) -> tuple[float, np.ndarray]:
        value, slope = objective(loc + root @ v)
        return (float(value), root.T @ slope) if np.isfinite(value) else (1e300, np.zeros_like(v))

    for _ in range(4):
        loc = loc + root @ minimize(standardised, np.zeros(len(loc)), jac=True, method="BFGS").x
        # Differences over a whole sd see past a kink, as at the centre of a Laplace prior.
        hessian = np.array([standardised(step)[1] - standardised(-step)[1] for step in np.eye(len(loc))])
        values, vectors = np.linalg.eigh((hessian + hessian.T) / 4)
        root = root @ vectors / np.sqrt(np.maximum(values, 0.04))
    return Placement(constrained(loc), loc, root)
