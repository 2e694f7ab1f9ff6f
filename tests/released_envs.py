"""The environments of the stored runs in `fixtures/`. Those runs name this module, so nothing in it may ever change.

Each class is registered as Released<Name>-v0. A new fixture that needs another environment gets a new class.
"""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

RAW_PENALTY = 100


class Choice(gym.Env):
    """Shows three random numbers for ten steps, and pays 1 for naming the largest."""

    observation_space = spaces.Box(-1, 1, (3,))
    action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.draw()

    def step(self, action):
        reward = float(self.pay(action))
        self.steps += 1
        observation, info = self.draw()
        return observation, reward, False, self.steps == 10, info

    def draw(self):
        self.numbers = self.np_random.uniform(-1, 1, 3).astype(np.float32)
        return self.show(), self.info()

    def show(self):
        return self.numbers

    def info(self):
        return {}

    def pay(self, action):
        return action == self.numbers.argmax()


class Parts(Choice):
    """Its action has six combinations, from two parts that have five values between them."""

    action_space = spaces.MultiDiscrete([2, 3])

    def pay(self, action):
        return int(action[0] == (self.numbers[0] > 0)) + int(action[1] == self.numbers.argmax())


class Masked(Parts):
    """It forbids one value of the action's second part at each step."""

    def info(self):
        self.forbidden = self.np_random.integers(3)
        return {"action_mask": (np.arange(5) != 2 + self.forbidden).astype(np.int8)}

    def pay(self, action):
        assert action[1] != self.forbidden
        return super().pay(action)


class Dial(Choice):
    """Its continuous action has bounds that are not ±1."""

    action_space = spaces.Box(-2, 4, (2,))

    def pay(self, action):
        return -np.abs(action - 2 * self.numbers[:2]).mean()


class Mixed(Dial):
    """Its observation has one-hot parts, and a column that stays at `level`."""

    observation_space = spaces.Dict(
        largest=spaces.Discrete(3),
        level=spaces.Box(-1, 1, (1,)),
        numbers=Choice.observation_space,
        signs=spaces.MultiDiscrete([2, 2]),
    )

    def __init__(self, level=0.0):
        self.level = np.full(1, level, np.float32)

    def show(self):
        signs = (self.numbers[:2] > 0.5).astype(np.int64)
        return {"largest": self.numbers.argmax(), "level": self.level, "numbers": self.numbers, "signs": signs}


class MixedParts(Mixed):
    action_space = Parts.action_space
    pay = Parts.pay


class Dated(Mixed):
    """Its observation also has a timestamp, whose changes float32 would round away."""

    observation_space = spaces.Dict(**Mixed.observation_space, time=spaces.Box(0, 2e9, (1,), np.float64))

    def show(self):
        return super().show() | {"time": np.array([1.7e9 + self.steps + self.np_random.random()])}


class Picture(Choice):
    """Shows each number as the height of a bar."""

    observation_space = spaces.Box(0, 255, (6, 6, 1), np.uint8)

    def show(self):
        bars = np.linspace(-1, 1, 6)[:, None] < self.numbers.repeat(2)
        return (255 * bars[..., None]).astype(np.uint8)


class Goal(Dial):
    """The action moves a point, and each step that ends away from the goal costs 1."""

    observation_space = spaces.Dict(
        {key: spaces.Box(-9, 9, (2,)) for key in ("achieved_goal", "desired_goal", "observation")}
    )

    def show(self):
        if not self.steps:
            self.place, self.goal = np.zeros(2, np.float32), self.numbers[:2]
        return {"achieved_goal": self.place, "desired_goal": self.goal, "observation": self.place}

    def pay(self, action):
        self.place = (self.place + 0.2 * (action - 1)).astype(np.float32)
        return self.compute_reward(self.place, self.goal, {})

    def compute_reward(self, achieved_goal, desired_goal, info):
        return -1.0 * (np.linalg.norm(achieved_goal - desired_goal, axis=-1) > 0.3)


class Far(Dial):
    """Its numbers are near 1,000."""

    observation_space = spaces.Box(999, 1001, (3,))

    def show(self):
        return self.numbers + 1000


class _PenalizeRaw(gym.Wrapper):
    """Makes the scores show whether the agent was given `Far`'s numbers as they are."""

    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return observation, reward - RAW_PENALTY * float(observation.min() > 900), *rest


def normalized():
    return _PenalizeRaw(gym.wrappers.NormalizeObservation(Far()))


def normalized_and_clipped():
    return gym.wrappers.ClipAction(normalized())


for _kind in (Choice, Parts, Masked, Dial, Mixed, MixedParts, Dated, Picture, Goal):
    gym.register(f"Released{_kind.__name__}-v0", _kind)
