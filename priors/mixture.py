"""Finite mixtures of processes, and the reading of any prior from its record."""

import inspect
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from bvmzoo.priors import _checks
from bvmzoo.priors.process import Process, users_process
from bvmzoo.priors.rl import RLProcess
from bvmzoo.priors.series import SeriesProcess

BuiltInProcess = RLProcess | SeriesProcess


@dataclass(frozen=True, init=False)
class Mixture:
    """Π = Σ wᵢ Πᵢ: the function comes from process i with probability wᵢ.

    Args:
        components: All RL-type processes, all cosine series, or all fourier and trigonometric series (these
            two share their functions). Either every scale is "learn" or none is.
        weights: Positive prior weights, which are normalised. By default they are equal.
    """

    components: tuple[BuiltInProcess, ...]
    weights: tuple[float, ...]

    def __init__(self, components: Iterable[Process], weights: Sequence[float] | None = None) -> None:
        parts = tuple(map(_built_in, components)) if isinstance(components, Iterable) else ()
        if not parts:
            raise ValueError("components must be a list of one or more RLProcess or SeriesProcess.")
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
    kind.__name__: kind for kind in (RLProcess, SeriesProcess, Mixture)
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


def _built_in(component: object) -> BuiltInProcess:
    if not isinstance(component, BuiltInProcess):
        raise ValueError(
            f"A Mixture's components must be RLProcess or SeriesProcess, not {type(component).__name__}."
        )
    return component


def _family(process: BuiltInProcess) -> str:
    if isinstance(process, RLProcess):
        return "RL-type"
    return "cosine" if process.basis == "cosine" else "fourier"
