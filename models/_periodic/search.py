"""The search for θ's marginal posterior under one prior, up the ladder of basis sizes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np
import xarray as xr

from bvmzoo.models._approx import heavy_tails, ladder
from bvmzoo.models._approx.approximation import UNSCALED
from bvmzoo.models._approx.conjugate import Regression
from bvmzoo.models._approx.laplace import Noise
from bvmzoo.models._approx.scan import LogDensity, Window
from bvmzoo.models._periodic.calibration.rescaled import RescaledMarginal
from bvmzoo.models._periodic.marginal import Marginal
from bvmzoo.models._periodic.signal import Signal
from bvmzoo.models._terms import theta_priors
from bvmzoo.models._terms.function import Function, Ladder, Processes
from bvmzoo.models._terms.levels import Level
from bvmzoo.models._terms.term import Block, Normal
from bvmzoo.models.aliases import Tensor
from bvmzoo.priors import Process

MAX_FREQUENCY = 512
_MAX_IRREGULAR = 128
# The prior of the log of the factor on quoted errors.
_FACTOR_PRIOR = Normal(0.0, 1.0)


def _log_uniform(thetas: np.ndarray) -> np.ndarray:
    return -np.log(thetas)


def _no_factor_error() -> ValueError:
    return ValueError(
        "The data fit exactly, or their noise is too small beside the signal to learn its size. "
        "Pass robust=False to take noise= as it stands."
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class Search:
    """The data and the priors.

    Attributes:
        signal: The data.
        processes: The prior on f.
        log_prior: θ's log prior density.
        window: θ's range.
        has_theta_prior: Whether those two come from a user's prior.
        power: The power of the likelihood.
    """

    signal: Signal
    processes: Processes
    log_prior: LogDensity
    window: Window
    has_theta_prior: bool
    power: float
    _firsts: dict[int, Marginal] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(
        cls, signal: Signal, processes: Processes, theta_prior: Tensor | None, *, power: float = 1.0
    ) -> Self:
        is_log_uniform = signal.is_log_uniform and theta_prior is None
        return cls(
            signal=signal,
            processes=processes,
            log_prior=_log_uniform if is_log_uniform else theta_priors.log_density(theta_prior),
            window=theta_priors.window(theta_prior, signal.window, circular=signal.circular),
            has_theta_prior=theta_prior is not None,
            power=power,
        )

    @property
    def can_move(self) -> bool:
        """Whether θ's range is a circle that may be cut anywhere."""
        return self.signal.circular and not self.has_theta_prior

    @property
    def _scanned(self) -> Window:
        low, high = self.window
        margin = self.can_move * (high - low) / 16
        return low - margin, high + margin

    def first(self, component: int = 0) -> Marginal:
        """The fit at the smallest basis size, under one of the prior's processes."""
        if component not in self._firsts:
            self._firsts[component] = self._fit_first(self.processes.components[component])
        return self._firsts[component]

    def climb(self, component: int, *, highest: float) -> Marginal:
        """The fit at the basis size that suffices. The ladder does not climb past the frequency `highest`."""
        process = self.processes.components[component]
        function = self._function(process)
        resolution = min(function.ladder.resolution, highest if self.signal.even else 2 * highest + 1)
        function = replace(function, ladder=function.ladder._replace(resolution=resolution))
        enlarged = partial(self._enlarged, function, process)
        found = ladder.climb(
            [(function.ladder, process)],
            lambda sizes, smaller: self.first(component) if smaller is None else enlarged(sizes, smaller),
        )
        found = replace(found, blocks=[replace(found.blocks[0], function=function), *found.blocks[1:]])
        return heavy_tails.settled(found, self._refitted)

    def _function(self, process: Process) -> Function:
        signal = self.signal
        lowest = 1 if process.n_terms else signal.clear_frequency(_MAX_IRREGULAR)
        is_regular = (
            not self.processes.learns_scale
            and signal.circular
            and all(not curve.serial and curve.is_regular(MAX_FREQUENCY) for curve in signal.curves)
        )
        top = MAX_FREQUENCY if is_regular or process.n_terms else _MAX_IRREGULAR
        frequencies = [k for k in 8 * 2 ** np.arange(7) if lowest <= k <= top]
        sizes = [int(k if signal.even else 2 * k + 1) for k in frequencies]
        steps = Ladder(sizes, resolution=4 * len(signal.by_length[0].y))
        return Function(processes=self.processes, ladder=steps, periodic=True)

    def _enlarged(
        self, function: Function, process: Process, sizes: Sequence[int], smaller: Marginal
    ) -> Marginal:
        series, *others = smaller.blocks
        return self._refitted([function.resized(series, process, *sizes), *others], smaller)

    def _refitted(self, blocks: list[Block], last: Marginal) -> Marginal:
        changed = replace(last, blocks=blocks)
        return changed.resurveyed(self._scanned) if changed.needs_survey else changed.refitted(self._scanned)

    def _fit_first(self, process: Process) -> Marginal:
        first = self._start(process)
        if first.needs_survey:
            return first.scanned(self._scanned).resurveyed(self._scanned)
        first = first.refitted(self._scanned)
        # That scan was at a guess of the scale and the noise, so its best θ is forgotten.
        return replace(first, theta=np.nan).refitted(self._scanned) if first.has_unknowns else first

    def _predictor(self) -> Normal:
        """The mean and the spread of the curves that have f's own level and amplitude."""
        if self.signal.is_rescaled:
            return Normal(self.signal.by_length[0].mean, self.signal.by_length[0].spread)
        y = np.concatenate([curve.y for curve in self.signal.curves])
        weight = np.concatenate([curve.weight for curve in self.signal.curves])
        mean = float(np.average(y, weights=weight))
        return Normal(mean, float(np.sqrt(np.average((y - mean) ** 2, weights=weight))))

    def _start(self, process: Process) -> Marginal:
        signal, function, predictor = self.signal, self._function(process), self._predictor()
        series = function.resized(function.unsized(predictor), process, function.ladder.steps(process)[0])
        level = Level().block(xr.Dataset(), predictor)
        regression = Regression(
            counts=[self.power * len(curve.y) for curve in signal.by_length],
            scale=series.scale or UNSCALED,
            noise=None if signal.known_noise else Noise.below(predictor.sd, n_rows=signal.n_points).prior,
            precision=np.array([[level.sd**-2]]),
        )
        if signal.known_noise and signal.flexible:
            regression = replace(regression, noise=_FACTOR_PRIOR, exact_fit_error=_no_factor_error)
        start = Marginal(
            signal=signal,
            blocks=[series, level] if self.processes.needs_level or signal.is_rescaled else [series],
            regression=regression,
            log_prior=self.log_prior,
            laws=regression.first_guess(),
            power=self.power,
        )
        return RescaledMarginal.of(start) if signal.is_rescaled else start
