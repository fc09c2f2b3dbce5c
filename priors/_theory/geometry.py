"""A prior and a truth in the prior's own norm, and the equations in their concentration function."""

import math
from functools import cache

from scipy import optimize

from bvmzoo.priors import _checks
from bvmzoo.priors._theory.coordinates import Truth
from bvmzoo.priors._theory.l2_geometry import L2Geometry
from bvmzoo.priors._theory.sup_geometry import SupGeometry
from bvmzoo.priors.process import Process
from bvmzoo.priors.rl import RLProcess

type Geometry = L2Geometry | SupGeometry


def geometry(process: Process, f0: Truth | None = None, rest: float = 0, seed: int = 0) -> Geometry:
    """Check the arguments that the theory's functions share. No truth means f₀ = 0."""
    seed = _checks.integer("seed", seed, 0, 2**64 - 1)
    if rest != 0:
        _checks.positive("rest", rest, other=" or 0")
        if callable(f0):
            raise ValueError("rest goes with coefficients. A function's own values give all of its norm.")
    process = one_process(process)
    if isinstance(process, RLProcess):
        return SupGeometry(process, (lambda t: 0) if f0 is None else f0, seed)
    return L2Geometry(process, [0] if f0 is None else f0, rest)


def one_process(process: Process) -> Process:
    """Refuse a prior that is not Gaussian: a mixture, a learned regularity, or heavy tails."""
    if not isinstance(process, Process) or not process.law.is_normal:
        raise ValueError(f"The theory needs one Gaussian process, not a {type(process).__name__}.")
    if process.learns_alpha:
        raise ValueError('The theory needs one Gaussian process, and alpha="learn" makes a mixture of them.')
    return process


def solve(pair: Geometry, level: float, power: int) -> float:
    """The ε with φ(ε) = level · ε^power."""

    @cache
    def gap(x: float) -> float:
        eps = math.exp(x)
        phi = pair.approximation(eps) / 2 + pair.small_ball(eps)[0]
        return math.log(min(max(phi, 1e-300), 1e300)) - math.log(level) - power * x

    # Short steps down from a wide ball never go far below the root, where φ is dear or overflows.
    x = math.log(pair.scale)
    step = math.copysign(0.7, gap(x))
    while gap(x + step) * step > 0:
        x, step = x + step, math.copysign(min(1.3 * abs(step), 2.5), step)
    return math.exp(optimize.brentq(gap, x, x + step, xtol=1e-9))
