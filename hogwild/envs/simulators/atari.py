"""Atari's games as simulators: ALE's own vector environment, which preprocesses in C++, or Gymnasium's wrappers."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, VectorEnv

from hogwild.config.settings import Settings
from hogwild.envs.making import suites
from hogwild.envs.making.factory import Env
from hogwild.envs.simulators.checked_vector import CheckedVector
from hogwild.envs.simulators.gymnasium_vector import GymnasiumVector
from hogwild.envs.simulators.loop import GymnasiumLoop
from hogwild.envs.wrappers import step_limits
from hogwild.envs.wrappers.lives import FIRE, Lives

# A game's other arguments, such as its mode and difficulty, exist only for a single environment.
_HONOURED = {"game", "repeat_action_probability", "full_action_space", "max_num_frames_per_episode"}
_UNLIMITED = 2**30


def is_same_task(spec: EnvSpec, settings: Settings) -> bool:
    """Whether `Games` plays what `suites.make_atari` and a frame stack would."""
    arguments = (spec.kwargs.keys() - {"frameskip", "obs_type"}) | settings.env_kwargs.keys()
    plain = spec.entry_point == "ale_py.env:AtariEnv" and not spec.additional_wrappers and not settings.wrappers
    return plain and settings.atari.preprocess and arguments <= _HONOURED and suites.has("ale-py", (0, 12, 1))


class Games(VectorEnv[Any, Any, Any]):
    """An episode is a whole game, and its rewards are the game's own."""

    def __init__(self, spec: EnvSpec, settings: Settings, count: int) -> None:
        ale = importlib.import_module("ale_py")
        ale.ALEInterface.setLoggerMode(ale.LoggerMode.Error)  # Or each process prints a banner.
        given, atari, stack = spec.kwargs | settings.env_kwargs, settings.atari, settings.frame_stack
        self._games = importlib.import_module("ale_py.vector_env").AtariVectorEnv(
            given["game"],
            count,
            num_threads=1,
            repeat_action_probability=given.get("repeat_action_probability", 0.25),
            full_action_space=given.get("full_action_space", False),
            max_num_frames_per_episode=given.get("max_num_frames_per_episode") or _UNLIMITED,
            img_height=atari.screen_size,
            img_width=atari.screen_size,
            stack_num=stack,
            frameskip=atari.frame_skip,
            maxpool=atari.frame_skip > 1,
            noop_max=atari.noop_max + 1 if atari.noop_max else 0,  # ALE draws a number below this one.
            reward_clipping=False,
            use_fire_reset=False,
        )
        # Its rows are reset by a mask as soon as they end, so its own autoreset never happens.
        self.metadata = {"autoreset_mode": AutoresetMode.DISABLED}
        self.num_envs, self._stack = count, stack
        screen = atari.screen_size, atari.screen_size
        self.single_observation_space = Box(0, 255, (stack, *screen) if stack > 1 else screen, np.uint8)
        self.single_action_space = self._games.single_action_space
        # ALE's own options for these two would not press FIRE after a lost life, and would end the episode there.
        self.lives = Lives(count, atari.fire_reset and self._games.ale.get_action_set()[FIRE].name == "FIRE")
        self._steps = np.zeros(count, np.int64)  # Of each row's episode.
        # ALE's own limit would end the last step before it has drawn its frames.
        self._limit = step_limits.wanted(spec, settings) or _UNLIMITED

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        rows = options["reset_mask"] if options else slice(None)
        stacks, info = self._games.reset(seed=seed, options=options)
        self._steps[rows] = 0
        self.lives.begin(rows, info["lives"][rows])
        return self._padded(stacks), {}

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        stacks, rewards, terminations, truncations, info = self._games.step(self.lives.actions(actions))
        self.lives.after_step(info["lives"])
        self._steps += 1
        return self._padded(stacks), rewards, terminations, truncations | (self._steps >= self._limit), {}

    def _padded(self, stacks: Any) -> Any:
        """ALE pads a new game's stack with black, and Gymnasium with the game's first frame."""
        for row, blank in enumerate((self._stack - 1 - self._steps).tolist()):
            if blank > 0:
                stacks[row, :blank] = stacks[row, blank]
        return stacks if self._stack > 1 else stacks[:, 0]

    def close_extras(self, **kwargs: Any) -> None:
        self._games = None  # That ends its thread.


class GamesVector(GymnasiumVector):
    def __init__(self, spec: EnvSpec, settings: Settings, count: int) -> None:
        games = Games(spec, settings, count)
        super().__init__(CheckedVector(games, settings.env), settings)
        self._lives = games.lives if settings.atari.episodic_life else None

    def _step(self) -> None:
        super()._step()
        if self._lives:
            self.life_lost[:] = self._lives.lost


class LoopWithLives(GymnasiumLoop):
    """Steps Gymnasium's games one after another, and tells the agent of each lost life."""

    def __init__(self, make_env: Callable[[], Env], count: int, settings: Settings) -> None:
        super().__init__(make_env, count, settings)
        self._lives: list[Lives] = [env.get_wrapper_attr("tracked_lives") for env in self.envs]

    def _step(self) -> None:
        super()._step()
        self.life_lost[:] = [lives.lost[0] for lives in self._lives]
