import functools
import json
import pickle
import tracemalloc

import gymnasium as gym
import numpy as np
import pytest
import torch
import toy_envs
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate
from support import TESTS, encoder, torch_twin

import hogwild
from hogwild.algorithms.dqn import DQN
from hogwild.envs.spaces import describe, leaves, rebuild
from hogwild.envs.spaces.actions import action_parts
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


VECTOR, CHOICE, PARTS = (
    spaces.Box(-3, 3, (3,)),
    spaces.Discrete(5, start=-2),
    spaces.MultiDiscrete([3, 18], start=[1, 0]),
)
SCREEN, DIALS = spaces.Box(0, 255, (2, 12, 12), np.uint8), spaces.Box(-4, 9, (2, 1))
MASKED, PPO = {"action_masks": True}, {"algo": "ppo"}
KINDS = {
    "nested": (SPACES[-1], spaces.Dict(one=CHOICE, bits=spaces.MultiBinary(2)), {"rescale_observations": True}),
    "images": (spaces.Dict(rgb=SCREEN, mode=CHOICE), CHOICE, {"network.convolutions": "small", **MASKED}),
    "continuous": (VECTOR, DIALS, {"algo": "sac"}),
    "whole numbers": (VECTOR, spaces.Box(-40, 40, (2,), np.int32), {"algo": "td3"}),
    "mixed": (VECTOR, spaces.Tuple([DIALS, PARTS, spaces.Box(0, 9, (), np.int64)]), PPO | MASKED),
    "too many to list": (VECTOR, spaces.MultiBinary(13), PPO),
    "memory": (VECTOR, PARTS, PPO | MASKED | {"network.lstm": 8}),
    "table": (CHOICE, PARTS, {"algo": "dyna-q", **MASKED}),
    "wolpertinger": (VECTOR, PARTS, {"algo": "wolpertinger", "neighbours": 3, **MASKED}),
}
pytestmark = pytest.mark.filterwarnings("ignore:.*gave no info")


def loaded(train, seen, taken, settings):
    return hogwild.load(train(env=functools.partial(toy_envs.Spaces, seen, taken), steps=100, **settings).path)


def random_masks(space, rows):
    draws = [np.random.default_rng(size).random((rows, size)) for size in action_parts(space)]
    return np.hstack([each >= np.minimum(0.5, each.max(1, keepdims=True)) for each in draws]).astype(np.int8)


@pytest.mark.parametrize("kind", KINDS)
def test_batch_of_several_blocks_gets_what_each_observation_gets_alone(train, monkeypatch, kind):
    monkeypatch.setattr("hogwild.runs.acting._MOST_ROWS", 32)
    seen, taken, settings = KINDS[kind]
    policy, many, rows = loaded(train, seen, taken, settings), batch_space(seen, 87), 87
    many.seed(0)
    batch, starts = many.sample(), np.arange(rows) % 3 == 0
    masks = random_masks(taken, rows) if "action_masks" in settings else None
    state = np.random.default_rng(0).normal(size=(rows, 2, 8)) if "network.lstm" in settings else None
    actions, after = policy.predict(batch, state, starts, True, masks)
    for row, observation in enumerate(iterate(many, batch)):
        own_state, own_mask = None if state is None else state[row : row + 1], None if masks is None else masks[row]
        action, own_after = policy.predict(observation, own_state, starts[row], True, own_mask)
        for leaf in leaves(taken):
            np.testing.assert_array_equal(leaf.of(actions)[row, ...], leaf.of(action), strict=True)
        assert state is None or np.array_equal(after[row], own_after[0])


@pytest.mark.parametrize("kind", ["memory", "table", "wolpertinger"])
def test_drawn_actions_of_a_batch_obey_its_masks_and_have_the_chances_of_single_draws(train, kind):
    seen, taken, settings = KINDS[kind]
    policy, mask, rows = loaded(train, seen, taken, settings), random_masks(taken, 1)[0], 3000
    observation = policy.observation_space.sample()
    together, _ = policy.predict(np.array([observation] * rows), None, None, False, np.tile(mask, (rows, 1)))
    alone = np.array([policy.predict(observation, None, None, False, mask)[0] for _ in range(rows)])
    shares = [np.bincount((each + np.array([-1, 3])).ravel(), minlength=len(mask)) / rows for each in (together, alone)]
    assert not shares[0][mask == 0].any()
    np.testing.assert_allclose(*shares, atol=0.05)


def test_masks_of_a_batch_may_have_any_form_and_a_late_fault_is_named(train):
    policy, rows = loaded(train, VECTOR, PARTS, MASKED), 5000
    batch, masks = np.zeros((rows, 3)), np.hstack([np.eye(n, dtype=np.int8)[np.arange(rows) % n] for n in (3, 18)])
    expected = [[1 + row % 3, row % 18] for row in range(rows)]
    for form in masks, masks.astype(bool), masks.astype(float), masks.tolist(), [(row[:3], row[3:]) for row in masks]:
        assert policy.predict(batch, action_masks=form)[0].tolist() == expected
    assert policy.predict(batch, action_masks=[None, *masks[1:]])[0].tolist()[1:] == expected[1:]
    for value, message in (2, "1 for allowed and 0 for forbidden"), (0, "allows no action"):
        masks[-1, :3] = value
        with pytest.raises(hogwild.InputError, match=message):
            policy.predict(batch, action_masks=masks)
    with pytest.raises(hogwild.InputError, match="needs as many action masks, not 4999"):
        policy.predict(batch, action_masks=masks[1:])
    with pytest.raises(hogwild.InputError, match="is 21 zeros and ones"):
        policy.predict(batch, action_masks=masks[:, 1:])
    assert policy.predict(batch[:0], action_masks=masks[:0])[0].shape == (0, 2)


def test_batches_take_little_memory_however_large_they_are_and_however_many_sizes_they_have(train):
    policy = loaded(train, spaces.Box(0, 1, (2000,)), CHOICE, {})
    batch = np.broadcast_to(np.float32(0.5), (50_000, 2000))  # A copy would take 400 MB.
    tracemalloc.start()
    try:
        for rows in (len(batch), *range(300)):
            policy.predict(batch[:rows])
        assert tracemalloc.get_traced_memory()[1] < 10e6
    finally:
        tracemalloc.stop()
    batch = batch[:1000].copy()
    batch[-1, -1] = np.inf
    with pytest.raises(hogwild.InputError, match="not finite"):
        policy.predict(batch)


class Fixed(DQN):
    def actor(self, settings, task, networks):
        actor = super().actor(settings, task, networks)
        actor.best, actor.sample = lambda observation: 1, lambda observation, rng: 3
        return actor


def test_batch_is_played_by_the_methods_that_an_outside_algorithm_replaced(train):
    policy, batch = loaded(train, VECTOR, CHOICE, {"algo": Fixed}), np.random.default_rng(0).normal(size=(50, 3))
    assert set(policy.predict(batch, deterministic=True)[0]) == {-1}
    assert set(policy.predict(batch, deterministic=False)[0]) == {1}
