"""Which algorithms take which actions. Every refusal gets its advice here, so that none leads to another refusal."""

from __future__ import annotations

from typing import Any

from gymnasium import Space
from gymnasium.spaces import Box, Discrete, Tuple

from hogwild.config.settings import Settings
from hogwild.envs.spaces import is_bounded
from hogwild.envs.spaces.actions import for_agents
from hogwild.errors import InputError
from hogwild.interfaces import Task


def suitable(space: Space[Any]) -> tuple[str, ...]:
    """Return some algorithms that take these actions, the likeliest to do well first."""
    seen = for_agents(space)
    if isinstance(seen, Discrete):
        return "dqn", "ppo"
    if isinstance(seen, Box):
        return ("sac", "ppo") if is_bounded(seen) else ("ppo",)
    return ("ppo",) if isinstance(seen, Tuple) else ("ppo", "wolpertinger")


def refusal(settings: Settings, task: Task, needs: str) -> InputError:
    others = " or ".join(suitable(task.action_space))
    return InputError(f"{settings.algo} {needs}, but {task.name} has {task.action_space}. Use {others}.")
