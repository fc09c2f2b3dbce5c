"""Which of a model's observations form one independent unit. Observations are all variables' rows, end to end."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bvmzoo.models import checks

type Labels = str | ArrayLike
type Cluster = Labels | Mapping[str, Labels] | None


class Observed(NamedTuple):
    """The shape of one observed variable's log-likelihood, and its dims if it has named ones."""

    name: str
    shape: tuple[int, ...]
    dims: tuple[Hashable, ...] | None

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def unit_codes(
    observed: Sequence[Observed], cluster: Cluster, *, look_up: Callable[[str], ArrayLike]
) -> np.ndarray | None:
    """Each observation's unit, numbered from 0, or None if each is a unit alone.

    Args:
        observed: The observed variables.
        cluster: The user's labels.
        look_up: Gives the labels that a name stands for.
    """
    if cluster is None:
        return _shared_rows(observed)
    if isinstance(cluster, Mapping):
        if set(cluster) != {variable.name for variable in observed}:
            names = checks.listed(repr(variable.name) for variable in observed)
            raise ValueError(
                f"A dict of clusters needs labels for each observed variable, and no other: {names}."
            )
        given = [cluster[variable.name] for variable in observed]
    else:
        given = [cluster] * len(observed)
    labels = [
        _spread(look_up(own) if isinstance(own, str) else own, variable)
        for own, variable in zip(given, observed, strict=True)
    ]
    codes, names = pd.factorize(np.concatenate(labels))
    if (codes < 0).any():
        raise ValueError(f"cluster is missing for {np.sum(codes < 0):,} observations. Give each a label.")
    if len(names) < 2:
        raise ValueError("There is only one cluster, so no variance can be estimated.")
    return codes


def _shared_rows(observed: Sequence[Observed]) -> np.ndarray | None:
    """Variables with the same named dims are outcomes of the same people, and may depend on each other."""
    first_code: dict[Hashable, int] = {}
    codes, count = [], 0
    for variable in observed:
        key = (variable.dims, variable.shape) if variable.dims else variable.name
        if key not in first_code:
            first_code[key] = count
            count += variable.size
        codes.append(first_code[key] + np.arange(variable.size))
    return np.concatenate(codes) if len(first_code) < len(observed) else None


def _spread(labels: ArrayLike, variable: Observed) -> np.ndarray:
    """A label for each observation, from labels along the variable's first axes."""
    array = np.asarray(labels, dtype=object)
    if not array.ndim or array.shape != variable.shape[: array.ndim]:
        raise ValueError(
            f"cluster has the shape {array.shape}, but the log-likelihood of {variable.name!r} has the shape "
            f"{variable.shape}. Give one label for each row, or a dict with the labels of each observed variable."
        )
    return np.repeat(array.ravel(), variable.size // array.size)
