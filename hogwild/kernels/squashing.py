"""Policies whose actions a tanh keeps within ±1: deterministic ones with added noise, and the squashed Gaussian.

Each kernel works on as many rows as `outputs`, the actor's, has. Its other arrays may have more.
"""

from __future__ import annotations

import numpy as np

from hogwild.kernels.jit import Bools, Floats, helper, kernel
from hogwild.kernels.randomness import State, normal_pair

LOWEST_LOG_STD, HIGHEST_LOG_STD = -20.0, 2.0
_PER_DIMENSION = 0.5 * np.log(2 * np.pi) + np.log(4)


@kernel("random matrix")
def fill_normal(random_state: State, noise: Floats) -> None:
    spare, count = 0.0, 0
    for b in range(len(noise)):
        for i in range(noise.shape[1]):
            if count % 2:
                noise[b, i] = spare
            else:
                noise[b, i], spare = normal_pair(random_state)
            count += 1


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
def _clipped(value: float, lowest: float, highest: float) -> float:
    """It keeps a NaN."""
    return highest if value > highest else lowest if value < lowest else value


@helper
def _tanh(value: float) -> tuple[float, float]:
    """tanh(value), and exp(−2|value|), which it comes from."""
    decay = np.float64(np.exp(np.float32(-2 * abs(value))))
    return np.copysign((1 - decay) / (1 + decay), value), decay


@kernel("matrix matrix float64 float64 matrix")
def squash(outputs: Floats, noise: Floats, scale: float, limit: float, action: Floats) -> None:
    """action = tanh(outputs) + scale × noise, with the second term held within ±limit and the sum within ±1."""
    for b in range(len(outputs)):
        for i in range(outputs.shape[1]):
            shift = _clipped(scale * noise[b, i], -limit, limit)
            action[b, i] = _clipped(_tanh(np.float64(outputs[b, i]))[0] + shift, -1.0, 1.0)


@kernel("matrix matrix matrix float64 matrix")
def squash_gradient(outputs: Floats, action: Floats, slope: Floats, penalty: float, gradient: Floats) -> None:
    """Of the mean of penalty × Σ outputs² − Q(action), where action = tanh(outputs) and `slope` is dQ / d action."""
    share = 1 / len(outputs)
    for b in range(len(outputs)):
        for i in range(outputs.shape[1]):
            gradient[b, i] = share * (2 * penalty * outputs[b, i] - slope[b, i] * (1 - action[b, i] * action[b, i]))


@kernel("matrix matrix matrix vector")
def squashed_gaussian(outputs: Floats, noise: Floats, action: Floats, log_probs: Floats) -> float:
    """action = tanh(u), u = mean + std × noise. The outputs are the means, and then the logs of the deviations.

    log π = Σ log N(u) − log(1 − tanh² u) (Haarnoja et al. 2018). The last term is taken as
    log 4 − 2|u| − 2 log(1 + exp(−2|u|)), which stays finite where the tanh rounds to 1. Returns the mean of
    −log π, which estimates the entropy.
    """
    size, total = action.shape[1], 0.0
    for b in range(len(outputs)):
        log_prob = 0.0
        for i in range(size):
            log_std = _clipped(np.float64(outputs[b, size + i]), LOWEST_LOG_STD, HIGHEST_LOG_STD)
            u = np.float64(outputs[b, i] + np.exp(np.float32(log_std)) * noise[b, i])
            action[b, i], decay = _tanh(u)
            log_prob += 2 * (abs(u) + np.log(np.float32(1 + decay))) - 0.5 * noise[b, i] ** 2 - log_std - _PER_DIMENSION
        log_probs[b] = log_prob
        total += log_prob
    return -total / len(outputs)


@kernel("matrix matrix matrix matrix float64 matrix")
def squashed_gaussian_gradient(
    outputs: Floats, noise: Floats, action: Floats, slope: Floats, temperature: float, gradient: Floats
) -> None:
    """Of the mean of temperature × log π(action) − Q(action), with the noise held still. `slope` is dQ / d action."""
    size, share = action.shape[1], 1 / len(outputs)
    for b in range(len(outputs)):
        for i in range(size):
            log_std, squashed = outputs[b, size + i], action[b, i]
            du = 2 * temperature * squashed - slope[b, i] * (1 - squashed * squashed)
            clipped = log_std < LOWEST_LOG_STD or log_std > HIGHEST_LOG_STD
            gradient[b, i] = share * du
            gradient[b, size + i] = 0 if clipped else share * (du * np.exp(log_std) * noise[b, i] - temperature)
