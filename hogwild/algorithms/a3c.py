"""Asynchronous advantage actor-critic (Mnih et al. 2016), and the one-step actor-critic, which is a case of it."""

from __future__ import annotations

from typing import Any

from numpy.typing import NDArray

from hogwild.buffers.rollouts import Steps
from hogwild.components.actor_critic import (
    ActorCritic,
    PolicyGradientSettings,
    actor_critic_blueprint,
    rollout_buffer,
    stochastic_actor,
)
from hogwild.components.state_values import StateValues
from hogwild.config.settings import Count, Fraction
from hogwild.interfaces import Actor, Blueprint, Context, Floats, Frozen, Progress, Task, Transitions
from hogwild.kernels.returns import v_trace
from hogwild.tape import recordable, when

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


@recordable
class A3CAgent:
    """Acts for a rollout with one copy of the weights, and takes its gradient at that same copy."""

    def __init__(self, settings: A3CSettings, context: Context) -> None:
        buffer, share = rollout_buffer(settings, context.task), 1 / (settings.envs_per_worker * settings.rollout_steps)
        self.batch = Steps.of(buffer.rollouts.observations, buffer.rollouts.steps, share)
        self.model = ActorCritic(settings, context, buffer, self.batch)
        self.values = StateValues(buffer.rollouts, self.model.value_final)
        self.context, self.exclusive = context, context.exclusive(*self.model.blocks)
        self.gae_lambda = settings.gae_lambda

    def advance(self, progress: Progress) -> None:
        pass

    def act(self, observation: Floats, out: NDArray[Any]) -> None:
        self.model.act(observation, out)

    def observe(self, step: Transitions) -> None:
        when(self.model.observe(step), self.update)

    def update(self) -> None:
        model, batch, rewards = self.model, self.batch, self.context.reward_scaling
        if model.memory:
            model.memory.unroll()
        with self.exclusive:
            policy, values = model.forward(batch)
            # V-trace is GAE here, unless a lock has replaced the weights that acted.
            estimates = *self.values.read(values), model.log_probs(batch, policy)
            v_trace(rewards, batch.steps, *estimates, self.gae_lambda, 1, 1, batch.targets, batch.advantages)
            self.context.record("entropy", model.policy_gradient(batch, policy))
            self.context.record("loss", model.value_loss(batch, values))
            model.descend(batch, policy)
        model.pull()  # To act with.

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
