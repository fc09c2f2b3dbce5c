"""The exact sums over rows, in blocks that stay in the processor's cache."""

import numpy as np

from bvmzoo.models._graph.machine_code import jit
from bvmzoo.models._graph.vector import BLOCK, add_multiple, dot, exp, expm1, log


@jit
def _predictor(theta: np.ndarray, table: np.ndarray, low: int, block: np.ndarray) -> None:
    block[:] = 0.0
    for j in range(len(theta)):
        add_multiple(block, theta[j], table[j, low : low + len(block)])


@jit
def _add_gradient(gradient: np.ndarray, table: np.ndarray, low: int, block: np.ndarray) -> None:
    for j in range(len(gradient)):
        gradient[j] += dot(block, table[j, low:])


@jit
def risk_sums(
    theta: np.ndarray,
    hazard: np.ndarray,
    risk: np.ndarray,
    starts: np.ndarray,
    sums: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """Add Σ w e^η and Σ w e^η × (time in the cell) to each cell's sums, and −∂/∂θ Σ w e^η Λ to the gradient.

    `hazard` holds each cell's cumulative hazard at its left edge, and its rate.
    """
    buffer, cell = np.empty(BLOCK), 0
    for low in range(0, risk.shape[1], BLOCK):
        block = buffer[: min(BLOCK, risk.shape[1] - low)]
        weight, spent = risk[-2, low:], risk[-1, low:]
        _predictor(theta, risk, low, block)
        for i in range(len(block)):
            block[i] = weight[i] * exp(block[i])
        done = 0
        while done < len(block):
            while starts[cell + 1] <= low + done:
                cell += 1
            stop = min(starts[cell + 1] - low, len(block))
            before, rate, count, time = hazard[0, cell], hazard[1, cell], 0.0, 0.0
            for i in range(np.uint64(done), np.uint64(stop)):
                count += block[i]
                time += block[i] * spent[i]
                block[i] *= -(before + rate * spent[i])
            sums[0, cell] += count
            sums[1, cell] += time
            done = stop
        _add_gradient(gradient, risk, low, block)


@jit
def grouped_sum(
    theta: np.ndarray,
    log_rate: np.ndarray,
    grouped: np.ndarray,
    starts: np.ndarray,
    first: int,
    last: int,
    gradient: np.ndarray,
    cell_gradient: np.ndarray,
) -> float:
    """Σ w log(1 − exp(−e^η × rate × width)) over the cells from `first` up to `last`. Adds to both gradients."""
    if starts[first] == starts[last]:
        return 0.0
    buffer, total, cell = np.empty((2, BLOCK)), 0.0, first
    for low in range(starts[first], starts[last], BLOCK):
        size = min(BLOCK, starts[last] - low)
        block, chance, weight, shift = (
            buffer[0, :size],
            buffer[1, :size],
            grouped[-2, low:],
            grouped[-1, low:],
        )
        _predictor(theta, grouped, low, block)
        while starts[cell + 1] <= low:
            cell += 1
        end = cell
        while starts[end] < low + size:
            for i in range(np.uint64(max(starts[end] - low, 0)), np.uint64(min(starts[end + 1] - low, size))):
                block[i] += log_rate[end] + shift[i]
            end += 1
        for i in range(size):
            block[i] = exp(min(block[i], 700.0))
        for i in range(size):
            chance[i] = -expm1(-block[i])
            block[i] *= weight[i] * (1.0 - chance[i]) / chance[i]
        for i in range(size):
            total += weight[i] * log(chance[i])
        for c in range(cell, end):
            slope = 0.0
            for i in range(np.uint64(max(starts[c] - low, 0)), np.uint64(min(starts[c + 1] - low, size))):
                slope += block[i]
            cell_gradient[c] += slope
        _add_gradient(gradient, grouped, low, block)
    return total
