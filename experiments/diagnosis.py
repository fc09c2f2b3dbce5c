"""The conditions of the Bernstein–von Mises theorem, measured against n."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
from scipy.optimize import brentq

from bvmzoo.experiments.comparison.marginals import nearest_turn
from bvmzoo.experiments.sampling import sample
from bvmzoo.experiments.studies.design import require, resolve
from bvmzoo.models import Fit, checks
from bvmzoo.models.contract import Expandable, Indexed, Model, Truth
from bvmzoo.models.lan import Local
from bvmzoo.models.table import Table
from bvmzoo.priors import Process, gaussian_ball

_MOST_TERMS = 512


@checks.checks_keywords
def conditions(
    model: Model | str,
    n: int | Sequence[int],
    *,
    truth: Truth | None = None,
    prior: Process | None = None,
    draws: int = 200,
    seed: int = 0,
) -> Table:
    """Measure why the theorem holds or fails, on one simulated data set for each n.

    Args:
        model: A model that has `local`, or a bundled model's name.
        n: The sample sizes.
        truth: By default, `model.truth()`.
        prior: One process with a fixed scale. By default, `model.paper_prior(2)`.
        draws: How many posterior draws to measure (C) and (N) on. With 0, nothing is sampled.
        seed: For the data and the fits.

    Returns:
        For each component of θ: the least favourable direction `gamma` along `point`, the efficient
            `information`, the `known_information` with f known, and the share that is `lost`.
            For each n, condition (E): `rho` (ρₙ), `eps` (εₙ), `condition_e` (√n εₙ ρₙ) and `score_gap`
            (|Wₙ(0, γ − γₙ)|). Condition (7): `prior_mass`, which is −log of the prior's mass within 2εₙ of f₀,
            and `condition_7`, that over nεₙ². From the draws: the median LAN distance `condition_c`, the same
            with θ held at θ₀ as `condition_c_known`, the medians of |Wₙ| and |Rₙ| as `score` and `remainder`,
            and the 95% quantile of the ratio in (N′) as `condition_n`.
    """
    subject: Any = resolve(model)
    require(subject, Expandable, "conditions")
    if prior is None:
        require(subject, Indexed, "conditions with no prior")
        prior = subject.paper_prior(2)
    if (
        not isinstance(prior, Process)
        or prior.scale == "learn"
        or prior.learns_alpha
        or not prior.law.is_normal
    ):
        raise ValueError(
            "The conditions are stated for one Gaussian prior. Pass a process with a fixed scale and regularity."
        )
    truth, rows = subject.truth() if truth is None else truth, []
    sizes = [checks.count(size, "n", np.inf) for size in np.atleast_1d(n)]
    for size in sizes:
        rng = np.random.default_rng([seed, size])
        data = subject.simulate(truth, n=size, seed=rng)
        local = subject.local(data, truth)
        row, approximant = _approximation(local, prior.at(size))
        if draws:
            built = subject.model(data, prior)
            fit = sample(built, seed=rng, progressbar=False)
            theta = Fit(fit).draws("theta").reshape(-1, len(local.theta))
            theta = nearest_turn(theta, local.theta, subject.efficient_gaussian(data, truth).period)
            chosen = np.linspace(0, len(theta) - 1, checks.count(draws, "draws", len(theta))).astype(int)
            row |= _over_draws(local, theta[chosen], local.draws(fit).T[chosen], approximant)
            row["condition_c_known"] = _distance_given_theta(local, built, rng)
        rows.append(row)
    information = np.diag(np.linalg.inv(local.information)) ** -1
    known = (
        np.full_like(information, np.inf)
        if local.known_information is None
        else np.diag(np.linalg.inv(local.known_information)) ** -1
    )
    each = {"information": information, "known_information": known, "lost": 1 - information / known}
    variables: dict[str, tuple] = {name: ("component", values) for name, values in each.items()}
    variables |= {name: ("n", [row[name] for row in rows]) for name in rows[0]}
    variables["gamma"] = (("point", "component"), local.gamma, {"curve": 1})
    return Table(variables, {"n": sizes, "point": local.points})


def _approximation(local: Local, process: Process) -> tuple[dict[str, float], np.ndarray]:
    """Conditions (E) and (7), and γₙ, in the singular basis of the prior under the LAN norm."""
    size = process.n_terms or min(_MOST_TERMS, len(local.points) // 2 - 1)
    paths = local.basis(process, size) * (float(process.scale) * process.sd(size))
    left, singular, right = np.linalg.svd(local.isometry(paths), full_matrices=False)
    squares, n = singular**2, local.n

    def split(function: np.ndarray) -> tuple[np.ndarray, float]:
        """The coordinates of a function in the prior's span, and the squared norm of the rest."""
        image = local.isometry(function[:, None])[:, 0]
        return left.T @ image, float(np.sum((image - left @ (left.T @ image)) ** 2))

    def best(gamma: np.ndarray) -> tuple[float, np.ndarray]:
        inside, rest = split(gamma)

        def path(log_ridge: float) -> tuple[float, float, np.ndarray]:
            h = singular * inside / (squares + np.exp(log_ridge))
            return rest + np.sum((inside - singular * h) ** 2), h @ h / (2 * n), h

        ends = np.log(squares[0]) + np.array([-60.0, 40.0])
        error, cost, _ = path(ends[0])
        error, cost, h = path(ends[0] if error >= cost else brentq(lambda x: path(x)[0] - path(x)[1], *ends))
        return np.sqrt(max(error, cost)), paths @ (right.T @ h)

    radii, approximants = zip(*map(best, local.gamma.T), strict=True)
    inside, rest = split(local.function - local.offset)
    share = n * squares / (1 + n * squares)
    eps = np.sqrt(rest + np.sum(((1 - share) * inside) ** 2 + share * (1 + share) / n))
    gap = max(
        abs(local.score(0, gamma - near)) for gamma, near in zip(local.gamma.T, approximants, strict=True)
    )
    found = {"rho": max(radii), "eps": eps, "condition_e": np.sqrt(n) * eps * max(radii), "score_gap": gap}
    is_reached = singular > 1e-12 * singular[0]
    radius = np.sqrt(4 * eps**2 - rest - np.sum(inside[~is_reached] ** 2))
    mass = gaussian_ball(singular[is_reached], radius, centre=inside[is_reached])
    return found | {"prior_mass": mass, "condition_7": mass / (n * eps**2)}, np.transpose(approximants)


def _distance_given_theta(local: Local, model: pm.Model, rng: np.random.Generator) -> float:
    """The median of ‖0, f − f₀‖ in the model where θ₀ is known. A functional of f cannot be held, and gives NaN."""
    if local.known_information is None:
        return np.nan
    known = local.theta if model["theta"].ndim else local.theta.item()
    fit = sample(pm.do(model, {"theta": known}), seed=rng, progressbar=False)
    gaps = local.isometry(local.draws(fit) - local.function[:, None])
    return float(np.median(np.linalg.norm(gaps, axis=0)))


def _over_draws(
    local: Local, thetas: np.ndarray, functions: np.ndarray, approximant: np.ndarray
) -> dict[str, float]:
    measured = []
    for theta, f in zip(thetas, functions, strict=True):
        h, a, remainder = theta - local.theta, f - local.function, local.remainder(theta, f)
        ratio = (remainder - local.remainder(local.theta, f + approximant @ h)) / (1 + local.n * h @ h)
        measured.append([local.norm(h, a), local.score(h, a), remainder, ratio])
    distance, score, remainder = np.median(np.abs(measured), axis=0)[:3]
    return {
        "condition_c": distance,
        "score": score,
        "remainder": remainder,
        "condition_n": np.quantile(np.abs(measured)[:, 3], 0.95),
    }
