"""The Kalman filter of independent noise plus an Ornstein–Uhlenbeck process. It whitens n points in O(n).

All arrays are in time order. `steps` has three rows: the process's correlation with the point before, the
filter's gain, and 1 over the sd of the point given all earlier ones.
"""

import numpy as np

from bvmzoo.models._graph.machine_code import jit

Array = np.ndarray


@jit
def predicted_variances(decay: Array, nugget: Array) -> Array:
    """The process's variance given the earlier points. It and `nugget` are in units of the stationary variance."""
    predicted, filtered = np.empty(len(decay)), 1.0
    for i in range(len(decay)):
        predicted[i] = decay[i] ** 2 * filtered + (1 - decay[i] ** 2)
        filtered = predicted[i] * nugget[i] / (predicted[i] + nugget[i])
    return predicted


@jit
def recurrence(factors: Array, terms: Array) -> Array:
    """xᵢ = factorᵢ xᵢ₋₁ + termᵢ, from 0."""
    result, last = np.empty(len(terms)), 0.0
    for i in range(len(terms)):
        last = factors[i] * last + terms[i]
        result[i] = last
    return result


@jit
def whiten(values: Array, steps: Array) -> Array:
    """L⁻¹ values, where LL′ is the noise's covariance: each value's standardised error of prediction."""
    result, state = np.empty(len(values)), 0.0
    for i in range(len(values)):
        state *= steps[0, i]
        error = values[i] - state
        state += steps[1, i] * error
        result[i] = steps[2, i] * error
    return result


@jit
def weigh(values: Array, steps: Array) -> Array:
    """(LL′)⁻¹ values. The second pass is the transpose of `whiten`."""
    result, state = whiten(values, steps), 0.0
    for i in range(len(values) - 1, -1, -1):
        result[i] = steps[2, i] * result[i] + steps[1, i] * state
        state = steps[0, i] * (state - result[i])
    return result


@jit
def whiten_rows(rows: Array, steps: Array, first: int, states: Array) -> None:
    """`whiten` each row in place. The rows start at the point `first`, and `states` carries over between calls."""
    for i in range(rows.shape[1]):
        decay, gain, precision = steps[0, first + i], steps[1, first + i], steps[2, first + i]
        for row in range(len(rows)):
            predicted = decay * states[row]
            error = rows[row, i] - predicted
            states[row] = predicted + gain * error
            rows[row, i] = precision * error
