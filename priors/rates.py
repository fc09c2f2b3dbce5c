"""Rates of posterior contraction: solved from the concentration function, and in closed form.

`process`, `f0`, `rest` and `seed` are as in `concentration`. A prior truncated at "k(n)" follows n.
"""

import math
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from bvmzoo.priors import _checks
from bvmzoo.priors._theory.geometry import Geometry, geometry, one_process, solve
from bvmzoo.priors._theory.l2_geometry import Truth
from bvmzoo.priors.process import Process
from bvmzoo.priors.rl import RLProcess
from bvmzoo.priors.theory import labelled


def upper_rate(process: Process, f0: Truth, n: ArrayLike, *, rest: float = 0, seed: int = 0) -> xr.DataArray:
    """εₙ, the root of φ(ε) = nε², over `n`. The posterior lies within a multiple of it from the truth."""
    radii = []
    for size, pair in _pairs(process, f0, n, rest, seed):
        radii.append(solve(pair, size, 2))
        pair.check_resolution(radii[-1])
    return labelled(radii, "n", n, "upper_rate", norm=pair.norm)


def lower_rate(
    process: Process, f0: Truth, n: ArrayLike, *, constant: float = 9, rest: float = 0, seed: int = 0
) -> xr.DataArray:
    """ζₙ = φ⁻¹(constant · nεₙ²), over `n`. The posterior's mass within it from the truth goes to 0.

    The constant 9 is proved for white noise. For densities only the order is known.
    """
    constant, radii = _checks.positive("constant", constant), []
    for size, pair in _pairs(process, f0, n, rest, seed):
        radii.append(solve(pair, constant * size * solve(pair, size, 2) ** 2, 0))
        pair.check_resolution(radii[-1])
    return labelled(radii, "n", n, "lower_rate", norm=pair.norm)


def closed_form_rate(process: Process, beta: float, n: ArrayLike) -> xr.Dataset:
    """rₙ = n^(−min(α, β)/(2α+1)) and its log factors, up to constants, for a truth of regularity β.

    Returns:
        `rate` is rₙ. `upper` is rₙ, times log n for an RL-type prior if α − β − 1/2 is one of 0, 1, 2, ...
        and α − 1/2 is not. `lower` is rₙ if α ≤ β. Otherwise it is rₙ (log n)^(−p) for the worst truth
        under a series prior, and NaN under an RL-type prior, where none is known. Its dimension `bound` has
        the infimum of p that Theorem 2 has "stated", 1 + β/2, and the one that it has "proved", 1/2 + β.
        The attribute `exponent` is min(α, β)/(2α+1).
    """
    alpha, beta, sizes = one_process(process).alpha, _checks.positive("beta", beta), _checks.positives("n", n)
    if isinstance(process.n_terms, int):
        raise ValueError("A prior with a fixed number of terms has no such rate: leave n_terms as None.")
    if (sizes <= 1).any():
        raise ValueError("n must be above 1, for the log factors.")
    exponent = min(alpha, beta) / (2 * alpha + 1)
    rate, log_n = labelled(sizes**-exponent, "n", n, "rate"), labelled(np.log(sizes), "n", n, "")
    rl = isinstance(process, RLProcess)
    logged = rl and _is_natural(alpha - beta - 0.5) and not _is_natural(alpha - 0.5)
    p = xr.DataArray([1 + beta / 2, 0.5 + beta], {"bound": ["stated", "proved"]}, "bound")
    p = p * (0 if alpha <= beta or math.isclose(alpha, beta) else math.nan if rl else 1)
    parts = {"rate": rate, "upper": rate * log_n**logged, "lower": rate * log_n**-p, "p": p}
    return xr.Dataset(parts, attrs={"exponent": exponent}).set_coords("p")


def _is_natural(x: float) -> bool:
    return round(x) >= 0 and abs(x - round(x)) < 1e-9


def _pairs(
    process: Process, f0: Truth, n: ArrayLike, rest: float, seed: int
) -> Iterator[tuple[float, Geometry]]:
    build = lru_cache(maxsize=1)(lambda fixed: geometry(fixed, f0, rest, seed))
    return ((size, build(one_process(process).at(size))) for size in _checks.positives("n", n))
