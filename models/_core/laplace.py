"""The posterior mode by Newton's method, with the scale set by Laplace's approximation to the evidence.

The unknowns are θ and x. Each row of x is one independent function: its level less the level's prior mean,
and then its coefficients divided by their prior standard deviations at scale 1.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import softmax

from bvmzoo.models._core import convergence
from bvmzoo.models._core.nuisance import Hyperprior, Normal
from bvmzoo.priors import Process

Start = tuple[np.ndarray, np.ndarray, float | None]


class Quadratic(NamedTuple):
    """The log-likelihood at a point, its gradients, and the blocks of minus its Hessian."""

    value: float
    theta_gradient: np.ndarray
    gradient: np.ndarray
    theta_hessian: np.ndarray
    cross: np.ndarray
    hessian: np.ndarray

    def natural(self, x: np.ndarray) -> np.ndarray:
        """The linear coefficient of the expansion in x about 0."""
        return self.gradient + (self.hessian @ x[..., None])[..., 0]


class Likelihood(Protocol):
    """A concave log-likelihood."""

    def value(self, theta: np.ndarray, x: np.ndarray) -> float: ...

    def expand(self, theta: np.ndarray, x: np.ndarray) -> Quadratic: ...


class Spectrum(NamedTuple):
    """The coefficients' Hessian with the level integrated out, diagonalised. At scale s, add 1/s² to it."""

    level_precision: np.ndarray
    level_slope: np.ndarray
    values: np.ndarray
    vectors: np.ndarray

    @classmethod
    def of(cls, hessian: np.ndarray, hyper: Hyperprior) -> "Spectrum":
        precision = hessian[:, 0, 0] + hyper.level_precision
        slope = -hessian[:, 0, 1:] / precision[:, None]
        reduced = hessian[:, 1:, 1:] + hessian[:, 1:, :1] * slope[:, None, :]
        values, vectors = np.diagonal(reduced, axis1=1, axis2=2), np.eye(len(slope[0])) + 0 * reduced
        if np.count_nonzero(reduced) > np.count_nonzero(values):
            values, vectors = np.linalg.eigh(reduced)
        return cls(precision, slope, np.maximum(values, 0), vectors)

    def rotate(self, natural: np.ndarray) -> np.ndarray:
        """Linear coefficients (function, 1 + term, any) as the level's offset and the eigenvectors' coefficients."""
        level = natural[:, :1]
        rest = self.vectors.mT @ (natural[:, 1:] + self.level_slope[..., None] * level)
        return np.concatenate([level / self.level_precision[:, None, None], rest], axis=1)


class Mode(NamedTuple):
    """A posterior mode. θ's gradient and precision are the likelihood's, with x integrated out."""

    theta: np.ndarray
    x: np.ndarray
    scale: Normal
    quadratic: Quadratic
    theta_gradient: np.ndarray
    theta_precision: np.ndarray
    theta_sd: np.ndarray
    evidence: float
    freedom: float


def _scale_posterior(values: np.ndarray, linear: np.ndarray, prior: Normal) -> Normal:
    """The mean and sd of log scale when the likelihood is quadratic."""
    if prior.sd == 0:
        return prior
    d, squares = values.ravel(), linear.ravel() ** 2
    loc, reach = prior.loc, 7 * prior.sd
    for _ in range(2):
        grid = loc + reach * np.linspace(-1, 1, 49)
        variance = np.exp(2 * grid)[:, None]
        logs = (squares * variance / (1 + variance * d) - np.log1p(variance * d)).sum(axis=1)
        logs = 0.5 * (logs - ((grid - prior.loc) / prior.sd) ** 2)
        weights = softmax(logs)
        loc = weights @ grid
        sd = np.sqrt(weights @ (grid - loc) ** 2 + (reach / 24) ** 2 / 12)
        reach = 6 * sd + reach / 24
    return Normal(float(loc), float(sd))


def prior_precision(hyper: Hyperprior, log_scale: float, size: int) -> np.ndarray:
    """The prior precision of each entry of a row of x."""
    return np.append(hyper.level_precision, np.full(size, np.exp(-2 * log_scale)))


def find_mode(
    likelihood: Likelihood,
    hyper: Hyperprior,
    begin: Start,
    theta_prior: np.ndarray,
    *,
    move_theta: bool = True,
) -> Mode:
    """Climb to the mode.

    Args:
        likelihood: The log-likelihood.
        hyper: The priors of the scale and the level.
        begin: θ, which may be empty, x, and the log scale if there is a guess.
        theta_prior: The precision of θ's normal prior, which has mean 0.
        move_theta: If false, θ stays where it is.
    """
    theta, x, log_scale = begin
    current = hyper.scale.loc if log_scale is None else log_scale
    change, reach = 0.0, 1.5
    for _ in range(200):
        q = likelihood.expand(theta, x)
        spectrum = Spectrum.of(q.hessian, hyper)
        scale = _scale_posterior(
            spectrum.values, spectrum.rotate(q.natural(x)[..., None])[:, 1:], hyper.scale
        )
        if change * (scale.loc - current) < 0:
            reach /= 2  # The scale overshot, and could swing to and fro for ever.
        change = float(np.clip(scale.loc - current, -reach, reach))
        current += change
        ridge = prior_precision(hyper, current, x.shape[1] - 1)
        slope = q.gradient - ridge * x
        solved = np.linalg.solve(
            q.hessian + np.diag(ridge), np.concatenate([slope[..., None], q.cross], axis=2)
        )
        explained = np.tensordot(q.cross, solved, axes=([0, 1], [0, 1]))
        gradient, precision = q.theta_gradient - explained[:, 0], q.theta_hessian - explained[:, 1:]
        units = np.diag(precision + theta_prior) ** -0.5
        covariance = np.linalg.inv((precision + theta_prior) * np.outer(units, units)) * np.outer(
            units, units
        )
        theta_step = covariance @ (gradient - theta_prior @ theta) * move_theta
        step = solved[..., 0] - solved[..., 1:] @ theta_step
        gain = (q.theta_gradient - theta_prior @ theta) @ theta_step + (slope * step).sum()
        penalty = _penalty(theta_prior, ridge)
        height = q.value - penalty(theta, x)
        if gain < 2e-3 and abs(change) < 0.05:
            break
        length = 1.0
        while length > 1e-9:
            trial = theta + length * theta_step, x + length * step
            if likelihood.value(*trial) - penalty(*trial) >= height + 0.1 * length * gain:
                theta, x = trial
                break
            length /= 2
        else:
            break
    if not (gain < 1 and abs(change) < 0.5):
        convergence.warn_unconverged("the posterior mode")
    informed = spectrum.values * np.exp(2 * current)
    volume = np.log1p(informed).sum() + np.log(spectrum.level_precision / hyper.level_precision).sum()
    evidence = height + 0.5 * (gain - volume + np.linalg.slogdet(covariance)[1])
    if scale.sd:
        evidence += (
            np.log(scale.sd / hyper.scale.sd) - 0.5 * ((current - hyper.scale.loc) / hyper.scale.sd) ** 2
        )
    freedom = float((informed / (1 + informed)).sum())
    sd = np.sqrt(np.diag(covariance))
    return Mode(theta, x, Normal(current, scale.sd), q, gradient, precision, sd, float(evidence), freedom)


def _penalty(theta_prior: np.ndarray, ridge: np.ndarray) -> Callable[[np.ndarray, np.ndarray], float]:
    return lambda theta, x: 0.5 * (theta @ theta_prior @ theta + (ridge * x**2).sum())


def start(below: Mode | None, n_theta: int, n_functions: int, size: int) -> Start:
    """The mode with fewer terms if there is one, and otherwise the prior's mean."""
    if below is None:
        return np.zeros(n_theta), np.zeros((n_functions, 1 + size)), None
    return below.theta, np.pad(below.x, [(0, 0), (0, 1 + size - below.x.shape[1])]), below.scale.loc


def design(basis: np.ndarray, process: Process, hyper: Hyperprior) -> np.ndarray:
    """The matrix that takes a row of x to the function's values."""
    return np.column_stack(
        [np.full(len(basis), float(hyper.level is not None)), basis * process.sd(basis.shape[1])]
    )
