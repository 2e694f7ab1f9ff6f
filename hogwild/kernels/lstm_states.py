"""The memories of a recurrent policy along its rollouts. Each is flat, and `states` has one for each environment."""

from __future__ import annotations

from hogwild.kernels.jit import Bools, Floats, kernel
from hogwild.kernels.returns import ENDED


@kernel("matrix int bools bools bools matrix")
def note(states: Floats, time: int, terminated: Bools, truncated: Bools, valid: Bools, after: Floats) -> None:
    """Keep each memory in its rollout's row of `after`, and then clear it if an episode begins."""
    stride = len(after) // len(states)
    for env in range(len(states)):
        ended = terminated[env] or truncated[env] or not valid[env]
        for i in range(states.shape[1]):
            after[env * stride + time, i] = states[env, i]
            states[env, i] = 0 if ended else states[env, i]


@kernel("matrix matrix matrix matrix matrix")
def end_rollouts(steps: Floats, states: Floats, next_first: Floats, first: Floats, kept: Floats) -> None:
    """Set the `first` memories of the rollouts that have ended, and where they are `kept` from one step to the next."""
    for env in range(len(states)):
        for time in range(1, kept.shape[1]):
            kept[env, time] = 1 - steps[env * kept.shape[1] + time - 1, ENDED]
        for i in range(states.shape[1]):
            first[env, i], next_first[env, i] = next_first[env, i], states[env, i]
