"""The observed variables of a periodic curve, and the plan that joins them to a prior."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytensor.tensor as pt
import xarray as xr

from bvmzoo.models._core import theta
from bvmzoo.models._core.plan import Plan, assemble
from bvmzoo.models._graph.kernel import Fused
from bvmzoo.models._graph.observed import NormalRows, normal_facts
from bvmzoo.models._graph.reduction import derive
from bvmzoo.models._periodic import marginal
from bvmzoo.models._periodic.curves import Curve, Signal, Terms
from bvmzoo.models._periodic.kernels import shifted_log_likelihood, stretched_log_likelihood
from bvmzoo.priors import Prior, Process


class PeriodicNormal(NormalRows):
    """y ~ N(level + f((t − shift)/period), (noise × sd)²), where the shift is free and the period is data."""

    @staticmethod
    def mean(coef: Any, level: Any, shift: Any, period: Any, t: Any, slots: Any) -> Any:
        speed = 2 * np.pi * ((slots + 1) // 2) / period
        lag = speed * shift + np.pi / 2 * ((slots > 0) & pt.eq(slots % 2, 0))
        amplitude, angle = coef * pt.where(slots > 0, np.sqrt(2), 1), t[:, None] * speed
        return (
            level
            + pt.dot(pt.cos(angle), amplitude * pt.cos(lag))
            + pt.dot(pt.sin(angle), amplitude * pt.sin(lag))
        )

    @staticmethod
    def total(value: Any, *parameters: Any) -> Any:
        noise, sd, coef, level, shift, period, t, slots = parameters
        data = derive(_statistics, value, sd, t, period, slots)
        return data and Fused(shifted_log_likelihood, 4)(coef, level, shift, noise, *data)


class StretchedNormal(PeriodicNormal):
    """The same law, where the period is free and the shift is data."""

    @staticmethod
    def total(value: Any, *parameters: Any) -> Any:
        noise, sd, coef, level, shift, period, t, slots = parameters
        data = derive(_rows, value, sd, t, shift, slots)
        return data and Fused(stretched_log_likelihood, 4)(coef, level, period, noise, *data)


def _statistics(y: np.ndarray, sd: np.ndarray, t: np.ndarray, period: np.ndarray, slots: np.ndarray) -> list:
    facts, curve = normal_facts(y, sd, t), Curve(t, y, sd**-2, float(period))
    gram = curve.grams(np.zeros(1), Terms(np.arange(2 * ((int(slots[-1]) + 1) // 2) + 1)), curve.mean)
    numbers = np.array([*facts, curve.mean, gram.rr[0, 1, 1], period])
    return [slots.astype(np.int64), numbers, np.atleast_2d(gram.xx[0]), gram.xr[0, :, 1]]


def _rows(y: np.ndarray, sd: np.ndarray, t: np.ndarray, shift: np.ndarray, slots: np.ndarray) -> list:
    return [slots.astype(np.int64), np.array(normal_facts(y, sd, t)), np.array([t - shift, y, sd**-2])]


def observe(
    law: type[PeriodicNormal], v: dict[str, Any], name: str, shift: Any, period: Any, noise: Any = None
) -> None:
    """Add the curve of that name to the current model."""
    noise = v.get("noise", np.float64(1)) if noise is None else noise
    mean = v["coef"], v.get("level", np.float64(0)), shift, period, v[f"{name}_t"], v["slots"]
    law.observe(name, v[f"{name}_data"], noise, v[f"{name}_sd"], *mean, dims=f"{name}_point")


def plan(
    name: str,
    likelihood: Callable[[dict[str, Any]], None],
    data: xr.Dataset,
    signal: Signal,
    prior: Prior | None,
    default: Process,
    theta_prior: Any,
    facts: tuple[str, ...],
) -> Plan:
    """The plan of a model whose curves are named y and, if there are two, z. `facts` name the attrs that it needs."""
    theta_prior = theta.checked(theta_prior)
    fits, weights, window = marginal.solve(signal, prior, default, theta_prior)
    arrays: dict[str, Any] = {
        **{key: data.attrs[key] for key in facts},
        "slots": marginal.slots(max(fit.size for fit in fits), even=signal.even),
    }
    arrays |= {"theta_range": window} if theta_prior is None else {}
    arrays |= {} if signal.known_noise else {"noise_prior": fits[0].regression.noise}
    names = "yz"[: len(signal.curves)]
    containers: dict[str, Any] = {}
    for curve in names:
        columns = {"data": data[curve], "t": data[f"{curve}_t"], "sd": data[f"{curve}_sd"]}
        containers |= {f"{curve}_{role}": (column.dims, column.values) for role, column in columns.items()}
    coords = {"curve": list(names)} if len(names) > 1 and not signal.known_noise else {}
    recipe = {"even": signal.even, "names": [data["y_t"].attrs["long_name"], data["y"].attrs["long_name"]]}
    parts = [fit.part(window) for fit in fits]
    return assemble(
        name,
        likelihood,
        parts,
        weights,
        data=containers,
        fixed=arrays,
        coords=coords,
        recipe=recipe,
        theta_prior=theta_prior,
    )
