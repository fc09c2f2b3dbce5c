"""From a periodic signal and a prior to a plan, or to θ's exact posterior."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy.special import logsumexp

from bvmzoo.models import checks, planning
from bvmzoo.models._approx import exact, ladder, scan
from bvmzoo.models._approx.scan import Tabulated, Window
from bvmzoo.models._graph.plan import Plan
from bvmzoo.models._graph.trees import Stored
from bvmzoo.models._periodic import windows
from bvmzoo.models._periodic.calibration.pilot import Pilot, Shapes, as_quoted, has_few_points
from bvmzoo.models._periodic.calibration.stretch import Stretch
from bvmzoo.models._periodic.least_squares import estimation
from bvmzoo.models._periodic.least_squares.linearised import Estimate
from bvmzoo.models._periodic.marginal import Marginal
from bvmzoo.models._periodic.observed import SignalData
from bvmzoo.models._periodic.search import Search
from bvmzoo.models._periodic.signal import Signal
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
    """The search under the user's priors, and the pilot fit if there is one to calibrate to."""

    search: Search
    pilot: Pilot | None

    @property
    def shapes(self) -> Shapes:
        return self.pilot.shapes if self.pilot else as_quoted(self.search.signal)


class _Solved(NamedTuple):
    """Each process of the prior at the basis size that suffices, θ's range, and the factor κ on its width."""

    each: list[Marginal]
    window: Window
    widening: float


def plan(
    name: str,
    data: xr.Dataset,
    signal: Signal,
    prior: Prior | None,
    *,
    default: Process,
    theta_prior: Tensor | None,
    robust: bool | None,
    power: float,
) -> Plan:
    """The plan of a model whose curves are named y and, if there are two, z."""
    theta_prior = theta_priors.checked(theta_prior)
    problem = _pose(signal, prior, default=default, theta_prior=theta_prior, robust=robust, power=power)
    each, window, widening = _solve(problem)
    signal, size = problem.search.signal, max(marginal.size for marginal in each)
    return planning.assemble(
        name,
        data,
        [marginal.approximation(window) for marginal in each],
        SignalData.of(data, signal, size=size, shapes=problem.shapes, stretch=each[0].stretch),
        noise_prior=each[0].noise_prior,
        theta_prior=theta_prior,
        details=Details(signal.even, names=[data[axis].attrs["long_name"] for axis in ("y_t", "y")]),
        extras=[Stored("widening", np.array(widening))] if signal.flexible else [],
        curves=["y", "z"],
        calibrated=signal.flexible,
        power=power,
    )


def exact_posterior(
    signal: Signal,
    prior: Prior | None,
    *,
    default: Process,
    theta_prior: Tensor | None,
    robust: bool | None,
    power: float,
) -> ExactPosterior:
    """θ's posterior with f, the scale, the noise and the component all integrated out."""
    Processes.of(prior, default=default, n=signal.n).require_gaussian()
    problem = _pose(
        signal,
        prior,
        default=default,
        theta_prior=theta_priors.checked(theta_prior),
        robust=robust,
        power=power,
    )
    each, window, _ = _solve(problem)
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
    signal: Signal,
    prior: Prior | None,
    *,
    default: Process,
    theta_prior: Tensor | None,
    robust: bool | None,
    power: float,
) -> _Problem:
    """The user's priors have no say in the pilot fit. The default ones pick the mode at which it is made."""
    processes = Processes.of(prior, default=default, n=signal.n)
    processes.require_series(even=signal.even)
    search_on = partial(Search.of, processes=processes, theta_prior=theta_prior, power=checks.power(power))
    if not calibrates(robust, processes):
        return _Problem(search_on(signal), pilot=None)
    if has_few_points(signal):
        return _Problem(search_on(signal.with_noise(as_quoted(signal))), pilot=None)

    usual = Processes.of(None, default=default, n=signal.n)
    searches: dict[Shapes, Search] = {}

    def fit(shapes: Shapes) -> Estimate:
        searches[shapes] = Search.of(signal.with_noise(shapes), usual, theta_prior=None)
        return estimation.estimate(searches[shapes].signal, near=searches[shapes].first().theta)

    pilot = Pilot.of(signal, fit)
    search = searches[pilot.shapes]
    if prior is not None or theta_prior is not None or power != 1:
        search = search_on(search.signal)
    return _Problem(search, pilot)


def _likeliest(each: Sequence[Marginal]) -> Marginal:
    return max(each, key=lambda marginal: marginal.evidence)


def _solve(problem: _Problem) -> _Solved:
    search, pilot = problem
    resolution = pilot.resolution if pilot else np.inf
    each: list[Marginal] = []
    for component in range(len(search.processes.components)):
        if search.processes.learns_alpha and ladder.is_past_hope(each):
            resolution = 0
        each.append(search.climb(component, highest=resolution))
    ladder.warn_if_at_top(each, search.processes.weights)
    if pilot is None:
        return _Solved(*_placed(each, search, widening=1.0), widening=1.0)
    likelihood = _likelihood(_likeliest(each), search)
    # The widening is that of the whole likelihood, or it would undo the tempering.
    peak = likelihood.peak()
    widening = pilot.widening(peak._replace(sd=peak.sd * np.sqrt(search.power)))
    each, window = _placed(each, search, widening=widening)
    if search.signal.circular:
        stretch = Stretch.on_circle(likelihood, widening, window=window)
    else:
        stretch = Stretch.about_modes(likelihood, widening)
    return _Solved([marginal.stretched(stretch, window) for marginal in each], window, widening)


def _placed(each: Sequence[Marginal], search: Search, *, widening: float) -> tuple[list[Marginal], Window]:
    """The fits on θ's final range, and that range."""
    window = windows.cut(_likeliest(each), widening=widening) if search.can_move else search.window
    each = [marginal.averaged(window) for marginal in each]
    if not search.can_move:
        windows.warn_if_too_narrow(_likeliest(each), window)
    return each, window


def _likelihood(marginal: Marginal, search: Search) -> Tabulated:
    """θ's likelihood over its usual range, whatever a user's prior keeps of that. A circle starts in a valley."""
    window, turn = marginal.signal.window, marginal.signal.theta_period
    if turn:
        points = marginal.coarse(window)
        valley = points[marginal.log_likelihood(points).argmin()]
        window = valley, valley + turn
    elif not search.has_theta_prior:
        # That long scan has been made, and the default prior is flat across a mode.
        return marginal.rough
    return scan.tabulate(marginal.log_likelihood, marginal.coarse(window), scan.ROUGH)
