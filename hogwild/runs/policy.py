"""A saved policy."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from hogwild.envs import spaces
from hogwild.envs.making import factory
from hogwild.envs.spaces import actions, masks
from hogwild.errors import InputError
from hogwild.interfaces import Floats
from hogwild.kernels import jit
from hogwild.runs import private
from hogwild.runs.acting import Acting, block_rows
from hogwild.runs.checkpoints import Checkpoint
from hogwild.runs.recipe import Recipe


def require_arguments(maker: factory.EnvFactory, way_out: str) -> None:
    private.require({"env_kwargs": maker.settings.env_kwargs, "wrappers": maker.settings.wrappers}, way_out)


class Policy:
    """A trained policy, from `hogwild.load`. It takes and gives what its environment does."""

    def __init__(self, checkpoint: Checkpoint, module: Any = None) -> None:
        self.made_from = checkpoint, module
        self.deterministic: bool = checkpoint.about["deterministic"]
        """Whether its run scored it on its best actions. If not, it did better by drawing them at random."""
        recipe = Recipe.from_plain(checkpoint.about, module)
        self._settings = recipe.settings
        jit.load(recipe.blueprint.kernels)
        self.observation_space = recipe.observation_space
        self.action_space = recipe.action_space
        networks = recipe.frozen(checkpoint.arrays)
        actor = recipe.algorithm.actor(recipe.settings, recipe.task, networks)
        self._acting, self._block_rows = Acting(actor, networks, recipe.settings.seed), block_rows(recipe)
        self.recurrent: bool = self._acting.memory is not None
        """Whether it has memory, which `predict` returns as the state, and needs back at the next step."""
        # Whoever did not ask for memory may not know of it, and without it the policy would only play badly.
        self._insists_on_state = self.recurrent and "network.lstm" in checkpoint.about.get("remedy", ())
        self._had_no_state = False
        self._layout, self._width = recipe.layout, recipe.task.observation_size
        self._decode, self._decode_batch = actions.decoder(self.action_space), actions.batch_decoder(self.action_space)
        self._some_action = actions.empty_actions(self.action_space, 1)
        self._masker = masks.Masker(self.action_space) if recipe.settings.action_masks else None

    def __reduce__(self) -> tuple[Any, ...]:
        return Policy, self.made_from

    def make_env(self, **env_kwargs: Any) -> gym.Env[Any, Any]:
        """The environment as the policy was evaluated in it, with any preprocessing, and these further arguments."""
        if self._settings.env.startswith("<function "):
            raise InputError(f"The environment came from Python, as {self._settings.env}. Make it there again.")
        maker = factory.EnvFactory(factory.find(self._settings.env, self._settings.simulator), self._settings)
        maker = maker.for_evaluation(**env_kwargs)
        require_arguments(maker, "Load the run's folder, or pass the env_kwargs to make_env as keywords.")
        return maker.checked()

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool | None = None,
        action_masks: Any = None,
    ) -> tuple[Any, Any]:
        """The action for one observation, or the actions for a batch, and the state.

        A recurrent policy returns its memory as the state. Pass that back, with `episode_start` true wherever an
        episode begins. Any other returns `state` unchanged. If it was [the run that added the
        memory](runs.md#when-a-run-stalls), two calls in a row with neither argument raise InputError.

        The signature is Stable-Baselines3's. By default the policy acts as it did when it was scored. With
        `deterministic=False` it explores: an actor-critic samples, and the others use their lowest final rate.
        `action_masks` is the observation's `info["action_mask"]`, or one for each observation of a batch. It is not
        needed if the observation holds its own mask.
        """
        deterministic = self.deterministic if deterministic is None else bool(deterministic)
        acting, space = self._acting, self.action_space
        parts, count = self._layout.split(observation)
        ways = self._masks(observation, action_masks, count)
        if self._insists_on_state:
            self._check_state_is_passed(state is None and episode_start is None)
        if acting.memory is not None:
            state = _carried(state, episode_start, (1 if count is None else count, *acting.memory.shape))
        if count is None:
            row = self._layout.encode(observation)
            row = self._masker.append(row, masks.combined(space, ways)) if self._masker else row
            batch = spaces.stack(space, [self._decode(*acting.one_by_one(row[None], state, deterministic))])
            return spaces.assemble(space, (leaf.of(batch)[0, ...] for leaf in spaces.leaves(space))), state
        at_once, out, chosen = acting.in_batches[deterministic], self._some_action.repeat(count, 0), list[Any]()
        for block, rows in self._blocks(parts, ways, count):
            states = None if acting.memory is None else state[block]
            if at_once:
                acting.all_at_once(rows, states, deterministic, out[block])
            else:
                chosen += map(self._decode, acting.one_by_one(rows, states, deterministic))
        return self._decode_batch(out) if at_once else spaces.stack(space, chosen), state

    def _check_state_is_passed(self, has_no_state: bool) -> None:
        """One call without it may be an episode's first."""
        if has_no_state and self._had_no_state:
            raise InputError(
                "This policy has memory, which its run added when it stalled, so it needs its state back at each step: "
                "action, state = policy.predict(observation, state), with state = None when an episode begins. To act "
                "with an empty memory on purpose, pass episode_start=True."
            )
        self._had_no_state = has_no_state

    def _masks(self, observation: Any, given: Any, count: int | None) -> list[Any]:
        """Return the caller's mask and the observation's own, each if there is one. For a batch each is a sequence."""
        if not self._masker:
            if given is not None:
                raise InputError("This policy was trained without action masks, so it takes none.")
            return []
        observed = observation[masks.KEY] if masks.is_observed(self.observation_space) else None
        if observed is not None and self._settings.frame_stack > 1:
            observed = np.take(observed, -1, axis=int(count is not None))
        ways = [way for way in (given, observed) if way is not None]
        if not ways:
            warnings.warn(
                "This policy was trained with action masks, and knows nothing of the forbidden actions. Pass "
                'the mask as action_masks: info["action_mask"], or what env.action_masks() returns.',
                stacklevel=3,
            )
        if count is None:
            return ways
        for way in ways:
            if len(way) != count:
                raise InputError(f"A batch of {count} observations needs as many action masks, not {len(way)}.")
        return [way if isinstance(way, np.ndarray) else list(way) for way in ways]

    def _blocks(self, parts: Sequence[NDArray[Any]], ways: Sequence[Any], count: int) -> Iterator[tuple[slice, Floats]]:
        """Encode a batch a block at a time, so that a huge one takes little memory. Each overwrites the last."""
        room = np.empty((min(count, self._block_rows), self._width), np.float32)
        for start in range(0, count, self._block_rows):
            block, rows = slice(start, start + self._block_rows), room[: count - start]
            self._layout.encode_parts([part[block] for part in parts], rows[:, : self._layout.size])
            if self._masker:
                self._masker.write_batch([way[block] for way in ways], rows)
            yield block, rows


def _carried(state: Any, episode_start: Any, shape: tuple[int, ...]) -> Floats:
    """A copy of the caller's state, cleared where an episode begins."""
    carried = np.zeros(shape, np.float32) if state is None else np.array(state, np.float32)
    starts = np.ravel(False if episode_start is None else episode_start).astype(bool)
    if carried.shape != shape or len(starts) not in (1, shape[0]):
        raise InputError(
            f"For {shape[0]} observations, state is None or what predict last returned for as many, and "
            "episode_start has a value for each."
        )
    carried[np.broadcast_to(starts, shape[:1])] = 0
    return carried
