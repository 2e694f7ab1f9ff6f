"""Wolpertinger (Dulac-Arnold et al. 2015): DDPG's actor proposes a point, and its critic picks a nearby action.

The update is in `ddpg.py`. The critic learns from the action that was taken.
The actor climbs the critic at its own point.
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

from hogwild.algorithms.ddpg import DeterministicAgent
from hogwild.components import embeddings
from hogwild.components.advice import refusal
from hogwild.components.deterministic import (
    DeterministicSettings,
    NoiseSettings,
    deterministic_blueprint,
    propose,
)
from hogwild.components.embeddings import Neighbourhood, as_setting
from hogwild.components.exploration import Rates
from hogwild.components.policies import BatchPolicy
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
    Readout,
    Task,
)
from hogwild.kernels.jit import Ints
from hogwild.kernels.neighbours import best_of_each, highest_of_each, scatter_some, take_best
from hogwild.kernels.randomness import State
from hogwild.nets import activations
from hogwild.nets.masked import masked
from hogwild.tape import recordable, unless, when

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
        self._critic, self._sizes = critic, np.array(sizes, np.int64)

    def choose(self, observation: Floats, points: Floats, only_nearest: Bools, out: Ints) -> None:
        """Take the best action near each point, or in some rows just the nearest. The points move onto them."""
        inputs, best = self.near.search(observation, points), np.zeros(len(out), np.int64)
        best_of_each(self._critic.infer(inputs), only_nearest, best)
        take_best(best, self.near.chosen, inputs, self._sizes, points, out.reshape(len(out), -1))


def _built_in(settings: WolpertingerSettings, task: Task) -> list[Floats]:
    return [embeddings.built_in(settings.embeddings, size) for size in task.action_parts]


def _k(settings: WolpertingerSettings, task: Task) -> int:
    return min(settings.neighbours, math.prod(task.action_parts))


@recordable
class WolpertingerAgent(DeterministicAgent):
    """Its `action` is the embedding of the action that it took."""

    def __init__(self, settings: WolpertingerSettings, context: Context) -> None:
        self.chooser = Chooser(settings, context.task, context.array, context.parameters("critic").network)
        super().__init__(settings, context, self.chooser.size)
        self.epsilon = settings.exploration.epsilon
        self.scattered, self.every = np.zeros(len(self.action), np.bool_), np.ones(len(self.action), np.bool_)
        self.best_values = np.zeros((settings.batch_size, 1), np.float32)

    def act(self, observation: Floats, out: Ints) -> None:
        warming_up = self.warm_up.draw(self.action)
        when(warming_up, self.chooser.choose, observation, self.action, self.every, out)
        unless(warming_up, self.explore_and_choose, observation, out)

    def explore_and_choose(self, observation: Floats, out: Ints) -> None:
        self.explore(observation)
        # Noise alone would never try an action that the critic always finds a better neighbour for.
        scatter_some(self.random_state, self.epsilon, self.action, self.scattered)
        self.chooser.choose(observation, self.action, self.scattered, out)

    def next_values(self, observation: Floats) -> Floats:
        """The target critic's value of the best action near the target actor's point."""
        inputs = self.chooser.near.search(observation, self.target_actions(observation))
        best = self.best_values[: len(observation)]
        highest_of_each(self.critics.target_values(inputs), best)
        return best


class WolpertingerActor(BatchPolicy):
    def __init__(self, settings: WolpertingerSettings, task: Task, networks: Frozen) -> None:
        super().__init__(task)
        self._settings, self._network = settings, masked(networks["actor"], task, per_action=False)
        self._chooser = Chooser(settings, task, networks.arrays.__getitem__, networks["critic"])

    def best_actions(self, observation: Floats, out: Ints) -> None:
        self.sample_actions(observation, None, out)

    def sample_actions(self, observation: Floats, random_state: State | None, out: Ints) -> None:
        points = propose(self._settings, self._network, observation, random_state)
        self._chooser.choose(observation, points, np.zeros(len(out), np.bool_), out)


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
