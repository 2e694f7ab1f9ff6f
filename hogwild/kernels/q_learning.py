"""Exploration, targets, losses and the dueling head of Q-learning."""

from __future__ import annotations

import numpy as np

from hogwild.kernels.jit import Bools, Doubles, Floats, Ints, helper, kernel
from hogwild.kernels.randomness import State, below, uniform
from hogwild.kernels.scaling import scaled_reward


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


@kernel("matrix real float64 doubles random ints")
def epsilon_greedy(
    values: Floats, forbidden: float, epsilon: float, draws: Doubles, random_state: State, action: Ints
) -> float:
    """Take each row's best action, or if its draw is below `epsilon`, any whose value is not `forbidden`.

    It then draws for the next call, and returns the highest draw. If that is below ε, the call needs no values.
    """
    highest = 0.0
    for b in range(len(action)):
        row, chosen = values[b], 0
        if draws[b] < epsilon:
            chosen = any_allowed(row, forbidden, random_state)
        else:
            for a in range(1, len(row)):
                chosen = a if row[a] > row[chosen] else chosen
        action[b] = chosen
        draws[b] = uniform(random_state)
        highest = max(highest, draws[b])
    return highest


@kernel("ints bools bools bools matrix int")
def note_next_actions(
    action: Ints, terminated: Bools, truncated: Bools, valid: Bools, chooser: Floats, first: int
) -> bool:
    """Write each valid row's next action, one-hot, into `chooser` from `first` on.

    An action that will not be taken, because an episode begins there, becomes −1. Returns whether any did.
    """
    beginning = False
    for b in range(len(action)):
        if valid[b]:
            for a in range(chooser.shape[1]):
                chooser[first, a] = a == action[b]
            first += 1
        if terminated[b] or truncated[b] or not valid[b]:
            action[b] = -1
            beginning = True
    return beginning


@kernel("doubles vector vector matrix matrix vector")
def q_targets(rewards: Doubles, reward: Floats, discount: Floats, chooser: Floats, values: Floats, out: Floats) -> None:
    """out[b] = reward[b] + discount[b] * values[b, argmax chooser[b]], with the reward scaled as `rewards` says.

    With the target network as both this is DQN (Mnih et al. 2015), and with the online network as `chooser`,
    double DQN (van Hasselt, Guez and Silver 2016).
    """
    for b in range(len(reward)):
        best, highest = 0, chooser[b, 0]
        for a in range(1, chooser.shape[1]):
            best = a if chooser[b, a] > highest else best
            highest = max(highest, chooser[b, a])
        out[b] = scaled_reward(rewards, reward[b], discount[b]) + discount[b] * values[b, best]


@kernel("matrix ints real vector")
def widen_gaps(values: Floats, action: Ints, share: float, targets: Floats) -> None:
    """Lower each target by a `share` of how far its action's value is below the best (Bellemare et al. 2016)."""
    for b in range(len(values)):
        highest = values[b, 0]
        for a in range(1, values.shape[1]):
            highest = max(highest, values[b, a])
        targets[b] -= share * (highest - values[b, action[b]])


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


@kernel("matrix matrix")
def dueling(heads: Floats, values: Floats) -> None:
    """values[b, a] = V + A[a] − mean(A), where heads[b] is A followed by V (Wang et al. 2016).

    V and each A[a] may be several quantiles, which are combined one by one.
    """
    end = values.shape[1]
    width = heads.shape[1] - end
    actions = end // width
    for b in range(len(values)):
        for i in range(width):
            total = np.float32(0)
            for a in range(actions):
                total += heads[b, a * width + i]
            for a in range(actions):
                values[b, a * width + i] = heads[b, end + i] + heads[b, a * width + i] - total / np.float32(actions)


@kernel("matrix matrix")
def dueling_backward(dvalues: Floats, dheads: Floats) -> None:
    """The gradient with respect to `dueling`'s heads, given the one with respect to its values."""
    end = dvalues.shape[1]
    width = dheads.shape[1] - end
    actions = end // width
    for b in range(len(dvalues)):
        for i in range(width):
            total = np.float32(0)
            for a in range(actions):
                total += dvalues[b, a * width + i]
            for a in range(actions):
                dheads[b, a * width + i] = dvalues[b, a * width + i] - total / np.float32(actions)
            dheads[b, end + i] = total
