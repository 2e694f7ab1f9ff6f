"""A saved policy."""

from __future__ import annotations

import random
import warnings
from typing import Any

import gymnasium as gym
import numpy as np

from hogwild.envs import spaces
from hogwild.envs.making import factory
from hogwild.envs.spaces import actions, masks
from hogwild.errors import InputError
from hogwild.interfaces import Floats, Remembering
from hogwild.kernels import jit
from hogwild.runs import private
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
        self._actor = recipe.actor(checkpoint.arrays)
        self._layout, self._decode = recipe.layout, actions.decoder(self.action_space)
        self._masker = masks.Masker(self.action_space) if recipe.settings.action_masks else None
        self._rng = random.Random(recipe.settings.seed)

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
        episode begins. Any other returns `state` unchanged.

        The signature is Stable-Baselines3's. By default the policy acts as it did when it was scored. With
        `deterministic=False` it explores: an actor-critic samples, and the others use their lowest final rate.
        `action_masks` is the observation's `info["action_mask"]`, or one for each observation of a batch. It is not
        needed if the observation holds its own mask.
        """
        deterministic = self.deterministic if deterministic is None else deterministic
        rows, batched = self._layout.split(observation)
        inputs = list(rows)
        if self._masker:
            observed = observation[masks.KEY] if masks.is_observed(self.observation_space) else None
            if observed is not None and self._settings.frame_stack > 1:
                observed = np.take(observed, -1, axis=int(batched))
            if action_masks is None and observed is None:
                warnings.warn(
                    "This policy was trained with action masks, and knows nothing of the forbidden actions. Pass "
                    'the mask as action_masks: info["action_mask"], or what env.action_masks() returns.',
                    stacklevel=2,
                )
            given, own = (
                each if batched and each is not None else [each] * len(rows) for each in (action_masks, observed)
            )
            if len(given) != len(rows):
                raise InputError(f"A batch of {len(rows)} observations needs as many action masks, not {len(given)}.")
            given = [masks.combined(self.action_space, ways) for ways in zip(given, own, strict=True)]
            inputs = list(map(self._masker.append, inputs, given))
        elif action_masks is not None:
            raise InputError("This policy was trained without action masks, so it takes none.")
        actor, chosen = self._actor, []
        memory = actor.state if isinstance(actor, Remembering) else None
        if memory is not None:
            state = _carried(state, episode_start, (len(inputs), *memory.shape))
        for row, x in enumerate(inputs):
            if memory is not None:
                memory[:] = state[row]
            chosen.append(self._decode(actor.best(x) if deterministic else actor.sample(x, self._rng)))
            if memory is not None:
                state[row] = memory
        batch, space = spaces.stack(self.action_space, chosen), self.action_space
        if batched:
            return batch, state
        return spaces.assemble(space, (leaf.of(batch)[0, ...] for leaf in spaces.leaves(space))), state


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
