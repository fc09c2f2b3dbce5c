"""The series and the family that some data and a prior give, and their posterior without MCMC."""

from typing import NamedTuple, cast

import numpy as np
import xarray as xr

from bvmzoo.models import planning
from bvmzoo.models._approx import exact
from bvmzoo.models._robust.clustering import DiscountedFamily
from bvmzoo.models._terms.function import Function, Ladder, Processes
from bvmzoo.models._terms.levels import Level
from bvmzoo.models._terms.term import Block, Blocked
from bvmzoo.models._truths.functionals import is_squared_norm
from bvmzoo.models.white_noise.family import SequenceFamily
from bvmzoo.models.white_noise.inputs import Spectrum
from bvmzoo.priors import Prior, Process, SeriesProcess

DEFAULT_PRIOR = SeriesProcess(1, basis="trigonometric", scale="learn")
_SIZES = (17, 33, 65, 129, 257, 513, 1025, 2049)


class Node(NamedTuple):
    """One process, scale and noise, given which f's coefficients have independent normal posteriors.

    Attributes:
        process: The process.
        levels: The free level, if there is one.
        size: The number of terms that a model keeps.
        scale: The scale, fixed or learned.
        n: The inverse variance of an observed coefficient, times the likelihood's power.
    """

    process: Process
    levels: list[Block]
    size: int
    scale: float
    n: float

    def posterior(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the standard deviation of each coefficient that `x` observes."""
        prior_mean = np.zeros(len(x))
        informed = self.n * (self.scale * self.process.sd(len(x))) ** 2
        for level in self.levels:
            prior_mean[0] = level.prior_mean
            informed[0] += self.n * level.sd**2
        share = informed / (1 + informed)
        return prior_mean + share * (x - prior_mean), np.sqrt(share / self.n)


class Specification(NamedTuple):
    """The series and the family that some data and a prior give. `power` is that of the exact posterior."""

    data: xr.Dataset
    function: Function
    family: SequenceFamily
    power: float

    @classmethod
    def of(cls, data: xr.Dataset, prior: Prior | None, *, power: float = 1.0) -> Specification:
        family = SequenceFamily(
            Spectrum.of(data),
            known_noise=bool(data.attrs["known_noise"]),
            is_squared_norm=is_squared_norm(data),
        )
        x = family.spectrum.x
        processes = Processes.of(prior, default=DEFAULT_PRIOR, n=family.spectrum.n)
        processes.require_series(even=False)
        # A lone high frequency would escape a ladder that starts below it.
        clear = np.flatnonzero(x[: _SIZES[-1]] ** 2 > 40 * family.predictor.sd**2 / len(x)).max(initial=0)
        ladder = Ladder(
            sorted({min(size, len(x)) for size in _SIZES if size > clear} or {len(x)}), resolution=len(x)
        )
        return cls(
            data, Function(processes=processes, ladder=ladder, periodic=True, independent=True), family, power
        )

    @property
    def terms(self) -> list[Blocked]:
        return [*[Level()] * self.function.processes.needs_level, self.function]

    def exact_blocks(self) -> list[list[Block]]:
        """The blocks under each process. A fixed prior with known noise keeps every coefficient."""
        processes = self.function.processes
        processes.require_gaussian()
        if processes.learns_scale or not self.family.known_noise:
            each = planning.solve(self.data, self.terms, self.family, estimand=self.family.with_theta).each
            return [list(found.blocks) for found in each]
        count = len(self.family.spectrum.x)
        unsized = self.function.unsized(self.family.predictor)
        return [
            [self.function.resized(unsized, process, min(int(process.n_terms or count), count))]
            for process in processes.components
        ]

    def integrate(self, blocks: list[Block]) -> exact.NormalMixture:
        """The posterior of a linear θ with these blocks."""
        *level, series = blocks
        weights = self.family.spectrum.functional[: series.size]
        theta = exact.Functional(
            constant=weights[0] * sum(float(block.prior_mean) for block in level),
            on_others=weights[None, : len(level)],
            on_function=(weights * series.sd)[None],
        )
        tempered = DiscountedFamily(self.family, 1 / self.power)
        n_rows = self.power * len(self.family.spectrum.x)
        likelihood = tempered.likelihood(blocks)
        return exact.integrate(likelihood, blocks, noise=tempered.noise, n_rows=n_rows, theta=theta)

    def nodes(self) -> tuple[list[Node], list[np.ndarray]]:
        """A grid over the processes, the scale and the noise, and each process's log posterior weights on it."""
        nodes, log_weights = [], []
        for blocks, weight in zip(self.exact_blocks(), self.function.processes.weights, strict=True):
            *levels, series = blocks
            process, found = cast(Process, series.process), self.integrate(blocks)
            scales = np.exp(found.nodes.scale) * (1.0 if process.scale == "learn" else process.scale)
            precisions = self.power * self.family.spectrum.n * np.exp(-2 * found.nodes.noise)
            nodes += [
                Node(process, levels, size=series.size, scale=scale, n=n)
                for scale, n in zip(scales, precisions, strict=True)
            ]
            log_weights.append(found.log_weights + np.log(weight))
        return nodes, log_weights
