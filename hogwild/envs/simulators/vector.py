"""Several environments that step together, in preallocated arrays. Each simulator is a subclass."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import Env, Space

from hogwild.config.settings import Settings
from hogwild.envs.spaces import actions, masks
from hogwild.envs.spaces.observations import Layout
from hogwild.interfaces import Doubles, Transitions
from hogwild.kernels import episodes
from hogwild.tape import in_python, when


class VectorEnv(ABC):
    """The caller writes `transitions.action` for `observation`, calls `step`, and restarts the episodes that ended.

    A row that is not `live` makes no transition until the next `reset`. The caller may clear a row at any time.
    """

    def __init__(
        self, count: int, observation_space: Space[Any], action_space: Space[Any], settings: Settings, limited: bool
    ) -> None:
        """The spaces are one environment's. It is `limited` if it truncates its episodes after so many steps."""
        self.name, self.limited = settings.env, limited
        self.action_space, self.action_parts = action_space, actions.action_parts(action_space)
        self.layout = Layout(observation_space, settings)
        size = self.layout.size + (masks.mask_size(action_space) if settings.action_masks else 0)
        self.observation, before, after = np.zeros((3, count, size), np.float32)
        flags, reward = np.zeros((episodes.FLAGS, count), np.bool_), np.zeros(count)
        outcomes = flags[episodes.TERMINATED], flags[episodes.TRUNCATED], flags[episodes.VALID]
        self.transitions = Transitions(before, actions.empty_actions(action_space, count), reward, after, *outcomes)
        self.live = flags[episodes.LIVE]
        # A simulator sets this for a row whose next step will only begin a new episode, and so is no transition.
        self._resetting = flags[episodes.RESETTING]
        self.life_lost = flags[episodes.LIFE_LOST]  # A simulator may set it in each step.
        self._totals, self._ended = np.zeros((count, 2)), np.zeros(count, np.int64)
        shaping = np.array([settings.reward.scale, settings.reward.clip or math.inf, settings.reward.terminal_penalty])
        self._arrays = self.observation, before, after, reward, flags, self._totals, shaping, self._ended
        self.gather(np.zeros((0, 0)), np.zeros((0, 0)), np.zeros(0))

    def gather(self, moments: Doubles, history: Doubles, rewards: Doubles) -> None:
        """Add every later transition to these statistics, as `episodes.account` takes them. An empty one is skipped."""
        self._accounts = *self._arrays, moments, history, rewards

    def __len__(self) -> int:
        return len(self.live)

    @abstractmethod
    def _reset(self, seeds: Sequence[int]) -> None:
        """Begin an episode in each of the first rows, and write its `observation`."""

    @abstractmethod
    def _step(self) -> None:
        """Take `transitions.action`, and fill `reward`, `next_observation`, `terminated` and `truncated`.

        Rows that are not live may be stepped or left alone.
        """

    @in_python
    def _simulate(self) -> None:
        """Call `_step`. A simulator whose step is only kernels does so on the tape."""
        self._step()

    @abstractmethod
    def _restart(self, rows: list[int]) -> None:
        """Begin new episodes in rows that have just ended. Write their `observation`, or else mark `_resetting`."""

    @abstractmethod
    def close(self) -> None: ...

    def reset(self, seeds: Sequence[int]) -> None:
        """Begin an episode for each seed. If there are fewer seeds than rows, the last rows are not live."""
        self.live[:] = np.arange(len(self)) < len(seeds)
        self._resetting[:] = False
        self._totals[:] = 0
        self._reset(seeds)
        self._check_observations(range(len(seeds)))

    def step(self) -> tuple[int, int]:
        """Fill `transitions`. Returns how many of its rows are valid, and how many of those ended an episode."""
        self._simulate()
        taken, ended, faulty = episodes.account(*self._accounts)
        when(faulty, self._refuse, faulty)
        return taken, ended

    @in_python
    def _refuse(self, number: int) -> None:
        row = number - 1
        self._check_observations([row])
        raise FloatingPointError(f"{self.name} returned a reward of {self.transitions.reward[row]}{self._where(row)}.")

    def ended(self, count: int) -> list[int]:
        """The rows whose episodes the last step ended, given how many it said there were."""
        rows: list[int] = self._ended[:count].tolist()
        return rows

    def episode(self, row: int) -> list[float]:
        """The score and the length of a row's episode so far. The score is in the environment's own rewards."""
        totals: list[float] = self._totals[row].tolist()
        return totals

    def final_info(self, row: int) -> Mapping[str, Any]:
        """Return the info of the last step, in a row whose episode that step ended."""
        return {}

    def first(self) -> Env[Any, Any] | None:
        """Return the first row's environment as it now is, or None if there is none or a wrapper changes it."""
        return None

    def restart(self, rows: list[int]) -> None:
        """Follow each of these ended episodes with a new one."""
        for row in rows:
            self._totals[row] = 0
        self._restart(rows)
        if episodes.first_not_finite(self.observation, self.live) >= 0:
            self._check_observations(rows)

    def _check_observations(self, rows: Sequence[int]) -> None:
        for row in rows:
            if not np.isfinite(self.observation[row]).all():
                raise FloatingPointError(
                    f"{self.name} returned an observation that is not finite{self._where(row)}: {self.observation[row]}"
                )

    def _where(self, row: int) -> str:
        return f" in row {row} of {len(self)}" if len(self) > 1 else ""
