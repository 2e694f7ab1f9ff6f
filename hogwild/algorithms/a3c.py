"""Asynchronous advantage actor-critic (Mnih et al. 2016), and the one-step actor-critic, which is a case of it."""

from __future__ import annotations

from typing import Any, cast

from numpy.typing import NDArray

from hogwild.components.actor_critic import (
    ActorCritic,
    PolicyGradientSettings,
    actor_critic_blueprint,
    stochastic_actor,
)
from hogwild.components.lstm_states import LSTMStates
from hogwild.config.settings import Count, Fraction
from hogwild.interfaces import Actor, Blueprint, Context, Floats, Frozen, Progress, Recurrent, Task, Transitions

_SHORTEST_CUT = 16  # Steps. A rollout is cut no shorter for many workers.


class A3CSettings(PolicyGradientSettings):
    def for_many_workers(self, fixed: frozenset[str]) -> dict[str, Any]:
        """Fewer environments take longer rollouts. Beyond 16 workers, updates are smaller and the rate falls later."""
        envs = self.envs_shared_out(fixed)
        length = self.rollout_steps * self.envs_per_worker // envs
        length = max(round(length * min(1, 4 / self.workers**0.5)), min(length, _SHORTEST_CUT))
        end = self.optimizer.schedule_steps
        end = end and max(end, min(end * self.workers // 16, self.steps or end * self.workers))
        own = {"envs_per_worker": envs, "rollout_steps": length, "optimizer.schedule_steps": end}
        return super().for_many_workers(fixed) | own


class ActorCriticSettings(A3CSettings):
    rollout_steps: Count = 1
    gae_lambda: Fraction = 0.0


class A3CAgent:
    """Acts for a rollout with one copy of the weights, and takes its gradient at that same copy."""

    def __init__(self, settings: A3CSettings, context: Context) -> None:
        envs, length = settings.envs_per_worker, settings.rollout_steps
        self.context, self.model = context, ActorCritic(settings, context, envs)
        self.exclusive = context.exclusive(*self.model.blocks)
        self.share = 1 / (envs * length)
        lstm = cast(Recurrent, self.model.blocks[0].network)
        self.memory = LSTMStates(lstm, envs, length, self.model.anchor) if settings.network.lstm else None

    def advance(self, progress: Progress) -> None:
        pass

    def act(self, observation: Floats, out: NDArray[Any]) -> None:
        self.model.act(observation, out)

    def observe(self, step: Transitions) -> None:
        buffer = self.model.buffer
        if self.memory:
            self.memory.observe(step, buffer.time)
        if buffer.extend(step):
            self.update()
            self.model.pull()  # To act with.

    def update(self) -> None:
        model, rollouts = self.model, self.model.buffer.rollouts
        if self.memory:
            self.memory.end_rollouts(rollouts.steps)
            self.memory.unroll()
        with self.exclusive:
            policy, values = model.evaluate(rollouts.observations)
            # The correction changes nothing, unless a lock has replaced the weights that acted.
            model.estimate(rollouts, values, policy, before_final=self.memory.recall if self.memory else None)
            model.descend(policy, values, rollouts.steps, model.advantages, model.targets, self.share)

    def end_episode(self, number: int) -> None:
        pass


class A3C:
    def __init__(self, settings_class: type[A3CSettings] = A3CSettings) -> None:
        self.settings_class = settings_class

    def blueprint(self, settings: A3CSettings, task: Task) -> Blueprint:
        return actor_critic_blueprint(settings, task)

    def agent(self, settings: A3CSettings, context: Context) -> A3CAgent:
        return A3CAgent(settings, context)

    def actor(self, settings: A3CSettings, task: Task, networks: Frozen) -> Actor:
        return stochastic_actor(settings, task, networks)
