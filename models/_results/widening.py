"""The affine map that gives a calibrated fit's functions their robust spread.

The sampler's draws of the functions fit the data as the plain likelihood sees them. Each draw is read as θ − θ̂
and a position on some axes, and is then moved in proportion to those.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np


class BlockWidening(NamedTuple):
    """What a block adds to the coordinates, and how it changes with them. Each is (stratum, coefficient, case)."""

    reading: np.ndarray | None
    change: np.ndarray | None

    @staticmethod
    def containers(block: str) -> tuple[str, str]:
        """The names under which a fit keeps the two."""
        return f"{block}_reading", f"{block}_widening"


ORIGIN = "widening_origin"


class Widening(NamedTuple):
    """The map for each block by name, and the coordinates of the mode as (stratum, case)."""

    blocks: dict[str, BlockWidening]
    origin: np.ndarray

    def coordinates(self, draws: Mapping[str, np.ndarray]) -> np.ndarray:
        """The coordinates of draws whose first axis is the draw, as (stratum, draw, case)."""
        terms = [
            draws[name].reshape(len(draws[name]), -1, reading.shape[1]).swapaxes(0, 1) @ reading
            for name, (reading, _) in self.blocks.items()
            if reading is not None
        ]
        return np.sum(terms, axis=0) - self.origin[:, None]

    def applied(self, draws: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The draws of each block that changes."""
        coordinates = self.coordinates(draws)
        return {
            name: draws[name]
            + (coordinates[: len(change)] @ change.mT).swapaxes(0, 1).reshape(draws[name].shape)
            for name, (_, change) in self.blocks.items()
            if change is not None
        }
