"""Finite mixtures of processes, and the reading of any prior from its record."""

import inspect
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from bvmzoo.priors import _checks
from bvmzoo.priors.heavy_tailed import LaplaceSeries, StudentSeries
from bvmzoo.priors.matern import MaternProcess
from bvmzoo.priors.process import Process, users_process
from bvmzoo.priors.rl import RLProcess
from bvmzoo.priors.series import SeriesProcess
from bvmzoo.priors.wavelet import WaveletProcess

_ALPHA_STEP = 0.25


@dataclass(frozen=True, init=False)
class Mixture:
    """Π = Σ wᵢ Πᵢ: the function comes from process i with probability wᵢ.

    Args:
        components: Gaussian processes of one class. Series must be all cosine, or all fourier and trigonometric
            (these two share their functions). Either every scale is "learn" or none is.
        weights: Positive prior weights, which are normalised. By default they are equal.
    """

    components: tuple[Process, ...]
    weights: tuple[float, ...]

    def __init__(self, components: Iterable[Process], weights: Sequence[float] | None = None) -> None:
        parts = tuple(map(_gaussian, components)) if isinstance(components, Iterable) else ()
        if not parts:
            raise ValueError("components must be a list of one or more processes.")
        if len(families := {_family(part) for part in parts}) > 1:
            raise ValueError(f"components must be of one family, not {' and '.join(sorted(families))}.")
        if len({part.scale == "learn" for part in parts}) > 1:
            raise ValueError('Either all components have scale="learn" or none has.')
        shares = _checks.positives("weights", [1] * len(parts) if weights is None else weights)
        if shares.size != len(parts):
            raise ValueError(f"There are {shares.size} weights for {len(parts)} components.")
        if not math.isclose(shares.sum(), 1, rel_tol=1e-14):  # so that a copy equals its original
            shares = shares / shares.sum()
        object.__setattr__(self, "components", parts)
        object.__setattr__(self, "weights", tuple(shares.tolist()))

    @classmethod
    def over_regularity(cls, process: Process, alphas: ArrayLike | None = None) -> Self:
        """The process with a uniform prior on its α, integrated by the trapezoid rule.

        This is what a model makes of `alpha="learn"`.

        Args:
            process: A built-in Gaussian process with `alpha="learn"`.
            alphas: Increasing nodes, from the least α to the greatest. By default 0.5, 0.75, ..., 4.
        """
        if not (isinstance(process, Process) and process.learns_alpha):
            raise ValueError(f'This needs a process with alpha="learn", not {process!r}.')
        least, most = _checks.LEARNED_ALPHA
        default = np.arange(least, most + _ALPHA_STEP / 2, _ALPHA_STEP)
        nodes = _checks.positives("alphas", default if alphas is None else alphas)
        if nodes.size < 2 or (np.diff(nodes) <= 0).any():
            raise ValueError(f"alphas must be two or more increasing numbers, not {alphas!r}.")
        weights = np.convolve(np.diff(nodes), [0.5, 0.5])
        components = [replace(process, alpha=alpha) for alpha in nodes.tolist()]  # type: ignore[type-var]
        return cls(components, weights.tolist())

    @property
    def alphas(self) -> list[float]:
        """Each component's regularity. It is NaN for a user's process that has none."""
        return [getattr(process, "alpha", math.nan) for process in self.components]

    def at(self, n: float) -> Mixture:
        """The mixture for a sample of size n: each "k(n)" becomes a number of coefficients."""
        return Mixture([part.at(n) for part in self.components], self.weights)

    def to_dict(self) -> dict[str, object]:
        """A record for JSON, which `from_dict` reads."""
        components = [part.to_dict() for part in self.components]
        return {"kind": "Mixture", "components": components, "weights": list(self.weights)}


Prior = Process | Mixture
"""What a model's `prior=` takes."""

_BUILT_IN: dict[str, Callable[..., Prior]] = {
    kind.__name__: kind
    for kind in (
        RLProcess,
        SeriesProcess,
        MaternProcess,
        WaveletProcess,
        LaplaceSeries,
        StudentSeries,
        Mixture,
    )
}


def from_dict(record: Mapping[str, object]) -> Prior:
    """The prior whose `to_dict()` gave this record.

    A `Process` of your own is found by its class name among the classes that this Python session has defined,
    and the latest definition is used. Nothing that the record names is imported.
    """
    name = record.get("kind")
    if not isinstance(name, str):
        raise ValueError(f"The record's kind must be the name of a prior's class, not {name!r}.")
    kind = _BUILT_IN.get(name) or users_process(name)
    if kind is None:
        raise ValueError(
            f"The record's kind, {name!r}, is neither one of {', '.join(_BUILT_IN)} nor a subclass of Process "
            "that has been defined. Define or import that class first."
        )
    fields = {key: _from_json(value) for key, value in record.items() if key != "kind"}
    signature = inspect.signature(kind)
    try:
        signature.bind_partial(**fields)  # A misspelt field is named before the one that it leaves missing.
        signature.bind(**fields)
    except TypeError as error:
        raise ValueError(f"This is not the record of a {name}: {error}.") from None
    return kind(**fields)


def _from_json(value: object) -> object:
    if isinstance(value, list):
        return tuple(map(_from_json, value))
    return from_dict(value) if isinstance(value, Mapping) else value


def _gaussian(component: object) -> Process:
    kind = type(component).__name__
    if not isinstance(component, Process) or not component.law.is_normal:
        raise ValueError(f"A Mixture's components must be Gaussian processes, not {kind}.")
    if component.learns_alpha:
        raise ValueError(f'A {kind} with alpha="learn" is a mixture already, and cannot be part of another.')
    return component


def _family(process: Process) -> str:
    if isinstance(process, SeriesProcess):
        return "cosine" if process.basis == "cosine" else "fourier"
    return "RL-type" if isinstance(process, RLProcess) else type(process).__name__
