"""The three trigonometric bases, with the standard deviations σ = rank^(−1/2−α) of their coefficients."""

import math
from typing import TYPE_CHECKING

import numpy as np

from bvmzoo.priors._checks import Array

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable

BASES = ("cosine", "fourier", "trigonometric")


def check_basis(basis: str) -> None:
    """Refuse an unknown basis."""
    if basis not in BASES:
        raise ValueError(f"basis must be one of {', '.join(BASES)}, not {basis!r}.")


def sd(basis: str, size: int, alpha: float | Array | TensorVariable) -> Array | TensorVariable:
    """σ₁, ..., σ_size. An α that is an array or a tensor needs a last axis of length 1."""
    check_basis(basis)
    position = np.arange(1.0, size + 1)
    rank = np.maximum(position // 2, 1) if basis == "fourier" else position
    return rank ** (-variance_decay(alpha) / 2)


def variance_decay[Alpha: (float, Array, "TensorVariable")](alpha: Alpha) -> Alpha:
    """The power p in σ² = rank^(−p)."""
    return 1 + 2 * alpha


def design(basis: str, t: Array, size: int) -> Array:
    """eₖ(tᵢ) for k ≤ size."""
    position = np.arange(1, size + 1)
    if basis == "cosine":
        return math.sqrt(2) * np.cos(np.outer(2 * np.pi * (t % 1), position))
    angles = np.outer(2 * np.pi * (t % 1), position[: size // 2])
    values = np.ones((t.size, size))
    values[:, 1::2] = math.sqrt(2) * np.cos(angles)
    values[:, 2::2] = math.sqrt(2) * np.sin(angles[:, : (size - 1) // 2])
    return values
