"""What can be θ in a model whose only unknown is a function."""

from dataclasses import dataclass

import xarray as xr

from bvmzoo.models._truths.functions import Function


@dataclass(frozen=True)
class SquaredNorm:
    """θ = ∫f², for `functional=`. Smoothing biases it at second order, so the theorem can fail for it."""


type Functional = Function | SquaredNorm


def checked(functional: object) -> None:
    """Refuse what is no functional."""
    if functional is SquaredNorm:
        raise ValueError("functional must be SquaredNorm(), with the parentheses.")
    if not (functional is None or callable(functional) or isinstance(functional, SquaredNorm)):
        raise ValueError(f"functional must be a function or SquaredNorm(), not {functional!r}.")


def is_squared_norm(data: xr.Dataset) -> bool:
    """Whether these data's θ is the squared norm."""
    return bool(data.attrs.get("squared_norm"))
