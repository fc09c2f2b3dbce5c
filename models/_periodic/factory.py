"""From a periodic signal and a prior to a plan, or to θ's exact posterior."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy.special import logsumexp

from bvmzoo.models import planning
from bvmzoo.models._approx import exact, scan
from bvmzoo.models._approx.scan import Tabulated, Window
from bvmzoo.models._graph.plan import Plan
from bvmzoo.models._graph.trees import Stored
from bvmzoo.models._periodic import least_squares, windows
from bvmzoo.models._periodic.calibration.pilot import Pilot, Shapes, as_quoted, has_few_points
from bvmzoo.models._periodic.calibration.stretch import Stretch
from bvmzoo.models._periodic.curves import Signal
from bvmzoo.models._periodic.marginal import Marginal
from bvmzoo.models._periodic.observed import SignalData
from bvmzoo.models._periodic.search import Search
from bvmzoo.models._robust.rule import calibrates
from bvmzoo.models._terms import theta_priors
from bvmzoo.models._terms.function import Processes
from bvmzoo.models.aliases import Tensor
from bvmzoo.models.records import ExactPosterior
from bvmzoo.priors import Prior, Process


@dataclass(frozen=True)
class Details:
    """What a fit records for its outputs: whether f is even, and the names of the two axes."""

    even: bool
    names: list[str]


class _Problem(NamedTuple):
    """The search under the user's priors, each curve's shape of noise, and the factor κ on θ's width."""

    search: Search
    shapes: Shapes
    widening: float


class _Solved(NamedTuple):
    """Each process of the prior at the basis size that suffices, and θ's range."""

    each: list[Marginal]
    window: Window


def plan(
    name: str,
    data: xr.Dataset,
    signal: Signal,
    prior: Prior | None,
    *,
    default: Process,
    theta_prior: Tensor | None,
    robust: bool | None,
) -> Plan:
    """The plan of a model whose curves are named y and, if there are two, z."""
    theta_prior = theta_priors.checked(theta_prior)
    problem = _pose(signal, prior, default=default, theta_prior=theta_prior, robust=robust)
    each, window = _solve(problem)
    signal, size = problem.search.signal, max(marginal.size for marginal in each)
    return planning.assemble(
        name,
        data,
        [marginal.approximation(window) for marginal in each],
        SignalData.of(data, signal, size=size, shapes=problem.shapes, stretch=each[0].stretch),
        noise_prior=each[0].noise_prior,
        theta_prior=theta_prior,
        details=Details(signal.even, names=[data[axis].attrs["long_name"] for axis in ("y_t", "y")]),
        extras=[Stored("widening", np.array(problem.widening))] if signal.flexible else [],
        curves=["y", "z"],
        calibrated=signal.flexible,
    )


def exact_posterior(
    signal: Signal, prior: Prior | None, *, default: Process, theta_prior: Tensor | None, robust: bool | None
) -> ExactPosterior:
    """θ's posterior with f, the scale, the noise and the component all integrated out."""
    problem = _pose(
        signal, prior, default=default, theta_prior=theta_priors.checked(theta_prior), robust=robust
    )
    each, window = _solve(problem)
    processes = problem.search.processes
    tables = [marginal.table(window, exact=True) for marginal in each]
    knots = np.unique(np.concatenate([table.knots for table in tables]))
    logs = np.array([table.at(knots) for table in tables]) + np.log(processes.weights)[:, None]
    shares = exact.component_weights(
        processes, np.array([Tabulated(knots, row).log_integral() for row in logs])
    )
    return ExactPosterior.of(
        knots,
        logsumexp(logs, axis=0),
        period=signal.theta_period,
        weights=shares,
        calibrated=problem.search.signal.flexible,
    )


def _pose(
    signal: Signal, prior: Prior | None, *, default: Process, theta_prior: Tensor | None, robust: bool | None
) -> _Problem:
    """The user's priors have no say in the noise's shape or in κ. The default ones pick the mode to learn them at."""
    processes = Processes.of(prior, default=default, n=signal.n)
    processes.require_series(even=signal.even)
    if not calibrates(robust, processes):
        return _Problem(Search.of(signal, processes, theta_prior), shapes=as_quoted(signal), widening=1.0)

    @cache
    def usual(shapes: Shapes) -> Search:
        return Search.of(signal.with_noise(shapes), Processes.of(None, default=default, n=signal.n), None)

    def fit(shapes: Shapes) -> least_squares.Estimate:
        return least_squares.estimate(usual(shapes).signal, near=usual(shapes).first().theta)

    shapes, widening = as_quoted(signal), 1.0
    if not has_few_points(signal):
        pilot = Pilot.of(signal, fit)
        shapes, widening = pilot.shapes, pilot.widening
    search = usual(shapes)
    if prior is not None or theta_prior is not None:
        search = Search.of(search.signal, processes, theta_prior)
    return _Problem(search, shapes=shapes, widening=widening)


def _likeliest(each: Sequence[Marginal]) -> Marginal:
    return max(each, key=lambda marginal: marginal.evidence)


def _solve(problem: _Problem) -> _Solved:
    search, _, widening = problem
    each = [search.climb(component) for component in range(len(search.processes.components))]
    window = windows.cut(_likeliest(each), widening=widening) if search.can_move else search.window
    each = [marginal.averaged(window) for marginal in each]
    if not search.can_move:
        windows.warn_if_too_narrow(_likeliest(each), window)
    if widening != 1:
        stretch = _stretch(_likeliest(each), search, window, widening)
        each = [marginal.stretched(stretch, window) for marginal in each]
    return _Solved(each, window)


def _stretch(marginal: Marginal, search: Search, window: Window, widening: float) -> Stretch:
    """The map about the likelihood's modes in θ's usual range. A user's prior on θ does not move them."""

    def likelihood(within: Window) -> Tabulated:
        return scan.tabulate(marginal.log_likelihood, marginal.coarse(within), scan.ROUGH)

    signal = marginal.signal
    if signal.theta_period is None:
        return Stretch.about_modes(
            likelihood(signal.window) if search.has_theta_prior else marginal.rough, widening
        )
    points = marginal.coarse(signal.window)
    valley = points[marginal.log_likelihood(points).argmin()]
    return Stretch.on_circle(likelihood((valley, valley + signal.theta_period)), widening, window=window)
