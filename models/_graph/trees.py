"""Typed records of arrays, nested to any depth, taken apart into their arrays and put together again.

A record is a NamedTuple or a plain tuple. Its floats and arrays are its leaves. Everything else in it, such as a
name or a None, belongs to its skeleton. So one record type serves NumPy first and the PyMC graph later.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from pytensor.graph import Variable

from bvmzoo.models.aliases import Array


@dataclass(frozen=True, eq=False)
class Stored:
    """A leaf that gets a data container of its own, which a fit keeps in `constant_data`.

    Attributes:
        name: The container's name.
        values: Its numbers.
        dims: Its dims, if it holds the user's data, and so is not to be changed once the model is built.
    """

    name: str
    values: np.ndarray
    dims: tuple[str, ...] = ()


def _is_leaf(item: object) -> bool:
    return isinstance(item, np.ndarray | float | Stored | Variable)


def leaves(record: object) -> list[Array]:
    """The record's arrays, in order."""
    if isinstance(record, tuple):
        return [leaf for item in record for leaf in leaves(item)]
    return [record] if _is_leaf(record) else []


def skeleton(record: object) -> Hashable:
    """The record without its arrays."""
    if isinstance(record, tuple):
        return (type(record), *map(skeleton, record))
    return ... if _is_leaf(record) else record


def filled(bones: Hashable, arrays: Iterable[Array]) -> Any:
    """The record that has this skeleton and these leaves."""
    return _fill(bones, iter(arrays))


def _fill(bones: Hashable, arrays: Iterator[Array]) -> object:
    if not isinstance(bones, tuple):
        return next(arrays) if bones is ... else bones
    kind, *inner = bones
    items = [_fill(item, arrays) for item in inner]
    return tuple(items) if kind is tuple else kind(*items)


def mapped[R](function: Callable[..., Array], record: R, *others: R) -> R:
    """The record with a function applied to each leaf, and to the same leaf of any other records."""
    return filled(skeleton(record), map(function, leaves(record), *map(leaves, others), strict=True))


def plain[R](record: R) -> R:
    """The record with numbers in place of each `Stored`."""
    return mapped(lambda leaf: leaf.values if isinstance(leaf, Stored) else leaf, record)
