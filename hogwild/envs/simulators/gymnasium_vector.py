"""A Gymnasium vector environment, in any of its three autoreset modes, as a simulator."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from hogwild.config.settings import Settings
from hogwild.envs.simulators.checked_vector import CheckedVector, Info, entry_of, info_of, observation_of
from hogwild.envs.simulators.pool import Pool
from hogwild.envs.simulators.vector import VectorEnv
from hogwild.envs.spaces import actions, masks
from hogwild.envs.wrappers import step_limits
from hogwild.interfaces import Floats

_MASK_CHECKS = 5  # Of an environment's first partial resets.


class GymnasiumVector(VectorEnv):
    """Steps all its rows with one call. With NEXT_STEP, the step that begins a row's next episode is no transition."""

    def __init__(self, vector: CheckedVector, settings: Settings) -> None:
        self._vector, self._mode = vector, vector.mode
        seen, taken = vector.observation_space, vector.action_space
        with contextlib.ExitStack() as opened:
            opened.callback(vector.env.close)
            limited = bool(step_limits.of(vector.env))
            super().__init__(vector.count, seen, taken, settings, limited)
            self._encode_one, self._encode = self.layout.encode, self.layout.encode_batch
            self._decode = actions.batch_decoder(taken)
            self._masker = masks.Masker(taken) if settings.action_masks else None
            opened.pop_all()
        self._size, self._expects_no_mask = self.layout.size, masks.are_unexpected(taken, settings)
        # A pool shows only the rows that it has reset.
        self._mask_checks = 0 if isinstance(vector.env.unwrapped, Pool) else _MASK_CHECKS
        self._info: Info = {}  # Of the last step.
        self._masks: list[Any] = [None] * len(self)  # Those that the rows' next actions have to obey.
        self._over = np.zeros(len(self), np.bool_)  # Rows that have ended, and that DISABLED leaves to be reset.
        self._first = np.zeros_like(self.observation) if self._mode is AutoresetMode.SAME_STEP else self.observation

    def _reset(self, seeds: Sequence[int]) -> None:
        # Many vector environments take a single seed, and derive their rows' from it.
        observations, info = self._vector.reset(seeds[0])
        self._over[:] = False
        self._encode(observations, self.observation[:, : self._size])
        self._write_masks(info, range(len(self)), self.observation)

    def _step(self) -> None:
        out = self.transitions
        if self._mode is AutoresetMode.DISABLED and np.count_nonzero(self._over):
            self._reset_over()
        if self._masker:
            self._allow_idle_actions(self._masker)
        observations, rewards, terminations, truncations, info = self._vector.step(self._decode(out.action))
        self._info = info
        out.reward[:] = rewards
        out.terminated[:] = terminations
        out.truncated[:] = truncations
        np.logical_or(out.terminated, out.truncated, out=self._over)
        self._encode(observations, out.next_observation[:, : self._size])
        if self._masker:
            self._write_masks(info, range(len(self)), out.next_observation)
        elif self._expects_no_mask:
            masks.refuse_any(info, self.name)
        if self._mode is AutoresetMode.SAME_STEP:
            for row in self._over.nonzero()[0].tolist():
                self._first[row] = out.next_observation[row]
                final, final_info = self._vector.final(info, row)
                encoded = self._encode_one(final)
                if self._masker:
                    encoded = self._masker.append(encoded, final_info.get(masks.KEY), ended=True)
                out.next_observation[row] = encoded

    def _restart(self, rows: list[int]) -> None:
        if self._mode is AutoresetMode.DISABLED:
            self._reset_over()
        elif self._mode is AutoresetMode.SAME_STEP:
            self.observation[rows] = self._first[rows]
        else:
            self._resetting[rows] = True
            # The agent still picks an action for these rows, and an episode's final mask may allow none.
            self._write_masks({}, rows, self.observation)

    def _reset_over(self) -> None:
        rows = self._over.nonzero()[0].tolist()
        observations, info = self._vector.reset_rows(self._over)
        if self._mask_checks and (going_on := np.flatnonzero(self.transitions.valid & ~self._over).tolist()):
            self._check_left_alone(observations, going_on[0])
        self._over[:] = False
        for row in rows:
            first = observation_of(self._vector.observation_space, observations, row)
            self.observation[row, : self._size] = self._encode_one(first)
        self._write_masks(info, rows, self.observation)

    def _check_left_alone(self, observations: Any, row: int) -> None:
        """Warn if a partial reset shows another observation for a row that it was not asked to reset."""
        self._mask_checks -= 1
        shown = self._encode_one(observation_of(self._vector.observation_space, observations, row))
        if not np.allclose(shown, self.observation[row, : self._size], atol=1e-6):
            self._mask_checks = 0
            warnings.warn(
                f'{self.name} gave a new observation for a row that options["reset_mask"] left out. If it reset that '
                "row too, episodes run into each other and their scores are wrong. Reset only the rows of the mask.",
                stacklevel=1,
            )

    def _write_masks(self, info: Info, rows: Iterable[int], out: Floats) -> None:
        if not self._masker:
            return
        for row in rows:
            self._masks[row] = entry_of(info, masks.KEY, row)
            ended = bool(self._over[row]) and self._mode is not AutoresetMode.SAME_STEP
            out[row] = self._masker.append(out[row, : self._size], self._masks[row], ended)

    def _allow_idle_actions(self, masker: masks.Masker) -> None:
        """A row that is not live is stepped too, and its environment may refuse a forbidden action."""
        for row in np.flatnonzero(~self.live).tolist():
            if self._masks[row] is not None:
                masker.allow(self._masks[row], self.transitions.action[row:])

    def final_info(self, row: int) -> Info:
        if self._mode is AutoresetMode.SAME_STEP:
            return self._vector.final(self._info, row)[1]
        return info_of(self._info, row)

    def close(self) -> None:
        self._vector.env.close()
