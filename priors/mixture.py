"""Finite mixtures of processes, and the reading of any prior from its record."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bvmzoo.priors import _checks
from bvmzoo.priors.rl import RLProcess
from bvmzoo.priors.series import SeriesProcess

Process = RLProcess | SeriesProcess


@dataclass(frozen=True, init=False)
class Mixture:
    """Π = Σ wᵢ Πᵢ: the function comes from process i with probability wᵢ.

    Args:
        components: All RL-type processes, all cosine series, or all fourier and trigonometric series (these
            two share their functions). Either every scale is "learn" or none is.
        weights: Positive prior weights, which are normalised. By default they are equal.
    """

    components: tuple[Process, ...]
    weights: tuple[float, ...]

    def __init__(self, components: Iterable[Process], weights: Sequence[float] | None = None) -> None:
        parts = tuple(components) if isinstance(components, Iterable) else ()
        if not parts or not all(isinstance(part, Process) for part in parts):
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

    def at(self, n: float) -> "Mixture":
        """The mixture for a sample of size n: each "k(n)" becomes a number of coefficients."""
        return Mixture([part.at(n) for part in self.components], self.weights)

    def to_dict(self) -> dict[str, Any]:
        """A record for JSON, which `from_dict` reads."""
        components = [part.to_dict() for part in self.components]
        return {"kind": "Mixture", "components": components, "weights": list(self.weights)}


Prior = Process | Mixture


def from_dict(record: Mapping[str, Any]) -> Prior:
    """The prior whose `to_dict()` gave this record."""
    kinds: dict[Any, Any] = {kind.__name__: kind for kind in (RLProcess, SeriesProcess, Mixture)}
    fields = dict(record)
    if (kind := fields.pop("kind", None)) not in kinds:
        raise ValueError(f"The record's kind must be one of {', '.join(kinds)}, not {kind!r}.")
    if "components" in fields:
        fields["components"] = [from_dict(part) for part in fields["components"]]
    try:
        return kinds[kind](**fields)
    except TypeError as error:
        raise ValueError(f"This is not the record of a {kind}: {error}.") from None


def _family(process: Process) -> str:
    if isinstance(process, RLProcess):
        return "RL-type"
    return "cosine" if process.basis == "cosine" else "fourier"
