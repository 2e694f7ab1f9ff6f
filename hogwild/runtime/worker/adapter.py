"""Running an agent that cannot be recorded, or that takes one transition at a time."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, TypeGuard, cast

from numpy.typing import NDArray

from hogwild.envs.spaces.actions import write_action
from hogwild.errors import InputError
from hogwild.interfaces import Agent, BatchAgent, Floats, Task, Transitions, Updating
from hogwild.tape import in_python


def _accepts(method: Callable[..., Any], arguments: int) -> bool:
    try:
        inspect.signature(method).bind(*range(arguments))
    except TypeError:
        return False
    return True


def takes_single_transitions(agent: Agent | BatchAgent, algo: str) -> TypeGuard[Agent]:
    """Return whether its `act` and `observe` are those of an `Agent`, and not of a `BatchAgent`."""
    if _accepts(agent.act, 1) and _accepts(agent.observe, 6):
        return True
    if _accepts(agent.act, 2) and _accepts(agent.observe, 1):
        return False
    raise InputError(
        f"The agent of {algo} needs either act(observation) and an observe that takes a transition's six parts, or "
        "act(observation, out) and observe(step). The built-in agents are of the second kind, so a subclass of one "
        "has to be too. See Agent and BatchAgent in hogwild.interfaces."
    )


class SingleTransitions:
    """An `Agent` as a `BatchAgent` for batches of one row. The agent gets new arrays, which it may keep."""

    def __init__(self, agent: Agent, task: Task) -> None:
        self.advance, self.end_episode = agent.advance, agent.end_episode
        self._agent, self._parts = agent, task.action_parts

    def act(self, observation: Floats, out: NDArray[Any]) -> None:
        self._observation = observation[0].copy()
        self._action = self._agent.act(self._observation)
        write_action(self._action, self._parts, out)

    def observe(self, step: Transitions) -> None:
        outcome = step.reward.item(), step.next_observation[0].copy(), step.terminated.item(), step.truncated.item()
        self._agent.observe(self._observation, self._action, *outcome)


class InPython:
    """An agent as one that a tape can hold: it returns to Python for each call."""

    def __init__(self, agent: Updating) -> None:
        self.advance, self.end_episode, self._agent = agent.advance, agent.end_episode, agent

    @in_python
    def act(self, observation: Floats, out: NDArray[Any]) -> None:
        returned = cast(Callable[..., object], self._agent.act)(observation, out)
        if returned is not None and returned is not out:
            raise InputError("A BatchAgent's act must write its actions into `out`, and not return them.")

    @in_python
    def observe(self, step: Transitions) -> None:
        self._agent.observe(step)

    @in_python
    def updates_due(self) -> int:
        return self._agent.updates_due() or 0

    @in_python
    def learn(self) -> None:
        self._agent.learn()
