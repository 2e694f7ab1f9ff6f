"""Inputs and targets for critics, which value an observation and an action together."""

from __future__ import annotations

import numpy as np

from hogwild.kernels.jit import Doubles, Floats, kernel
from hogwild.kernels.scaling import scaled_reward


@kernel("matrix matrix matrix")
def pair(observation: Floats, action: Floats, inputs: Floats) -> None:
    """Each row is an observation, less any mask, and then its action."""
    size = inputs.shape[1] - action.shape[1]
    for b in range(len(inputs)):
        seen, taken = inputs[b], inputs[b, size:]
        for i in range(size):
            seen[i] = observation[b, i]
        for i in range(action.shape[1]):
            taken[i] = action[b, i]


@kernel("doubles vector vector matrix vector")
def critic_targets(rewards: Doubles, reward: Floats, discount: Floats, next_values: Floats, out: Floats) -> None:
    for b in range(len(reward)):
        out[b] = scaled_reward(rewards, reward[b], discount[b]) + discount[b] * next_values[b, 0]


@kernel("matrix matrix")
def keep_lower(values: Floats, others: Floats) -> None:
    """A NaN in either is kept."""
    for b in range(len(values)):
        values[b, 0] = np.minimum(values[b, 0], others[b, 0])


@kernel("matrix real vector")
def add_entropy(values: Floats, temperature: float, log_probs: Floats) -> None:
    for b in range(len(values)):
        for i in range(values.shape[1]):
            values[b, i] -= temperature * log_probs[b]


@kernel("matrix matrix matrix matrix")
def take_lower(values: Floats, others: Floats, slope: Floats, other_slope: Floats) -> None:
    """Turn `slope`, which is that of `values`, into the slope of the lower of the two in each row."""
    for i in range(slope.shape[1]):
        for b in range(len(values)):
            first, second = slope[b, i], other_slope[b, i]  # Both are read, so that there is no branch to mispredict.
            slope[b, i] = second if others[b, 0] < values[b, 0] else first


@kernel("matrix matrix")
def add_slope(slope: Floats, other: Floats) -> None:
    for b in range(len(slope)):
        for i in range(slope.shape[1]):
            slope[b, i] += other[b, i]


@kernel("matrix vector")
def mean_sizes(errors: Floats, out: Floats) -> None:
    """`errors` has a row for each critic."""
    for b in range(len(out)):
        total = np.float32(0)
        for critic in range(len(errors)):
            total += abs(errors[critic, b])
        out[b] = total / np.float32(len(errors))


@kernel("vector")
def temperature_of(log_temperature: Floats) -> float:
    return float(np.exp(np.float64(log_temperature[0])))


@kernel("float64 float64 vector")
def temperature_gradient(entropy: float, target_entropy: float, gradient: Floats) -> None:
    """Of the loss log(temperature) × (entropy − target_entropy)."""
    gradient[0] = entropy - target_entropy
