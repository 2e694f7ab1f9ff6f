"""Every algorithm, on the spaces and habits that environments really have."""

import gymnasium as gym
import numpy as np
import pytest
import toy_envs
from gymnasium import spaces
from support import CONTINUOUS_ONLY, SerialRun

import hogwild
from hogwild.algorithms import ALGORITHMS

OBSERVATIONS = [
    spaces.Box(0, 255, (3, 2, 2), np.uint8),
    spaces.Box(-np.inf, np.inf, (), np.float64),
    spaces.Box(0, 1, (3,), np.bool_),
    spaces.Discrete(100, start=-60, dtype=np.int8),
    spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[-1, 5], [0, 0]]),
    spaces.MultiBinary([2, 2]),
    spaces.Dict(b=spaces.Tuple([spaces.Discrete(3), spaces.Box(-1, 1, (2,), np.float16)]), a=spaces.MultiBinary(2)),
]
LISTABLE = [
    spaces.Discrete(100, start=-60, dtype=np.int8),
    spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[-1, 5], [0, 0]], dtype=np.int32),
    spaces.MultiBinary(3),
]
BOXES = [
    spaces.Box(np.array([-0.1, 3, -np.inf, 2]), np.array([0.1, np.inf, np.inf, 2]), dtype=np.float64),
    spaces.Box(-0.3, 0.7, (2, 2), np.float16),
    spaces.Box(-3, 9, (2,), np.int32),
    spaces.Box(0, 1, ()),
]
REWARDS = [np.float32(1), np.ones(1), np.ones((1, 1), np.int8), np.True_, 1]


class Strict(gym.Env):
    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space, self.steps = observation_space, action_space, 0

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action) and action.dtype == self.action_space.dtype
        self.steps += 1
        return self.observation_space.sample(), REWARDS[self.steps % 5], np.bool_(self.steps % 10 == 0), False, {}


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_every_algorithm_takes_every_space_that_suits_it(algo):
    for index, seen in enumerate(OBSERVATIONS):
        taken = (LISTABLE + BOXES)[index]
        settings = {"algo": algo, "steps": 1050, "workers": 1} | ({"envs_per_worker": 1} if algo == "pqn" else {})
        try:
            run = SerialRun(env=lambda seen=seen, taken=taken: Strict(seen, taken), **settings)
        except hogwild.InputError as error:
            if algo in CONTINUOUS_ONLY:
                assert taken is BOXES[0] if "finite bounds" in str(error) else "needs continuous actions" in str(error)
                assert taken not in BOXES[1:]
            else:
                assert taken in BOXES and "needs discrete actions" in str(error)
            taken = BOXES[1] if algo in CONTINUOUS_ONLY else LISTABLE[0]
            run = SerialRun(env=lambda seen=seen, taken=taken: Strict(seen, taken), **settings)
        assert [episode.score for episode in run.finish().episodes] == [10] * 105


class Combination(toy_envs.Constant):
    action_space = spaces.MultiDiscrete([3, 2], start=[-1, 4])

    def step(self, action):
        self.reward = float(action.tolist() == [1, 4])
        return super().step(action)


@pytest.mark.parametrize("algo", ["dqn", "a3c", "wolpertinger"])
def test_policy_finds_the_one_combination_that_pays(train, algo):
    policy = hogwild.load(train(algo=algo, env=Combination, steps=20_000, target_score=1).path)
    assert policy.predict(np.ones((2, 1)), deterministic=True)[0].tolist() == [[1, 4], [1, 4]]


class OldStep(toy_envs.Constant):
    def step(self, action):
        return np.ones(1), 0.0, True, {}


class OldReset(toy_envs.Constant):
    def reset(self):
        return np.ones(1)


class HiddenOldStep(toy_envs.Constant):
    def step(self, action):
        return super().step(action)[:4]


class HiddenOldReset(toy_envs.Constant):
    def reset(self, **options):
        return np.ones(2)


@pytest.mark.parametrize(
    ("env", "error", "message"),
    [
        (OldStep, hogwild.InputError, "must return five values"),
        (OldReset, hogwild.InputError, "seed=None"),
        (HiddenOldStep, hogwild.TrainingError, "^[^\n]*must return five values"),
        (HiddenOldReset, hogwild.TrainingError, r"^[^\n]*return \(observation, info\)"),
        ("LunarLander-v2", hogwild.InputError, "Did you mean LunarLander-v3"),
        (lambda: Strict(OBSERVATIONS[0], spaces.MultiDiscrete([9] * 40)), hogwild.InputError, "at most 4,096"),
    ],
)
def test_environment_that_cannot_work_gets_the_fix(train, env, error, message):
    with pytest.raises(error, match=message):
        train(algo="dqn", env=env, serial=False, max_episode_steps=5)
