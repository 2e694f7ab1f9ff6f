"""What processes see of each other through the arena."""

import dataclasses

import numpy as np
import pytest
from support import episodes, make_arena, plain_arena

from hogwild.runtime.monitor.metrics import staleness_figures
from hogwild.runtime.shared.arena import SCORES, Counter
from hogwild.runtime.worker.context import ArenaContext
from hogwild.runtime.worker.learners import Worker

SGD = {"name": "sgd", "lr": 1.0}


def step_by_one(arena, rank):
    context = ArenaContext(arena, rank)
    parameters = context.parameters("q")
    parameters.apply(np.ones_like(parameters.shared))
    context.target("target").polyak_update(parameters, 0.5)


def test_update_in_one_process_is_visible_in_another(start):
    arena = plain_arena(optimizer=SGD, network={"hidden": []})
    mine, x = ArenaContext(arena, 0).parameters("q"), np.ones(5, np.float32)
    weights, values = mine.shared.copy(), mine.network.predict(x).copy()
    start(step_by_one, arena, 1).join()
    np.testing.assert_allclose(mine.shared, weights - 1)
    np.testing.assert_allclose(arena.arrays["weights/target"], weights - 0.5, atol=1e-6)
    # The private copy holds still until it is pulled. Then five weights and a bias are each 1 lower.
    np.testing.assert_array_equal(mine.network.predict(x), values)
    mine.pull()
    np.testing.assert_allclose(mine.network.predict(x), values - 6, atol=1e-5)


def test_step_is_added_to_the_others_and_does_not_replace_them():
    arena = make_arena(optimizer=SGD)
    first, second = (ArenaContext(arena, rank).parameters("q") for rank in (0, 1))
    before = first.shared.copy()
    assert [p.apply(np.ones_like(before)) for p in (first, second)] == [1, 2]
    np.testing.assert_allclose(first.shared, before - 2, atol=1e-6)


@pytest.mark.parametrize(("limit", "applied"), [(None, True), (3, True), (2, False)])
def test_staleness_counts_the_updates_that_overtook_a_gradient(limit, applied):
    arena = make_arena(optimizer=SGD, max_staleness=limit)
    slow, fast = (ArenaContext(arena, rank).parameters("q") for rank in (0, 1))
    gradient, before = np.ones_like(slow.shared), slow.shared.copy()
    for _ in range(3):
        fast.apply(gradient)
    assert (slow.apply(gradient), slow.dropped) == ((4, 0) if applied else (0, 1))
    np.testing.assert_allclose(slow.shared, before - 3 - applied, atol=1e-5)
    assert staleness_figures(arena.arrays["staleness"].sum(axis=0)) == {"median": 0, "p99": 3, "max": 3}
    assert (arena.total(Counter.UPDATES), arena.total(Counter.DROPPED)) == (3 + applied, 1 - applied)


COMPILED = {"env": "CartPole-v1"}  # It gives no info, so a score's record has five numbers.


def send_numbers(arena, rank):
    channel = arena.channel(SCORES, rank)
    for number in range(200_000):
        record = np.full(5, float(number))
        while not channel.offer(record):
            pass


def test_channel_neither_loses_nor_tears_records(start):
    arena = make_arena(**COMPILED)
    channel, sender, parts = arena.channel(SCORES, 1), start(send_numbers, arena, 1), []
    while sender.is_alive() or len(channel):
        if len(records := channel.drain()):
            parts.append(records)
    np.testing.assert_array_equal(np.concatenate(parts), np.arange(200_000).repeat(5).reshape(-1, 5))


def test_full_channel_refuses_a_record_and_keeps_the_rest():
    channel = make_arena(**COMPILED).channel(SCORES, 0)
    assert [channel.offer(np.full(5, float(n))) for n in range(1026)] == [True] * 1024 + [False] * 2
    assert channel.drain()[:, 0].tolist() == list(range(1024))


def test_all_workers_contribute_and_explore_differently(train):
    settings = {"exploration": {"end": 1}, "reward": {"clip": 1}, "target_score": None, "remedies": False}
    result = train(env="toy_envs:Signature-v0", workers=4, serial=False, steps=60_001, **settings)
    summary, rows = result.summary, episodes(result.path)
    assert summary["env_steps"] == sum(summary["worker_steps"]) == 60_001
    assert min(summary["worker_updates"]) > 0 and sum(summary["worker_updates"]) == summary["updates"]
    for rank, steps in enumerate(summary["worker_steps"]):
        assert sum(row["worker"] == rank for row in rows) == steps // 40
    assert len({row["score"] for row in rows}) == len(rows)  # No two episodes took the same 40 actions.


def test_workers_get_different_environments():
    arena = make_arena(env="CartPole-v1", workers=4, envs_per_worker=3)
    assert len({tuple(row) for rank in range(4) for row in Worker(arena, rank)._envs.first.observation}) == 12


@pytest.mark.parametrize("source", ["python", "numpy", "actions"])
def test_workers_draw_differently_from_generators_that_reset_does_not_seed(train, source):
    settings = {"env": "toy_envs:Careless-v0", "env_kwargs": {"source": source}, "steps": 200}
    scores = [row["score"] for seed in (0, 1) for row in episodes(train(serial=False, seed=seed, **settings).path)]
    assert len(set(scores)) == 400
    callers = np.random.get_state()[1].copy()
    assert train(**settings).summary["mean_score"] == train(**settings).summary["mean_score"]
    assert np.array_equal(np.random.get_state()[1], callers)


def test_only_counted_blocks_add_to_the_updates(monkeypatch):
    arena = make_arena()
    blueprint = arena.plan.blueprint
    blueprint.blocks["q"] = dataclasses.replace(blueprint.blocks["q"], counted=False)
    monkeypatch.setattr(type(arena.plan), "blueprint", blueprint)
    parameters = ArenaContext(arena, 0).parameters("q")
    assert parameters.apply(np.ones_like(parameters.shared)) == 1
    assert arena.total(Counter.UPDATES) == arena.arrays["staleness"].sum() == 0


def test_episodes_faster_than_the_monitor_are_all_logged(train):
    result = train(env="toy_envs:Constant-v0", workers=3, serial=False, steps=50_000, learning_starts=10**6)
    assert len(episodes(result.path)) == result.summary["episodes"] == 50_000
