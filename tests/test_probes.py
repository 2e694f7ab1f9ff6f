"""Lost writes, the distance from read to write, and the cosine of a stale and a fresh gradient."""

import numpy as np
import pytest
import torch
from support import flat_gradient, last_state, make_agent, make_arena, plain_arena, scramble, torch_twin, toy

from hogwild.runtime.sync import probes
from hogwild.runtime.worker.context import ArenaContext

ROUNDS = 10_000


def test_distance_and_cosine_are_autograds_for_a_delayed_gradient():
    settings = {"serial": True, "gradient_delay": 1, "probe_every": 1, "loss": "squared", "batch_size": 8}
    arena, rng = plain_arena(workers=1, **settings), np.random.default_rng(0)
    learner, shape = make_agent(arena).learner, arena.plan.blueprint.blocks["q"].shape
    observation, reward, action = rng.random((8, 5), np.float32), rng.random(8, np.float32), rng.integers(2, size=8)
    batch = learner.batch
    batch.observation[:], batch.action[:], batch.reward[:] = observation, action, reward
    read = arena.arrays["weights/q"].copy()
    learner.update()
    now = scramble(arena)["q"]
    batch.observation[:], batch.action[:], batch.reward[:] = 1, 0, 5  # A buffer reuses its batch.
    learner.update()

    def gradient(weights):
        model = torch_twin(shape, weights)
        values = model(torch.tensor(observation).double())[np.arange(8), action]
        (values - torch.tensor(reward)).square().mean().backward()
        return flat_gradient(model) / np.linalg.norm(flat_gradient(model))

    expected = {"samples": 1, "distance": np.linalg.norm(now - read), "cosine": gradient(read) @ gradient(now)}
    assert probes.figures(arena) == pytest.approx(expected | {"lost_writes": None}, abs=1e-4)
    assert abs(expected["cosine"]) < 0.9


@pytest.mark.parametrize(
    "settings",
    [
        {"algo": "dqn", "dueling": True, "replay": {"prioritized": True}},
        {"algo": "dqn", "backend": "torch"},
        {"algo": "dyna-q", "planning": {"mode": "inline"}, "learning_starts": 500},
        {"algo": "pqn", "envs_per_worker": 2, "batch_size": 40},
        {"algo": "n-step-q"},
        {"algo": "a3c", "network": {"shared": True}},
        {"algo": "ppo"},
        {"algo": "vtrace"},
        {"algo": "sac"},
        {"algo": "td3"},
    ],
    ids=str,
)
def test_fresh_gradient_equals_itself_and_probing_changes_nothing(train, settings):
    settings = {"env": toy("Glide", settings["algo"]), "steps": 700, "workers": 1, "target_score": None, **settings}
    fresh = train(probe_every=3, **settings).summary["probes"]
    assert fresh["samples"] > 5 and (fresh["distance"], fresh["cosine"]) == pytest.approx((0, 1), abs=1e-5)
    late, plain = (train(gradient_delay=5, probe_every=every, **settings) for every in (3, None))
    assert late.summary["probes"]["distance"] > 0 and late.summary["probes"]["cosine"] < 1 - 1e-6
    assert plain.summary["probes"] is None
    probed, unprobed = (last_state(run.path).arrays for run in (late, plain))
    on_the_clock = {"reports/planning/ages": None}
    np.testing.assert_equal(probed | on_the_clock, unprobed | on_the_clock)


def count_in_the_weights(arena, rank):
    context = ArenaContext(arena, rank)
    parameters, exclusive, ready = context.parameters("q"), context.exclusive(), arena.arrays["weights/target"]
    ones = -np.ones_like(parameters.shared)
    ready[rank] = 1
    while not ready[:2].all():
        pass
    for _ in range(ROUNDS):
        with exclusive:
            parameters.pull()
            parameters.apply(ones)


@pytest.mark.parametrize("sync", ["locked", "hogwild"])
def test_lost_writes_are_near_those_of_weights_that_only_count(start, sync):
    arena = make_arena(sync=sync, probe_every=1000, optimizer={"name": "sgd", "lr": 1.0})
    arena.arrays["weights/q"][:] = arena.arrays["weights/target"][:] = 0
    for process in [start(count_in_the_weights, arena, rank) for rank in range(2)]:
        process.join()
    truth, found = 1 - arena.arrays["weights/q"].mean(dtype=float) / (2 * ROUNDS), probes.figures(arena)["lost_writes"]
    assert found == pytest.approx(truth, abs=0.15 if sync == "hogwild" else 0)


def test_lost_writes_are_what_the_counts_lack():
    arena = make_arena(probe_every=100)
    parameters = ArenaContext(arena, 0).parameters("q")
    for _ in range(10):
        parameters.apply(np.ones_like(parameters.shared))
    arena.arrays["tally/q"] -= 2
    assert probes.figures(arena)["lost_writes"] == pytest.approx(0.2)
