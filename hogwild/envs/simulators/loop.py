"""Ordinary Gymnasium environments as the rows of a vector environment."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import wrappers

from hogwild.config.settings import Settings
from hogwild.envs.making import old_interface
from hogwild.envs.making.factory import Env
from hogwild.envs.simulators.vector import VectorEnv
from hogwild.envs.spaces import actions, masks
from hogwild.envs.wrappers import step_limits

_HARMLESS = wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker


class GymnasiumLoop(VectorEnv):
    """Steps its environments one after another."""

    def __init__(self, make_env: Callable[[], Env], count: int, settings: Settings) -> None:
        with contextlib.ExitStack() as opened:
            self.envs = [opened.enter_context(contextlib.closing(make_env())) for _ in range(count)]
            first = self.envs[0]
            limited = bool(step_limits.of(first))
            super().__init__(count, first.observation_space, first.action_space, settings, limited)
            self._encode, self._ready_shape = self.layout.encode, self.layout.ready_shape
            self._decode = actions.decoder(first.action_space)
            self._masker = masks.Masker(first.action_space) if settings.action_masks else None
            self._find_mask = [masks.finder(env, settings.frame_stack) for env in self.envs] if self._masker else []
            self._expects_no_mask = masks.are_unexpected(first.action_space, settings)
            self._opened = opened.pop_all()
        self._final_infos: list[Any] = [None] * count
        out = self.transitions
        # A memoryview reads and writes one number faster than an array does.
        self._cells: Any = self.live.data, out.reward.data, out.terminated.data, out.truncated.data
        self._actions = out.action.data if out.action.ndim == 1 else list(out.action)
        self._rows = list(zip(range(count), (env.step for env in self.envs), out.next_observation, strict=True))

    def _reset(self, seeds: Sequence[int]) -> None:
        for row, seed in enumerate(seeds):
            self.envs[row].action_space.seed(seed)  # reset leaves it alone, and some wrappers sample it.
            self._begin(row, seed)

    def _restart(self, rows: list[int]) -> None:
        for row in rows:
            self._begin(row, None)

    def _begin(self, row: int, seed: int | None) -> None:
        try:
            result = self.envs[row].reset(seed=seed)
        except TypeError as error:
            if old_interface.caused(error):
                raise old_interface.refusal(self.name, "reset") from None
            raise
        if not (isinstance(result, tuple | list) and len(result) == 2 and isinstance(result[1], Mapping | None)):
            raise old_interface.refusal(self.name, "reset")
        observation = self._encode(result[0])
        if self._masker:
            observation = self._masker.append(observation, self._find_mask[row](result[0], result[1], False))
        elif self._expects_no_mask:
            masks.refuse_any(result[1], self.name)
        self.observation[row] = observation

    def _step(self) -> None:
        live, rewards, terminations, truncations = self._cells
        for row, step, next_observation in self._rows:
            if not live[row]:
                continue
            try:
                raw, reward, terminated, truncated, info = step(self._decode(self._actions[row]))
            except ValueError as error:
                if old_interface.caused(error):
                    raise old_interface.refusal(self.name, "step") from None
                raise
            observation = raw if type(raw) is np.ndarray and raw.shape == self._ready_shape else self._encode(raw)
            if self._masker:
                mask = self._find_mask[row](raw, info, terminated)
                observation = self._masker.append(observation, mask, terminated or truncated)
            elif info and self._expects_no_mask:
                masks.refuse_any(info, self.name)
            next_observation[...] = observation
            rewards[row] = float(reward.item() if type(reward) is np.ndarray else reward)
            terminations[row] = bool(terminated)
            truncations[row] = bool(truncated)
            self._final_infos[row] = info

    def final_info(self, row: int) -> Mapping[str, Any]:
        info = self._final_infos[row]
        return info if isinstance(info, Mapping) else {}

    def first(self) -> Env | None:
        env = self.envs[0]
        while isinstance(env, _HARMLESS):
            env = env.env
        return env if env is env.unwrapped else None

    def close(self) -> None:
        self._opened.close()  # It closes every environment, even if one raises.
