"""From a plain fit to a calibrated one, where θ is a block of coefficients."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bvmzoo.models._approx import laplace, whitening
from bvmzoo.models._approx.approximation import Approximation
from bvmzoo.models._approx.influence import Influence
from bvmzoo.models._families.family import Family
from bvmzoo.models._graph.trees import Stored
from bvmzoo.models._results.widening import ORIGIN, BlockWidening, Widening
from bvmzoo.models._robust.scores import ScoredFamily
from bvmzoo.models._robust.units import Units
from bvmzoo.models._robust.warp import Warp, WarpedFamily
from bvmzoo.models._robust.widening import widening


class Calibration(NamedTuple):
    """What a posterior is calibrated to.

    Attributes:
        influence: The plug-in estimate's pulls and robust variance. It has no components if there is no θ.
        units: How the rows were sampled.
        design_effect: The factor by which clusters inflate the variance of the function's scores.
    """

    influence: Influence
    units: Units
    design_effect: float = 1.0

    def warp(self, best: Approximation) -> Warp:
        if not best.blocks[0].is_theta:
            return Warp(np.zeros(0), np.eye(0))
        return Warp.of(best, self.influence.gaussian().robust_covariance)

    def containers(self, each: Sequence[Approximation], family: ScoredFamily, warp: Warp) -> list[Stored]:
        """What a fit keeps in order to widen its functions. The first axis of each is the mixture's component."""
        maps = [widening(found, family, warp=warp, **self._asdict()) for found in each]
        return _stacked(maps)


def warped(each: Sequence[Approximation], family: Family, warp: Warp) -> tuple[list[Approximation], Family]:
    """The approximations and the family under a warp."""
    if not len(warp.pivot):
        return list(each), family
    seeing = WarpedFamily(family, warp)
    moved = [
        laplace.find_mode(seeing.likelihood(found.blocks), found.blocks, noise=family.noise, start=found)
        for found in each
    ]
    return moved, seeing


def _stacked(maps: Sequence[Widening]) -> list[Stored]:
    """Zeros pad a component that has fewer terms or axes."""
    containers = [Stored(ORIGIN, whitening.stacked(*(own.origin for own in maps)))]
    for block in maps[0].blocks:
        for name, versions in zip(
            BlockWidening.containers(block),
            zip(*(own.blocks[block] for own in maps), strict=True),
            strict=True,
        ):
            if any(version is not None for version in versions):
                arrays = (np.zeros((1, 1, 1)) if version is None else version for version in versions)
                containers.append(Stored(name, whitening.stacked(*arrays)))
    return containers
