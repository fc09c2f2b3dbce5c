"""From a periodic signal and a prior to a plan, or to θ's exact posterior."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy.special import logsumexp

from bvmzoo.models import planning
from bvmzoo.models._approx import exact, ladder
from bvmzoo.models._approx.approximation import UNSCALED
from bvmzoo.models._approx.conjugate import Regression
from bvmzoo.models._approx.laplace import Noise
from bvmzoo.models._approx.scan import LogDensity, Tabulated, Window
from bvmzoo.models._graph.plan import Plan
from bvmzoo.models._periodic import windows
from bvmzoo.models._periodic.curves import Signal
from bvmzoo.models._periodic.marginal import Marginal
from bvmzoo.models._periodic.observed import SignalData
from bvmzoo.models._terms import theta_priors
from bvmzoo.models._terms.function import Function, Ladder, Processes
from bvmzoo.models._terms.levels import Level
from bvmzoo.models._terms.term import Normal
from bvmzoo.models.aliases import Tensor
from bvmzoo.models.records import ExactPosterior
from bvmzoo.priors import Prior, Process

MAX_FREQUENCY = 512
_MAX_IRREGULAR = 128


@dataclass(frozen=True)
class Details:
    """What a fit records for its outputs: whether f is even, and the names of the two axes."""

    even: bool
    names: list[str]


class _Solved(NamedTuple):
    """Each process of the prior at the basis size that suffices, and θ's range."""

    processes: Processes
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
) -> Plan:
    """The plan of a model whose curves are named y and, if there are two, z."""
    theta_prior = theta_priors.checked(theta_prior)
    solved = _solve(signal, prior, default, theta_prior)
    return planning.assemble(
        name,
        data,
        [marginal.approximation(solved.window) for marginal in solved.each],
        SignalData.of(data, signal, size=max(marginal.size for marginal in solved.each)),
        noise_prior=solved.each[0].regression.noise,
        theta_prior=theta_prior,
        details=Details(signal.even, names=[data[axis].attrs["long_name"] for axis in ("y_t", "y")]),
        curves=["y", "z"],
    )


def exact_posterior(
    signal: Signal, prior: Prior | None, *, default: Process, theta_prior: Tensor | None
) -> ExactPosterior:
    """θ's posterior with f, the scale, the noise and the component all integrated out."""
    processes, each, window = _solve(signal, prior, default, theta_priors.checked(theta_prior))
    tables = [marginal.table(window, exact=True) for marginal in each]
    knots = np.unique(np.concatenate([table.knots for table in tables]))
    logs = np.array([table.at(knots) for table in tables]) + np.log(processes.weights)[:, None]
    shares = exact.component_weights(
        processes, np.array([Tabulated(knots, row).log_integral() for row in logs])
    )
    return ExactPosterior.of(knots, logsumexp(logs, axis=0), period=signal.theta_period, weights=shares)


def _solve(signal: Signal, prior: Prior | None, default: Process, theta_prior: Tensor | None) -> _Solved:
    processes = Processes.of(prior, default=default, n=signal.n)
    processes.require_series(even=signal.even)
    low, high = window = theta_priors.window(theta_prior, signal.window, circular=signal.circular)
    can_move = signal.circular and theta_prior is None
    margin = can_move * (high - low) / 16
    search = _Search(signal, processes, theta_priors.log_density(theta_prior), (low - margin, high + margin))
    each = [search.climb(process) for process in processes.components]
    if can_move:
        window = windows.cut(max(each, key=lambda marginal: marginal.evidence))
    each = [marginal.averaged(window) for marginal in each]
    if not can_move:
        windows.warn_if_too_narrow(max(each, key=lambda marginal: marginal.evidence), window)
    return _Solved(processes, each, window)


class _Search(NamedTuple):
    signal: Signal
    processes: Processes
    log_prior: LogDensity
    window: Window

    def climb(self, process: Process) -> Marginal:
        function = Function(processes=self.processes, ladder=self._ladder(process), periodic=True)
        return ladder.climb([(function.ladder, process)], partial(self._fit, function, process))

    def _ladder(self, process: Process) -> Ladder:
        signal = self.signal
        lowest = 1 if process.n_terms else signal.clear_frequency(_MAX_IRREGULAR)
        is_regular = (
            not self.processes.learns_scale
            and signal.circular
            and all(curve.is_regular(MAX_FREQUENCY) for curve in signal.curves)
        )
        top = MAX_FREQUENCY if is_regular or process.n_terms else _MAX_IRREGULAR
        frequencies = [k for k in 8 * 2 ** np.arange(7) if lowest <= k <= top]
        sizes = [int(k if signal.even else 2 * k + 1) for k in frequencies]
        return Ladder(sizes, resolution=4 * len(signal.by_length[0].y))

    def _fit(
        self, function: Function, process: Process, sizes: Sequence[int], smaller: Marginal | None
    ) -> Marginal:
        if smaller is not None:
            series, *levels = smaller.blocks
            larger = replace(smaller, blocks=[function.resized(series, process, *sizes), *levels])
            return larger.resurveyed(self.window) if larger.needs_survey else larger.refitted(self.window)
        first = self._start(function, process, *sizes)
        if first.needs_survey:
            return first.scanned(self.window).resurveyed(self.window)
        first = first.refitted(self.window)
        # That scan was at a guess of the scale and the noise, so its best θ is forgotten.
        return replace(first, theta=np.nan).refitted(self.window) if first.has_unknowns else first

    def _start(self, function: Function, process: Process, size: int) -> Marginal:
        y = np.concatenate([curve.y for curve in self.signal.curves])
        weight = np.concatenate([curve.weight for curve in self.signal.curves])
        mean = float(np.average(y, weights=weight))
        predictor = Normal(mean, float(np.sqrt(np.average((y - mean) ** 2, weights=weight))))
        series = function.resized(function.unsized(predictor), process, size)
        level = Level().block(xr.Dataset(), predictor)
        regression = Regression(
            counts=[len(curve.y) for curve in self.signal.by_length],
            scale=series.scale or UNSCALED,
            noise=None if self.signal.known_noise else Noise.below(predictor.sd, n_rows=len(y)).prior,
            precision=np.array([[level.sd**-2]]),
        )
        return Marginal(
            signal=self.signal,
            blocks=[series, level] if self.processes.needs_level else [series],
            regression=regression,
            log_prior=self.log_prior,
            laws=regression.first_guess(),
        )
