"""The lock, the barrier, no sharing, a set delay, a dearer step and pinning."""

import os

import gymnasium as gym
import numpy as np
import pytest
import torch
import toy_envs
from support import (
    SPECIAL_CASES,
    SerialRun,
    episodes,
    flat_gradient,
    last_state,
    make_arena,
    plain_arena,
    torch_twin,
    toy,
)

import hogwild
from hogwild.algorithms import ALGORITHMS
from hogwild.interfaces import Batch
from hogwild.runtime.plan import machine
from hogwild.runtime.worker.context import ArenaContext

SGD = {"name": "sgd", "lr": 1.0}
ROUNDS = 500


def add_one_by_reading_and_writing(arena, rank):
    exclusive, cells = ArenaContext(arena, rank).exclusive(), arena.arrays["weights/q"]
    cells[rank + 1] = 1
    while not cells[1:4].all():
        pass
    for _ in range(ROUNDS):
        with exclusive:
            value = cells[0]
            os.sched_yield()
            cells[0] = value + 1


@pytest.mark.parametrize("sync", ["locked", "hogwild"])
def test_lock_excludes_where_hogwild_loses_writes(start, sync):
    arena = make_arena(sync=sync, workers=3)
    arena.arrays["weights/q"][:] = 0
    for process in [start(add_one_by_reading_and_writing, arena, rank) for rank in range(3)]:
        process.join()
    assert (arena.arrays["weights/q"][0] == 3 * ROUNDS) == (sync == "locked")


@pytest.mark.parametrize("algo", [algo for algo in ALGORITHMS if algo not in SPECIAL_CASES])
@pytest.mark.parametrize("sync", ["locked", "synchronous"])
def test_no_gradient_is_stale_under_a_lock_or_a_barrier(train, algo, sync):
    planning = {"planning.mode": "queue" if sync == "locked" else "off"} if algo == "dyna-q" else {}
    settings = {"env": toy("Glide", algo), "workers": 3, "steps": 3001, "envs_per_worker": 2, **planning}
    settings |= {"ppo": {"target_kl": None}, "td3": {"gradient_steps": 3, "update_every": 6}}.get(algo, {})
    settings |= {"learning_starts": 2600} if "learning_starts" in ALGORITHMS[algo].settings_class.model_fields else {}
    summary = train(algo=algo, sync=sync, serial=False, **settings).summary
    assert (summary["env_steps"], summary["staleness"]["max"]) == (3001, 0) and summary["updates"] > 50


@pytest.mark.parametrize("control", [{"sync": "synchronous"}, {"gradient_delay": 1, "serial": True}], ids=str)
def test_a_control_takes_a_step_that_is_not_counted(control):
    arena = make_arena(workers=1, **control)
    parameters = ArenaContext(arena, 0).parameters("q")
    for _ in range(2):
        parameters.apply(np.ones_like(parameters.shared), counted=False)
    assert parameters.version > 0 and not arena.arrays["staleness"].any()


def batch_of(rank, step, rows=8):
    rng = np.random.default_rng([rank, step])
    observation, reward = rng.random((rows, 5), np.float32), rng.random(rows, np.float32)
    return Batch(observation, rng.integers(2, size=rows), reward, observation, np.zeros(rows, np.float32))


def learn_from_set_batches(arena, rank):
    context = ArenaContext(arena, rank)
    learner = arena.plan.algorithm.agent(arena.plan.settings, context).learner
    for step in range(10 + 5 * rank):  # They leave one after another.
        for place, part in zip(learner.batch, batch_of(rank, step), strict=True):
            place[:] = part
        learner.update()
    for finish in context.finishers:
        finish()


def test_synchronous_equals_one_large_batch(start):
    arena = plain_arena(sync="synchronous", workers=3, batch_size=8, loss="squared", optimizer={"lr": 0.01})
    model = torch_twin(arena.plan.blueprint.blocks["q"].shape, arena.arrays["weights/q"])
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for process in [start(learn_from_set_batches, arena, rank) for rank in range(3)]:
        process.join()
    for step in range(20):
        parts = [batch_of(rank, step) for rank in range(3) if step < 10 + 5 * rank]
        observation, action, reward, *_ = (torch.tensor(np.concatenate(part)) for part in zip(*parts, strict=True))
        optimizer.zero_grad()
        (model(observation.double()).gather(1, action[:, None])[:, 0] - reward).square().mean().backward()
        optimizer.step()
    for parameter in model.parameters():
        parameter.grad = parameter.data
    np.testing.assert_allclose(arena.arrays["weights/q"], flat_gradient(model), atol=1e-4)
    assert arena.arrays["version/q"][0] == 20


def test_serial_synchronous_a3c_steps_once_for_all_workers(train):
    result = train(algo="a3c", env="toy_envs:Corridor-v0", sync="synchronous", workers=3, steps=6000)
    assert (result.summary["updates"], result.summary["staleness"]["max"]) == (300, 0)
    assert last_state(result.path).arrays["version/critic"][0] == 100


@pytest.mark.parametrize("sync", ["locked", "synchronous", "independent"])
@pytest.mark.parametrize("serial", [True, False])
def test_each_control_learns(train, sync, serial):
    settings = {"gamma": 0.5, "steps": 60_000, "eval": {"every_steps": 500, "stop_clock": True}}
    assert train(env="toy_envs:Identity-v0", sync=sync, serial=serial, **settings).summary["status"] == "solved"


@pytest.mark.parametrize("algo", ["a3c", "dqn"])
def test_independent_worker_learns_just_as_a_lone_one(algo):
    settings = {"algo": algo, "optimizer": {"schedule": "linear", "schedule_steps": 2000}, "steps": None}
    settings |= {"normalize_observations": True} if algo == "a3c" else {"learning_starts": 0}
    alone, together = SerialRun(workers=1, **settings), SerialRun(workers=3, sync="independent", **settings)
    for _ in range(20):
        alone.turn(), together.turn()
    name = f"weights/{alone.arena.plan.blueprint.policy[0]}"
    assert together.arena.steps() == 3 * alone.arena.steps()
    np.testing.assert_array_equal(together.arena.arrays[name], alone.arena.arrays[name])


def test_delayed_gradient_lands_after_so_many_others():
    arena = make_arena(serial=True, gradient_delay=3, optimizer=SGD)
    workers = [ArenaContext(arena, rank).parameters("q") for rank in (0, 1)]
    before, moves = workers[0].shared.copy(), []
    for index in range(7):
        workers[index % 2].pull()
        workers[index % 2].apply(np.full_like(before, 2.0**index))
        moves.append(round(float(before[0] - workers[0].shared[0])))
    assert moves == [0, 0, 0, 1, 3, 7, 15]
    assert arena.arrays["staleness"].sum(axis=0)[:5].tolist() == [1, 1, 1, 1, 0]


@pytest.mark.parametrize(("algo", "delay"), [("dqn", 15), ("a3c", 0)])
def test_serial_mode_gives_the_staleness_of_sixteen_workers(train, algo, delay):
    summary = train(algo=algo, env="toy_envs:Glide-v0", workers=16, gradient_delay=delay, steps=8000).summary
    assert summary["staleness"] == {"median": 15, "p99": 15, "max": 15}


@pytest.mark.parametrize(
    ("settings", "tau", "period", "moves"),
    [({}, 0.001, 32, 32), ({}, 0.1, 32, 1), ({"adapt_to_workers": False}, 0.1, 1, 1), ({"sync": "locked"}, 0.1, 1, 1)],
)
def test_many_workers_move_the_target_more_rarely_and_keep_it_behind_their_gradients(settings, tau, period, moves):
    arena = make_arena(workers=64, target={"tau": tau, "every": 1}, **settings)
    learner = arena.plan.algorithm.agent(arena.plan.settings, ArenaContext(arena, 0)).learner
    arena.arrays["weights/q"][:], arena.arrays["weights/target"][:], seen = 0, 1, []
    for number in range(1, 70):
        learner.target_updater.after_update(number)
        seen.append(arena.arrays["weights/target"][0])
    assert seen == pytest.approx([(1 - tau) ** (number // period * moves) for number in range(1, 70)], rel=1e-5)


def test_step_cost_is_cpu_time_in_the_environment(train):
    summary = train(env="toy_envs:Constant-v0", step_cost=0.002, steps=200).summary
    assert summary["cpu_seconds"]["total"] >= 0.4
    assert summary["time_split"]["environment"] * summary["seconds"] >= 0.39


class Whereabouts(toy_envs.Constant):
    """Pays its affinity mask, in binary."""

    def __init__(self):
        super().__init__(reward=float(sum(2**core for core in os.sched_getaffinity(0))))


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="no affinity masks")
@pytest.mark.parametrize(("pin", "kept"), [(True, 2), (True, 1), (False, 1)])
def test_workers_stay_inside_the_affinity_mask(train, pin, kept):
    whole = os.sched_getaffinity(0)
    mask = sorted(whole)[-kept:]
    train(env="toy_envs:Constant-v0", serial=False, steps=10)  # The fork server starts with the wider mask.
    os.sched_setaffinity(0, mask)
    try:
        settings = {"steps": 3000, "step_cost": 1e-4, "learning_starts": 10**6}
        result = train(env=lambda: gym.Wrapper(Whereabouts()), pin=pin, workers=3, serial=False, **settings)
    finally:
        os.sched_setaffinity(0, whole)
    assert {row["score"] for row in episodes(result.path)} == {2.0**core for core in mask}


def test_pinning_takes_every_core_before_a_second_thread(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0, 1, 2, 3, 5}, raising=False)
    for cpu, siblings in enumerate(["0-1", "0-1", "2-3", "2-3", "4-5", "4-5"]):
        (tmp_path / f"cpu{cpu}/topology").mkdir(parents=True)
        (tmp_path / f"cpu{cpu}/topology/thread_siblings_list").write_text(siblings)
    assert machine.allowed_cores(tmp_path) == [0, 2, 5, 1, 3]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"algo": "dyna-q", "sync": "independent"}, "also has a planner"),
        ({"algo": "dyna-q", "sync": "synchronous", "planning.mode": "inline"}, "same updates in the same order"),
        ({"algo": "dyna-q", "env": "hogwild/DynaMaze-v0", "sync": "locked"}, "this run has none"),
        ({"algo": "dyna-q", "env": "hogwild/DynaMaze-v0", "serial": True, "gradient_delay": 1}, "this run has none"),
        ({"gradient_delay": 3}, "Set serial to true"),
        ({"pin": True, "serial": True}, "starts none"),
    ],
)
def test_control_that_cannot_work_is_refused(settings, message):
    with pytest.raises(hogwild.InputError, match=message):
        make_arena(**settings)
