"""Wolpertinger (Dulac-Arnold et al. 2015): DDPG's actor proposes a point, and its critic picks a nearby action.

The critic learns from the action that was taken. The actor climbs the critic at its own point.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, Field

from hogwild.components import embeddings
from hogwild.components.advice import refusal
from hogwild.components.deterministic import (
    ActionNoise,
    DeterministicLearner,
    DeterministicSettings,
    NoiseSettings,
    deterministic_blueprint,
    propose,
)
from hogwild.components.embeddings import Neighbourhood, as_setting
from hogwild.components.exploration import Rates
from hogwild.components.off_policy import WarmUp
from hogwild.components.policies import BatchPolicy
from hogwild.components.replaying import UpdateSchedule
from hogwild.config.declarations import INHERITED, POLICY_MEANING, POLICY_SHAPE, PRIVATE
from hogwild.config.settings import Count, Fraction
from hogwild.envs.spaces.actions import continuous_part
from hogwild.interfaces import (
    Array,
    Blueprint,
    Bools,
    Context,
    Floats,
    Frozen,
    Network,
    Progress,
    Readout,
    Task,
    Transitions,
)
from hogwild.kernels.jit import Ints
from hogwild.kernels.randomness import State
from hogwild.nets import activations
from hogwild.nets.masked import masked

_TABLE = "embeddings"


class WideNoiseSettings(NoiseSettings):
    start: Fraction = 1.0
    end: Rates = (0.3,)
    epsilon: Fraction = 0.05
    """With this chance, the agent takes the allowed action nearest to a random point."""


class WolpertingerSettings(DeterministicSettings):
    batch_size: Count = 64
    neighbours: Annotated[Count, INHERITED] = 10
    """The critic picks among this many nearest actions."""
    embeddings: Annotated[Any, AfterValidator(as_setting), POLICY_MEANING, PRIVATE] = "auto"
    """The actions' [points](algorithms.md#wolpertinger) are `auto`, `one-hot`, `line`, or your own table."""
    embedding_width: Annotated[Count | None, POLICY_SHAPE] = None
    """The run records here the width of your table of embeddings."""
    exploration: WideNoiseSettings = Field(default_factory=WideNoiseSettings)

    @property
    def own_table(self) -> bool:
        return self.embeddings not in embeddings.BUILT_IN


class Chooser:
    """The whole policy, from the actor's point on."""

    def __init__(
        self, settings: WolpertingerSettings, task: Task, array: Callable[[str], NDArray[Any]], critic: Network
    ) -> None:
        sizes = task.action_parts
        tables = np.split(array(_TABLE), np.cumsum(sizes)[:-1]) if settings.own_table else _built_in(settings, task)
        self.size = sum(table.shape[1] for table in tables)
        self.near = Neighbourhood(tables, task.features, _k(settings, task))
        self._critic, self._sizes = critic, sizes

    def choose(self, observation: Floats, points: Floats, out: Ints, nearest: Bools | None = None) -> None:
        """Take the best action near each point, or in some rows just the `nearest`. The points move onto them."""
        inputs, k = self.near.search(observation, points), self.near.k
        best = self._critic.infer(inputs).reshape(-1, k).argmax(1)
        if nearest is not None:
            best[nearest] = 0
        best += np.arange(0, len(inputs), k)
        points[:] = inputs[best, -self.size :]
        parts = self.near.chosen[best]
        out[:] = parts if out.ndim > 1 else np.ravel_multi_index(parts.T, self._sizes)


def _built_in(settings: WolpertingerSettings, task: Task) -> list[Floats]:
    return [embeddings.built_in(settings.embeddings, size) for size in task.action_parts]


def _k(settings: WolpertingerSettings, task: Task) -> int:
    return min(settings.neighbours, math.prod(task.action_parts))


class WolpertingerAgent:
    def __init__(self, settings: WolpertingerSettings, context: Context) -> None:
        self.settings, self.context = settings, context
        self.chooser = Chooser(settings, context.task, context.array, context.parameters("critic").network)
        size = self.chooser.size
        self.learner = DeterministicLearner(settings, context, size, self.bootstrap)
        self.critics, self.replay = self.learner.critics, self.learner.replay
        self.warm_up, self.noise = WarmUp(settings, context), ActionNoise(settings, context, size)
        self.schedule = UpdateSchedule(settings, context, self.replay, settings.gradient_steps)
        self.points = np.zeros((settings.envs_per_worker, size), np.float32)  # The latest actions' embeddings.

    def advance(self, progress: Progress) -> None:
        self.noise.advance(progress)
        self.replay.advance(progress.steps, self.context.budget_used())
        self.replay.commit()

    def act(self, observation: Floats, out: Ints) -> None:
        rng, points = self.warm_up.rng, self.points
        if self.warm_up.draw(points):
            at_random = np.ones(len(out), np.bool_)
        else:
            self.noise.explore(self.learner.actor.infer(observation), self.learner.random_state, points)
            # Noise alone would never try an action that the critic always finds a better neighbour for.
            at_random = rng.random(len(out)) < self.settings.exploration.epsilon
            for row in at_random.nonzero()[0].tolist():
                points[row] = rng.uniform(-1, 1, self.chooser.size)
        self.chooser.choose(observation, points, out, nearest=at_random)

    def observe(self, step: Transitions) -> None:
        self.noise.observe(step)
        self.schedule.count(self.replay.extend(step, self.points))

    def updates_due(self) -> int:
        return self.schedule.updates_due()

    def bootstrap(self, observation: Floats) -> Floats:
        """[rows, 1]: the target critic's value of the best action near the target actor's point."""
        inputs = self.chooser.near.search(observation, self.learner.target_actions(observation))
        best: Floats = self.critics.target_values(inputs).reshape(len(observation), -1).max(axis=1, keepdims=True)
        return best

    def learn(self) -> None:
        self.learner.learn()

    def end_episode(self, number: int) -> None:
        self.learner.target_updater.move("episodes", number)


class WolpertingerActor(BatchPolicy):
    def __init__(self, settings: WolpertingerSettings, task: Task, networks: Frozen) -> None:
        super().__init__(task)
        self._settings, self._network = settings, masked(networks["actor"], task, per_action=False)
        self._chooser = Chooser(settings, task, networks.arrays.__getitem__, networks["critic"])

    def best_actions(self, observation: Floats, out: Ints) -> None:
        self._chooser.choose(observation, propose(self._settings, self._network, observation), out)

    def sample_actions(self, observation: Floats, random_state: State, out: Ints) -> None:
        self._chooser.choose(observation, propose(self._settings, self._network, observation, random_state), out)


class Wolpertinger:
    settings_class = WolpertingerSettings

    def blueprint(self, settings: WolpertingerSettings, task: Task) -> Blueprint:
        sizes, arrays, defaults = task.action_parts, {}, {}
        if continuous_part(task.action_space) is not None:
            raise refusal(settings, task, "needs discrete actions")
        if settings.own_table:
            # Checkpoints hold the table and its width, so that loading and resuming need no file.
            width = defaults["embedding_width"] = (
                settings.embedding_width or embeddings.read(settings.embeddings, task).shape[1]
            )
            initial = functools.partial(embeddings.read, settings.embeddings, task, width)
            arrays[_TABLE], widths = Array((sum(sizes), width), "float32", initial=initial), [width] * len(sizes)
        else:
            widths = [embeddings.built_in_width(settings.embeddings, size) for size in sizes]
        plain = deterministic_blueprint(settings, task, sum(widths))
        row = task.features + sum(widths) + activations.forward(plain.blocks["critic"].shape, settings.backend)
        searching = sum(sizes) * (2 * max(widths) + 4) + settings.batch_size * _k(settings, task) * row
        tables = _TABLE if settings.own_table else functools.partial(_built_in, settings, task)
        return dataclasses.replace(
            plain,
            policy=("actor", "critic", *arrays),
            arrays={**plain.arrays, **arrays},
            defaults=defaults,
            private_bytes=plain.private_bytes + 4 * settings.workers * searching,
            kernels=(*(plain.kernels or ()), "neighbours"),
            readout=Readout("nearest", neighbours=_k(settings, task), embeddings=tables),
        )

    def agent(self, settings: WolpertingerSettings, context: Context) -> WolpertingerAgent:
        return WolpertingerAgent(settings, context)

    def actor(self, settings: WolpertingerSettings, task: Task, networks: Frozen) -> WolpertingerActor:
        return WolpertingerActor(settings, task, networks)
