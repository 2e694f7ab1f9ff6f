"""Lag as a variable, and the figures that show it."""

import collections

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import SerialRun
from test_imagination import report
from test_queues import OVERFLOWS, TASKS, ledger_of, metrics

import hogwild
from hogwild.config.settings import RewardSettings
from hogwild.envs.tasks.listings import ListedTask
from hogwild.kernels import broadcast
from hogwild.planning import accounts
from hogwild.roles import Ledger
from hogwild.runtime.shared.channels import Ring, Stack

MAZE = {"algo": "dyna-q", "env": "hogwild/DynaMaze-v0", "workers": 1, "episodes": None}
BLOCKING = {"algo": "dyna-q", "env": "hogwild/BlockingMaze-v0"}


@pytest.mark.parametrize("kind", [Ring, Stack])
@pytest.mark.parametrize("overflow", OVERFLOWS)
@given(capacity=st.integers(1, 9), moves=st.lists(st.tuples(st.sampled_from("ote"), st.integers(1, 12)), max_size=30))
def test_channel_with_an_age_limit_behaves_as_a_bounded_list(kind, overflow, capacity, moves):
    channel, waiting = kind(np.zeros((capacity, 2)), np.zeros((2, 16), np.int64)), []
    counts, number = collections.Counter(), 0
    for move, size in moves:
        if move == "t":
            out, expected = np.zeros((size, 2)), waiting[:size] if kind is Ring else waiting[-size:]
            assert sorted(out[: channel.take(out), 1]) == expected
            counts["consumed"] += len(expected)
            waiting = [each for each in waiting if each not in expected]
        elif move == "e":
            channel.expire(0, number - size)
            counts["dropped"] += sum(each < number - size for each in waiting)
            waiting = [each for each in waiting if each >= number - size]
        else:
            offered = min(size, capacity - len(waiting)) if overflow == "block" else size
            records = np.arange(number, number + size).repeat(2).reshape(-1, 2) * 1.0
            assert channel.offer_all(records, overflow) == offered
            waiting, number = [*waiting, *range(number, number + offered)], number + size
            counts.update(produced=offered, dropped=max(0, len(waiting) - capacity))
            waiting = waiting[-capacity:] if overflow == "drop-oldest" else waiting[:capacity]
        assert channel.ledger() == Ledger(counts["produced"], counts["consumed"], counts["dropped"], len(waiting))


@pytest.mark.parametrize("overflow", OVERFLOWS)
def test_newest_first_ledger_is_exact_between_real_processes(train, overflow):
    queue = {"order": "newest-first", "capacity": 32, "overflow": overflow, "max_age": 40}
    figures = train(**MAZE, serial=False, steps=20_000, planning={"ratio": None, "queue": queue}).summary["planning"]
    ledger = ledger_of(figures)
    assert ledger.produced == 20_000 == sum(ledger[1:]) and ledger.consumed


@pytest.mark.parametrize("workers", [1, 3])
def test_delay_holds_back_exactly_the_items_of_the_last_steps(workers):
    run = SerialRun(**MAZE | {"workers": workers}, steps=900, planning={"delay": 120})
    while run.turn():
        figures, steps = report(run.arena), run.arena.steps()
        assert figures["held"] == min(120, steps) and figures["produced"] == steps - figures["held"]


@pytest.mark.parametrize("task", TASKS)
def test_models_age_is_the_delay(task):
    settings = {"learning_starts": 0, "update_every": 1, "steps": 1500, "envs_per_worker": 1}
    run = SerialRun(**MAZE | task, **settings, planning={"delay": 200, "mode": "inline"}).finish()
    assert report(run.arena)["model_age"] == pytest.approx(200, abs=16)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("cost", [0.5, 3])
def test_step_cost_sets_the_planners_updates_and_its_intake(task, cost):
    settings = {"learning_starts": 0, "update_every": 1, "steps": 601, "envs_per_worker": 1, "batch_size": 8}
    figures = report(SerialRun(**MAZE | task, **settings, planning={"step_cost": cost}).finish().arena)
    assert figures["updates"] == 600 / cost  # Its time begins with the first item.
    per_update = figures["produced"] // 601
    assert figures["consumed"] == per_update * min(600, 600 / cost) and figures["dropped"] == 0


def test_items_that_never_wait_are_never_too_old_and_more_planners_age_no_model():
    planning = {"slack": 0, "queue": {"max_age": 20}}
    assert report(SerialRun(**MAZE | {"workers": 4}, steps=2000, planning=planning).finish().arena)["dropped"] == 0
    planning = {"planners": 8, "step_cost": 0.8}
    assert report(SerialRun(**MAZE, steps=1000, planning=planning).finish().arena)["model_age"] < 2


def test_slow_planner_and_a_full_queue_do_not_hang():
    planning = {"step_cost": 5, "queue": {"capacity": 10, "overflow": "block"}}
    figures = report(SerialRun(**MAZE, steps=500, planning=planning).finish().arena)
    assert (figures["produced"], figures["dropped"], figures["consumed"]) == (500, 0, 490)


def test_real_processes_with_every_kind_of_lag_end_and_resume_with_an_exact_ledger(train):
    planning = {"delay": 50, "step_cost": 3, "planners": 3, "queue": {"capacity": 12, "overflow": "block"}}
    result = train(**MAZE | {"workers": 2}, serial=False, steps=2000, planning=planning)
    ledger = ledger_of(hogwild.resume(result.path, steps=2500, quiet=True).summary["planning"])
    assert ledger.produced == sum(ledger[1:]) > 2000


def test_newest_first_and_a_greatest_age_keep_a_slow_planners_model_young():
    def age(**queue):
        run = SerialRun(**MAZE, steps=2000, planning={"step_cost": 4, "queue": queue}).finish()
        return report(run.arena)["model_age"]

    assert age() == pytest.approx(0.75 * 1000, rel=0.02)  # It falls behind by three steps in four.
    assert age(order="newest-first") < 5 and age(max_age=100) == pytest.approx(100, abs=8)


def test_lagging_model_looks_right_on_its_queue_and_wrong_on_fresh_transitions(train):
    settings = {"env": "hogwild/SwappedPole-v0", "env_kwargs": {"change_after": 1000}, "log": {"every_steps": 200}}
    planning = {"model": "network", "rollout": 1, "ratio": 1, "delay": 600}
    result = train(algo="dyna-q", workers=1, steps=1500, learning_starts=100, **settings, planning=planning)
    (line,) = [line["planning"] for line in metrics(result.path) if 1400 <= line["env_steps"] < 1500]
    assert line["fresh_model_error"]["observation"] > 5 * line["model_error"]["observation"]


def test_lines_come_by_steps(train):
    lines = metrics(train(**MAZE, steps=3000, log={"every_steps": 250}).path)
    assert [line["env_steps"] // 250 for line in lines] == list(range(1, 13))


def test_true_values_are_frozen_lakes_published_ones():
    lake = gym.make("FrozenLake-v1").unwrapped
    values = ListedTask(lake.P, lake.initial_state_distrib, (16, 4)).action_values(1, RewardSettings()).max(1)
    assert values[0] == pytest.approx(14 / 17) and np.isnan(values[[5, 7, 11, 12, 15]]).all()


def test_value_error_is_against_the_maze_as_it_now_is():
    run = SerialRun(**BLOCKING, steps=4000, planning={"ratio": 50, "bonus": 0})
    truth, start = run.arena.array(accounts.TRUE_VALUES), 5 * 9 + 3
    run.turn()
    assert truth[start] == pytest.approx(0.95**9)
    errors = run.finish().arena.array("q").max(axis=1) - truth[:-1]
    assert truth[start] == pytest.approx(0.95**15) and np.isfinite(errors).sum() == 54 - 8 - 1
    assert report(run.arena)["value_error"] == pytest.approx(np.sqrt(np.nanmean(errors**2)))
    assert report(SerialRun(algo="dyna-q", env="Blackjack-v1", steps=50).finish().arena)["value_error"] is None


def test_eight_planners_reach_as_many_goals_as_one():
    def goals(planners):
        runs = (SerialRun(**BLOCKING, seed=seed, planning={"planners": planners}).finish() for seed in range(8))
        return np.median([len(run.episodes) for run in runs])

    assert goals(8) > 0.85 * goals(1) > 90


def test_reader_of_a_broadcast_gets_all_but_its_own_and_what_was_overwritten():
    logs, counts, positions = np.zeros((3, 8, 1)), np.zeros((3, 8), np.int64), np.zeros(3, np.int64)
    for writer, count in enumerate((3, 5, 20)):
        broadcast.publish(logs[writer], counts[writer], 100.0 * writer + np.arange(count)[:, None])
    out = np.zeros((32, 1))
    assert out[: broadcast.collect(logs, counts, positions, 1, out), 0].tolist() == [0, 1, 2, *range(213, 220)]
    assert broadcast.collect(logs, counts, positions, 1, out) == 0


@pytest.mark.parametrize(
    ("name", "later"), [("SwappedPole", {"force_mag": -10}), ("ChangedPole", {"gravity": 30, "length": 0.25})]
)
def test_changing_pole_is_gymnasiums_before_and_after(name, later):
    own = {"wind": 0, "gravity": 30, "half_length": 0.25} if name == "ChangedPole" else {}
    env, reference = gym.make(f"hogwild/{name}-v0", change_after=3, **own), gym.make("CartPole-v1").unwrapped
    reference.reset()
    reference.state = env.reset(seed=0)[0].astype(float)
    for step in range(6):
        if step == 3:
            vars(reference).update(later)
            reference.polemass_length = reference.masspole * reference.length
        np.testing.assert_allclose(env.step(step % 2)[0], reference.step(step % 2)[0], atol=1e-6)
