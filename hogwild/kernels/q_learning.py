"""Targets, losses and the dueling head of Q-learning."""

from __future__ import annotations

import numpy as np

from hogwild.kernels.jit import Floats, Ints, kernel


@kernel("vector vector matrix matrix vector")
def q_targets(reward: Floats, discount: Floats, chooser: Floats, values: Floats, out: Floats) -> None:
    """out[b] = reward[b] + discount[b] * values[b, argmax chooser[b]].

    With the target network as both this is DQN (Mnih et al. 2015), and with the online network as `chooser`,
    double DQN (van Hasselt, Guez and Silver 2016).
    """
    for b in range(len(reward)):
        best, highest = 0, chooser[b, 0]
        for a in range(1, chooser.shape[1]):
            best = a if chooser[b, a] > highest else best
            highest = max(highest, chooser[b, a])
        out[b] = reward[b] + discount[b] * values[b, best]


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
    """values[b, a] = V + A[a] − mean(A), where heads[b] is A followed by V (Wang et al. 2016)."""
    actions = values.shape[1]
    for b in range(len(values)):
        total = np.float32(0)
        for a in range(actions):
            total += heads[b, a]
        for a in range(actions):
            values[b, a] = heads[b, actions] + heads[b, a] - total / np.float32(actions)


@kernel("matrix matrix")
def dueling_backward(dvalues: Floats, dheads: Floats) -> None:
    """The gradient with respect to `dueling`'s heads, given the one with respect to its values."""
    actions = dvalues.shape[1]
    for b in range(len(dvalues)):
        total = np.float32(0)
        for a in range(actions):
            total += dvalues[b, a]
        for a in range(actions):
            dheads[b, a] = dvalues[b, a] - total / np.float32(actions)
        dheads[b, actions] = total
