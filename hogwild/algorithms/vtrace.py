"""An actor-critic that also learns from a local replay of rollouts, corrected by V-trace (Espeholt et al. 2018)."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Annotated, Any

from numpy.typing import NDArray
from pydantic import Field

from hogwild.buffers import storage
from hogwild.buffers.rollouts import RolloutReplay, Rollouts, Steps
from hogwild.components.actor_critic import (
    ActorCritic,
    PolicyGradientSettings,
    actor_critic_blueprint,
    rollout_buffer,
    stochastic_actor,
)
from hogwild.components.policies import Distribution
from hogwild.components.replaying import REPLAY
from hogwild.components.state_values import StateValues
from hogwild.config.declarations import DIVIDED, when_on
from hogwild.config.settings import Count, Positive, Section, Whole
from hogwild.interfaces import Actor, Blueprint, Context, Floats, Frozen, Progress, Task, Transitions
from hogwild.kernels.returns import ACTION, v_trace
from hogwild.tape import recordable, when


class RolloutReplaySettings(Section):
    capacity: Annotated[Count, when_on("replay.rollouts"), DIVIDED] = 20_000
    """The replay holds this many steps, shared equally among the workers."""
    rollouts: Whole = 3
    """Each update draws this many old rollouts, beside the newest."""


class VTraceSettings(PolicyGradientSettings):
    takes_lstm = False

    replay: RolloutReplaySettings = Field(default_factory=RolloutReplaySettings)
    rho_limit: Positive = 1.0
    """The ratio that weights a step's own error is clipped at this ρ̄."""
    c_limit: Positive = 1.0
    """The ratio that passes later errors back is clipped at this c̄, which is at most `rho_limit`."""

    @property
    def rollouts_kept(self) -> int:
        """By each worker."""
        return self.replay.capacity // (self.workers * self.rollout_steps)

    def mistakes(self) -> Iterator[str]:
        yield from super().mistakes()
        least = self.workers * self.envs_per_worker * self.rollout_steps
        if self.replay.capacity < least:
            yield (
                "replay.capacity is divided among the workers, and each needs room for a rollout from each of its "
                f"environments. Raise it from {self.replay.capacity} to at least {least}"
            )
        if self.c_limit > self.rho_limit:
            yield f"V-trace needs c_limit, now {self.c_limit:g}, to be at most rho_limit. Lower it"


@recordable
class VTraceAgent:
    """The stored log-probabilities are only those of the policy that acted. The learner's are computed afresh."""

    def __init__(self, settings: VTraceSettings, context: Context) -> None:
        buffer, drawn, length = rollout_buffer(settings, context.task), settings.replay.rollouts, settings.rollout_steps
        kept = [storage.Storage.of(context, REPLAY, context.rank, part) for part in Rollouts._fields]
        seed = context.seed("replay")
        self.replay = RolloutReplay(settings.rollouts_kept, length, buffer.rollouts, drawn, seed, kept)
        rollouts, share = self.replay.batch, 1 / ((settings.envs_per_worker + drawn) * length)
        self.batch = Steps.of(rollouts.observations, rollouts.steps, share)
        self.model = ActorCritic(settings, context, buffer, self.batch)
        self.values = StateValues(rollouts, self.model.value_final)
        self.context, self.exclusive = context, context.exclusive(*self.model.blocks)
        self.traces = settings.gae_lambda, settings.rho_limit, settings.c_limit

    def advance(self, progress: Progress) -> None:
        pass

    def act(self, observation: Floats, out: NDArray[Any]) -> None:
        self.model.act(observation, out)

    def observe(self, step: Transitions) -> None:
        when(self.model.observe(step), self.end_rollouts)

    def end_rollouts(self) -> None:
        self.replay.add_and_sample()
        self.update()

    def update(self) -> None:
        model, batch, rewards = self.model, self.batch, self.context.reward_scaling
        model.pull()  # The correction allows for it, so the gradient may as well be fresh.
        with self.exclusive:
            policy, values = model.forward(batch)
            estimates = *self.values.read(values), model.log_probs(batch, policy)
            v_trace(rewards, batch.steps, *estimates, *self.traces, batch.targets, batch.advantages)
            self.context.record("entropy", model.policy_gradient(batch, policy))
            self.context.record("loss", model.value_loss(batch, values))
            model.descend(batch, policy)
        model.pull()  # To act with.

    def end_episode(self, number: int) -> None:
        pass


class VTrace:
    settings_class = VTraceSettings

    def blueprint(self, settings: VTraceSettings, task: Task) -> Blueprint:
        plain, length = actor_critic_blueprint(settings, task), settings.rollout_steps
        batches = (
            plain.private_bytes * (settings.envs_per_worker + settings.replay.rollouts) // settings.envs_per_worker
        )
        widths = task.observation_size, task.observation_size, ACTION + Distribution(settings, task).columns
        parts = {part: (length + 1) * width for part, width in zip(Rollouts._fields, widths, strict=True)}
        arrays = {**plain.arrays, **storage.declare(REPLAY, settings.workers, settings.rollouts_kept, parts)}
        return dataclasses.replace(plain, arrays=arrays, private_bytes=batches)

    def agent(self, settings: VTraceSettings, context: Context) -> VTraceAgent:
        return VTraceAgent(settings, context)

    def actor(self, settings: VTraceSettings, task: Task, networks: Frozen) -> Actor:
        return stochastic_actor(settings, task, networks)
