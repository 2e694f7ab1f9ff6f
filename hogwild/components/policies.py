"""What every frozen policy has, and the stochastic ones, which have a distribution for each part of an action."""

from __future__ import annotations

import itertools
import math
import random
from abc import ABC, abstractmethod
from typing import Any, Literal

import numpy as np
from gymnasium.spaces import Box, Discrete
from numpy.typing import NDArray

from hogwild.config.settings import Settings
from hogwild.envs.spaces import middle_and_half_width
from hogwild.envs.spaces.actions import continuous_part, empty_actions
from hogwild.interfaces import Doubles, Floats, Network, Recurrent, Task
from hogwild.kernels import distributions, randomness
from hogwild.kernels.bounds import to_bounds
from hogwild.kernels.returns import ACTION
from hogwild.tape import in_python


class BatchPolicy(ABC):
    """A `BatchActor` that is written once, for batches. A single observation is a batch of one row."""

    learns_its_randomness = False  # If it does, the best way to play it may be to draw its actions.

    def __init__(self, task: Task) -> None:
        self._one = empty_actions(task.action_space, 1)

    @abstractmethod
    def best_actions(self, observation: Floats, out: NDArray[Any]) -> None: ...

    @abstractmethod
    def sample_actions(self, observation: Floats, random_state: randomness.State, out: NDArray[Any]) -> None:
        """Explore, as the agent does when its schedules have ended."""

    def begin(self, rows: int) -> None:  # noqa: B027
        """Only a policy that has a memory needs to prepare for new episodes."""

    def best(self, observation: Floats) -> Any:
        self.best_actions(observation[None], self._one)
        return self._only_action()

    def sample(self, observation: Floats, rng: random.Random) -> Any:
        self.sample_actions(observation[None], randomness.seeded(rng.getrandbits(63)), self._one)
        return self._only_action()

    def _only_action(self) -> Any:
        return self._one.item() if self._one.ndim == 1 else self._one[0].copy()


class Bounds:
    """Maps [−1, 1] onto the range of each dimension of an action, and clips."""

    def __init__(self, space: Box) -> None:
        self.size = space.low.size
        self._table = np.array([*middle_and_half_width(space), space.low.ravel(), space.high.ravel()], np.float64)

    def scale(self, action: Floats, out: Doubles) -> None:
        to_bounds(action, self._table, out)


class Distribution:
    """Each discrete part is categorical, and the continuous dimensions are Gaussian, in units where the bounds are ±1.

    The environment gets a clipped action, and the rollout the one drawn.
    """

    def __init__(self, settings: Settings, task: Task) -> None:
        box, parts = continuous_part(task.action_space), task.action_parts
        self._listed = isinstance(task.action_space, Discrete)
        self.joint = self._listed and settings.joint_actions  # One categorical, over all the combinations.
        sizes = (math.prod(parts),) if self.joint else parts
        self.sizes, self._logits = np.array(sizes, np.int64), sum(sizes)
        self._places = [slice(*ends) for ends in itertools.pairwise(itertools.accumulate(sizes, initial=0))]
        self._bounds = None if box is None else Bounds(box)
        self._dimensions = dimensions = self._bounds.size if self._bounds else 0
        self.outputs = self._logits + 2 * dimensions
        self.columns = len(sizes) + dimensions  # That an action takes in a rollout.
        self._allocate(0)

    @property
    def rule(self) -> Literal["clipped", "highest", "parts"]:
        """The rule of the `Readout` that does what `best` does."""
        return "clipped" if not self._logits else "highest" if self.columns == 1 else "parts"

    def _allocate(self, rows: int) -> None:
        self._combinations, self._drawn = np.zeros(rows, np.int64), np.zeros((rows, self._dimensions), np.float32)
        self._work = self.work(rows)

    def work(self, rows: int) -> Floats:
        """Make the array that `kernels.distributions` needs for so many rows."""
        return np.zeros((3, self._logits + self._dimensions, rows), np.float32)

    def best(self, outputs: Floats, out: NDArray[Any]) -> None:
        if self._bounds and not self._logits:
            self._bounds.scale(outputs, out)
        elif self.columns == 1:
            outputs[:, : self._logits].argmax(1, out=out)
        else:
            values = np.stack([outputs[:, place].argmax(1) for place in self._places], axis=1)
            self._write(values, outputs[:, self._logits :], out)

    def sample(self, outputs: Floats, random_state: randomness.State, steps: Floats, time: int, out: Any) -> None:
        """Draw an action for each row, and note it at step `time` of that row's rollout."""
        if len(self._drawn) != len(out):
            self._allocate(len(out))
        combinations = out if self._listed else self._combinations
        distributions.sample(outputs, self.sizes, self._work, random_state, steps, time, combinations, self._drawn)
        if self._bounds and not self._logits:
            self._bounds.scale(self._drawn, out)
        elif not self._listed:
            self._write_parts(steps, time, out)

    @in_python
    def _write_parts(self, steps: Floats, time: int, out: NDArray[Any]) -> None:
        self._write(steps[int(time) :: len(steps) // len(out), ACTION : ACTION + len(self.sizes)], self._drawn, out)

    def _write(self, values: NDArray[Any], continuous: Floats, out: NDArray[Any]) -> None:
        if self._listed:
            out[:] = np.ravel_multi_index(tuple(values.T), self.sizes.tolist())
            return
        out[:, : len(self.sizes)] = values
        if self._bounds:
            scaled = np.zeros((len(out), self._dimensions))
            self._bounds.scale(np.ascontiguousarray(continuous), scaled)
            out[:, len(self.sizes) :] = scaled


class StochasticActor(BatchPolicy):
    learns_its_randomness = True

    def __init__(self, task: Task, network: Network, actions: Distribution) -> None:
        super().__init__(task)
        self._network, self._actions = network, actions

    def best_actions(self, observation: Floats, out: NDArray[Any]) -> None:
        self._actions.best(self._network.infer(observation), out)

    def sample_actions(self, observation: Floats, random_state: randomness.State, out: NDArray[Any]) -> None:
        steps = np.zeros((len(out), ACTION + self._actions.columns), np.float32)
        self._actions.sample(self._network.infer(observation), random_state, steps, 0, out)


class RecurrentActor(StochasticActor):
    """`best` and `sample` carry `state` on, and `best_actions` the states of the episodes that last began."""

    def __init__(self, task: Task, network: Network, actions: Distribution, lstm: Recurrent) -> None:
        super().__init__(task, network, actions)
        self._lstm, self.state = lstm, lstm.state

    def begin(self, rows: int) -> None:
        self._lstm.states = np.zeros((rows, *self.state.shape), np.float32)

    best_actions = StochasticActor.best_actions  # Beside `best`, or evaluation would take that for another policy.

    def best(self, observation: Floats) -> Any:
        self._lstm.states = self.state[None]
        return super().best(observation)

    def sample(self, observation: Floats, rng: random.Random) -> Any:
        self._lstm.states = self.state[None]
        return super().sample(observation, rng)
