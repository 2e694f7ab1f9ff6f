"""Small tasks that the first settings of a run fail on, each for a reason of its own. The best score is known."""

import gymnasium as gym
import numpy as np


class Timed(gym.Env):
    observation_space, action_space = gym.spaces.Box(0, 1000, (2,)), gym.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.time = self.place = 0
        return self.observe(), {}

    def step(self, action):
        reward, self.time = self.advance(int(action)), self.time + 1
        return self.observe(), reward, self.time == self.LENGTH, False, {}

    def observe(self):
        return np.array([self.time, self.place], np.float32)


class Chain(Timed):
    """Each move to the right costs 0.001, and 14 of them in a row earn 1. So the best score is 0.986."""

    LENGTH = 14

    def advance(self, action):
        self.place = self.place + 1 if action else 0
        return (self.place == self.LENGTH) - 0.001 * action


class Wait(Timed):
    """The first action earns 1 at once, or 1.5 at the end, which a discount of 0.99 makes 0.67."""

    LENGTH = 80

    def advance(self, action):
        self.place = self.place or 1 + action
        return 1.0 * (self.place == 1 and not self.time) + 1.5 * (self.place == 2 and self.time == self.LENGTH - 1)


class Bandit(Timed):
    LENGTH = 1

    def advance(self, action):
        return action + self.np_random.normal()


class Corridor(Timed):
    """Every episode earns 1 in the end, at the eighth place. Only the discount asks for haste."""

    def step(self, action):
        self.place = max(0, self.place + 2 * int(action) - 1)
        return self.observe(), float(self.place == 8), self.place == 8, False, {}
