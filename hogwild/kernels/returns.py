"""Recording rollouts, and estimating returns along them.

`steps` has a row per step, with the columns below. The rows of one environment's rollout lie together, and end
with one more for the observation that it stopped at, whose LIVE is 0.
"""

from __future__ import annotations

import numpy as np

from hogwild.kernels.elementary import exp
from hogwild.kernels.jit import Bools, Doubles, Floats, Ints, helper, kernel
from hogwild.kernels.scaling import scaled_reward
from hogwild.kernels.tile import widest_vectors

LIVE, REWARD, DISCOUNT = range(3)
ENDED = 3  # Whether the episode did, by termination or truncation.
LOG_PROB = 4  # Of the action, under the policy that took it.
ACTION = 5  # A column for each discrete part, and then one for each continuous dimension.
Real = float | np.float32
_ZERO, _ONE = np.float32(0), np.float32(1)
_LARGEST_LOG_RATIO = np.float32(20)  # Past this the ratio, and with it the gradient, could overflow.


@kernel("matrix matrix matrix int real matrix doubles matrix bools bools bools")
def record(
    observations: Floats,
    finals: Floats,
    steps: Floats,
    time: int,
    gamma: float,
    observation: Floats,
    reward: Doubles,
    next_observation: Floats,
    terminated: Bools,
    truncated: Bools,
    valid: Bools,
) -> None:
    """Write a batch as step number `time` of each rollout. A row that is no transition is not LIVE.

    `finals` keeps an episode's last observation, since the next row will hold the first of another.
    """
    stride = len(steps) // len(observation)
    for env in range(len(observation)):
        row, ended = env * stride + time, terminated[env] or truncated[env] or not valid[env]
        steps[row, LIVE], steps[row, REWARD], steps[row, ENDED] = valid[env], reward[env], ended
        steps[row, DISCOUNT] = gamma if valid[env] and not terminated[env] else 0
        if valid[env]:
            following = finals[row] if ended else observations[row + 1]
            for i in range(observations.shape[1]):
                observations[row, i], following[i] = observation[env, i], next_observation[env, i]


@kernel("matrix matrix vector vector ints")
def split_values(steps: Floats, outputs: Floats, values: Floats, next_values: Floats, truncated: Ints) -> int:
    """Read each row's value from the last column of `outputs`, and that of its next observation from the next row.

    Returns how many rows it listed in `truncated`, whose next values the caller has to find from `finals`.
    """
    count = 0
    for row in range(len(steps)):
        values[row] = outputs[row, -1]
        next_values[row] = outputs[row + 1, -1] if steps[row, LIVE] and not steps[row, ENDED] else 0
        if steps[row, ENDED] and steps[row, DISCOUNT]:
            truncated[count] = row
            count += 1
    return count


@kernel("matrix ints int vector")
def take_final(finals: Floats, truncated: Ints, number: int, out: Floats) -> int:
    """Copy the final observation of one of the `truncated` rows, and return which row that is."""
    row = truncated[number]
    for i in range(len(out)):
        out[i] = finals[row, i]
    return int(row)


@helper
def _highest(values: Floats) -> np.float32:
    highest: np.float32 = values[0]
    for value in values:
        highest = np.maximum(highest, value)
    return highest


@kernel("vector int vector")
def set_highest(values: Floats, row: int, out: Floats) -> None:
    out[row] = _highest(values)


@kernel("matrix ints int matrix matrix")
def note_values(values: Floats, action: Ints, time: int, steps: Floats, best_values: Floats) -> None:
    """Note each environment's action and its highest value, at step `time` of its rollout."""
    stride = len(steps) // len(values)
    for env in range(len(values)):
        steps[env * stride + time, ACTION], best_values[env * stride + time, 0] = action[env], _highest(values[env])


@kernel("matrix vector float64 ints vector vector")
def read_batch(steps: Floats, given: Floats, share: float, action: Ints, targets: Floats, weights: Floats) -> None:
    """Lay steps and their targets out for `td_loss`, whose mean over all rows is then one over the live ones."""
    for row in range(len(steps)):
        action[row], targets[row], weights[row] = steps[row, ACTION], given[row], steps[row, LIVE] * share * len(steps)
    for row in range(len(steps), len(weights)):
        weights[row] = 0


@helper
def _trace_back(
    rewards: Doubles,
    steps: Floats,
    values: Floats,
    next_values: Floats,
    log_probs: Floats,
    limits: tuple[Real, Real, Real],
    targets: Floats,
    advantages: Floats,
) -> None:
    """Empty `log_probs` make every ratio 1."""
    trace_decay, rho_limit, c_limit = limits
    later = 0.0
    for row in range(len(steps) - 1, -1, -1):
        step = steps[row]
        if not step[LIVE]:
            targets[row] = advantages[row] = later = 0
            continue
        ratio = 1.0 if len(log_probs) == 0 else np.exp(np.float64(log_probs[row] - step[LOG_PROB]))
        rho = min(ratio, rho_limit)
        delta = scaled_reward(rewards, step[REWARD], step[DISCOUNT]) + step[DISCOUNT] * next_values[row] - values[row]
        trace = 0.0 if step[ENDED] else step[DISCOUNT] * trace_decay * later
        later = rho * delta + min(ratio, c_limit) * trace
        targets[row], advantages[row] = values[row] + later, rho * (delta + trace)


@kernel("doubles matrix vector vector real vector vector")
def gae(
    rewards: Doubles,
    steps: Floats,
    values: Floats,
    next_values: Floats,
    trace_decay: float,
    targets: Floats,
    advantages: Floats,
) -> None:
    """Generalized advantage estimation (Schulman et al. 2016): A = δ + γλA′, and the targets are V + A.

    Here δ = r + γV′ − V, and A′ = 0 where an episode or a rollout ends. Each r is scaled as `rewards` says.
    """
    _trace_back(rewards, steps, values, next_values, values[:0], (trace_decay, _ONE, _ONE), targets, advantages)


@kernel("doubles matrix vector vector vector real real real vector vector")
def v_trace(
    rewards: Doubles,
    steps: Floats,
    values: Floats,
    next_values: Floats,
    log_probs: Floats,
    trace_decay: float,
    rho_limit: float,
    c_limit: float,
    targets: Floats,
    advantages: Floats,
) -> None:
    """V-trace (Espeholt et al. 2018), for a policy π that now gives the actions `log_probs`. Where π is μ it is `gae`.

    With ρ = min(rho_limit, π/μ), c = min(c_limit, π/μ), and e′ = 0 where an episode or a rollout ends:

        targets:     V + e, with e = ρδ + γλc e′
        advantages:  A = ρ(δ + γλ e′)
    """
    _trace_back(rewards, steps, values, next_values, log_probs, (trace_decay, rho_limit, c_limit), targets, advantages)


@kernel("matrix vector matrix float64 float64 matrix")
def value_loss(steps: Floats, targets: Floats, outputs: Floats, weight: float, share: float, gradient: Floats) -> float:
    """weight × share × Σ (target − value)² over live rows. A value and its gradient are each the last of their row."""
    total, factor = 0.0, np.float32(weight * share)
    for row in range(len(steps)):
        error = steps[row, LIVE] * (targets[row] - outputs[row, -1])
        total += error * error
        gradient[row, -1] = -2 * factor * error
    return float(factor * total)


@kernel("matrix vector vector real float64 vector")
def clipped_surrogate(
    steps: Floats, log_probs: Floats, advantages: Floats, clip_range: float, share: float, weights: Floats
) -> tuple[float, float]:
    """Fill `weights` with each row's factor on ∇ log π, for PPO's min(ρA, clip(ρ, 1 ± clip_range) A).

    Since dρ = ρ d log π, that is ρA, or 0 where the clipped term is the lower. Returns the sum of ρ − 1 − log ρ, which
    estimates the KL divergence from the policy that acted, and `share` times the number of rows that it clipped.
    """
    widest_vectors()
    for row in range(len(steps)):  # The strided reads have a loop of their own, so that the next is vectorized.
        weights[row] = log_probs[row] - steps[row, LOG_PROB] if steps[row, LIVE] else _ZERO
    divergence = clipped = _ZERO
    for row in range(len(steps)):
        log_ratio, advantage = weights[row], advantages[row]
        log_ratio = _LARGEST_LOG_RATIO if log_ratio > _LARGEST_LOG_RATIO else log_ratio
        ratio = exp(log_ratio)
        beyond = (ratio - _ONE if advantage > _ZERO else _ONE - ratio) > clip_range
        divergence += abs(ratio - _ONE - log_ratio)  # Only rounding could make it negative.
        clipped += np.float32(beyond)
        weights[row] = _ZERO if beyond else ratio * advantage
    return float(np.float64(divergence)), float(share * clipped)
