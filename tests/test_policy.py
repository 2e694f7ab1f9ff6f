import json
import pickle

import gymnasium as gym
import numpy as np
import pytest
import torch
import toy_envs
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate
from support import TESTS, encoder, torch_twin

import hogwild
from hogwild.envs.spaces import describe, rebuild
from hogwild.interfaces import NetworkSpec
from hogwild.runs import checkpoints
from hogwild.runs.folder import RunFolder

SPACES = [
    spaces.Box(-np.inf, np.inf, (3,), np.float64),
    spaces.Box(np.float32([0.1, -np.inf]), np.float32([0.7, 3.4e38])),
    spaces.Box(0, 255, (2, 3), np.uint8),
    spaces.Box(0, 1, (2,), np.bool_),
    spaces.Box(-1, 1, ()),
    spaces.Discrete(5, start=-2),
    spaces.MultiDiscrete([2, 3], start=[1, 0]),
    spaces.MultiBinary(3),
    spaces.Dict([("z", spaces.Discrete(2)), ("a", spaces.Tuple([spaces.Box(0, 1, (2,)), spaces.Discrete(3)]))]),
]


class Sampler(toy_envs.Constant):
    def __init__(self, space):
        super().__init__(length=5)
        self.observation_space, self.action_space = space, spaces.Discrete(3, start=10)

    def reset(self, **options):
        return self.observation_space.sample(), super().reset(**options)[1]

    def step(self, action):
        return self.observation_space.sample(), np.array([1.0]), *super().step(action)[2:]


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_space_survives_json(space):
    assert rebuild(json.loads(json.dumps(describe(space), allow_nan=False))) == space


@pytest.mark.parametrize("space", SPACES[:1] + SPACES[2:], ids=str)
def test_loaded_policy_acts_as_its_weights_say(train, space):
    space.seed(0)
    path = train(env=lambda: Sampler(space), steps=200, learning_starts=0, defaults="plain").path
    policy, weights = hogwild.load(path), checkpoints.read_policy(RunFolder(path)).arrays["weights/q"]
    model = torch_twin(NetworkSpec(spaces.flatdim(space), (64, 64), 3, "relu"), weights)
    many = batch_space(space, 7)
    batch = many.sample()
    singles = list(iterate(many, batch))
    expected = [10 + model(torch.tensor(spaces.flatten(space, x)).double()).argmax().item() for x in singles]
    actions, state = policy.predict(batch, deterministic=True)
    assert (actions.tolist(), state) == (expected, None)
    action, _ = policy.predict(singles[0], deterministic=True)
    assert action.shape == () and action == expected[0] and policy.action_space.contains(action)


def test_rescaling_maps_bounds_to_one_and_leaves_the_unbounded():
    space = spaces.Box(np.float32([0, -np.inf, -3.4e38, 2]), np.float32([10, 5, 3.4e38, 2]))
    assert encoder(space, True)([7.5, 4, 3, 2]).tolist() == [0.5, 4, 3, 2]


def test_saved_policy_scores_what_the_summary_says(train):
    result = train(env="CartPole-v1", rescale_observations=True, target_score=100, eval={"episodes": 50})
    policy, env, total = hogwild.load(result.path), gym.make("CartPole-v1"), 0
    for seed in range(30):
        (observation, _), over = env.reset(seed=seed), False
        while not over:
            observation, reward, *ends, _ = env.step(policy.predict(observation, deterministic=True)[0])
            total, over = total + reward, any(ends)
    assert total / 30 == pytest.approx(result.summary["eval_score"], abs=result.summary["evaluation"]["std"] + 1)


def test_policy_explores_only_when_not_deterministic(train):
    policy = hogwild.load(train(env="CartPole-v1", steps=10, exploration={"end": 0.5}).path)
    same = np.zeros((2000, 4))
    (best,) = set(policy.predict(same, deterministic=True)[0])
    assert set(policy.predict(same)[0]) == {best}  # By default it acts as it did when it was scored.
    assert np.mean(policy.predict(same, deterministic=False)[0] != best) == pytest.approx(0.25, abs=0.04)
    with pytest.raises(hogwild.InputError, match=r"shape \(4,\).*got \(3,\)"):
        policy.predict(np.zeros(3))
    with pytest.raises(hogwild.InputError, match="not finite"):
        policy.predict(np.full(4, np.nan))


def test_policy_can_be_pickled_and_refuses_an_unknown_state():
    policy = pickle.loads(pickle.dumps(hogwild.load(TESTS / "fixtures" / "format-1")))
    assert policy.predict(3, deterministic=True)[0] == 0
    with pytest.raises(hogwild.InputError, match="outside Discrete"):
        policy.predict(1)
