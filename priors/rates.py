"""Rates of posterior contraction: solved from the concentration function, and in closed form.

`process`, `f0`, `rest` and `seed` are as in `concentration`. A prior truncated at "k(n)" follows n.
"""

import math
from collections.abc import Iterator
from typing import cast

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from bvmzoo.priors import _checks
from bvmzoo.priors._expansion import Expansion
from bvmzoo.priors._theory.coordinates import Truth
from bvmzoo.priors._theory.geometry import Geometry, geometry, one_process, solve
from bvmzoo.priors.process import Process
from bvmzoo.priors.rl import RLProcess
from bvmzoo.priors.series import SeriesProcess
from bvmzoo.priors.theory import labelled
from bvmzoo.priors.wavelet import WaveletProcess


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
        under a series or wavelet prior, and NaN under others, where none is known. Its dimension `bound` has
        the infimum of p that Theorem 2 has "stated", 1 + β/2, and the one that it has "proved", 1/2 + β.
        The attribute `exponent` is min(α, β)/(2α+1).
    """
    alpha, beta = _regularities(process, beta)
    sizes = _checks.positives("n", n)
    if (sizes <= 1).any():
        raise ValueError("n must be above 1, for the log factors.")
    exponent = min(alpha, beta) / (2 * alpha + 1)
    rate, log_n = labelled(sizes**-exponent, "n", n, "rate"), labelled(np.log(sizes), "n", n, "")
    logged = _has_log_factor(process, alpha, beta)
    is_known = isinstance(process, SeriesProcess | WaveletProcess)
    p = xr.DataArray([1 + beta / 2, 0.5 + beta], {"bound": ["stated", "proved"]}, "bound")
    p = p * (0 if alpha <= beta or math.isclose(alpha, beta) else 1 if is_known else math.nan)
    parts = {"rate": rate, "upper": rate * log_n**logged, "lower": rate * log_n**-p, "p": p}
    return xr.Dataset(parts, attrs={"exponent": exponent}).set_coords("p")


def closed_form_concentration(process: Process, beta: float, eps: ArrayLike) -> xr.DataArray:
    """Theorem 4's bound on φ(ε), up to a constant, for a truth of regularity β and for ε below 1.

    Returns:
        ε^(−exponent) over `eps`, times log(1/ε) where `closed_form_rate` has a log factor. The attribute
        `exponent` is 1/α if α ≤ β, and otherwise (2α − 2β + 1)/β. `log_power` is 0 or 1.
    """
    alpha, beta = _regularities(process, beta)
    radii = _checks.positives("eps", eps)
    if (radii >= 1).any():
        raise ValueError("eps must be below 1, for the log factor.")
    exponent = 1 / alpha if alpha <= beta else (2 * alpha - 2 * beta + 1) / beta
    log_power = int(_has_log_factor(process, alpha, beta))
    bound = labelled(radii**-exponent * np.log(1 / radii) ** log_power, "eps", eps, "phi")
    return bound.assign_attrs(exponent=exponent, log_power=log_power)


def _regularities(process: Process, beta: float) -> tuple[float, float]:
    """The prior's α, and as much of the truth's β as its basis can use."""
    if not isinstance(one_process(process), Expansion):
        raise ValueError(
            f"No closed form is known for {type(process).__name__}. `concentration` and `upper_rate` compute "
            "the values for a given truth."
        )
    if isinstance(process.n_terms, int):
        raise ValueError("A prior with a fixed number of terms has no such rate: leave n_terms as None.")
    usable = process.degree + 1 if isinstance(process, WaveletProcess) else math.inf
    return cast(Expansion, process).fixed_alpha, min(_checks.positive("beta", beta), usable)


def _has_log_factor(process: Process, alpha: float, beta: float) -> bool:
    return isinstance(process, RLProcess) and _is_natural(alpha - beta - 0.5) and not _is_natural(alpha - 0.5)


def _is_natural(x: float) -> bool:
    return round(x) >= 0 and abs(x - round(x)) < 1e-9


def _pairs(
    process: Process, f0: Truth, n: ArrayLike, rest: float, seed: int
) -> Iterator[tuple[float, Geometry]]:
    last = None
    for size in _checks.positives("n", n):
        if (fixed := one_process(process).at(size)) != last:
            last, pair = fixed, geometry(fixed, f0, rest, seed)
        yield size, pair
