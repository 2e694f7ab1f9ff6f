"""The accounts of a vector environment's step: its checks, its episodes' scores, and the rewards to learn from."""

from __future__ import annotations

import numpy as np

from hogwild.kernels.jit import Bools, Doubles, Floats, Ints, helper, kernel
from hogwild.kernels.outliers import note_observation
from hogwild.kernels.scaling import note_length, note_reward

# The rows of `flags`, which has a column for each environment.
TERMINATED, TRUNCATED, VALID, LIVE, RESETTING = range(5)
LIFE_LOST = 5  # It terminates the transition for the agent, and the episode goes on.
FLAGS = 6
SCORE, LENGTH = range(2)  # The columns of `totals`.
SCALE, CLIP, PENALTY = range(3)  # The numbers in `shaping`.


@helper
def _is_finite(values: Floats) -> bool:
    finite = True
    for i in range(len(values)):
        finite &= abs(values[i]) < np.inf
    return finite


@kernel("matrix matrix matrix doubles boolean[:,::1] records doubles ints records records doubles")
def account(
    current: Floats,
    observation: Floats,
    next_observation: Floats,
    reward: Doubles,
    flags: Bools,
    totals: Doubles,
    shaping: Doubles,
    ended: Ints,
    moments: Doubles,
    history: Doubles,
    rewards: Doubles,
) -> tuple[int, int, int]:
    """Move each live row on: `observation` gets `current`, and `current` gets `next_observation`.

    A reward is added to its episode's score, and then shaped in place. Returns how many rows are transitions, how
    many it listed in `ended`, and 0. If a number is not finite, the last is instead that row's number from 1.

    Each transition also goes into the statistics that `outliers` and `scaling` describe, unless their arrays are empty.
    """
    taken = count = 0
    for row in range(len(current)):
        valid = flags[LIVE, row] and not flags[RESETTING, row]
        flags[VALID, row] = valid
        if flags[LIVE, row]:
            for i in range(current.shape[1]):
                observation[row, i], current[row, i] = current[row, i], next_observation[row, i]
            if not _is_finite(current[row]) or (valid and not np.isfinite(reward[row])):
                return 0, 0, row + 1
        if not valid:
            flags[TERMINATED, row] = flags[TRUNCATED, row] = flags[RESETTING, row] = False
            reward[row] = 0
            continue
        taken += 1
        if flags[TERMINATED, row] or flags[TRUNCATED, row]:
            ended[count] = row
            count += 1
        totals[row, SCORE] += reward[row]
        totals[row, LENGTH] += 1
        if len(rewards):
            interrupted = flags[TRUNCATED, row] or flags[LIFE_LOST, row]
            note_length(rewards, totals[row, LENGTH], flags[TERMINATED, row], interrupted)
        flags[TERMINATED, row] |= flags[LIFE_LOST, row]
        shaped = max(-shaping[CLIP], min(shaping[CLIP], shaping[SCALE] * reward[row]))
        reward[row] = shaped - shaping[PENALTY] * flags[TERMINATED, row]
        if moments.size:
            note_observation(moments, history, observation[row])
        if len(rewards):
            note_reward(rewards, reward[row], flags[TERMINATED, row])
    return taken, count, 0


@kernel("matrix bools")
def first_not_finite(observation: Floats, live: Bools) -> int:
    """The first live row that has a number that is infinite or NaN, or −1."""
    for row in range(len(observation)):
        if live[row] and not _is_finite(observation[row]):
            return row
    return -1
