"""Policies whose actions a tanh keeps within ±1: deterministic ones with added noise, and the squashed Gaussian.

Each kernel works on as many rows as `outputs`, the actor's, has. Its other arrays may have more.
"""

from __future__ import annotations

import numpy as np

from hogwild.kernels.activations import tanh
from hogwild.kernels.elementary import exp, log
from hogwild.kernels.jit import Bools, Floats, helper, kernel
from hogwild.kernels.matmul import address
from hogwild.kernels.randomness import State, normal_pair, uniform
from hogwild.kernels.tile import floats_at, widest_vectors

LOWEST_LOG_STD, HIGHEST_LOG_STD = -20.0, 2.0
_LOWEST_LOG_STD, _HIGHEST_LOG_STD = np.float32(LOWEST_LOG_STD), np.float32(HIGHEST_LOG_STD)
_ZERO, _HALF, _ONE, _TWO = map(np.float32, (0, 0.5, 1, 2))
_PER_DIMENSION = 0.5 * np.log(2 * np.pi) + np.log(4)


@kernel("random matrix")
def fill_normal(random_state: State, noise: Floats) -> None:
    """It draws as `normal_pair` does, but all the points first, so that no branch depends on chance."""
    widest_vectors()
    out, pairs, kept = floats_at(address(noise)), noise.size // 2, 0
    while kept < pairs:
        x, y = 2 * uniform(random_state) - 1, 2 * uniform(random_state) - 1
        out[2 * kept], out[2 * kept + 1] = x, y
        kept += (x * x + y * y > 0) & (x * x + y * y < 1)
    for n in range(pairs):
        square = out[2 * n] * out[2 * n] + out[2 * n + 1] * out[2 * n + 1]
        gain = np.sqrt(abs(_TWO * log(square) / square))  # Rounding may have put the point just outside the circle.
        out[2 * n], out[2 * n + 1] = out[2 * n] * gain, out[2 * n + 1] * gain
    if noise.size % 2:
        out[noise.size - 1] = normal_pair(random_state)[0]


@kernel("real matrix matrix")
def drift(memory: float, noise: Floats, state: Floats) -> None:
    """Take a step of an Ornstein-Uhlenbeck process, which keeps the share `memory` of its state."""
    for b in range(len(state)):
        for i in range(state.shape[1]):
            state[b, i] = memory * state[b, i] + noise[b, i]


@kernel("bools bools bools matrix")
def end_drift(terminated: Bools, truncated: Bools, valid: Bools, state: Floats) -> None:
    for b in range(len(state)):
        if terminated[b] or truncated[b] or not valid[b]:
            for i in range(state.shape[1]):
                state[b, i] = 0


@helper
def _clipped(value: np.float32, lowest: np.float32, highest: np.float32) -> np.float32:
    """It keeps a NaN."""
    value = highest if value > highest else value
    return lowest if value < lowest else value


@kernel("matrix matrix real real matrix")
def squash(outputs: Floats, noise: Floats, scale: float, limit: float, action: Floats) -> None:
    """action = tanh(outputs) + scale × noise, with the second term held within ±limit and the sum within ±1."""
    widest_vectors()
    given, drawn, out, most = outputs.flat, noise.flat, action.flat, np.float32(limit)
    for i in range(outputs.size):
        out[i] = _clipped(tanh(given[i]) + _clipped(scale * drawn[i], -most, most), -_ONE, _ONE)


@kernel("matrix matrix matrix float64 matrix")
def squash_gradient(outputs: Floats, action: Floats, slope: Floats, penalty: float, gradient: Floats) -> None:
    """Of the mean of penalty × Σ outputs² − Q(action), where action = tanh(outputs) and `slope` is dQ / d action."""
    share = 1 / len(outputs)
    for b in range(len(outputs)):
        for i in range(outputs.shape[1]):
            gradient[b, i] = share * (2 * penalty * outputs[b, i] - slope[b, i] * (1 - action[b, i] * action[b, i]))


@kernel("matrix matrix matrix matrix vector")
def squashed_gaussian(outputs: Floats, noise: Floats, work: Floats, action: Floats, log_probs: Floats) -> float:
    """action = tanh(u), u = mean + std × noise. The outputs are the means, and then the logs of the deviations.

    log π = Σ log N(u) − log(1 − tanh² u) (Haarnoja et al. 2018). The last term is taken as
    log 4 − 2|u| − 2 log(1 + exp(−2|u|)), which stays finite where the tanh rounds to 1. Returns the mean of
    −log π, which estimates the entropy.

    `work` has two rows as long as all the actions. The first is left with each std × noise.
    """
    widest_vectors()
    size, shifts, terms, drawn, out = action.shape[1], work[0], work[1], noise.flat, action.flat
    for i in range(size):  # With this loop outside, the inner ones are long however few the dimensions are.
        for b in range(len(outputs)):
            at = np.uint64(b * size + i)
            terms[at], shifts[at] = outputs[b, i], outputs[b, np.uint64(size + i)]
    for n in range(len(outputs) * size):
        log_std = _clipped(shifts[n], _LOWEST_LOG_STD, _HIGHEST_LOG_STD)
        shifts[n] = exp(log_std) * drawn[n]
        u = terms[n] + shifts[n]
        out[n] = tanh(u)
        terms[n] = _TWO * (abs(u) + log(_ONE + exp(-_TWO * abs(u)))) - _HALF * drawn[n] * drawn[n] - log_std
    total = 0.0
    for b in range(len(outputs)):
        log_probs[b] = -size * _PER_DIMENSION
    for i in range(size):
        for b in range(len(outputs)):
            log_probs[b] += terms[np.uint64(b * size + i)]
    for b in range(len(outputs)):
        total += log_probs[b]
    return -total / len(outputs)


@kernel("matrix matrix matrix matrix real matrix")
def squashed_gaussian_gradient(
    outputs: Floats, work: Floats, action: Floats, slope: Floats, temperature: float, gradient: Floats
) -> None:
    """Of the mean of temperature × log π(action) − Q(action), with the noise held still. `slope` is dQ / d action."""
    size, share = action.shape[1], np.float32(1 / len(outputs))
    for i in range(size):
        spread = np.uint64(size + i)
        for b in range(len(outputs)):
            log_std, squashed = outputs[b, spread], action[b, i]
            du = _TWO * temperature * squashed - slope[b, i] * (_ONE - squashed * squashed)
            clipped = (log_std < _LOWEST_LOG_STD) | (log_std > _HIGHEST_LOG_STD)
            gradient[b, i] = share * du
            gradient[b, spread] = _ZERO if clipped else share * (du * work[0, np.uint64(b * size + i)] - temperature)
