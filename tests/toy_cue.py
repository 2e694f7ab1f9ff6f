"""A task that needs memory: the first observation shows which action is paid for at the last step."""

import gymnasium as gym
import numpy as np

LENGTH = 3


class Cue(gym.Env):
    """A policy without memory scores 0.5 times the prize on average, and one with memory can score all of it."""

    observation_space = gym.spaces.Box(-1, 1, (2,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self, prizes=(1.0,)):
        self.prize = float(prizes[0])

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.time = int(self.np_random.integers(2)), 0
        return np.array([2 * self.cue - 1, 0], np.float32), {}

    def step(self, action):
        self.time += 1
        last = self.time == LENGTH
        reward = self.prize * (last and action == self.cue)
        return np.array([0, self.time / LENGTH], np.float32), reward, last, False, {}


class Copy(Cue):
    """The cue stays in sight, so any policy that has trained a little scores the prize."""

    def step(self, action):
        observation, *rest = super().step(action)
        observation[0] = 2 * self.cue - 1
        return observation, *rest


gym.register("Cue-v0", Cue)
gym.register("Copy-v0", Copy)
