"""Trigonometric sums and log-likelihoods.

Terms are named by their slot in the Fourier order 1, √2 cos 2πt, √2 sin 2πt, √2 cos 4πt, and so on.
"""

import numpy as np

from bvmzoo.models._graph.machine_code import jit
from bvmzoo.models._graph.vector import BLOCK, dot, turn
from bvmzoo.models._periodic.noise import kalman

Array = np.ndarray
_ROOT2 = np.sqrt(2.0)
# No power of two, so that the rows of a block do not all compete for the same lines of the cache.
_FILTER_BLOCK = 200


@jit
def _begin(phase: Array, state: Array) -> None:
    """Rows 0 and 1 get the cosine and sine of the phase. Rows 2 and 3 get those of frequency 0."""
    for i in range(len(phase)):
        state[0, i], state[1, i] = turn(phase[i])
        state[2, i], state[3, i] = 1.0, 0.0


@jit
def _advance(state: Array, size: int) -> None:
    """Move rows 2 and 3 to the next frequency."""
    step_cos, step_sin, cos, sin = state[0], state[1], state[2], state[3]
    for i in range(size):
        cos[i], sin[i] = (
            cos[i] * step_cos[i] - sin[i] * step_sin[i],
            sin[i] * step_cos[i] + cos[i] * step_sin[i],
        )


@jit
def trig_sums(phase: Array, weights: Array, highest: int) -> Array:
    """Σᵢ wᵢ exp(2πi k phaseᵢ) for k = 0, ..., highest and each row w of weights."""
    sums, state = np.zeros((len(weights), highest + 1), dtype=np.complex128), np.empty((4, BLOCK))
    for low in range(0, len(phase), BLOCK):
        size = min(BLOCK, len(phase) - low)
        _begin(phase[low : low + size], state)
        for k in range(highest + 1):
            for row in range(len(weights)):
                weight = weights[row, low : low + size]
                sums[row, k] += complex(dot(weight, state[2]), dot(weight, state[3]))
            _advance(state, size)
    return sums


@jit
def stretched_sums(t: Array, periods: Array, weights: Array, highest: int) -> Array:
    """`trig_sums` of the phases t/period, for each period."""
    sums = np.empty((len(periods), len(weights), highest + 1), dtype=np.complex128)
    for j in range(len(periods)):
        sums[j] = trig_sums(t / periods[j], weights, highest)
    return sums


@jit
def whitened_products(t: Array, periods: Array, y: Array, steps: Array, highest: int) -> Array:
    """For each period, the inner products of every slot's term and y, once the Kalman filter has whitened them."""
    size = 2 * highest + 2
    products, state = np.zeros((len(periods), size, size)), np.empty((4, _FILTER_BLOCK))
    for j in range(len(periods)):
        filtered = np.zeros(size)
        for low in range(0, len(t), _FILTER_BLOCK):
            phase = t[low : low + _FILTER_BLOCK] / periods[j]
            rows = np.empty((size, len(phase)))
            _begin(phase, state)
            for i in range(len(phase)):
                rows[0, i], rows[-1, i] = 1.0, y[low + i]
            for k in range(1, highest + 1):
                _advance(state, len(phase))
                for i in range(len(phase)):
                    rows[2 * k - 1, i], rows[2 * k, i] = _ROOT2 * state[2, i], _ROOT2 * state[3, i]
            kalman.whiten_rows(rows, steps, low, filtered)
            products[j] += rows @ rows.T
    return products


@jit
def series(phase: Array, full: Array) -> Array:
    """The series with a coefficient for every slot, at each phase."""
    values, state = np.full(len(phase), full[0]), np.empty((4, BLOCK))
    for low in range(0, len(phase), BLOCK):
        block, cos, sin = values[low : low + BLOCK], state[2], state[3]
        _begin(phase[low : low + BLOCK], state)
        for k in range(1, len(full) // 2 + 1):
            _advance(state, len(block))
            a, b = _ROOT2 * full[2 * k - 1], _ROOT2 * full[2 * k]
            for i in range(len(block)):
                block[i] += a * cos[i] + b * sin[i]
    return values


@jit
def each_series(phases: Array, full: Array) -> Array:
    """`series` for each row of phases and of coefficients."""
    values = np.empty_like(phases)
    for draw in range(len(full)):
        values[draw] = series(phases[draw], full[draw])
    return values


@jit
def inner_products(sums: Array, frequency: Array, amplitude: Array) -> Array:
    """The Gram matrices of the terms Re(amplitude × exp(2πi frequency t)), from each row of `trig_sums`."""
    grams = np.empty((len(sums), len(frequency), len(frequency)))
    for b in range(len(sums)):
        for j in range(len(frequency)):
            for k in range(j + 1):
                both = amplitude[k] * sums[b, frequency[j] + frequency[k]]
                both += amplitude[k].conjugate() * sums[b, frequency[j] - frequency[k]]
                grams[b, j, k] = grams[b, k, j] = 0.5 * (amplitude[j] * both).real
    return grams


@jit
def _spread(coef: Array, level: float, slots: Array) -> Array:
    full = np.zeros(2 * ((slots[-1] + 1) // 2) + 1)
    full[0] = level
    for j in range(len(coef)):
        full[slots[j]] += coef[j]
    return full


@jit
def _rotate(full: Array, phase: float) -> None:
    """Turn the coefficients of f(t) into those of f(t − phase)."""
    step, now = complex(*turn(phase)), complex(1.0)
    for k in range(1, len(full) // 2 + 1):
        now *= step
        pair = now * complex(full[2 * k - 1], full[2 * k])
        full[2 * k - 1], full[2 * k] = pair.real, pair.imag


@jit
def _slope(full: Array, pull: Array) -> float:
    """The inner product of `pull` with the coefficients of −f′."""
    total = 0.0
    for k in range(1, len(full) // 2 + 1):
        total += k * (pull[2 * k] * full[2 * k - 1] - pull[2 * k - 1] * full[2 * k])
    return 2 * np.pi * total


@jit
def _normal(
    misfit: float, pull: Array, slope: float, noise: float, slots: Array, facts: Array
) -> tuple[Array, Array, Array, Array, Array]:
    """The log-likelihood, and its gradients in the coefficients, the level, θ and the noise."""
    gain, count, coef_gradient = noise**-2, facts[0], np.empty(len(slots))
    for j in range(len(slots)):
        coef_gradient[j] = gain * pull[slots[j]]
    value = facts[1] - count * np.log(noise) - 0.5 * gain * misfit
    scalars = (
        np.asarray(gain * pull[0]),
        np.asarray(gain * slope),
        np.asarray((gain * misfit - count) / noise),
    )
    return np.asarray(value), coef_gradient, scalars[0], scalars[1], scalars[2]


@jit
def shifted_log_likelihood(
    coef: Array,
    level: Array,
    shift: Array,
    noise: Array,
    slots: Array,
    facts: Array,
    gram: Array,
    projection: Array,
) -> tuple[Array, Array, Array, Array, Array]:
    """For y = f(t − shift) + noise, from sufficient statistics. A Gram matrix of one row is diagonal.

    `facts` holds the number of rows, the constant, y's centre, its sum of squares and the period.
    """
    full, phase = _spread(coef, level.item() - facts[2], slots), shift.item() / facts[4]
    _rotate(full, phase)
    pull = projection.copy()
    for j in range(len(full)):
        pull[j] -= gram[0, j] * full[j] if len(gram) == 1 else dot(full, gram[j])
    misfit, slope = facts[3] - dot(full, projection) - dot(full, pull), _slope(full, pull) / facts[4]
    _rotate(pull, -phase)
    return _normal(misfit, pull, slope, noise.item(), slots, facts)


@jit
def stretched_log_likelihood(
    coef: Array,
    level: Array,
    period: Array,
    noise: Array,
    slots: Array,
    facts: Array,
    rows: Array,
    steps: Array,
) -> tuple[Array, Array, Array, Array, Array]:
    """For y = f(t/period) + noise. `rows` holds t, y and the weights, and `steps` is empty unless it is serial."""
    full, phase = _spread(coef, level.item(), slots), rows[0] / period.item()
    residual, weights = rows[1] - series(phase, full), np.empty((2, len(phase)))
    weighted = kalman.weigh(residual, steps) if steps.size else rows[2] * residual
    for i in range(len(phase)):
        weights[0, i], weights[1, i] = weighted[i], weighted[i] * phase[i]
    sums, pulls = trig_sums(phase, weights, len(full) // 2), np.empty((2, len(full)))
    for row in range(2):
        pulls[row, 0] = sums[row, 0].real
        for k in range(1, sums.shape[1]):
            pulls[row, 2 * k - 1], pulls[row, 2 * k] = _ROOT2 * sums[row, k].real, _ROOT2 * sums[row, k].imag
    slope = _slope(full, pulls[1]) / period.item()
    return _normal(dot(residual, weights[0]), pulls[0], slope, noise.item(), slots, facts)
