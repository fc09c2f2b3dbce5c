"""Where a posterior lies: the record that every search returns, and that the whitening is made from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bvmzoo.models._approx.quadratic import Conditional
from bvmzoo.models._terms.term import Block, Normal
from bvmzoo.models._terms.theta_priors import Placement

UNSCALED = Normal(0.0, 0.0)


class Scan(NamedTuple):
    """The marginal posterior of a scalar θ that enters nonlinearly, and the blocks given θ.

    Attributes:
        window: θ's range.
        knots: Increasing values of θ. One that is repeated separates two basins.
        log_density: The log marginal at each.
        coefs: Each block's conditional mode at each.
        main_mode: The main mode whose curvature serves at each.
        conditionals: The blocks' conditionals at each main mode.
        log_uniform: Whether θ's default prior on the window is log-uniform, and not uniform.
    """

    window: tuple[float, float]
    knots: np.ndarray
    log_density: np.ndarray
    coefs: list[np.ndarray]
    main_mode: np.ndarray
    conditionals: list[list[Conditional]]
    log_uniform: bool


@dataclass(frozen=True, eq=False, kw_only=True)
class Approximation:
    """A normal approximation to the posterior, under one process and at one basis size for each function.

    Attributes:
        blocks: The blocks of coefficients, in order.
        coefs: Each block's mode.
        conditionals: Each block's posterior given those before it.
        scales: The posterior of each block's log scale. It is `UNSCALED` if there is none to learn.
        noise: The posterior of each unknown log noise.
        evidence: The log marginal likelihood, up to a constant that all processes and sizes share.
        theta: θ's posterior centre.
        theta_sd: Its posterior standard deviation.
        scan: θ's whole marginal, if it is no block.
        placement: θ's posterior under a user's prior, if it is a block and has one.
    """

    blocks: Sequence[Block]
    coefs: Sequence[np.ndarray]
    conditionals: Sequence[Conditional]
    scales: Sequence[Normal]
    noise: Sequence[Normal] = ()
    evidence: float
    theta: np.ndarray | float
    theta_sd: np.ndarray | float
    scan: Scan | None = None
    placement: Placement | None = None

    @property
    def freedom(self) -> float:
        """The functions' effective number of parameters."""
        pairs = zip(self.blocks, self.conditionals, strict=True)
        return sum(conditional.freedom for block, conditional in pairs if block.function is not None)
