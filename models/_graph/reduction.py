"""Sorted copies and sufficient statistics, derived from a model's data and never left behind by them."""

import hashlib
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pytensor
from pytensor.graph import Constant
from pytensor.tensor.sharedvar import TensorSharedVariable

from bvmzoo.models._graph.packing import pack, unpack

Reducer = Callable[..., Sequence[np.ndarray]]

_recent: OrderedDict[tuple, Sequence[np.ndarray]] = OrderedDict()
_lock = threading.Lock()
_live: weakref.WeakSet["_Derivation"] = weakref.WeakSet()


def digest(array: np.ndarray) -> str:
    """A fingerprint of an array's shape and values."""
    return f"{array.shape}{hashlib.sha256(np.ascontiguousarray(array, dtype=float)).hexdigest()[:24]}"


def reduced(reducer: Reducer, *arrays: np.ndarray) -> Sequence[np.ndarray]:
    """`reducer(*arrays)`, remembered for the last two data sets, because PyMC builds a density many times."""
    key = (reducer, *map(digest, arrays))
    with _lock:
        results = _recent.get(key)
    if results is None:
        results = [np.asarray(result, order="C") for result in reducer(*arrays)]
        with _lock:
            _recent[key] = results
            if len(_recent) > 2:
                _recent.popitem(last=False)
    return results


class Watched(TensorSharedVariable):
    """The container behind a model's data. Setting it updates all that was derived from it."""

    def set_value(self, new_value: Any, borrow: bool = False) -> None:
        super().set_value(new_value, borrow)
        _refresh([self])


def set_values(values: Mapping[Watched, np.ndarray]) -> None:
    """Set several containers, and then derive their statistics once."""
    for variable, value in values.items():
        TensorSharedVariable.set_value(variable, value, borrow=True)
    _refresh(values)


def current(variable: Any) -> np.ndarray | None:
    """A variable's value, or None if it can change without notice."""
    if isinstance(variable, Watched):
        return variable.get_value(borrow=True)
    return variable.data if isinstance(variable, Constant) else None


class _Derivation:
    def __init__(self, reducer: Reducer, inputs: Sequence[Any]) -> None:
        self.reducer, self.inputs = reducer, inputs
        values = self.compute()
        self.container = pytensor.shared(pack(values), borrow=True)
        self.outputs = unpack(self.container, values)
        # A compiled function keeps its shared variables, and through them this record.
        self.container.tag.derivation = self
        self.invalid = [(value.shape, None if value.dtype.kind == "f" else value) for value in values]
        with _lock:
            _live.add(self)

    def __setstate__(self, state: dict) -> None:
        self.__dict__.update(state)
        with _lock:
            _live.add(self)

    def compute(self) -> Sequence[np.ndarray]:
        return reduced(
            self.reducer, *(np.asarray(current(variable), dtype=float) for variable in self.inputs)
        )

    def refresh(self) -> None:
        try:
            values = self.compute()
        except ValueError:
            # Containers are set one by one, so their lengths can disagree. The density is NaN until they agree.
            values = [
                np.full(shape, np.nan) if indices is None else indices for shape, indices in self.invalid
            ]
        self.container.set_value(pack(values), borrow=True)


def _refresh(changed: Iterable[Watched]) -> None:
    containers = {id(variable.container) for variable in changed}
    with _lock:
        derivations = list(_live)
    for derivation in derivations:
        if any(id(getattr(variable, "container", None)) in containers for variable in derivation.inputs):
            derivation.refresh()


def derive(reducer: Reducer, *inputs: Any) -> list[Any] | None:
    """Variables that hold `reducer(*inputs)`. None if an input is symbolic or the reducer refuses it."""
    if any(current(variable) is None for variable in inputs):
        return None
    try:
        return _Derivation(reducer, inputs).outputs
    except ValueError:
        return None


def same_length(*arrays: np.ndarray) -> None:
    """Refuse, in a reducer, arrays whose rows do not pair up."""
    if len({len(array) for array in arrays}) > 1 or not len(arrays[0]):
        raise ValueError("The data containers have different numbers of rows.")
