"""Checked samples of a curve, as the variables of a Dataset and as `Curve` records."""

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy.special import betaincc, chdtrc

from bvmzoo.models import checks
from bvmzoo.models._inputs import arrays, wild
from bvmzoo.models._periodic.curves import Curve

MIN_POINTS = 5


def variables(
    name: str, t: np.ndarray, y: np.ndarray, sd: np.ndarray | float, labels: tuple[str, str] = ("t", "y")
) -> dict[str, tuple]:
    """A curve's times, values and noise, under the names y_t, y and y_sd if `name` is y."""
    dim = f"{name}_point"
    return {
        f"{name}_t": (dim, t, {"long_name": labels[0]}),
        name: (dim, y, {"long_name": labels[1]}),
        f"{name}_sd": (dim, np.broadcast_to(sd, y.shape).astype(float)),
    }


def checked(
    name: str, t: ArrayLike, y: ArrayLike, noise: ArrayLike | None, missing: checks.Missing, unidentified: str
) -> dict[str, tuple]:
    """`variables` from a user's arrays. `unidentified` says what a flat curve cannot tell."""
    arrays.refuse_unit(arrays.unit(noise), "noise")
    per_point = noise is not None and np.ndim(noise) > 0
    columns = checks.columns({"t": t, name: y} | ({"noise": noise} if per_point else {}), missing)
    sd = columns["noise"] if per_point else 1.0 if noise is None else checks.positive(noise, "noise")
    if per_point:
        checks.refuse_rows(
            columns["noise"] <= 0,
            np.arange(len(columns["t"])),
            "The noise is not above 0",
            "Give standard deviations.",
        )
    if len(columns["t"]) < MIN_POINTS:
        raise ValueError(f"{name} has {len(columns['t'])} points, and a curve needs at least {MIN_POINTS}.")
    if checks.is_constant(columns[name]):
        raise ValueError(f"{name} is flat, so {unidentified} is not identified.")
    wild.refuse_in_curve(columns[name], 0.0 if noise is None else sd, name)
    return variables(name, columns["t"], columns[name], sd, (checks.label(t, "t"), checks.label(y, "y")))


def curve(data: xr.Dataset, name: str, model: str, *, moves: bool = True) -> Curve:
    """The record of one curve of a Dataset."""
    t, y, sd = checks.variables(data, (f"{name}_t", name, f"{name}_sd"), model).values()
    return Curve(t, y, sd**-2, data.attrs.get("period", 1.0), moves)


def refuse_flat(curves: list[Curve], known_noise: bool, unidentified: str) -> None:
    """Refuse curves that miss the cycle, or in which no frequency rises above the noise at the 1% level."""
    for x in curves:
        if x.n_phases < 3:
            raise ValueError(
                f"The times fall on fewer than 3 points of the period {x.period:g}, so {unidentified} is not "
                "identified. Pass period= in the units of t."
            )
    for name, x in zip("yz", curves, strict=False):
        if len(x.t) >= 20 and _p_value(x, known_noise) > 0.01:
            raise ValueError(
                f"{name} is flat but for noise at period {x.period:g}, so {unidentified} is not identified. "
                "Check period=."
            )


def _p_value(x: Curve, known_noise: bool) -> float:
    """Bonferroni's bound over each frequency alone and over the first k together. Low frequencies count more."""
    n = len(x.t)
    shares = x.explained(0, min(x.resolution(), n // 4, 128))
    k = np.arange(1, len(shares) + 1)
    shares, freedom = np.array([shares, shares.cumsum()]), np.array([np.ones_like(k), k])
    p = betaincc(freedom, (n - 1) / 2 - freedom, np.minimum(shares, 1))
    if known_noise:
        p = np.minimum(p, chdtrc(2 * freedom, shares * (x.weight @ (x.y - x.mean) ** 2)))
    return float((2 * k * (k + 1) * p).min())
