"""The Cox log-likelihood and its gradient in one pass. `layout` and `moments` describe the arguments."""

import numpy as np

from bvmzoo.models._graph.machine_code import jit
from bvmzoo.models._graph.vector import add_multiple, dot, exp
from bvmzoo.models.cox._family.moments import TOLERANCE
from bvmzoo.models.cox._family.sums import grouped_sum, risk_sums

Array = np.ndarray


@jit
def cox_log_likelihood(
    theta: Array,
    log_rate: Array,
    standardiser: Array,
    widths: Array,
    linear: Array,
    risk: Array,
    grouped: Array,
    starts: Array,
    mode: Array,
    monomials: Array,
    table: Array,
    bounds: Array,
) -> tuple[Array, Array, Array]:
    """The log-likelihood, and its gradients in θ and in each cell's log hazard."""
    p, n_cells = len(theta), len(log_rate)
    if standardiser.shape[1] != p or starts.shape[1] != n_cells + 1:
        raise ValueError("The parameters do not have the shapes that the data were arranged for.")
    standard, shift = np.empty(p), dot(theta, standardiser[p])
    for j in range(p):
        standard[j] = dot(theta, standardiser[j])
    level, hazard, sums = log_rate + shift, np.zeros((2, n_cells)), np.zeros((2, n_cells))
    for cell in range(n_cells):
        hazard[1, cell] = exp(level[cell])
    for first in range(0, n_cells, len(widths)):
        for k in range(1, len(widths)):
            hazard[0, first + k] = hazard[0, first + k - 1] + hazard[1, first + k - 1] * widths[k - 1]

    value = dot(standard, linear) + dot(level, linear[p:]) + linear[-1]
    gradient, cell_gradient = linear[:p].copy(), linear[p:-1].copy()
    if len(mode) and _risk_error(standard, hazard, widths, mode, monomials, bounds) <= TOLERANCE / 2:
        value += _expanded(
            standard,
            level,
            hazard,
            grouped,
            starts[1],
            mode,
            monomials,
            table,
            bounds,
            sums,
            gradient,
            cell_gradient,
        )
    else:
        risk_sums(standard, hazard, risk, starts[0], sums, gradient)
        value += grouped_sum(standard, level, grouped, starts[1], 0, n_cells, gradient, cell_gradient)

    for first in range(0, n_cells, len(widths)):
        later = 0.0
        for k in range(len(widths) - 1, -1, -1):
            expected = hazard[1, first + k] * (sums[1, first + k] + widths[k] * later)
            later += sums[0, first + k]
            value -= expected
            cell_gradient[first + k] -= expected
    theta_gradient = standardiser[p] * cell_gradient.sum()
    for j in range(p):
        add_multiple(theta_gradient, gradient[j], standardiser[j])
    return np.asarray(value), theta_gradient, cell_gradient


@jit
def _distance(theta: Array, mode: Array) -> float:
    total = 0.0
    for j in range(len(theta)):
        total += (theta[j] - mode[j]) ** 2
    return np.sqrt(total)


@jit
def _risk_error(
    theta: Array, hazard: Array, widths: Array, mode: Array, monomials: Array, bounds: Array
) -> float:
    """The bound on the error of the expanded risk sums."""
    distance, total = _distance(theta, mode), 0.0
    for first in range(0, hazard.shape[1], len(widths)):
        for k in range(len(widths)):
            total += bounds[0, first + k] * (hazard[0, first + k] + hazard[1, first + k] * widths[k])
    return total * exp(distance * mode[len(theta)]) * distance ** (monomials[2, -1] + 1)


@jit
def _expanded(
    theta: Array,
    level: Array,
    hazard: Array,
    grouped: Array,
    starts: Array,
    mode: Array,
    monomials: Array,
    table: Array,
    bounds: Array,
    sums: Array,
    gradient: Array,
    cell_gradient: Array,
) -> float:
    """What `risk_sums` and `grouped_sum` do, from the table. A cell whose own bound fails is summed by rows."""
    p, order, distance = len(theta), table.shape[1] - 3, _distance(theta, mode)
    powers, adjoint, value = np.ones(table.shape[2]), np.zeros(table.shape[2]), 0.0
    for k in range(1, len(powers)):
        powers[k] = powers[monomials[0, k]] * (theta[monomials[1, k]] - mode[monomials[1, k]])
    lengths = np.zeros(max(order + 1, 0), dtype=np.int64)
    for k in range(len(powers) if order > 0 else 0):
        lengths[: order + 1 - monomials[2, k]] = k + 1
    for cell in range(len(table)):
        for row in range(2):
            sums[row, cell] = dot(powers, table[cell, row])
            add_multiple(adjoint, -hazard[row, cell], table[cell, row])
        if starts[cell] == starts[cell + 1]:
            continue
        move = level[cell] - mode[p + 1 + cell]
        error = (distance * bounds[1, cell] + abs(move) * bounds[2, cell]) ** (order + 1)
        share = (starts[cell + 1] - starts[cell]) / starts[-1]
        if not error * exp(distance * mode[p] + abs(move)) <= share * TOLERANCE / 2:
            value += grouped_sum(theta, level, grouped, starts, cell, cell + 1, gradient, cell_gradient)
            continue
        power, slope = 1.0, 0.0
        for j in range(order + 1):
            coefficients = table[cell, 2 + j, : lengths[j]]
            term = dot(coefficients, powers)
            value += power * term
            cell_gradient[cell] += slope * term
            add_multiple(adjoint, power, coefficients)
            power, slope = power * move, (j + 1) * power
    for k in range(len(powers) - 1, 0, -1):
        parent, axis = monomials[0, k], monomials[1, k]
        gradient[axis] += adjoint[k] * powers[parent]
        adjoint[parent] += adjoint[k] * (theta[axis] - mode[axis])
    return value
