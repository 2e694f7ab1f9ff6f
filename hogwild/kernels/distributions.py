"""Categorical and Gaussian policies: sampling, log-probabilities and the policy gradient.

A network's first outputs are the distribution's: `size` logits, or for a Gaussian `size` means and then as many
numbers whose sigmoid is the standard deviation. Unbounded, that grows until every action is clipped.
Rows of `steps` are as in `returns`.
"""

from __future__ import annotations

import numpy as np

from hogwild.kernels.jit import Floats, helper, kernel
from hogwild.kernels.randomness import State, normal_pair, uniform
from hogwild.kernels.returns import ACTION, LIVE, LOG_PROB

LEAST_STD = 1e-3
_HALF_LOG_TAU = 0.5 * np.log(2 * np.pi)


@helper
def _log_total(logits: Floats, size: int) -> float:
    highest, total = logits[0], 0.0
    for a in range(1, size):
        highest = max(highest, logits[a])
    for a in range(size):
        total += np.exp(logits[a] - highest)
    return float(highest + np.log(total))


@kernel("vector int random matrix int")
def categorical_sample(logits: Floats, size: int, random_state: State, steps: Floats, row: int) -> int:
    """Draw an action, and note it and its log-probability in steps[row]."""
    log_total, left, action = _log_total(logits, size), uniform(random_state), 0
    for a in range(size):
        chance = np.exp(logits[a] - log_total)
        # Rounding may leave a little over at the end, which must not go to an impossible action.
        action, left = a if chance > 0 else action, left - chance
        if left < 0:
            break
    steps[row, ACTION], steps[row, LOG_PROB] = action, logits[action] - log_total
    return action


@kernel("matrix int matrix vector")
def categorical_log_probs(logits: Floats, size: int, steps: Floats, out: Floats) -> None:
    for row in range(len(steps)):
        out[row] = logits[row, int(steps[row, ACTION])] - _log_total(logits[row], size)


@kernel("matrix int matrix vector real real matrix")
def categorical_gradient(
    logits: Floats, size: int, steps: Floats, advantages: Floats, bonus: float, share: float, gradient: Floats
) -> float:
    """Of −share × Σ (advantage × log π(action) + bonus × entropy), over live rows. Returns share × Σ entropy."""
    total = 0.0
    for row in range(len(steps)):
        weight, log_total, entropy = share * steps[row, LIVE], _log_total(logits[row], size), 0.0
        for a in range(size):
            gradient[row, a] = np.exp(logits[row, a] - log_total)
            entropy -= gradient[row, a] * (logits[row, a] - log_total)
        for a in range(size):
            p, log_p = gradient[row, a], logits[row, a] - log_total
            taken = 1.0 if a == steps[row, ACTION] else 0.0
            gradient[row, a] = weight * (advantages[row] * (p - taken) + bonus * p * (log_p + entropy))
        total += weight * entropy
    return total


@helper
def _std(output: float) -> float:
    return float(1 / (1 + np.exp(-np.float64(output))) + LEAST_STD)


@helper
def _gaussian_log_prob(outputs: Floats, size: int, step: Floats) -> float:
    total = 0.0
    for i in range(size):
        std = _std(outputs[size + i])
        total -= 0.5 * ((step[ACTION + i] - outputs[i]) / std) ** 2 + np.log(std) + _HALF_LOG_TAU
    return total


@kernel("vector int random matrix int")
def gaussian_sample(outputs: Floats, size: int, random_state: State, steps: Floats, row: int) -> None:
    """Draw an action, and note it and its log-probability in steps[row]."""
    for i in range(size):
        steps[row, ACTION + i] = outputs[i] + _std(outputs[size + i]) * normal_pair(random_state)[0]
    steps[row, LOG_PROB] = _gaussian_log_prob(outputs, size, steps[row])


@kernel("matrix int matrix vector")
def gaussian_log_probs(outputs: Floats, size: int, steps: Floats, out: Floats) -> None:
    for row in range(len(steps)):
        out[row] = _gaussian_log_prob(outputs[row], size, steps[row])


@kernel("matrix int matrix vector real real matrix")
def gaussian_gradient(
    outputs: Floats, size: int, steps: Floats, advantages: Floats, bonus: float, share: float, gradient: Floats
) -> float:
    """As `categorical_gradient`."""
    total = 0.0
    for row in range(len(steps)):
        weight = share * steps[row, LIVE]
        for i in range(size):
            std = _std(outputs[row, size + i])
            slope = (std - LEAST_STD) * (1 + LEAST_STD - std)
            z = (steps[row, ACTION + i] - outputs[row, i]) / std
            gradient[row, i] = -weight * advantages[row] * z / std
            gradient[row, size + i] = -weight * (advantages[row] * (z * z - 1) + bonus) / std * slope
            total += weight * (np.log(std) + _HALF_LOG_TAU + 0.5)
    return total
