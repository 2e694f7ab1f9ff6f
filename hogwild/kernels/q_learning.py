"""Exploration, targets, losses and the dueling head of Q-learning."""

from __future__ import annotations

from typing import Any

import numpy as np

from hogwild.kernels.jit import Bools, Doubles, Floats, Ints, helper, kernel
from hogwild.kernels.randomness import State, below, uniform
from hogwild.kernels.scaling import BASELINE, GAIN, SURPLUS, scaled_reward


@helper
def any_allowed(values: Floats, forbidden: float, random_state: State) -> int:
    """Draw one of the actions whose value is not `forbidden`."""
    allowed = chosen = 0
    for a in range(len(values)):
        allowed += values[a] != forbidden
    skipped = below(random_state, allowed)
    for a in range(len(values)):
        chosen = a if skipped == 0 and values[a] != forbidden else chosen
        skipped -= values[a] != forbidden
    return chosen


@helper
def _best(values: Floats) -> int:
    best, highest = 0, values[0]
    for a in range(1, len(values)):
        best = a if values[a] > highest else best
        highest = max(highest, values[a])
    return best


@kernel("matrix ints")
def best_actions(values: Floats, action: Ints) -> None:
    for b in range(len(values)):
        action[b] = _best(values[b])


@kernel("random doubles")
def draw_ahead(random_state: State, draws: Doubles) -> None:
    for b in range(len(draws)):
        draws[b] = uniform(random_state)


@kernel("doubles float64")
def any_greedy(draws: Doubles, epsilon: float) -> bool:
    """Return whether `epsilon_greedy` will need the values."""
    highest = 0.0
    for draw in draws:
        highest = max(highest, draw)
    return highest >= epsilon


@kernel("matrix real float64 doubles random ints")
def epsilon_greedy(
    values: Floats, forbidden: float, epsilon: float, draws: Doubles, random_state: State, action: Ints
) -> None:
    """Take each row's best action, or if its draw is below `epsilon`, any whose value is not `forbidden`.

    It then draws for the next call.
    """
    if len(draws) != len(action):
        raise ValueError("The batch does not have a row for each of the worker's environments.")
    for b in range(len(action)):
        action[b] = any_allowed(values[b], forbidden, random_state) if draws[b] < epsilon else _best(values[b])
        draws[b] = uniform(random_state)


@kernel("ints bools bools bools matrix int int_cell")
def note_next_actions(
    action: Ints, terminated: Bools, truncated: Bools, valid: Bools, picks: Floats, first: int, beginning: Ints
) -> None:
    """Write each valid row's next action, one-hot, into `picks` from `first` on.

    An action that will not be taken, because an episode begins there, becomes −1. `beginning` says whether any did.
    """
    beginning[()] = False
    for b in range(len(action)):
        if valid[b]:
            for a in range(picks.shape[1]):
                picks[first, a] = a == action[b]
            first += 1
        if terminated[b] or truncated[b] or not valid[b]:
            action[b], beginning[()] = -1, True


@kernel("ints ints")
def keep_next_actions(chosen: Ints, action: Ints) -> None:
    """Take the `chosen` action wherever there is one."""
    for b in range(len(action)):
        action[b] = action[b] if chosen[b] < 0 else chosen[b]


@kernel("doubles vector vector matrix matrix vector")
def q_targets(rewards: Doubles, reward: Floats, discount: Floats, picks: Floats, values: Floats, out: Floats) -> None:
    """out[b] = reward[b] + discount[b] * values[b, argmax picks[b]], with the reward scaled as `rewards` says.

    With the target network as both this is DQN (Mnih et al. 2015), and with the online network for `picks`,
    double DQN (van Hasselt, Guez and Silver 2016).
    """
    for b in range(len(reward)):
        out[b] = scaled_reward(rewards, reward[b], discount[b]) + discount[b] * values[b, _best(picks[b])]


@kernel("doubles float64 vector")
def cut_off(rewards: Doubles, ceiling: float, targets: Floats) -> None:
    """Lower the targets to at most `ceiling`, which is a return in the rewards before they were scaled."""
    most = np.float32(rewards[GAIN] * (ceiling - rewards[BASELINE]))
    for b in range(len(targets)):
        targets[b] = most if targets[b] > most else targets[b]


@kernel("matrix ints real matrix")
def widen_gaps(values: Floats, action: Ints, share: float, targets: Floats) -> None:
    """Lower each row of targets by a `share` of its action's gap to the best value (Bellemare et al. 2016)."""
    for b in range(len(values)):
        gap = values[b, _best(values[b])] - values[b, action[b]]
        for i in range(targets.shape[1]):
            targets[b, i] -= share * gap


@kernel("doubles matrix vector")
def unscaled_mean(rewards: Doubles, values: Floats, weights: Floats) -> float:
    """Return the mean of the rows that have any weight, in the units of the rewards before they were scaled."""
    total = count = 0.0
    for b in range(len(values)):
        for i in range(values.shape[1] if weights[b] else 0):
            total, count = total + values[b, i], count + 1
    return float(total / count / rewards[GAIN] + rewards[BASELINE] - rewards[SURPLUS])


@kernel("matrix ints vector vector boolean vector matrix")
def td_loss(
    values: Floats, action: Ints, targets: Floats, weights: Floats, huber: bool, errors: Floats, gradient: Floats
) -> float:
    """The mean weighted loss of values[b, action[b]] against targets[b]. It fills `errors` and `gradient`.

    The loss of an error e is e², or with `huber`, e²/2 within ±1 and |e| − 1/2 beyond.
    """
    total, share = 0.0, 1 / len(values)
    for b in range(len(values)):
        for a in range(values.shape[1]):
            gradient[b, a] = 0
    for b in range(len(values)):
        error = np.float64(values[b, action[b]] - targets[b])
        # Written so that a NaN error gives a NaN slope, which the optimizer then refuses.
        clipped = 1.0 if error > 1 else -1.0 if error < -1 else error
        total += weights[b] * (clipped * (error - clipped / 2) if huber else error * error)
        errors[b], gradient[b, action[b]] = error, share * weights[b] * (clipped if huber else 2 * error)
    return total * share


@helper
def _sum_over_actions(row: Floats, column: Any, end: np.uint64, width: np.uint64) -> np.float32:
    """LLVM leaves a loop of this form as it is. Vectorized, a loop over a few actions would be mostly overhead."""
    total = np.float32(0)
    while column < end:
        total += row[column]
        column += width
    return total


@helper
def _shift_actions(row: Floats, column: Any, end: np.uint64, width: np.uint64, shift: np.float32, out: Floats) -> None:
    while column < end:
        out[column] = row[column] + shift
        column += width


@kernel("matrix matrix")
def dueling(heads: Floats, values: Floats) -> None:
    """values[b, a] = V + A[a] − mean(A), where heads[b] is A followed by V (Wang et al. 2016).

    V and each A[a] may be several quantiles, which are combined one by one.
    """
    end = np.uint64(values.shape[1])
    width = np.uint64(heads.shape[1]) - end
    for b in range(len(values)):
        for i in range(width):
            mean = _sum_over_actions(heads[b], i, end, width) * np.float32(width / end)
            _shift_actions(heads[b], i, end, width, heads[b, end + i] - mean, values[b])


@kernel("matrix matrix")
def dueling_backward(dvalues: Floats, dheads: Floats) -> None:
    """The gradient with respect to `dueling`'s heads, given the one with respect to its values."""
    end = np.uint64(dvalues.shape[1])
    width = np.uint64(dheads.shape[1]) - end
    for b in range(len(dvalues)):
        for i in range(width):
            dheads[b, end + i] = total = _sum_over_actions(dvalues[b], i, end, width)
            _shift_actions(dvalues[b], i, end, width, -total * np.float32(width / end), dheads[b])
