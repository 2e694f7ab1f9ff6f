"""The exchange between a hub and its nodes, in this process. test_cluster.py has it on Ray."""

import dataclasses
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import SPECIAL_CASES, toy

from hogwild.algorithms import ALGORITHMS
from hogwild.cluster import member
from hogwild.cluster.hub import Hub
from hogwild.cluster.topology import HubTopology
from hogwild.components.normalization import pool_moments
from hogwild.errors import TrainingError
from hogwild.kernels.moments import observe
from hogwild.runs.logs import Episode
from hogwild.runtime.plan.resolve import make_plan
from hogwild.runtime.shared import state
from hogwild.runtime.shared.arena import SCORES, Arena, Counter
from hogwild.runtime.worker.learners import Worker
from hogwild.runtime.worker.roles import HelperRunner


class Node:
    def __init__(self, run, slot):
        self.run, run.lives = run, run.lives + 1
        self.account, start = run.hub.join(slot)
        self.arena = Arena(member.plan_for(run.arena.plan, run.lives))
        self.member, count = member.Member(self.arena, start), len(self.arena.workers)
        self.helpers = [HelperRunner(self.arena, index) for index in range(count, len(self.arena.plan.learners))]
        self.workers = [Worker(self.arena, index, pause=self.help) for index in range(count)]

    def help(self):
        for helper in self.helpers:
            helper.turn()

    def work(self):
        for worker in self.workers:
            worker.turn()
        self.help()

    def answer(self):
        news = pickle.loads(pickle.dumps(self.run.hub.news(self.account)))
        return self.member.exchange(news, last=all(worker.done for worker in self.workers))

    def exchange(self):
        self.run.hub.take(self.account, report := self.answer())
        self.run.episodes += map(Episode._make, self.run.arena.channel(SCORES, 0).drain()[:, : len(Episode._fields)])
        return report.last


class Run:
    def __init__(self, nodes=2, **settings):
        given = {"env": "toy_envs:Corridor-v0", "workers": 1, "seed": 0, "serial": True, "nodes": nodes, **settings}
        self.arena = Arena(dataclasses.replace(make_plan(None, given), topology=HubTopology(print)))
        self.hub, self.lives, self.episodes = Hub(self.arena, lambda: False), 0, []
        self.nodes = [Node(self, slot) for slot in range(nodes)]

    def finish(self):
        live = list(self.nodes)
        while live or self.hub.steps_to_give():
            live = live or [Node(self, 0)]
            for node in list(live):
                node.work()
                if node.exchange():
                    self.hub.leave(node.account)
                    live.remove(node)
        return self


def test_the_hub_gets_each_delta_once_and_the_nodes_get_each_others():
    run, rng = Run(nodes=3), np.random.default_rng(0)
    expected = run.arena.arrays["weights/q"].astype(float)
    for node in run.nodes:
        node.exchange()
    for _ in range(20):
        some = [run.nodes[index] for index in rng.permutation(3)[: rng.integers(1, 4)]]
        for node in some:
            step = rng.normal(size=len(expected)).astype(np.float32)
            node.arena.arrays["weights/q"] += step
            expected += step / 3
        for node, report in [(node, node.answer()) for node in some]:  # Their calls overlap.
            run.hub.take(node.account, report)
    for node in run.nodes:
        node.exchange()
    for arena in (run.arena, *(node.arena for node in run.nodes)):
        np.testing.assert_allclose(arena.arrays["weights/q"], expected, atol=1e-4)


@given(st.integers(1, 3000), st.lists(st.tuples(st.integers(0, 1), st.sampled_from("wwwweel")), max_size=30))
def test_the_budget_is_met_exactly_whatever_is_lost(steps, events):
    run, reported = Run(steps=steps, workers=2, learning_starts=10**6), 0
    for slot, event in events:
        node = run.nodes[slot]
        if event == "w":
            node.work()
        elif event == "e":
            before = node.account.steps
            node.exchange()
            reported += node.arena.total(Counter.STEPS) - before
        else:
            run.hub.leave(node.account)
            run.nodes[slot] = Node(run, slot)
        assert run.arena.steps() == reported
    assert run.finish().arena.steps() == steps
    for column in ("env_steps", "seconds"):
        assert (values := [getattr(episode, column) for episode in run.episodes]) == sorted(values)
    assert sum(episode.length for episode in run.episodes) <= steps


@pytest.mark.parametrize("algo", sorted(ALGORITHMS.keys() - set(SPECIAL_CASES)))
def test_every_algorithm_exchanges_and_leaves_a_state_that_one_machine_takes(algo):
    settings = {"algo": algo, "env": toy("Corridor", algo), "steps": 5000, "network.hidden": [8]}
    run = Run(**settings)
    before = run.arena.policy_weights()
    run.finish()
    assert run.arena.total(Counter.UPDATES) == sum(node.arena.total(Counter.UPDATES) for node in run.nodes) > 0
    assert {episode.worker for episode in run.episodes} == {0, 1}
    name = run.arena.plan.policy_names[0]
    assert not np.array_equal(before[name], run.arena.arrays[name])

    alone = Arena(make_plan(None, settings | {"workers": 1, "seed": 0}))
    state.restore(alone, state.capture(run.arena), run.arena.plan.learners)
    assert alone.steps() == 5000 and np.array_equal(alone.arrays[name], run.arena.arrays[name])
    if "optimizer/q" in alone.arrays:
        assert alone.arrays["optimizer/q"].any()


def test_observation_moments_are_those_of_all_the_nodes_together():
    run, rng = Run(algo="a3c", env="CartPole-v1", normalize_observations=True), np.random.default_rng(0)
    name, seen = "arrays/observation_moments", []
    for turn in range(6):
        node = run.nodes[turn % 2]
        seen.append(rng.normal(turn, 1 + turn, (10 + turn, 4)).astype(np.float32))
        observe(node.arena.arrays[name][0], seen[-1])
        node.exchange()
        if turn == 3:
            run.hub.leave(node.account)
            run.nodes[1] = Node(run, 1)
    run.nodes[0].exchange()
    seen = np.concatenate(seen).astype(float)
    for arena in (run.arena, *(node.arena for node in run.nodes)):
        expected = [seen.mean(axis=0), seen.var(axis=0), [len(seen)] * 4]
        np.testing.assert_allclose(pool_moments(arena.arrays[name])[:3], expected, rtol=1e-6)


def test_planning_accounts_add_up_over_the_nodes():
    run = Run(algo="dyna-q", env="hogwild/DynaMaze-v0", steps=3000).finish()
    produced, consumed, dropped, remaining = run.arena.report_totals("planning")["ledger"]
    assert (produced, consumed + dropped, remaining) == (3000, 3000, 0)
    planned = sum(node.arena.report_totals("planning")["plans"] for node in run.nodes)
    np.testing.assert_allclose(run.arena.report_totals("planning")["plans"], planned)


def test_nodes_share_out_the_totals_and_follow_the_whole_runs_progress():
    run = Run(nodes=4, episodes=7, replay={"capacity": 8000}, learning_starts=400)
    first, second = run.nodes[:2]
    assert (first.arena.plan.settings.replay.capacity, first.arena.plan.settings.learning_starts) == (2000, 100)
    assert len({node.arena.seed(0, "environment") for node in run.nodes}) == 4
    first.exchange()
    while not first.workers[0].done:
        first.work()
    first.exchange()
    second.exchange()
    assert second.arena.progress() == (first.arena.steps(), 7) and len(run.episodes) == 7
    assert run.arena.steps() == sum(episode.length for episode in run.episodes)


def test_a_node_that_joins_late_skips_the_random_warm_up():
    run = Run(algo="sac", env="Pendulum-v1", learning_starts=100, steps=200).finish()
    assert Node(run, 0).workers[0]._agent.warm_up.steps_left == 0


def test_a_budget_that_is_given_out_at_once_is_shared_evenly():
    run = Run(nodes=3, steps=9001, exchange={"every_seconds": 1})
    assert [run.hub.news(node.account).allowance for node in run.nodes] == [3001, 3001, 2999]


def test_a_node_that_is_silent_takes_no_share_from_the_others():
    run = Run()
    first, second = (node.account for node in run.nodes)
    assert [run.hub.news(account).share for account in (first, second, first)] == [1, 0.5, 0.5]
    assert [run.hub.news(first).share for _ in range(20)][-1] == 1 and run.hub.news(second).share == 0.5


def test_weights_that_are_not_finite_never_reach_the_hub():
    run = Run()
    run.nodes[0].arena.arrays["weights/q"][3] = np.nan
    with pytest.raises(TrainingError, match="node 0 are not finite"):
        run.nodes[0].exchange()
    assert np.isfinite(run.arena.arrays["weights/q"]).all()


def test_hub_gets_each_row_of_replay_once_and_shares_them_among_nodes_that_join():
    run = Run(steps=600, n_step=1, learning_starts=100, checkpoint={"every_seconds": 1e-9}).finish()

    def rows(*arenas):
        rings = (arena.array("replay.rows")[0, : arena.array("replay.counts")[0, 0]] for arena in arenas)
        return sorted(bytes(row) for ring in rings for row in ring)

    assert len(rows(run.arena)) == 600 and rows(run.arena) == rows(*(node.arena for node in run.nodes))
    later = [Node(run, slot) for slot in range(2)]
    assert rows(*(node.arena for node in later)) == rows(run.arena) and len(rows(later[0].arena)) == 300
    later[0].exchange()
    assert len(rows(run.arena)) == 600
