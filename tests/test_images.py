import sys

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box
from hypothesis import given
from hypothesis import strategies as st
from support import SerialRun, add_one, batch_of, episodes, last_state, make_agent, make_arena, torch_twin
from torch import nn

import hogwild
from hogwild.buffers.frames import FrameStore, PlanePool, SlotColumns, pool_shape
from hogwild.buffers.packing import Packer, Packing
from hogwild.buffers.storage import Storage
from hogwild.buffers.uniform import UniformReplay
from hogwild.interfaces import Image, NetworkSpec
from hogwild.kernels.frames import bytes_from_planes, from_planes, to_planes
from hogwild.nets import convolutions, layout
from hogwild.nets.backends import make_network

CATCH = "toy_envs:Catch-v0"


class Screen(gym.Env):
    def __init__(self, space, actions=None):
        self.observation_space, self.action_space, self.steps = space, actions or gym.spaces.Discrete(8), 0

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        self.steps += 1
        return self.observation_space.sample(), 1.0, self.steps % 5 == 0, False, {}


def screen(*shape, dtype=np.uint8, actions=None):
    return lambda: Screen(Box(0, 255 if dtype is np.uint8 else 1, shape, dtype), actions)


@pytest.mark.parametrize(
    ("shape", "settings", "expected", "name"),
    [
        ((150, 250, 1), {}, lambda x: x, "nature"),
        ((3, 40, 50), {}, lambda x: np.stack(list(x), -1), "nature"),
        ((10, 10, 10), {}, lambda x: x, "small"),
        ((12, 6, 7), {"network": {"channels": "first"}}, lambda x: np.stack(list(x), -1), "small"),
        ((8, 8, 12), {}, lambda x: x, "small"),
        ((12, 8, 8), {}, lambda x: np.stack(list(x), -1), "small"),
        ((9, 40), {}, lambda x: x[..., None], "small"),
        ((6, 5), {"frame_stack": 7}, lambda x: np.stack(list(x), -1), "small"),
        ((8, 9, 3), {"frame_stack": 2}, lambda x: np.concatenate(list(x), -1), "small"),
        ((3, 8, 9), {"frame_stack": 2}, lambda x: np.stack([*x[0], *x[1]], -1), "small"),
        ((2, 7), {"network": {"convolutions": "Small"}}, lambda x: x[..., None], "small"),
    ],
)
def test_image_chooses_its_network_and_arrives_with_channels_last(shape, settings, expected, name):
    small = {"network.convolutions": name} if name == "small" else {}  # By default these are flattened.
    plan = make_arena(env=screen(*shape), replay={"capacity": 200}, workers=1, **small, **settings).plan
    assert (plan.settings.network.convolutions, plan.settings.backend) == (name, "compiled")
    observation, image = plan.observation_space.sample(), plan.task.trunk.image
    flat = plan.layout.encode(observation)
    np.testing.assert_array_equal(flat.reshape(image.height, image.width, image.channels), expected(observation))


@pytest.mark.parametrize(
    "settings",
    [
        {"backend": "compiled"},
        {"network": {"convolutions": None}},
        {"algo": "dyna-q"},
        {"algo": "a3c", "normalize_observations": True},
        {"env": screen(3, 2, 2)},
        {"env": screen(9, 9, dtype=np.float32)},
        {"env": screen(128), "frame_stack": 8},
    ],
)
def test_what_rules_convolutions_out_leaves_a_perceptron(settings):
    resolved = make_arena(**{"env": CATCH, **settings}).plan.settings
    assert (resolved.network.convolutions, resolved.backend) == (None, "compiled")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"network": {"convolutions": "nature"}}, "needs 36 pixels each way"),
        ({"network": {"convolutions": "small"}, "env": "CartPole-v1"}, "needs a Box with 2 to 4 axes"),
        ({"network": {"convolutions": "small"}, "algo": "dyna-q"}, "not for dyna-q"),
        ({"atari": {"preprocess": True}}, "for the screens of ALE's games"),
        ({"env": "ALE/Pong-v5", "env_kwargs": {"frameskip": 4}, "atari": {"preprocess": True}}, "skipped twice"),
        ({"env": "ALE/Pongg-v5"}, "ALE/Pong-v5"),
    ],
)
def test_what_cannot_work_is_refused(settings, message):
    with pytest.raises(hogwild.InputError, match=message):
        make_arena(**{"env": CATCH, **settings})


@pytest.mark.parametrize(
    ("env", "module", "extra"), [("ALE/New-v5", "ale_py", "atari"), ("MinAtar/New-v1", "minatar.gym", "minatar")]
)
def test_missing_extra_is_named(monkeypatch, env, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.delitem(gym.registry, "MinAtar/Breakout-v1", raising=False)
    with pytest.raises(hogwild.InputError, match=rf'pip install "hogwild\[{extra}\]"'):
        make_arena(env=env)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize(
    ("name", "size", "layers"),
    [("nature", (50, 41, 3), [(3, 32, 8, 4), (32, 64, 4, 2), (64, 64, 3, 1)]), ("small", (5, 7, 2), [(2, 16, 3, 1)])],
)
def test_convolutions_equal_torchs_own_layers(name, size, layers, mirrored):
    trunk, rng = convolutions.trunk(name, Image(*size, 1 / 255, True)), np.random.default_rng(0)
    dense = NetworkSpec(trunk.features + 2, (8,), 3, "tanh")
    shape = NetworkSpec(dense.inputs, (8,), 3, "tanh", trunk)
    weights = layout.aligned(layout.size(shape))
    layout.initialize(shape, weights, 0)
    head, rest = torch_twin(dense, weights[: layout.size(dense)]), torch.tensor(weights[layout.size(dense) :]).double()
    convs = [nn.Conv2d(*layer).double() for layer in layers]
    for conv in convs:
        kernel, conv.bias.data, rest = rest.tensor_split([conv.weight.numel(), conv.weight.numel() + conv.out_channels])
        conv.weight.data = kernel.reshape(conv.out_channels, *conv.kernel_size, -1).permute(0, 3, 1, 2)

    x = np.hstack([rng.integers(256, size=(4, trunk.inputs)), rng.normal(size=(4, 2))]).astype(np.float32)
    seen, action = torch.tensor(x[:, :-2]).double().reshape(4, *size), torch.tensor(x[:, -2:]).double().requires_grad_()
    seen = seen.permute(0, 3, 1, 2) / 255
    for conv in convs:
        seen = conv(seen).relu()
    expected, dy = head(torch.cat([seen.permute(0, 2, 3, 1).flatten(1), action], 1)), rng.normal(size=(4, 3))
    expected.backward(torch.tensor(dy))
    gradients = [p.grad.T if p.ndim == 2 else p.grad for p in head.parameters()]
    gradients += [part for conv in convs for part in (conv.weight.grad.permute(0, 2, 3, 1), conv.bias.grad)]

    network, dx = make_network("torch", shape, weights, stamp=(lambda: 0) if mirrored else None), np.zeros((4, 2), "f")
    np.testing.assert_allclose(network.forward(x), expected.detach(), atol=1e-5)
    np.testing.assert_allclose(network.predict(x[1]), expected[1].detach(), atol=1e-5)
    network.backward(dy.astype(np.float32))
    np.testing.assert_allclose(network.gradient, torch.cat([part.flatten() for part in gradients]), atol=1e-5)
    network.forward(x)
    network.backward_to_inputs(dy.astype(np.float32), dx)
    np.testing.assert_allclose(dx, action.grad, atol=1e-5)


@given(
    endings=st.lists(st.sampled_from([0, 0, 0, 0, 1, 2]), min_size=1, max_size=60),
    stack=st.integers(1, 5),
    envs=st.integers(1, 3),
    n_step=st.integers(1, 4),
    capacity=st.integers(3, 25),
    mask=st.integers(0, 2),
    shades=st.sampled_from([1, 2, 256]),
)
def test_frame_store_returns_exactly_what_a_naive_one_does(endings, stack, envs, n_step, capacity, mask, shades):
    image, rng = Image(2, 3, stack, 1, True), np.random.default_rng(0)
    common = (capacity, image.size + mask, 200, 0.9, n_step, 0, envs)
    packing = Packing(image.size + mask, image, np.zeros(mask, np.int64), 0.0)
    storage = Storage.private(capacity, 2 * packing.size + 3)
    planes = np.zeros(pool_shape(image, 1, capacity, envs * n_step), np.uint8)
    pool = PlanePool(planes, storage.rows, SlotColumns(packing.size, stack))
    packer = Packer(packing, 200, envs, FrameStore(pool, envs, 200))
    naive, framed = UniformReplay(*common), UniformReplay(*common, storage, packer=packer)

    def show(earlier=None):
        frame = rng.integers(shades, size=(6, 1))
        frames = (
            frame.repeat(stack, 1)
            if earlier is None
            else np.hstack([earlier[: image.size].reshape(6, -1)[:, 1:], frame])
        )
        return np.append(frames, rng.integers(2**16, size=mask)).astype(np.float32)

    current = [show() for _ in range(envs)]
    for t, ending in enumerate(endings):
        following = show(current[t % envs])
        for replay in (naive, framed):
            add_one(replay, t % envs, current[t % envs], t, t % 7, following, ending == 1, ending == 2)
        current[t % envs] = show() if ending else following
    for found, expected in zip(framed.sample(), naive.sample(), strict=True):
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(("defaults", "side", "stack", "most"), [("plain", 84, 4, 7450), ("auto", 42, 3, 2300)])
def test_atari_transition_takes_little_more_than_a_frame_even_once_the_ring_has_wrapped(defaults, side, stack, most):
    alone = {"workers": 1, "envs_per_worker": 1, "defaults": defaults}
    arena = make_arena(env="ALE/Pong-v5", replay={"capacity": 3000}, **alone)
    replay, rng = make_agent(arena).replay, np.random.default_rng(0)
    frames = rng.integers(256, size=(side * side, stack)).astype(np.float32)
    for t in range(4000):  # No two frames are alike, and an episode is as short as Pong's shortest.
        following = np.roll(frames, -1, 1)
        following[:2, -1] = divmod(t, 256)
        replay.extend(batch_of(frames.ravel(), 0, 0, following.ravel(), t % 760 == 0))
        frames = following
    used = arena.array("replay.planes").any(axis=2).sum() * side * side + replay.rows.nbytes
    assert side * side < used / 3000 < most


@pytest.mark.parametrize(("algo", "serial"), [("dqn", True), ("a3c", False), ("pqn", True)])
def test_convolutions_learn_to_catch_a_ball(train, algo, serial):
    settings = {"steps": 80_000, "target_score": 0.9, "eval": {"episodes": 30, "every_steps": 1000}, "gamma": 0.9}
    settings |= {"exploration": {"over": 3000}, "update_every": 4} if algo == "dqn" else {}
    result = train(algo=algo, env=CATCH, serial=serial, network={"convolutions": "small"}, **settings)
    assert (result.summary["status"], result.summary["backend"]) == ("solved", "compiled")


@pytest.mark.parametrize(
    ("algo", "more"),
    [
        ("dqn", {"dueling": True, "replay": {"prioritized": True, "new_priority": "error"}}),
        ("dqn", {"replay": {"capacity": 50, "shared": True}}),
        ("sarsa", {}),
        ("pqn", {"envs_per_worker": 2, "rollout_steps": 5, "dueling_hidden": [8]}),
        ("vtrace", {"rollout_steps": 5, "replay": {"capacity": 50}}),
        ("ppo", {"rollout_steps": 10, "epochs": 2}),
        ("td3", {"env": screen(8, 9, 2, actions=Box(-1, 1, (2,)))}),
        ("sac", {"env": screen(2, 8, 9, dtype=np.float32, actions=Box(-1, 1, (2,)))}),
        ("wolpertinger", {}),
        ("a3c", {"env": screen(150, 250, 1), "network": {"hidden": [8]}}),
    ],
)
def test_other_algorithms_train_their_convolutions(algo, more):
    replaying = {"learning_starts": 10, "batch_size": 4} if algo in ("dqn", "td3", "sac", "wolpertinger") else {}
    run = SerialRun(
        **{"algo": algo, "env": CATCH, "network.convolutions": "small", "workers": 1, "steps": 25, **replaying, **more}
    )
    blocks = {
        name: block for name, block in run.arena.plan.blueprint.blocks.items() if block.optimizer and block.shape.trunk
    }
    before = {name: run.arena.arrays[f"weights/{name}"].copy() for name in blocks}
    run.finish()
    assert blocks
    for name, block in blocks.items():
        assert layout.split(block.shape, run.arena.arrays[f"weights/{name}"] - before[name])[0][0].any(), name


@pytest.mark.parametrize("pixels", [31, 32, 77])
@pytest.mark.parametrize("channels", range(1, 6))
def test_planes_are_an_images_transpose_and_leave_the_rest_of_its_row_alone(channels, pixels):
    planes = np.random.default_rng(0).integers(256, size=(3, channels, pixels), dtype=np.uint8)
    expected = np.pad(planes.transpose(0, 2, 1).reshape(3, -1), ((0, 0), (0, 5)), constant_values=9)
    for kernel, dtype in (bytes_from_planes, np.uint8), (from_planes, np.float32):
        kernel(planes, rows := np.full(expected.shape, 9, dtype))
        np.testing.assert_array_equal(rows, expected)
    found = np.zeros_like(planes[0])
    assert to_planes(rows[0], found)
    np.testing.assert_array_equal(found, planes[0])
    for not_a_byte in 0.5, -1, 256, 1e20, np.inf, np.nan:
        rows[0, channels * pixels - 1] = not_a_byte
        assert not to_planes(rows[0], found)


def test_atari_is_preprocessed_once_and_learns_from_clipped_rewards_but_logs_whole_games():
    run = SerialRun(
        env="ALE/SpaceInvaders-v5", defaults="plain", workers=1, episodes=1, exploration={"start": 1, "end": 1}
    ).finish()
    (episode,), replay = run.episodes, run.workers[0]._agent.replay
    assert run.arena.plan.observation_space == Box(0, 255, (4, 84, 84), np.uint8)
    assert episode.score >= 5 * replay.rows[:, -3].sum() / 3 > 0  # A hit scores at least 5, and is in 3 returns.
    with run.arena.plan.make_env() as env:
        first, info = env.reset(seed=0)
        assert (first == first[0]).all() and 1 <= info["episode_frame_number"] <= 30
        assert env.step(0)[4]["episode_frame_number"] == info["episode_frame_number"] + 4
        while not (step := env.step(0))[2]:
            pass
        assert (info["lives"], step[4]["lives"]) == (3, 0)


@pytest.mark.parametrize("algo", ["dqn", "a3c"])
def test_real_game_runs_checkpoints_and_plays(train, algo):
    more = {"learning_starts": 40, "batch_size": 4, "serial": False} if algo == "dqn" else {}
    more |= {"defaults": "plain"}  # Whose presets have the Nature network.
    result = train(algo=algo, env="ALE/Pong-v5", steps=80, max_episode_steps=25, eval={"episodes": 2}, **more)
    assert result.summary["updates"] > 1 and {row["length"] for row in episodes(result.path)} == {25}
    # The Nature network's published 1,684,128 weights before its last layer.
    assert len(last_state(result.path).arrays["weights/q" if algo == "dqn" else "weights/actor"]) == 1_684_128 + 513 * (
        6 + (algo == "a3c")
    )
    assert hogwild.resume(result.path, steps=100, serial=True, quiet=True).summary["env_steps"] == 100
    policy = hogwild.load(result.path)
    with policy.make_env() as env:
        assert env.action_space.contains(policy.predict(env.reset()[0])[0])


@pytest.mark.parametrize("given", [{"frameskip": 4}, {"obs_type": "rgb"}])
def test_game_whose_frames_the_user_sets_is_left_as_it_is(given):
    plan = make_arena(env="ALE/Pong-v5", env_kwargs=given, replay={"capacity": 200}, workers=1).plan
    assert plan.observation_space.shape == (210, 160, 3) and plan.settings.reward.clip is None


def test_stack_shows_motion_though_the_environment_reuses_its_array():
    class Reusing(Screen):
        def reset(self, *, seed=None, options=None):
            self.frame = np.zeros((6, 6), np.uint8)
            return self.frame, {}

        def step(self, action):
            self.frame += 1
            return self.frame, 0.0, False, False, {}

    env = make_arena(env=lambda: Reusing(Box(0, 255, (6, 6), np.uint8)), frame_stack=3).plan.make_env()
    env.reset()
    env.step(0)
    assert env.step(0)[0][:, 0, 0].tolist() == [0, 1, 2]


def test_minatar_game_gets_the_suites_preset(train):
    assert train(env="MinAtar/Asterix-v1", steps=50).summary["env"] == "MinAtar/Asterix-v1"
    assert (
        make_arena(env="MinAtar/Asterix-v1").plan.settings.steps
        == hogwild.config.presets.load("dqn-minatar")["steps"].value
    )
