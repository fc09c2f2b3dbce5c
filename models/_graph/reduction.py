"""Sorted copies and sufficient statistics, derived from a model's data and never left behind by them."""

import hashlib
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import cast

import numpy as np
import pytensor
from numpy.typing import ArrayLike
from pytensor.graph import Constant, graph_inputs
from pytensor.tensor.sharedvar import TensorSharedVariable

from bvmzoo.models._graph import trees
from bvmzoo.models._graph.packing import Unpack, pack, packable, unpack
from bvmzoo.models.aliases import Tensor

_MOST_REMEMBERED = 2
_recent: OrderedDict[Hashable, object] = OrderedDict()
_lock = threading.Lock()
_live: weakref.WeakSet[_Derivation] = weakref.WeakSet()


class Irreducible(ValueError):
    """The containers do not describe one data set that fits the model, as between two calls of `pm.set_data`."""


def same_length(*arrays: np.ndarray) -> None:
    """Refuse, in a reducer, arrays whose rows do not pair up."""
    if len({np.shape(array)[0] for array in arrays}) > 1 or not np.shape(arrays[0])[0]:
        raise Irreducible("The data containers have different numbers of rows.")


def digest(array: np.ndarray) -> str:
    """A fingerprint of an array's shape and values."""
    return f"{np.shape(array)}{hashlib.sha256(np.ascontiguousarray(array, dtype=float)).hexdigest()[:24]}"


def reduced[R](reducer: Callable[..., R], *arguments: object) -> R:
    """`reducer(*arguments)`, remembered for a while, because PyMC builds a density many times."""
    key = (reducer, trees.skeleton(arguments), *map(digest, trees.leaves(arguments)))
    with _lock:
        result = _recent.get(key)
    if result is None:
        result = reducer(*arguments)
        with _lock:
            _recent[key] = result
            if len(_recent) > _MOST_REMEMBERED:
                _recent.popitem(last=False)
    return cast(R, result)


class Watched(TensorSharedVariable):
    """The container behind a model's data. Setting it updates all that was derived from it."""

    def set_value(self, new_value: ArrayLike, borrow: bool = False) -> None:
        super().set_value(new_value, borrow)
        _refresh([self])


def set_values(values: Mapping[Watched, np.ndarray]) -> None:
    """Set several containers, and then derive their statistics once."""
    for variable, value in values.items():
        TensorSharedVariable.set_value(variable, value, borrow=True)
    _refresh(values)


def current(variable: Tensor) -> np.ndarray | None:
    """A variable's value, or None if it can change without notice."""
    if isinstance(variable, Watched):
        return variable.get_value(borrow=True)
    if isinstance(variable, Constant):
        return variable.data
    if variable is not None and variable.owner and isinstance(variable.owner.op, Unpack):
        packed = current(variable.owner.inputs[0])
        return None if packed is None else variable.owner.op.read(packed)[variable.index]
    return None


class _Derivation:
    """A reducer's result in a container, which follows the containers of its arguments."""

    def __init__(self, reducer: Callable[..., object], arguments: tuple[object, ...]) -> None:
        self.reducer = reducer
        self.arguments = arguments
        self.sources = list(graph_inputs(trees.leaves(arguments)))
        result = self.compute()
        arrays = trees.leaves(result)
        self.container = pytensor.shared(pack(arrays), borrow=True)
        self.result = trees.filled(trees.skeleton(result), unpack(self.container, arrays))
        # A compiled function keeps its shared variables, and through them this record.
        self.container.tag.derivation = self
        self.blanks = [x if x.dtype.kind == "i" else np.broadcast_to(np.nan, x.shape) for x in arrays]
        with _lock:
            _live.add(self)

    def __setstate__(self, state: dict) -> None:
        self.__dict__.update(state)
        with _lock:
            _live.add(self)

    def compute(self) -> object:
        return trees.mapped(packable, reduced(self.reducer, *trees.mapped(current, self.arguments)))

    def refresh(self) -> None:
        try:
            arrays = trees.leaves(self.compute())
        except Irreducible:
            # Containers are set one by one, so their lengths can disagree. The density is NaN until they agree.
            arrays = self.blanks
        self.container.set_value(pack(arrays), borrow=True)


def _refresh(changed: Iterable[Watched]) -> None:
    containers = {id(variable.container) for variable in changed}
    with _lock:
        derivations = list(_live)
    for derivation in derivations:
        if any(id(getattr(source, "container", None)) in containers for source in derivation.sources):
            derivation.refresh()


def derive[R](reducer: Callable[..., R], *arguments: object) -> R | None:
    """Tensors that hold `reducer(*arguments)`. None if an argument is symbolic, or the data are `Irreducible`."""
    if any(current(variable) is None for variable in trees.leaves(arguments)):
        return None
    try:
        return _Derivation(reducer, arguments).result
    except Irreducible:
        # The density of each row then stands in, and shows what is wrong with them.
        return None
