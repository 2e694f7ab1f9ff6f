import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import act, add_one, flat_gradient, make_agent, observe, plain_arena, scramble, toy, twins

from hogwild.buffers.prioritized import PrioritizedReplay, ReplaySettings
from hogwild.interfaces import Progress

X = np.zeros(1, np.float32)


def buffer(capacity, batch_size, **settings):
    """A transition's error is its reward, and its action is its number."""
    settings = ReplaySettings(**{"epsilon": 0.5, "new_priority": "error", **settings})
    return PrioritizedReplay(settings, lambda batch: batch.reward, capacity, 1, batch_size, 0.9, 1, 0)


def add(replay, errors):
    for error in errors:
        add_one(replay, 0, X, replay.added, error, X, False, False)


def shares(replay, rounds=1):
    drawn = np.concatenate([replay.sample().action.copy() for _ in range(rounds)])
    return np.bincount(drawn, minlength=replay.added) / len(drawn)


@given(
    errors=st.lists(st.integers(-30, 30), min_size=1, max_size=70),
    capacity=st.integers(1, 40),
    alpha=st.sampled_from([0, 0.6, 1]),
    steps=st.sampled_from([0, 500, 5000]),
)
def test_frequencies_and_weights_are_the_papers(errors, capacity, alpha, steps):
    replay = buffer(capacity, 10_000, alpha=alpha, beta=0.4, beta_steps=1000)
    add(replay, errors[:5])
    replay.sample()
    add(replay, errors[5:])
    replay.advance(steps)
    chances = (np.abs(errors) + 0.5) ** alpha * (np.arange(len(errors)) >= len(errors) - capacity)
    chances /= chances.sum()
    assert shares(replay) == pytest.approx(chances, abs=2.1e-4)  # Stratified, so each is off by under two draws.
    drawn = replay.sample().action
    weights = (len(replay) * chances[drawn]) ** -{0: 0.4, 500: 0.7, 5000: 1}[steps]
    np.testing.assert_allclose(replay.weights, weights / weights.max(), rtol=1e-5)


def test_small_batches_have_the_same_frequencies_and_new_rows_may_outnumber_them():
    replay = buffer(8, 2, alpha=1)
    add(replay, [0.5, 1.5, 2.5, 3.5, 9.5])
    assert shares(replay, 10_000) == pytest.approx(np.array([1, 2, 3, 4, 10]) / 20, abs=0.015)


def test_new_transition_enters_at_the_highest_priority_so_far():
    replay = buffer(8, 10_000, alpha=1, new_priority="highest")
    add(replay, [0, 0])
    replay.update_priorities(np.where(replay.sample().action, -6.5, 1.5).astype(np.float32))
    replay.update_priorities(np.where(replay.sample().action, 0.5, 1.5).astype(np.float32))
    add(replay, [0])
    assert shares(replay) == pytest.approx([0.2, 0.1, 0.7], abs=1e-3)


@pytest.mark.parametrize("algo", ["dqn", "dyna-q", "ddpg", "td3", "sac", "wolpertinger"])
@pytest.mark.parametrize("entry", ["highest", "error"])
def test_every_replaying_algorithm_comes_to_replay_what_surprises_it(algo, entry):
    replay = {"prioritized": True, "new_priority": entry, "alpha": 1, "beta_steps": 100}
    settings = {"optimizer": {"lr": 1e-9}, "learning_starts": 200, "n_step": 1, "replay": replay}
    settings |= {"planning": {"mode": "off"}} if algo == "dyna-q" else {}
    agent = make_agent(plain_arena(algo=algo, env=toy("Glide", algo), **settings))
    agent.advance(Progress(100, 0))
    for t in range(150):
        observe(agent, X, act(agent, X), 10_000 * (t == 130), X, True, False)
    surprising = agent.replay.sample().reward > 0
    assert surprising.mean() > 0.5 and agent.replay.beta == 1


def test_dqn_weights_each_rows_loss_and_revises_its_priority():
    replay = {"prioritized": True, "alpha": 1, "epsilon": 0.01, "beta": 1}
    arena = plain_arena(replay=replay, optimizer={"name": "sgd", "lr": 0.1}, loss="squared", gamma=0)
    agent, rng = make_agent(arena), np.random.default_rng(0)
    for seen in rng.normal(size=(200, 5)).astype(np.float32):
        observe(agent, seen, int(rng.integers(2)), rng.normal(), seen, False, False)
    agent.learn()
    before, model = scramble(arena), twins(arena)["q"]
    agent.learn()
    rows, weights = torch.tensor(agent.replay.rows[agent.replay.chosen]).double(), torch.tensor(agent.replay.weights)
    errors = model(rows[:, :5])[range(64), rows[:, -1].long()] - rows[:, -3]
    (weights * errors**2).mean().backward()
    assert weights.min() < 0.5
    np.testing.assert_allclose(arena.arrays["weights/q"], before["q"] - 0.1 * flat_gradient(model), atol=1e-6)
    leaves = agent.replay.tree[len(agent.replay.tree) // 2 :]
    np.testing.assert_allclose(leaves[agent.replay.chosen], errors.abs().detach() + 0.01, atol=1e-5)


def test_return_that_grows_gets_the_error_that_it_ends_with():
    settings = ReplaySettings(epsilon=1, alpha=1, new_priority="error")
    replay = PrioritizedReplay(settings, lambda batch: batch.reward, 8, 1, 10_000, 1, 3, 0)
    for reward in (0, 0, 0, 8):
        add_one(replay, 0, X, replay.added, reward, X, reward > 0, False)
        found = shares(replay)
    assert found == pytest.approx(np.array([1, 9, 9, 9]) / 28, abs=1e-3)
