"""The learned model: one network, or an ensemble, that all planners fit together with no lock."""

from __future__ import annotations

import functools

import numpy as np

from hogwild.components.q_network import action_count
from hogwild.config.settings import OptimizerSettings
from hogwild.interfaces import Array, Block, Floats, NetworkSpec, PlanningContext, Task, Transitions
from hogwild.kernels import dynamics, masks, moments
from hogwild.kernels.jit import Ints
from hogwild.planning.settings import DynaSettings
from hogwild.roles import RoleContext

_MOST_ROOMS = 64
_MOST_AT_ONCE = 256  # Updates, whose batches are drawn together.


def _members(settings: DynaSettings) -> list[str]:
    planning = settings.planning
    return [f"model{member}" for member in range(planning.ensemble.size if planning.model == "ensemble" else 1)]


def _state_size(task: Task) -> int:
    """The model predicts a mask with the rest of an observation, so it has a column for each of the mask's bits."""
    return task.features + (sum(task.action_parts) if task.mask_size else 0)


def blocks(settings: DynaSettings, task: Task) -> dict[str, Block]:
    size, network = _state_size(task), settings.planning.network
    shape = NetworkSpec(size + action_count(settings, task), network.hidden, size + 3, network.activation)
    return dict.fromkeys(_members(settings), Block(shape, OptimizerSettings(lr=network.lr), counted=False))


def arrays(settings: DynaSettings, task: Task) -> dict[str, Array]:
    size = _state_size(task)
    return {
        "model_inputs": Array((3, size)),
        "model_outputs": Array((3, size + 2)),
        "model_extent": Array((3, size), "float32"),
    }


class _Room:
    """Working arrays for so many rows."""

    def __init__(self, rows: int, size: int, actions: int, members: int) -> None:
        self.inputs = np.zeros((rows, size + actions), np.float32)
        self.outputs = np.zeros((members, rows, size + 3), np.float32)
        self.predicted, self.gradient = np.zeros((2, rows, size + 3), np.float32)
        self.actual = np.zeros((rows, size + 2), np.float32)
        self.following = np.zeros((rows, size), np.float32)


class LearnedModel:
    """Predicts the mean of the next observation and of the reward, and the probability of termination.

    Its uncertainty is its members' disagreement.
    """

    def __init__(self, settings: DynaSettings, context: RoleContext, view: PlanningContext) -> None:
        self._task, self._size, self._view = context.task, _state_size(context.task), view
        self.members = [context.parameters(name) for name in _members(settings)]
        self._rows, self._updates = settings.batch_size, settings.planning.network.updates
        self._should_stop = context.should_stop
        self._exclusive = context.exclusive()
        self._input_moments, self._output_moments = context.array("model_inputs"), context.array("model_outputs")
        self._extent = context.array("model_extent")
        room = functools.partial(_Room, size=self._size, actions=view.actions, members=len(self.members))
        self._room = functools.lru_cache(_MOST_ROOMS)(room)
        self._unfitted = 0  # Items since the last update.

    def fit(self, real: Transitions) -> None:
        """Note the transitions' range. For each batch of them, step the members on batches from the memory."""
        observation, following, actual = self._outcomes(real)
        moments.observe(self._input_moments, observation)
        moments.observe(self._output_moments, actual)
        dynamics.widen(self._extent, observation)
        dynamics.widen(self._extent, following)
        batches, self._unfitted = divmod(self._unfitted + len(actual), self._rows)
        for done in range(0, batches * self._updates, _MOST_AT_ONCE):
            if done and self._should_stop():
                break
            self._update(min(_MOST_AT_ONCE, batches * self._updates - done))
        for member in self.members:
            member.pull()

    def predict(self, out: Transitions, uncertainty: Floats) -> None:
        task, state, room = self._task, self._states(out.observation), self._room(len(uncertainty))
        self._encode(state, out.action, room.inputs)
        for outputs, member in zip(room.outputs, self.members, strict=True):
            outputs[:] = member.network.infer(room.inputs)
        dynamics.combine(self._output_moments, room.outputs, room.predicted, uncertainty)
        following = room.following if task.mask_size else out.next_observation
        dynamics.advance(self._extent, room.predicted, state, following, out.reward, out.terminated)
        if task.mask_size:
            sizes = np.array(task.action_parts, np.int64)
            masks.pack_rows(following, task.features, sizes, np.zeros(sizes.sum(), np.bool_), out.next_observation)

    def _update(self, times: int) -> None:
        """All the batches are drawn at once, which costs little more than one."""
        rows, members = self._rows, self.members * times
        real = self._view.sample(rows * len(members))
        (observation, _, actual), room = self._outcomes(real), self._room(len(real.action))
        self._encode(observation, real.action, room.inputs)
        gradient = room.gradient[:rows]
        for first, member in zip(range(0, len(actual), rows), members, strict=True):
            batch = slice(first, first + rows)
            with self._exclusive:
                member.pull()
                outputs = member.network.forward(room.inputs[batch])
                dynamics.model_gradient(self._output_moments, outputs, actual[batch], real.terminated[batch], gradient)
                member.network.backward(gradient)
                member.apply(member.network.gradient)

    def _states(self, observation: Floats) -> Floats:
        if not self._task.mask_size:
            return observation
        states = np.empty((len(observation), self._size), np.float32)
        masks.unpack_rows(observation, self._task.features, states)
        return states

    def _outcomes(self, real: Transitions) -> tuple[Floats, Floats, Floats]:
        """Return the states, the next ones, and what the model should predict."""
        observation, following = self._states(real.observation), self._states(real.next_observation)
        actual = self._room(len(observation)).actual
        dynamics.outcomes(observation, real.reward, following, real.terminated, actual)
        return observation, following, actual

    def _encode(self, states: Floats, action: Ints, inputs: Floats) -> None:
        moments.standardize(self._input_moments, states, inputs)
        dynamics.one_hot(action, self._size, inputs)
