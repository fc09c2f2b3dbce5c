"""From noisy coefficients to a PyMC model, or to θ's exact posterior."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pymc as pm
import xarray as xr

from bvmzoo.models import checks, planning
from bvmzoo.models._approx import exact
from bvmzoo.models._graph.plan import Plan
from bvmzoo.models._robust.rule import calibrates
from bvmzoo.models._terms import theta_priors
from bvmzoo.models._terms.function import Function, Ladder, Processes
from bvmzoo.models._terms.levels import Level
from bvmzoo.models._terms.term import Block, Blocked
from bvmzoo.models.aliases import Tensor
from bvmzoo.models.records import ExactPosterior
from bvmzoo.models.white_noise.efficiency import efficient_gaussian
from bvmzoo.models.white_noise.family import SequenceFamily, Stretch
from bvmzoo.models.white_noise.inputs import Details, Spectrum
from bvmzoo.priors import Prior, SeriesProcess

DEFAULT_PRIOR = SeriesProcess(1, basis="trigonometric", scale="learn")
_SIZES = (17, 33, 65, 129, 257, 513, 1025, 2049)


@checks.checks_keywords
def model(
    data: xr.Dataset,
    prior: Prior | None = None,
    theta_prior: Tensor | None = None,
    *,
    robust: bool | None = None,
) -> pm.Model:
    """Xⱼ = fⱼ + ξⱼ/√n, with a series prior on f.

    Args:
        data: From `data` or `simulate`.
        prior: A trigonometric or fourier `SeriesProcess`, or a mixture of them. By default it is trigonometric
            with α = 1 and a learned scale.
        theta_prior: Must be None, because the prior on f sets that of θ.
        robust: Whether to widen θ and the bands to the robust variance, which allows for noise that is larger
            than `noise` says, or that changes over time. By default it does, unless the prior has a fixed scale.

    Returns:
        A model with the variables `coef` and `theta`, and `scale`, `level` and `noise` where they are unknown.
    """
    return plan(data, prior, theta_prior, robust=robust).build()


class Specification(NamedTuple):
    """The series and the family that some data and a prior give."""

    data: xr.Dataset
    function: Function
    family: SequenceFamily

    @classmethod
    def of(cls, data: xr.Dataset, prior: Prior | None) -> Specification:
        family = SequenceFamily(Spectrum.of(data), known_noise=bool(data.attrs["known_noise"]))
        x = family.spectrum.x
        processes = Processes.of(prior, default=DEFAULT_PRIOR, n=family.spectrum.n)
        processes.require_series(even=False)
        # A lone high frequency would escape a ladder that starts below it.
        clear = np.flatnonzero(x[: _SIZES[-1]] ** 2 > 40 * family.predictor.sd**2 / len(x)).max(initial=0)
        ladder = Ladder(
            sorted({min(size, len(x)) for size in _SIZES if size > clear} or {len(x)}), resolution=len(x)
        )
        return cls(
            data, Function(processes=processes, ladder=ladder, periodic=True, independent=True), family
        )

    @property
    def terms(self) -> list[Blocked]:
        return [*[Level()] * self.function.processes.needs_level, self.function]

    def exact_blocks(self) -> list[list[Block]]:
        """The blocks under each process. A fixed prior with known noise keeps every coefficient."""
        processes = self.function.processes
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
        """θ's posterior with these blocks."""
        *level, series = blocks
        weights = self.family.spectrum.functional[: series.size]
        theta = exact.Functional(
            constant=weights[0] * sum(float(block.prior_mean) for block in level),
            on_others=weights[None, : len(level)],
            on_function=(weights * series.sd)[None],
        )
        n_rows = len(self.family.spectrum.x)
        return exact.integrate(self.family, blocks, noise=self.family.noise, n_rows=n_rows, theta=theta)


def plan(
    data: xr.Dataset,
    prior: Prior | None = None,
    theta_prior: Tensor | None = None,
    *,
    robust: bool | None = None,
) -> Plan:
    """The arrays of `model`."""
    theta_priors.refuse_for_functional(theta_prior)
    specified = Specification.of(data, prior)
    details = Details(float(data.attrs["start"]), float(data.attrs["length"]), list(data.attrs["names"]))
    family = specified.family
    solution = planning.solve(data, specified.terms, family, estimand=family.with_theta)
    if calibrates(robust, specified.function.processes):
        stretch = _stretch(data, centre=float(planning.likeliest(solution.each).theta))
        solution = solution._replace(family=replace(family, stretch=stretch), calibrated=True)
    return planning.finish("white_noise", data, solution, details=details)


def _stretch(data: xr.Dataset, *, centre: float) -> Stretch:
    gaussian = efficient_gaussian(data)
    return Stretch(centre, float(gaussian.robust_sd / gaussian.sd))


@checks.checks_keywords
def exact_posterior(
    data: xr.Dataset, prior: Prior | None = None, *, robust: bool | None = None
) -> ExactPosterior:
    """θ's posterior under `model`. With a fixed scale and known noise it uses every coefficient."""
    specified = Specification.of(data, prior)
    each = [specified.integrate(blocks) for blocks in specified.exact_blocks()]
    plain = exact.posterior(each, specified.function.processes)
    if not calibrates(robust, specified.function.processes):
        return plain
    grid = _stretch(data, centre=float(plain.mean))(plain.grid.values)
    with np.errstate(divide="ignore"):
        return ExactPosterior.of(grid, np.log(plain.density), weights=plain.weights, calibrated=True)


def paper_prior(alpha: float) -> SeriesProcess:
    """The trigonometric prior of the lower-bound paper's equation (5)."""
    return SeriesProcess(alpha, basis="trigonometric")
