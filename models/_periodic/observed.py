"""The observed variables of periodic curves."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

from bvmzoo.models._graph.kernel import fused
from bvmzoo.models._graph.observed import observe
from bvmzoo.models._graph.reduction import derive, same_length
from bvmzoo.models._graph.trees import Stored
from bvmzoo.models._graph.variables import Variables, as_uncalibrated
from bvmzoo.models._periodic.calibration.stretch import Stretch
from bvmzoo.models._periodic.curves import Curve, Harmonics, slots
from bvmzoo.models._periodic.kernels import shifted_log_likelihood, stretched_log_likelihood
from bvmzoo.models._periodic.noise.law import CurveLaw
from bvmzoo.models._periodic.noise.shape import AS_QUOTED, NoiseShape
from bvmzoo.models._periodic.signal import Signal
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

    def log_likelihood(self, value: Tensor, noise: Tensor, sd: Tensor, shape: NoiseShape) -> Tensor | None:
        data = derive(_statistics, value, sd, shape, self.t, self.period, self.slots)
        return fused(shifted_log_likelihood, [self.coef, self.level, self.shift, noise], data)


class _Stretched(_Shifted):
    """The same mean, where the period is free and the shift is data."""

    def log_likelihood(self, value: Tensor, noise: Tensor, sd: Tensor, shape: NoiseShape) -> Tensor | None:
        data = derive(_rows, value, sd, shape, self.t, self.shift, self.slots)
        return fused(stretched_log_likelihood, [self.coef, self.level, self.period, noise], data)


def _constant(curve: Curve) -> float:
    """The part of the log-likelihood that no parameter changes."""
    return -0.5 * (len(curve.t) * np.log(2 * np.pi) + curve.log_det)


def _statistics(
    y: np.ndarray, sd: np.ndarray, shape: NoiseShape, t: np.ndarray, period: np.ndarray, slots: np.ndarray
) -> tuple:
    """The data of `shifted_log_likelihood`."""
    same_length(y, sd, t)
    curve = Curve(t, y, sd**-2, float(period)).with_noise(shape)
    every_slot = Harmonics(np.arange(2 * ((slots[-1] + 1) // 2) + 1))
    gram = curve.grams(np.zeros(1), every_slot, curve.mean)
    facts = np.array([len(y), _constant(curve), curve.mean, gram.rr[0, 1, 1], period])
    return slots, facts, np.atleast_2d(gram.xx[0]), gram.xr[0, :, 1]


def _rows(
    y: np.ndarray, sd: np.ndarray, shape: NoiseShape, t: np.ndarray, shift: np.ndarray, slots: np.ndarray
) -> tuple:
    """The data of `stretched_log_likelihood`."""
    same_length(y, sd, t)
    curve = Curve(t, y, sd**-2).with_noise(shape)
    order, steps = curve.serial or (slice(None), np.empty((3, 0)))
    return (
        slots,
        np.array([len(y), _constant(curve)]),
        np.array([t - shift, y, curve.weight])[:, order],
        steps,
    )


class _CurveData(NamedTuple):
    """One curve. `centre` is the mean of its values, if it has a level and an amplitude of its own."""

    name: str
    moves: bool
    values: Array
    t: Array
    sd: Array
    shape: NoiseShape
    is_serial: bool
    centre: Array | None

    @classmethod
    def of(cls, data: xr.Dataset, signal: Signal, at: int, shape: NoiseShape) -> Self:
        name, curve = "yz"[at], signal.curves[at]
        rows = (f"{name}_point",)
        stored = (Stored(f"{name}_{key}", np.array(value)) for key, value in shape._asdict().items())
        is_rescaled = signal.is_rescaled and at != signal.longest
        return cls(
            name=name,
            moves=curve.moves,
            values=Stored(f"{name}_data", data[name].values, rows),
            t=Stored(f"{name}_t", data[f"{name}_t"].values, rows),
            sd=Stored(f"{name}_sd", data[f"{name}_sd"].values, rows),
            shape=NoiseShape(*stored) if signal.flexible else AS_QUOTED,
            is_serial=bool(shape.serial_sd),
            centre=Stored(f"{name}_centre", np.array(curve.mean)) if is_rescaled else None,
        )

    def series(self, coefs: dict[str, Tensor]) -> tuple[Tensor, Array]:
        """This curve's coefficients and level."""
        if self.centre is None:
            return coefs["coef"], coefs.get("level", 0.0)
        amplitude = pm.Deterministic("amplitude", pt.exp(coefs["log_amplitude"]))
        factor = amplitude if self.name == "z" else 1 / amplitude
        return factor * coefs["coef"], self.centre + factor * coefs["offset"]


class SignalData(NamedTuple):
    """The curves, and the slot of each coefficient. θ is a shift if the period is known, and otherwise the period."""

    curves: tuple[_CurveData, ...]
    slots: Array
    period: Array | None
    origin: Array | None
    stretch: Stretch | None

    @classmethod
    def of(
        cls, data: xr.Dataset, signal: Signal, *, size: int, shapes: Sequence[NoiseShape], stretch: Stretch
    ) -> Self:
        period, origin = (
            Stored(key, np.array(data.attrs[key], dtype=float)) if key in data.attrs else None
            for key in ("period", "origin")
        )
        stored = Stretch(Stored("stretch_knots", stretch.knots), Stored("stretch_shifts", stretch.shifts))
        return cls(
            curves=tuple(_CurveData.of(data, signal, at, shape) for at, shape in enumerate(shapes)),
            slots=slots(size, even=signal.even),
            period=period,
            origin=origin,
            stretch=stored if signal.flexible else None,
        )

    def add(self, variables: Variables) -> None:
        theta = variables.coefs["theta"]
        if self.stretch is not None:
            theta = as_uncalibrated(self.stretch.in_graph(theta))
        for at, curve in enumerate(self.curves):
            coef, level = curve.series(variables.coefs)
            if self.period is None:
                mean: _Shifted = _Stretched(coef, level, self.origin, theta, curve.t, self.slots)
            else:
                mean = _Shifted(coef, level, theta if curve.moves else 0.0, self.period, curve.t, self.slots)
            noise = variables.noise[at] if getattr(variables.noise, "ndim", 0) else variables.noise
            law = CurveLaw(mean, noise, sd=curve.sd, shape=curve.shape, is_serial=curve.is_serial)
            observe(curve.name, curve.values, law, dim=f"{curve.name}_point", power=variables.power)
