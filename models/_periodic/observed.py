"""The observed variables of periodic curves."""

from typing import NamedTuple, Self

import numpy as np
import pytensor.tensor as pt
import xarray as xr

from bvmzoo.models._graph.kernel import fused
from bvmzoo.models._graph.observed import NormalLaw, normal_constant, observe
from bvmzoo.models._graph.reduction import derive, same_length
from bvmzoo.models._graph.trees import Stored
from bvmzoo.models._graph.variables import Variables
from bvmzoo.models._periodic.curves import Curve, Harmonics, Signal, slots
from bvmzoo.models._periodic.kernels import shifted_log_likelihood, stretched_log_likelihood
from bvmzoo.models.aliases import Array, Tensor


class _Shifted(NamedTuple):
    """The mean level + f((t − shift)/period), where the shift is free and the period is data."""

    coef: Tensor
    level: Array
    shift: Array
    period: Tensor
    t: Tensor
    slots: Tensor

    def at_rows(self) -> Tensor:
        speed = 2 * np.pi * ((self.slots + 1) // 2) / self.period
        lag = speed * self.shift + np.pi / 2 * ((self.slots > 0) & pt.eq(self.slots % 2, 0))
        amplitude = self.coef * pt.where(self.slots > 0, np.sqrt(2), 1)
        angle = self.t[:, None] * speed
        cosines = pt.dot(pt.cos(angle), amplitude * pt.cos(lag))
        return self.level + cosines + pt.dot(pt.sin(angle), amplitude * pt.sin(lag))

    def log_likelihood(self, value: Tensor, noise: Tensor, sd: Tensor) -> Tensor | None:
        data = derive(_statistics, value, sd, self.t, self.period, self.slots)
        return fused(shifted_log_likelihood, [self.coef, self.level, self.shift, noise], data)


class _Stretched(_Shifted):
    """The same mean, where the period is free and the shift is data."""

    def log_likelihood(self, value: Tensor, noise: Tensor, sd: Tensor) -> Tensor | None:
        data = derive(_rows, value, sd, self.t, self.shift, self.slots)
        return fused(stretched_log_likelihood, [self.coef, self.level, self.period, noise], data)


def _statistics(y: np.ndarray, sd: np.ndarray, t: np.ndarray, period: np.ndarray, slots: np.ndarray) -> tuple:
    """The data of `shifted_log_likelihood`."""
    same_length(y, sd, t)
    curve = Curve(t, y, sd**-2, float(period))
    every_slot = Harmonics(np.arange(2 * ((slots[-1] + 1) // 2) + 1))
    gram = curve.grams(np.zeros(1), every_slot, curve.mean)
    facts = np.array([len(y), normal_constant(sd), curve.mean, gram.rr[0, 1, 1], period])
    return slots, facts, np.atleast_2d(gram.xx[0]), gram.xr[0, :, 1]


def _rows(y: np.ndarray, sd: np.ndarray, t: np.ndarray, shift: np.ndarray, slots: np.ndarray) -> tuple:
    """The data of `stretched_log_likelihood`."""
    same_length(y, sd, t)
    return slots, np.array([len(y), normal_constant(sd)]), np.array([t - shift, y, sd**-2])


class _CurveData(NamedTuple):
    name: str
    moves: bool
    values: Array
    t: Array
    sd: Array


class SignalData(NamedTuple):
    """The curves, and the slot of each coefficient. θ is a shift if the period is known, and otherwise the period."""

    curves: tuple[_CurveData, ...]
    slots: Array
    period: Array | None
    origin: Array | None

    @classmethod
    def of(cls, data: xr.Dataset, signal: Signal, *, size: int) -> Self:
        curves = []
        for name, curve in zip("yz", signal.curves, strict=False):
            sources = {f"{name}_data": name, f"{name}_t": f"{name}_t", f"{name}_sd": f"{name}_sd"}
            stored = (Stored(key, data[source].values, (f"{name}_point",)) for key, source in sources.items())
            curves.append(_CurveData(name, curve.moves, *stored))
        period, origin = (
            Stored(key, np.array(data.attrs[key], dtype=float)) if key in data.attrs else None
            for key in ("period", "origin")
        )
        return cls(tuple(curves), slots(size, even=signal.even), period=period, origin=origin)

    def add(self, variables: Variables) -> None:
        coef, theta = variables.coefs["coef"], variables.coefs["theta"]
        level = variables.coefs.get("level", 0.0)
        for at, curve in enumerate(self.curves):
            if self.period is None:
                mean: _Shifted = _Stretched(coef, level, self.origin, theta, curve.t, self.slots)
            else:
                mean = _Shifted(coef, level, theta if curve.moves else 0.0, self.period, curve.t, self.slots)
            noise = variables.noise[at] if getattr(variables.noise, "ndim", 0) else variables.noise
            observe(curve.name, curve.values, NormalLaw(mean, noise, curve.sd), dim=f"{curve.name}_point")
