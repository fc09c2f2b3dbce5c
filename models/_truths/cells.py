"""Equal cells of [0, 1], on which the LAN expansions let a perturbation of f be constant."""

import numpy as np

from bvmzoo.models._terms.function import interval_design
from bvmzoo.priors import Process

COUNT = 1024
EDGES = np.linspace(0, 1, COUNT + 1)
MIDDLES = (EDGES[1:] + EDGES[:-1]) / 2


def index(u: np.ndarray) -> np.ndarray:
    """The cell of each point."""
    return np.clip((u * COUNT).astype(int), 0, COUNT - 1)


def basis(process: Process, size: int) -> np.ndarray:
    """A process's basis at the cells' middles."""
    return interval_design(process, MIDDLES, size)
