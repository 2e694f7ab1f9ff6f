"""Every standard space. Gymnasium's own `flatten` and `contains`, and torch's distributions, are the oracles."""

import functools

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array
from hypothesis import given
from hypothesis import strategies as st
from support import make_arena
from torch.distributions import Categorical, Normal

import hogwild
from hogwild.components.policies import Distribution
from hogwild.envs.spaces import actions
from hogwild.envs.spaces.masks import Masker
from hogwild.kernels import distributions, randomness, returns
from hogwild.runtime.plan.resolve import make_plan

LEAVES = st.sampled_from(
    [
        spaces.Discrete(3, start=-1),
        spaces.MultiDiscrete([[2, 3]], start=[[5, 0]]),
        spaces.MultiBinary(2),
        spaces.Box(-2, 5, (2, 1)),
        spaces.Box(1, 9, (), np.int64),
    ]
)
NESTS = st.recursive(
    LEAVES,
    lambda inner: (
        st.lists(inner, min_size=1, max_size=3).map(spaces.Tuple)
        | st.dictionaries(st.sampled_from("abc"), inner, min_size=1).map(spaces.Dict)
    ),
    max_leaves=5,
)


class Strict(gym.Env):
    """Fails on an action that its space does not hold."""

    def __init__(self, seen, taken):
        self.observation_space, self.action_space = seen, taken

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        assert action in self.action_space, action
        return self.observation_space.sample(), 0.0, True, False, {}


def plan_for(seen, taken, **settings):
    return make_plan(None, {"env": functools.partial(Strict, seen, taken), "workers": 1, **settings})


@given(NESTS)
def test_observations_are_flattened_as_gymnasium_does_one_by_one_and_in_batches(space):
    space.seed(0)
    layout, samples = plan_for(space, spaces.Discrete(2)).layout, [space.sample() for _ in range(3)]
    expected = [spaces.flatten(space, sample) for sample in samples]
    np.testing.assert_allclose([layout.encode(sample) for sample in samples], expected, rtol=1e-6)
    parts, count = layout.split(concatenate(space, samples, create_empty_array(space, 3)))
    layout.encode_parts(parts, rows := np.full((count, layout.size), np.nan, np.float32))
    np.testing.assert_allclose(rows, expected, rtol=1e-6)


@given(NESTS)
def test_log_probability_and_gradient_are_those_of_one_distribution_for_each_part(space):
    plan, rng = plan_for(spaces.Discrete(2), space, algo="ppo"), np.random.default_rng(0)
    policy, sizes = Distribution(plan.settings, plan.task), list(plan.task.action_parts)
    outputs = rng.normal(size=(4, policy.outputs)).astype(np.float32)
    steps, taken = np.zeros((4, returns.ACTION + policy.columns), np.float32), actions.empty_actions(space, 4)
    policy.sample(outputs, randomness.seeded(0), steps, 0, taken)
    assert all(actions.decoder(space)(action) in space for action in taken)

    y, drawn = torch.tensor(outputs, dtype=torch.float64, requires_grad=True), torch.tensor(steps[:, returns.ACTION :])
    *logits, means, spreads = y.split([*sizes, *[policy.columns - len(sizes)] * 2], 1)
    parts, box = [Categorical(logits=each) for each in logits], Normal(means, spreads.sigmoid() + 1e-3)
    log_probs = sum(part.log_prob(drawn[:, i]) for i, part in enumerate(parts))
    log_probs = log_probs + box.log_prob(drawn[:, len(sizes) :]).sum(1)
    entropy = sum(part.entropy() for part in parts) + box.entropy().sum(1)
    np.testing.assert_allclose(steps[:, returns.LOG_PROB], log_probs.detach(), atol=1e-4)

    advantages, slopes = np.float32([1, -2, 0.5, 3]), np.zeros_like(outputs)
    steps[:, returns.LIVE] = 1
    read = outputs, policy.sizes, policy.work(4), steps
    distributions.log_probs(*read, found := np.zeros(4, np.float32))
    np.testing.assert_allclose(found, log_probs.detach(), atol=1e-4)
    mean_entropy = distributions.policy_gradient(*read, advantages, 0.1, 0.0, 0.25, slopes)
    assert mean_entropy == pytest.approx(entropy.mean().item(), abs=1e-4)
    (-(torch.tensor(advantages) * log_probs + 0.1 * entropy).mean()).backward()
    np.testing.assert_allclose(slopes, y.grad, atol=1e-4)


class Panel(gym.Env):
    """Each control has a fixed right setting, and the reward is the share that are right."""

    observation_space = spaces.Box(0, 1, (1,))

    def __init__(self, switches, dials):
        parts = {"switches": spaces.Tuple([spaces.Discrete(4, start=1)] * switches)} if switches else {}
        parts |= {"dials": spaces.Dict({f"d{i}": spaces.Box(0, 100, (1,)) for i in range(dials)})} if dials else {}
        self.action_space = spaces.Dict(parts)

    def reset(self, *, seed=None, options=None):
        return np.ones(1, np.float32), {}

    def step(self, action):
        assert action in self.action_space
        right = [value == 1 + i % 4 for i, value in enumerate(action.get("switches", ()))]
        right += [1 - abs(value[0] - 20 - 60 * i) / 100 for i, value in enumerate(action.get("dials", {}).values())]
        return np.ones(1, np.float32), float(np.mean(right)), True, False, {}


@pytest.mark.parametrize(
    ("switches", "dials", "algo", "chosen"),
    [
        (2, 0, None, "dqn"),
        (0, 2, None, "sac"),
        (12, 0, None, "ppo"),  # That is 16 million combinations.
        (3, 2, None, "ppo"),
        (3, 2, "a3c", "a3c"),
        (3, 2, "vtrace", "vtrace"),
        (0, 2, "td3", "td3"),
    ],
)
def test_nested_actions_are_learned(train, switches, dials, algo, chosen):
    steps = 4000 if chosen in ("dqn", "sac", "td3") else 12_000
    result = train(env=Panel(switches, dials), steps=steps, **{"algo": algo} if algo else {})
    assert result.summary["algo"] == chosen and result.summary["eval_score"] > 0.93
    action, _ = hogwild.load(result.path).predict(np.ones(1), deterministic=True)
    assert Panel(switches, dials).step(action)[1] == pytest.approx(result.summary["eval_score"])


@pytest.mark.parametrize("envs", [1, 3])
def test_vector_environment_takes_nested_actions(train, envs):
    def make(num_envs):
        return gym.vector.SyncVectorEnv([functools.partial(Panel, 2, 1)] * num_envs)

    assert train(env=make, steps=8000, envs_per_worker=envs).summary["eval_score"] > 0.93


class Camera(gym.Env):
    """The right one of four actions needs both the side of a bright square and a switch. The best score is 5."""

    action_space = spaces.Discrete(4)

    def __init__(self):
        image = spaces.Box(0, 255, (20, 20, 3), np.uint8)
        self.observation_space = spaces.Dict(a=spaces.Box(0, 5000, (1,)), image=image, mission=spaces.Text(9))

    def ask(self):
        side, switch = self.np_random.integers(2, size=2)
        image = self.np_random.integers(2, 4, (20, 20, 3), np.uint8)  # Bounds of 255 would leave it nearly black.
        image[7:13, 14 * side :][:, :6] = 9
        self.answer = 2 * side + switch
        return {"a": np.float32([4000 + switch]), "image": image, "mission": "go"}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.ask(), {}

    def step(self, action):
        reward, self.time = float(action == self.answer), self.time + 1
        return self.ask(), reward, self.time == 5, False, {}


def test_image_in_a_dict_gets_convolutions_and_text_is_left_out(train):
    quick = {"steps": 6400, "gamma": 0, "batch_size": 16, "network.hidden": [32], "eval": {"every_steps": None}}
    with pytest.warns(UserWarning, match=r"text \(mission\) is left out"):
        result = train(env=Camera, **quick)
    assert result.summary["backend"] == "compiled" and result.summary["eval_score"] > 4.5
    env = Camera()
    assert hogwild.load(result.path).predict(env.reset(seed=1)[0], deterministic=True)[0] == env.answer


def test_images_of_one_size_are_stacked_and_the_other_parts_follow():
    colour, depth = spaces.Box(0, 255, (3, 20, 20), np.uint8), spaces.Box(0, 9, (20, 20, 1))
    space = spaces.Dict(a=spaces.Discrete(2), colour=colour, depth=depth, map=spaces.Box(0, 1, (6, 6, 30)))
    with pytest.warns(UserWarning, match=r"observation\.map is flattened"):
        plan = plan_for(space, spaces.Discrete(2), replay={"capacity": 500})
    seen = space.sample()
    image = np.concatenate([seen["colour"].transpose(1, 2, 0), seen["depth"]], axis=2)
    expected = np.concatenate([image.ravel(), np.eye(2)[seen["a"]], seen["map"].ravel()])
    np.testing.assert_array_equal(plan.layout.encode(seen), expected)


def test_small_grid_is_flattened():
    grid = spaces.Dict(image=spaces.Box(0, 255, (7, 7, 3), np.uint8), direction=spaces.Discrete(4))
    assert plan_for(grid, spaces.Discrete(7)).settings.backend == "compiled"


@pytest.mark.parametrize(
    ("seen", "taken", "message"),
    [
        (spaces.Text(5), spaces.Discrete(2), "nothing but text"),
        (spaces.Discrete(2), spaces.Dict(say=spaces.Text(5)), "takes text as an action"),
        (spaces.Sequence(spaces.Discrete(2)), spaces.Discrete(2), "no fixed size"),
    ],
)
def test_what_cannot_be_trained_is_refused_with_a_way_out(seen, taken, message):
    with pytest.raises(hogwild.InputError, match=f"{message}.* Wrap the environment"):
        plan_for(seen, taken)


@pytest.mark.parametrize(
    ("space", "mask"),
    [
        (spaces.MultiBinary(3), np.int8([0, 1, 2])),
        (
            spaces.Tuple([spaces.Discrete(2), spaces.MultiDiscrete([2, 3])]),
            (None, (np.int8([0, 1]), np.int8([1, 0, 1]))),
        ),
        (spaces.Dict(b=spaces.Box(0, 1), a=spaces.Discrete(3)), {"a": np.int8([0, 1, 1]), "b": None}),
    ],
)
def test_mask_allows_what_gymnasiums_sample_would_draw(space, mask):
    space.seed(0)
    sizes, drawn = actions.action_parts(space), set()
    for _ in range(60):
        action = space.sample(mask)
        values = [leaf.of(action) for leaf, _ in actions.columns(space) if not isinstance(leaf.space, spaces.Box)]
        drawn |= set(np.hstack(values) + np.cumsum(sizes) - sizes)
    assert set(np.flatnonzero(Masker(space).flatten(mask))) == drawn


def test_joint_actions_have_one_categorical_over_the_combinations():
    make = functools.partial(Strict, spaces.Discrete(2), spaces.MultiDiscrete([3, 4]))
    shapes = [
        make_arena(algo="ppo", env=make, joint_actions=on).plan.blueprint.blocks["actor"].shape for on in (True, False)
    ]
    assert [shape.outputs for shape in shapes] == [12, 7]
