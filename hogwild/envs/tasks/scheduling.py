"""A multicast scheduling task, whose actions have several parts and a mask."""

from __future__ import annotations

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from hogwild.interfaces import Floats

_LONGEST_QUEUE = 50


class ChannelScheduling(gym.Env[Floats, NDArray[np.int64]]):
    """Requests for `messages` arrive at random and queue up. Each of `channels` can send one message at a time.

    An action has a part for each channel: 0 for nothing, or m to send message m, which answers all of its waiting
    requests at once. The channel is then busy for 1 to `longest` steps, depending on both. In a mean step `load`
    requests arrive for each channel, and message m's share of them goes as 1 / m. A step costs 1 for each request that
    still waits and `send_cost` for each transmission begun, divided by that mean number of arrivals.

    The observation is each queue's length over 10, and then each channel's busy steps left over `longest`.
    The mask forbids sending on a busy channel, and sending what nobody waits for. Such a part does nothing.
    """

    def __init__(
        self, messages: int = 9, channels: int = 2, longest: int = 3, load: float = 2.0, send_cost: float = 1.0
    ) -> None:
        if not all(isinstance(count, int) and count >= 1 for count in (messages, channels, longest)):
            raise ValueError("messages, channels and longest must be whole numbers from 1")
        if load <= 0 or send_cost < 0:
            raise ValueError("load must be above 0, and send_cost at least 0")
        popularity = 1 / np.arange(1, messages + 1)
        self.rates = load * channels * popularity / popularity.sum()
        self.durations = 1 + np.add.outer(np.arange(channels), np.arange(messages)) % longest
        self.queues, self.busy = np.zeros(messages, np.int64), np.zeros(channels, np.int64)
        self._send_cost, self._arrivals, self._longest = send_cost, load * channels, longest
        highest = np.array([_LONGEST_QUEUE / 10] * messages + [1] * channels, np.float32)
        self.observation_space = spaces.Box(np.zeros_like(highest), highest)
        self.action_space = spaces.MultiDiscrete([messages + 1] * channels)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=seed)
        self.queues[:], self.busy[:] = 0, 0
        return self._arrive()

    def step(self, action: NDArray[np.int64]) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        # Two channels may send one message, and then the second has been spent for nothing.
        sent = [(c, m - 1) for c, m in enumerate(action) if m and not self.busy[c] and self.queues[m - 1]]
        for channel, message in sent:
            self.queues[message], self.busy[channel] = 0, self.durations[channel, message]
        cost = (self.queues.sum() + self._send_cost * len(sent)) / self._arrivals
        self.busy -= self.busy > 0
        observation, info = self._arrive()
        return observation, -float(cost), False, False, info

    def _arrive(self) -> tuple[Floats, dict[str, Any]]:
        np.minimum(self.queues + self.np_random.poisson(self.rates), _LONGEST_QUEUE, out=self.queues)
        mask = np.ones((len(self.busy), len(self.queues) + 1), np.int8)
        mask[:, 1:] = (self.busy == 0)[:, None] & (self.queues > 0)
        observation = np.concatenate((self.queues / 10, self.busy / self._longest), dtype=np.float32)
        return observation, {"action_mask": tuple(mask)}
