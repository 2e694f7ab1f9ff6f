"""Small environments whose right answers can be worked out by hand. Each is registered as <Name>-v0."""

import ctypes
import os
import pathlib
import random
import signal
import time

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Identity(gym.Env):
    """Shows one of four states, and pays 1 for naming it. Ten steps make an episode, so 10 is perfect."""

    observation_space = spaces.Discrete(4, start=2)
    action_space = spaces.Discrete(4, start=-1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.draw(), {}

    def draw(self):
        self.state = int(self.np_random.integers(4))
        return self.state + 2

    def step(self, action):
        assert self.action_space.contains(action) and action.dtype == self.action_space.dtype
        reward = float(action + 1 == self.state)
        self.steps += 1
        return self.draw(), reward, False, self.steps == 10, {}


class Constant(gym.Env):
    """One state that pays `reward` at every step, and ends after `length` steps in the way that `ending` says."""

    observation_space = spaces.Box(-1, 1, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, ending="terminated", length=1, reward=1.0):
        self.ending, self.length, self.reward = ending, length, reward

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return np.ones(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        over = self.steps == self.length
        terminated, truncated = (over and self.ending in (kind, "both") for kind in ("terminated", "truncated"))
        return np.ones(1, np.float32), self.reward, terminated, truncated, {}


class Corridor(gym.Env):
    """Five cells. Action 1 moves on and the last cell pays 1; action 0 quits for 0.1. It reuses one buffer."""

    observation_space = spaces.Box(0, 1, (5,))
    action_space = spaces.Discrete(2)

    def __init__(self):
        self.buffer = np.zeros(5, np.float32)

    def show(self):
        self.buffer[:] = np.arange(5) == self.cell
        return self.buffer

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = 0
        return self.show(), {}

    def step(self, action):
        self.cell += int(action)
        reward = 0.1 if action == 0 else float(self.cell == 5)
        return self.show(), reward, reward > 0, False, {}


class Signature(Constant):
    """The score spells out the episode's 40 actions in binary."""

    def __init__(self):
        super().__init__(length=40)

    def step(self, action):
        self.reward = float(action) * 2.0**self.steps
        return super().step(action)


class Lottery(Constant):
    """Whatever the policy, a one-step episode pays `mean` plus or minus `spread`, in turn."""

    def __init__(self, mean=0.0, spread=1.0):
        super().__init__()
        self.mean, self.spread = mean, spread

    def step(self, action):
        self.spread = -self.spread
        self.reward = self.mean + self.spread
        return super().step(action)


class Careless(Constant):
    """Draws its reward from a generator that `reset` does not seed."""

    def __init__(self, source):
        super().__init__()
        self.action_space, self.source = spaces.Discrete(1000), source

    def step(self, action):
        sources = {"python": random.random, "numpy": np.random.rand, "actions": self.action_space.sample}
        self.reward = sum(sources[self.source]() / 1000**power for power in range(4))
        return super().step(action)


class Wide(Constant):
    """Only its size matters."""

    observation_space = spaces.Box(-1, 1, (1000,))


class Glide(gym.Env):
    """Action a moves the point by (a − 1) / 10 and pays twice its old place. It ends beyond 0.8."""

    observation_space = spaces.Box(-2, 2, (1,))
    action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.uniform(-1, 0.8)
        return np.array([self.place], np.float32), {}

    def step(self, action):
        reward, self.place = 2 * self.place, self.place + (action - 1) / 10
        return np.array([self.place], np.float32), reward, self.place > 0.8, self.place < -1, {}


class Aim(gym.Env):
    """Shows 1000 + x. The best action is (10 + 10x, x), and a miss costs its size, in half-widths of the bounds."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,))
    action_space = spaces.Box(np.float32([[0], [-1]]), np.float32([[20], [1]]))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-0.8, 0.8)
        return np.float32([1000 + self.x]), {}

    def step(self, action):
        assert self.action_space.contains(action)
        miss = abs(action[0, 0] / 10 - 1 - self.x) + abs(action[1, 0] - self.x)
        return np.float32([1000]), -miss, True, False, {}


class Faulty(Constant):
    """Goes wrong at its step number `at`, in the way that `fault` says."""

    def __init__(self, fault="raise", at=50):
        super().__init__(length=7)
        self.fault, self.countdown = fault, at

    def step(self, action):
        observation, reward, *rest = super().step(action)
        self.countdown -= 1
        if self.countdown == 0:
            if self.fault == "raise":
                raise RuntimeError("the simulator broke" + "!" * 100_000)
            if self.fault == "exit":
                os._exit(0)
            if self.fault == "hang":
                pathlib.Path("stuck").touch()
                time.sleep(600)
            observation = observation * np.nan if self.fault == "observation" else observation
            observation = np.ones(9000) if self.fault == "size" else observation
            reward = np.inf if self.fault == "reward" else reward
        return observation, reward, *rest


class Guarded(gym.Env):
    """Forbids most values of each part at random, and would pay most for those. Of the rest, the higher pay more."""

    observation_space = spaces.Box(-1, 1, (1,))

    def __init__(self, sizes=20, form="tuple"):
        self.sizes, self.form = np.ravel(sizes), form
        single = np.ndim(sizes) == 0
        self.action_space = (
            spaces.Discrete(sizes, start=3) if single else spaces.MultiDiscrete(sizes, start=[3] * len(sizes))
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return np.ones(1, np.float32), self.draw()

    def draw(self):
        self.mask = [np.int8(self.np_random.permutation(size) < 2) for size in self.sizes]
        return {"action_mask": tuple(self.mask) if self.form == "tuple" else np.concatenate(self.mask) > 0}

    def step(self, action):
        values = np.ravel(action) - 3
        assert self.action_space.contains(action) and all(m[v] for m, v in zip(self.mask, values, strict=True))
        reward = np.mean([value == np.flatnonzero(mask)[-1] for mask, value in zip(self.mask, values, strict=True)])
        self.steps += 1
        over = self.steps == 10
        return (
            np.ones(1, np.float32),
            reward,
            over,
            False,
            {"action_mask": [0] * self.sizes.sum()} if over else self.draw(),
        )


class Dial(gym.ActionWrapper):
    """Cuts [−1, 1] into a stretch for each of a discrete environment's actions."""

    def __init__(self, env):
        super().__init__(env)
        self.action_space = spaces.Box(-1, 1, (1,))

    def action(self, action):
        space = self.env.action_space
        return space.start + min(int((action[0] + 1) / 2 * space.n), space.n - 1)


for env in (Identity, Constant, Corridor, Signature, Lottery, Careless, Wide, Glide, Aim, Faulty, Guarded):
    threshold = 10.0 if env is Identity else None
    gym.register(f"{env.__name__}-v0", env, reward_threshold=threshold)
    if env in (Identity, Corridor, Glide, Faulty):
        gym.register(f"Dial{env.__name__}-v0", lambda env=env, **given: Dial(env(**given)), reward_threshold=threshold)


class Unreliable(Constant):
    """The first copy to take `at` steps goes wrong, once. Every copy leaves a file in `folder` until it is closed."""

    def __init__(self, folder, fault=None, at=50):
        super().__init__(length=7)
        self.folder, self.fault, self.countdown = pathlib.Path(folder), fault, at
        self.marker = self.folder / f"open-{os.getpid()}-{id(self)}"
        self.marker.touch()

    def step(self, action):
        observation, *rest = super().step(action)
        self.countdown -= 1
        if self.countdown == 0 and self.fault:
            try:
                (self.folder / "happened").mkdir()
            except FileExistsError:
                return observation, *rest
            if self.fault == "raise":
                raise RuntimeError("a passing glitch")
            if self.fault == "segfault":
                os.kill(os.getpid(), signal.SIGSEGV)
            if self.fault == "hang":
                time.sleep(600)
            if self.fault == "hold":
                ctypes.PyDLL(None).sleep(600)  # With the interpreter's lock.
            observation = observation * np.nan
        return observation, *rest

    def close(self):
        self.marker.unlink(missing_ok=True)


gym.register("Unreliable-v0", Unreliable)


class Catch(gym.Env):
    """A ball falls down a screen of 6 by 5 pixels. Moving the paddle under it pays 1, and a miss −1."""

    observation_space = spaces.Box(0, 255, (6, 5, 1), np.uint8)
    action_space = spaces.Discrete(3)

    def show(self):
        screen = np.zeros((6, 5, 1), np.uint8)
        screen[self.height, self.ball] = screen[5, self.paddle] = 255
        return screen

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.height, self.ball, self.paddle = 0, self.np_random.integers(5), 2
        return self.show(), {}

    def step(self, action):
        self.height, self.paddle = self.height + 1, min(max(self.paddle + action - 1, 0), 4)
        landed = self.height == 5
        return self.show(), landed * (1.0 if self.ball == self.paddle else -1.0), landed, False, {}


class Recall(gym.Env):
    """Shows ±1, then nothing twice, and then asks which it was. With no memory the mean score is 0, and with it 1."""

    observation_space = spaces.Box(-1, 1, (2,))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.steps = self.np_random.integers(2), 0
        return np.float32([2 * self.cue - 1, 0]), {}

    def step(self, action):
        self.steps += 1
        over = self.steps == 4
        return np.float32([0, self.steps == 3]), over * (1.0 if action == self.cue else -1.0), over, False, {}


gym.register("Catch-v0", Catch)
gym.register("Recall-v0", Recall)


class Spaces(gym.Env):
    """Has the spaces that it is given, shows random observations, and pays at random."""

    def __init__(self, seen, taken):
        self.observation_space, self.action_space = seen, taken

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), self.np_random.normal(), False, self.np_random.random() < 0.1, {}


class Lamp(Constant):
    """Its picture has odd sides, is red, and grows greener at each step. With `log`, it notes who draws it."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 20}  # noqa: RUF012

    def __init__(self, render_mode=None, log=None, breaks_at=None):
        super().__init__(length=5)
        self.render_mode, self.log, self.breaks_at = render_mode, log, breaks_at

    def render(self):
        if self.steps == self.breaks_at:
            raise RuntimeError("the bulb blew")
        if self.log:
            with open(self.log, "a") as file:
                print(os.getpid(), self.steps, file=file)
        return np.full((201, 333, 3), (200, 40 * self.steps, 0), np.uint8)


class Bonus(gym.RewardWrapper):
    def __init__(self, env, Plus=0, times=1):
        super().__init__(env)
        self.reward = lambda reward: reward * times + Plus


gym.register("Lamp-v0", Lamp)
