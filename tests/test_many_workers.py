"""What keeps learning up with many workers: whitening, looking ahead, shared replay, and the settings that adapt."""

import collections

import gymnasium as gym
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support import batch_of, make_agent, make_arena, plain_arena

import hogwild
from hogwild.config import files
from hogwild.config.settings import OptimizerSettings
from hogwild.kernels.minibatches import normalize_advantages
from hogwild.layers import NetworkSpec
from hogwild.nets import layout
from hogwild.nets.optimizers import Optimizer, state_shape
from hogwild.nets.whitening import Whitening
from hogwild.runtime.plan.resolve import make_plan
from hogwild.runtime.worker.context import ArenaContext

SGD = {"name": "sgd", "lr": 1.0}


@given(inputs=st.integers(1, 70), outputs=st.integers(1, 70), directions=st.integers(1, 20))
def test_whitening_is_what_the_eigenvectors_give(inputs, outputs, directions):
    rng, rows = np.random.default_rng(inputs), inputs + 1
    rank = min(rows, outputs)
    left = np.linalg.qr(rng.normal(size=(rows, rank)))[0] * 0.5 ** np.arange(rank)
    whiten = Whitening(NetworkSpec(inputs, (), outputs, "relu"), directions)
    gradients = [left @ np.linalg.qr(rng.normal(size=(outputs, rank)))[0].T for _ in range(5)]  # With one G Gᵀ.
    for gradient in gradients * 300:
        found = whiten(gradient.astype(np.float32).ravel())
    values, vectors = np.linalg.eigh(left @ left.T * rows / np.sum(left**2))
    values = values + 0.03
    gains = np.minimum(1, values[-min(directions, rows)] / values)
    np.testing.assert_allclose(found, (vectors * gains @ vectors.T @ gradient).ravel(), atol=2e-3)


@pytest.mark.parametrize("scale", [0, 1e-20, 1e15])
def test_whitening_keeps_any_finite_gradient_finite_and_no_longer(scale):
    shape, rng = NetworkSpec(3, (40, 9), 1, "relu"), np.random.default_rng(0)
    whiten = Whitening(shape, 16)
    for size in [scale] * 20 + [1] * 20:
        gradient = (size * rng.normal(size=layout.size(shape))).astype(np.float32)
        assert np.linalg.norm(whiten(gradient).astype(float)) <= 1.001 * np.linalg.norm(gradient.astype(float))


def test_whitening_and_looking_ahead_let_late_gradients_fit_a_line():
    def error(**remedies):
        settings = {"optimizer": {"lr": 0.01, **remedies}, "network": {"hidden": []}}
        arena, rng = plain_arena(serial=True, workers=1, gradient_delay=63, **settings), np.random.default_rng(0)
        parameters, truth, sizes = ArenaContext(arena, 0).parameters("q"), rng.normal(size=(5, 2)), []
        for _ in range(3000):
            x = (3 + rng.normal(size=(64, 5))).astype(np.float32)  # Their mean is the one steep direction.
            parameters.pull()
            errors = (parameters.network.forward(x) - x @ truth).astype(np.float32)
            parameters.network.backward(errors / 64)
            parameters.apply(parameters.network.gradient)
            sizes.append(np.abs(errors).mean())
        return np.mean(sizes[-500:])

    assert error(whiten=16, look_ahead=2) < error() / 3


@pytest.mark.parametrize(
    ("name", "oracle"),
    [("adam", lambda w: torch.optim.Adam([w], 0.1, (0.0, 0.999))), ("sgd", lambda w: torch.optim.SGD([w], 1.0))],
)
def test_looking_ahead_by_the_momentums_whole_delay_undoes_it(name, oracle):
    settings = OptimizerSettings(name=name, lr=0.1, momentum=0.9, look_ahead=9)
    weights, expected = np.zeros(50, np.float32), torch.zeros(50, dtype=torch.float64, requires_grad=True)
    ours, theirs = Optimizer(settings, weights, np.zeros(state_shape(settings, 50, 1), np.float32), 0), oracle(expected)
    for count, gradient in enumerate(np.random.default_rng(0).normal(size=(12, 50)).astype(np.float32), 1):
        ours.step(gradient, count)
        expected.grad = torch.tensor(gradient).double()
        theirs.step()
    np.testing.assert_allclose(weights, expected.detach(), atol=1e-4)


def test_rate_warms_up_evenly():
    parameters = ArenaContext(make_arena(optimizer=SGD | {"warm_up": 4}), 0).parameters("q")
    parameters.shared[:], places = 0, []
    for _ in range(5):
        parameters.apply(-np.ones_like(parameters.shared))
        places.append(parameters.shared[0])
    assert places == [0.25, 0.75, 1.5, 2.5, 3.5]


@pytest.mark.parametrize(("others", "seen"), [(0, 1), (1, 1), (2, 3)])
def test_pull_takes_the_weights_as_last_stepped_only_within_the_slack_and_staleness_counts_it(others, seen):
    arena = make_arena(optimizer=SGD, pull_slack=1, network={"hidden": []})
    mine, theirs = (ArenaContext(arena, rank).parameters("q") for rank in (0, 1))
    mine.shared[:], step = 0, -np.ones_like(mine.shared)
    for parameters in [mine] + [theirs] * others:
        parameters.apply(step)
    mine.pull()
    assert mine.network.predict(np.zeros(5, np.float32))[0] == seen
    arena.arrays["staleness"][:] = 0
    mine.apply(step)
    assert arena.staleness().argmax() == 1 + others - seen


def test_shared_replay_draws_evenly_from_all_that_the_workers_hold():
    arena = make_arena(workers=4, n_step=1, batch_size=10, replay={"shared": True, "capacity": 40})
    replays = [make_agent(arena, rank).replay for rank in range(4)]
    for rank, count in enumerate([3, 0, 25, 7]):
        for number in range(100 * rank, 100 * rank + count):
            replays[rank].extend(batch_of([number] * 5, 0, number, [number] * 5))
    for replay in reversed(replays):
        replay.commit()
    drawn = collections.Counter(int(reward) for _ in range(2000) for reward in replays[0].sample().reward)
    assert sorted(drawn) == [*range(3), *range(215, 225), *range(300, 307)]
    assert stats.chisquare(list(drawn.values())).pvalue > 1e-3


def test_ppo_normalizes_advantages_over_the_rollouts_that_it_remembers():
    first, second = np.random.default_rng(0).normal([[5], [-1]], [[1], [3]], (2, 30)).astype(np.float32)
    pooled, steps, moments = np.concatenate([first, second, second]), np.ones((30, 1), np.float32), np.zeros(3)
    expected = (second - pooled.mean()) / pooled.std()
    for advantages in (first, second):
        normalize_advantages(steps, 0.5, moments, advantages)
    np.testing.assert_allclose(second, expected, rtol=1e-4)


def layout_of(config=None, **given):
    settings = make_plan(config, given).settings
    return settings.optimizer.whiten, settings.envs_per_worker, settings.rollout_steps, settings.batch_size


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"workers": 4}, (0, 4, 256, 128)),
        ({"workers": 8}, (16, 2, 256, 128)),
        ({"workers": 16}, (16, 1, 128, 64)),
        ({"workers": 64}, (16, 1, 64, 32)),
        ({"workers": 64, "envs_per_worker": 4, "batch_size": 128, "optimizer.whiten": 0}, (0, 4, 64, 128)),
        ({"workers": 64, "adapt_to_workers": False}, (0, 4, 256, 128)),
        ({"workers": 64, "sync": "independent"}, (16, 1, 64, 32)),
        ({"workers": 64, "optimizer.name": "sgd"}, (0, 1, 64, 32)),
        ({"workers": 64, "defaults": "plain"}, (0, 4, 256, 128)),
    ],
    ids=str,
)
def test_settings_follow_the_workers_unless_they_were_given(given, expected):
    assert layout_of("ppo-lunarlander", **given) == expected


def test_vector_environment_of_a_fixed_size_keeps_it():
    plan = make_plan(None, {"env": lambda: gym.make_vec("CartPole-v1", 3, "sync"), "workers": 16})
    assert (plan.settings.envs_per_worker, plan.settings.replay.shared) == (3, True)


def test_resumed_run_and_its_config_follow_another_number_of_workers(train):
    path = train(algo="ppo", env="CartPole-v1", workers=2, steps=200, batch_size=50, target_score=None).path

    def resumed(steps, **given):
        hogwild.resume(path, steps=steps, quiet=True, **given)
        return layout_of(path / "config.yaml")

    assert layout_of(path / "config.yaml", workers=16) == (16, 1, 64, 50)
    assert layout_of(path / "config.yaml", workers=16, rollout_steps=128) == (16, 1, 128, 50)
    assert resumed(400, workers=16) == resumed(500) == (16, 1, 64, 50)
    assert resumed(600, workers=1, rollout_steps=64) == (0, 1, 64, 50)
    edited = files.read(path / "config.yaml")
    edited["optimizer"]["whiten"] = 4
    (path / "config.yaml").write_text(files.dump(edited))
    assert resumed(700, workers=16) == (4, 1, 64, 50)


@pytest.mark.parametrize("saved", [False, True])
def test_real_workers_learn_from_shared_replay_and_resume_without_it(train, saved):
    settings = {"gamma": 0.5, "steps": 60_000, "eval": {"every_steps": 500}, "checkpoint": {"replay": saved}}
    result = train(env="toy_envs:Identity-v0", workers=6, serial=False, **settings)
    assert result.summary["status"] == "solved" and files.read(result.path / "config.yaml")["replay"]["shared"]
    steps = result.summary["env_steps"] + 500
    changes = {"workers": 2, "steps": steps, "target_score": None, "replay.prioritized": True}
    assert hogwild.resume(result.path, quiet=True, **changes).summary["env_steps"] == steps


@pytest.mark.parametrize("settings", [{"replay.prioritized": True}, {"sync": "independent"}, {"algo": "dyna-q"}])
def test_shared_replay_that_cannot_work_is_refused(settings):
    with pytest.raises(hogwild.InputError, match=r"replay\.shared"):
        make_arena(**{"replay.shared": True} | settings)
