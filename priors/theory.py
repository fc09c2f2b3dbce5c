"""The concentration function φ(ε) = φᴬ(ε)/2 + φᴮ(ε) and its parts.

The norm is the sup norm for an RL-type prior, and that of L²[0, 1] for any other. In all functions:

- `process`: one Gaussian process whose regularity and scale are numbers.
- `f0`: the truth. A vectorised function on [0, 1] or, but for an RL-type prior, coefficients in its basis.
- `rest`: the squared norm of the truth beyond those coefficients. It counts as error that no h removes.
- `seed`: fixes the Monte Carlo estimate of φᴮ for an RL-type prior. Other priors need none.
"""

import math
import warnings
from collections.abc import Callable

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from bvmzoo.priors import _checks
from bvmzoo.priors._theory.coordinates import Truth
from bvmzoo.priors._theory.geometry import Geometry, geometry, solve
from bvmzoo.priors._theory.l2_ball import Centre, Spectrum
from bvmzoo.priors.process import Process


def small_ball(
    process: Process, eps: ArrayLike, *, f0: Truth | None = None, rest: float = 0, seed: int = 0
) -> xr.DataArray:
    """φᴮ(ε) = −log P(‖Z‖ < ε) or, given f₀, −log P(‖Z − f₀‖ < ε), which lies between φ(ε) and φ(ε/2).

    Returns:
        The values over `eps`. The coordinate `error` is their standard error, with the uncertainty of the
        grid's correction, and is 0 where they are exact. For one ε, `float()` works.
    """
    if f0 is None:
        return _small_ball(geometry(process, seed=seed), eps)
    pair = geometry(process, f0, rest, seed)
    pair.check_resolution(_checks.positives("eps", eps).min())
    return _with_error(pair.ball_at_truth, eps, name="minus_log_probability", norm=pair.norm)


def gaussian_ball(sd: ArrayLike, eps: float, centre: ArrayLike = 0) -> float:
    """−log P(‖Z − centre‖ < ε) in Euclid's norm, for a vector Z of independent N(0, sdₖ²).

    It gives the prior mass of a ball in any inner product, once the prior is written along its principal axes.
    """
    variances = _checks.positives("sd", sd) ** 2
    squares = np.broadcast_to(_checks.finite("centre", centre) ** 2, variances.shape)
    return Spectrum(variances).minus_log_probability(_checks.positive("eps", eps), Centre(variances, squares))


def rkhs_norm(process: Process, f0: Truth) -> float:
    """‖f₀‖_H, the norm in the prior's reproducing kernel Hilbert space.

    For a function it is the norm of the part that a fine grid resolves, which is a lower bound. A warning
    says when that still grows with the grid, as it does outside the RKHS.
    """
    fine, coarse = geometry(process, f0).squared_norms()
    if fine > 1.05 * coarse:
        warnings.warn(
            "The norm still grows as the grid is refined, so f0 may lie outside the RKHS.", stacklevel=2
        )
    return math.sqrt(fine)


def approximation(process: Process, f0: Truth, eps: ArrayLike, *, rest: float = 0) -> xr.DataArray:
    """φᴬ(ε) = inf{‖h‖²_H : ‖h − f₀‖ < ε}, over `eps`. It is infinite where no h is that close."""
    pair = geometry(process, f0, rest)
    pair.check_resolution(_checks.positives("eps", eps).min())
    return _approximation(pair, eps)


def concentration(
    process: Process, f0: Truth, eps: ArrayLike, *, rest: float = 0, seed: int = 0
) -> xr.Dataset:
    """φ(ε) = φᴬ(ε)/2 + φᴮ(ε).

    Returns:
        `phi`, `phi_a` and `phi_b` over `eps`, and the `error` of `phi_b` as in `small_ball`.
    """
    pair = geometry(process, f0, rest, seed)
    pair.check_resolution(_checks.positives("eps", eps).min())
    phi_a, phi_b = _approximation(pair, eps), _small_ball(pair, eps)
    parts = {"phi": phi_a / 2 + phi_b, "phi_a": phi_a, "phi_b": phi_b}
    return xr.Dataset(parts, attrs=phi_b.attrs).reset_coords("error")


def inverse_concentration(
    process: Process, f0: Truth, phi: ArrayLike, *, rest: float = 0, seed: int = 0
) -> xr.DataArray:
    """φ⁻¹: the radius ε at which the concentration function takes each value of `phi`."""
    pair = geometry(process, f0, rest, seed)
    radii = [solve(pair, level, 0) for level in _checks.positives("phi", phi)]
    pair.check_resolution(min(radii))
    return labelled(radii, "phi", phi, "eps", norm=pair.norm)


def labelled(values: ArrayLike, dim: str, at: ArrayLike, name: str, **attrs: str) -> xr.DataArray:
    """Values over the dimension `dim`, which is dropped if `at` is one number."""
    array = xr.DataArray(np.asarray(values, dtype=float), {dim: np.atleast_1d(at)}, dim, name, attrs)
    return array if np.ndim(at) else array[0]


def _small_ball(pair: Geometry, eps: ArrayLike) -> xr.DataArray:
    return _with_error(pair.small_ball, eps, name="phi_b", norm=pair.norm)


def _with_error(
    ball: Callable[[float], tuple[float, float]], eps: ArrayLike, *, name: str, norm: str
) -> xr.DataArray:
    values, errors = np.transpose([ball(radius) for radius in _checks.positives("eps", eps)])
    return labelled(values, "eps", eps, name, norm=norm).assign_coords(error=labelled(errors, "eps", eps, ""))


def _approximation(pair: Geometry, eps: ArrayLike) -> xr.DataArray:
    values = [pair.approximation(radius) for radius in _checks.positives("eps", eps)]
    return labelled(values, "eps", eps, "phi_a", norm=pair.norm)
