"""The protocol that every process meets: f = scale · Σ σₖ νₖ eₖ on [0, 1], with νₖ independent N(0, 1)."""

import dataclasses
from abc import abstractmethod
from typing import Literal, Protocol, Self, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from bvmzoo.priors._checks import Array

_BUILT_IN_NAMES = ("RLProcess", "SeriesProcess", "Mixture")
_latest_definitions: dict[str, type[Process]] = {}


@runtime_checkable
class Process(Protocol):
    """f = scale · Σ σₖ νₖ eₖ on [0, 1], with νₖ independent N(0, 1): what a model needs of a prior.

    For a process of your own, write a frozen dataclass that subclasses this and has `scale`, `n_terms`, `sd`
    and `design`. A fit records its class name and its fields, so these must be numbers, text, None, other
    processes, or tuples of those.

    Attributes:
        scale: A positive number, or "learn" to let a model estimate it.
        n_terms: The number of terms, or None if there is no last one.
    """

    scale: float | Literal["learn"]
    n_terms: int | None

    def __init_subclass__(cls, **keywords: object) -> None:
        """Note a user's class under its name, for `from_dict`."""
        super().__init_subclass__(**keywords)
        if cls.__module__.startswith("bvmzoo.priors."):
            return
        if cls.__name__ in _BUILT_IN_NAMES:
            raise TypeError(f"In a saved fit, {cls.__name__} means bvmzoo's own prior. Rename your class.")
        _latest_definitions[cls.__name__] = cls

    @abstractmethod
    def sd(self, size: int) -> Array:
        """σ₁, ..., σ_size: the standard deviations of the first coefficients, at scale 1."""

    @abstractmethod
    def design(self, t: ArrayLike, size: int) -> Array:
        """eₖ(tᵢ) for k ≤ size, of shape (len(t), size). A row depends on its own point alone."""

    def at(self, n: float) -> Self:
        """The process for a sample of size n. By default it does not depend on n."""
        return self

    def to_dict(self) -> dict[str, object]:
        """A record for JSON, which `from_dict` reads: the class name as "kind", and the dataclass's fields."""
        kind = type(self).__name__
        if not dataclasses.is_dataclass(self):
            raise ValueError(f"{kind} must be a dataclass, so that a fit can record its fields.")
        names = [field.name for field in dataclasses.fields(self) if field.init]
        if "kind" in names:
            raise ValueError(f'A record holds the class name as "kind". Rename that field of {kind}.')
        fields = {name: _for_json(getattr(self, name), where=f"{kind}.{name}") for name in names}
        return {"kind": kind, **fields}


def users_process(name: str) -> type[Process] | None:
    """The user's subclass of `Process` that was last defined under this name, if any was."""
    return _latest_definitions.get(name)


def _for_json(value: object, *, where: str) -> object:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, tuple | list):
        return [_for_json(entry, where=where) for entry in value]
    if isinstance(value, Process):
        return value.to_dict()
    raise ValueError(
        f"A fit cannot record the {type(value).__name__} in {where}. "
        "Use numbers, text, None, other processes, or tuples of those."
    )
