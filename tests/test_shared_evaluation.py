"""Workers play shares of a confirmation, and the scores are those that one process would have got."""

import os
import signal

import gymnasium as gym
import numpy as np
import pytest
from support import finish, listed, make_arena, summary, wait_until

from hogwild.envs.simulators import building
from hogwild.evaluation.playing import Evaluator
from hogwild.evaluation.scores import Scores
from hogwild.evaluation.training import coordinator, player
from hogwild.evaluation.training.journal import Journal
from hogwild.evaluation.training.player import Player
from hogwild.evaluation.training.sharing import SharedEvaluation
from hogwild.evaluation.training.snapshot import Snapshot
from hogwild.runs import logs
from hogwild.runs.folder import RunFolder
from hogwild.runtime.launch import launcher
from hogwild.runtime.plan import machine
from hogwild.runtime.shared.arena import Counter, Flag

EPISODES = 30


def pushing(arena, gain):
    """A linear policy that pushes right when `gain` times the pole's angle is positive."""
    weights = arena.policy_weights()
    weights["weights/q"][:] = 0
    outputs = arena.plan.blueprint.blocks["q"].shape.outputs
    weights["weights/q"][2 * outputs + 1] = gain
    return weights


def expected(seeds, gain):
    scores, env = [], gym.make("CartPole-v1")
    for seed in seeds:
        observation, score, over = env.reset(seed=seed)[0], 0, False
        while not over:
            observation, reward, over = env.step(int(gain * observation[2] > 0))[:3]
            score += reward
        scores.append(score)
    return scores


class Table:
    """A monitor and two workers with a core each, and a third worker with none, all taking turns in this process."""

    def __init__(self, **settings):
        self.arena = arena = make_arena(**{"env": "CartPole-v1", "workers": 3, "network": {"hidden": []}} | settings)
        self.shared = SharedEvaluation.of(arena)
        evaluator = Evaluator(building.for_scoring(arena.plan.make_env), arena.plan.settings, 0)
        self.coordinator = coordinator.Coordinator(arena, self.shared, evaluator, Journal(arena), cores=3)
        self.players = [Player(arena, rank, cores=3) for rank in range(3)]

    def begin(self, gain, give_up=lambda scores: False):
        weights, scores = pushing(self.arena, gain), Scores()
        actor = self.arena.plan.actor(weights)
        self.job = self.coordinator.play(Snapshot(weights), actor, scores, EPISODES, lambda: give_up(scores))
        next(self.job)
        return scores

    def finish(self, players):
        for _ in self.job:
            self.arena.counters[-1, Counter.HEARTBEAT] += 1
            assert all(each.turn() for each in players)
        return [self.shared.seed(episode) for episode in range(EPISODES)]


@pytest.fixture(autouse=True)
def no_sleep(monkeypatch):
    monkeypatch.setattr(player, "_SLEEP", 0)


def test_scores_are_those_of_each_seed_in_order_and_only_players_with_a_core_play():
    table = Table()
    assert not any(each.turn() for each in table.players)
    scores = table.begin(1)
    seeds = table.finish(table.players)
    assert scores.values == expected(seeds, 1) and len(set(seeds)) == EPISODES and len(set(scores.values)) > 5
    played = table.arena.workers[:, Counter.PLAYED]
    assert played[0] > 0 and played[1] > 0 and played[2] == 0
    table.coordinator.release()
    assert not any(each.turn() for each in table.players)
    assert (table.arena.workers[:, Counter.WAITING] > 0).all()  # The time that training lost.


def test_giving_up_waits_for_a_slow_player_whose_episode_came_earlier():
    table = Table()
    scores = table.begin(1, give_up=lambda scores: len(scores) >= 10)
    table.players[0].turn()
    for _ in range(20):
        next(table.job)
    assert len(scores) < 10
    seeds = table.finish(table.players)
    assert scores.values == expected(seeds[:10], 1)


def test_episodes_of_a_player_that_dies_are_played_by_the_monitor(monkeypatch):
    monkeypatch.setattr(coordinator, "_PATIENCE", 0.01)
    table = Table()
    scores = table.begin(1)
    assert table.shared.claim(table.shared.number, 4)  # It never reports.
    seeds = table.finish(table.players[1:])
    assert scores.values == expected(seeds, 1)


def test_late_reports_on_a_superseded_snapshot_are_not_counted():
    table = Table()
    table.begin(-1)
    for _ in range(6):
        table.players[0].turn()
    assert table.arena.depth("evaluation outcomes") > 0
    scores = table.begin(1)
    seeds = table.finish(table.players[1:])
    assert scores.values == expected(seeds, 1)


def test_snapshot_that_changes_while_it_is_copied_is_not_played(monkeypatch):
    table = Table()
    table.begin(1)
    copy = SharedEvaluation.copy_snapshot

    def overtaken(shared):
        table.begin(-1)
        return copy(shared)

    monkeypatch.setattr(SharedEvaluation, "copy_snapshot", overtaken)
    table.players[0].turn()
    assert table.arena.total(Counter.PLAYED) == 0


def test_training_goes_on_if_the_monitor_falls_silent(monkeypatch):
    table = Table()
    table.begin(1)
    assert table.players[2].turn()
    monkeypatch.setattr(player, "_PATIENCE", 0)
    assert not table.players[2].turn()


@pytest.mark.parametrize(
    "settings", [{"stop_at_target": False}, {"sync": "synchronous"}, {"network": {"hidden": [512, 512]}}], ids=str
)
def test_some_runs_share_only_their_last_evaluation(settings):
    table = Table(**settings)
    assert not table.coordinator.available
    table.arena.flags[Flag.STOP] = 1
    assert table.coordinator.available


def test_failed_confirmations_stop_being_shared_until_training_has_caught_up():
    table = Table()
    assert table.coordinator.available
    table.begin(1)
    table.coordinator.release()
    assert not table.coordinator.available
    table.arena.workers[0, Counter.FIRST_STEP] = table.arena.clock.read() - 1000
    assert table.coordinator.available


@pytest.mark.parametrize(
    "settings",
    [
        {"env": "toy_envs:Corridor-v0"},
        {"env": lambda: gym.make("CartPole-v1")},
        {"wrappers": ["gymnasium.wrappers:RecordEpisodeStatistics"]},
        {"serial": True},
    ],
    ids=["own", "function", "wrapped", "serial"],
)
def test_workers_get_no_further_environment_unless_it_is_known_to_be_safe(settings):
    assert SharedEvaluation.of(make_arena(**{"env": "CartPole-v1", **settings})) is None


@pytest.mark.skipif(machine.usable_cores() < 2, reason="A worker plays only on a core of its own.")
@pytest.mark.parametrize(("target", "steps"), [(-201, 10**9), (None, 2000)], ids=["confirmation", "last snapshot"])
def test_real_workers_share_an_evaluation_and_the_accounts_add_up(train, monkeypatch, target, steps):
    arenas, prepare = [], launcher.prepare
    monkeypatch.setattr(launcher, "prepare", lambda plan: arenas.append(prepare(plan)) or arenas[0])
    settings = {"env": "MountainCar-v0", "serial": False, "eval": {"episodes": 200, "screen_share": None}}
    result = train(target_score=target, steps=steps, **settings).summary
    counters = arenas[0][0].counters
    assert result["status"] == ("solved" if target else "finished") and result["evaluation"]["episodes"] == 200
    assert counters[0, Counter.PLAYED] > 0 and not result["faults"]
    assert np.all(counters[:, Counter.CONFIRMING] <= counters[:, Counter.CPU])
    assert result["cpu_seconds"]["confirming"] > counters[-1, Counter.CONFIRMING]


@pytest.mark.skipif(machine.usable_cores() < 2, reason="A worker plays only on a core of its own.")
def test_workers_play_a_share_of_an_atari_runs_last_games(train, monkeypatch):
    pytest.importorskip("ale_py")
    arenas, prepare = [], launcher.prepare
    monkeypatch.setattr(launcher, "prepare", lambda plan: arenas.append(prepare(plan)) or arenas[0])
    result = train(env="ALE/Pong-v5", serial=False, steps=64, max_episode_steps=300, eval={"episodes": 12}).summary
    assert result["evaluation"]["episodes"] == 12 and not result["faults"]
    assert arenas[0][0].counters[0, Counter.PLAYED] >= 300


@pytest.mark.skipif(machine.usable_cores() < 2, reason="A worker plays only on a core of its own.")
def test_shared_confirmation_outlives_a_killed_player_and_heeds_ctrl_c(background, tmp_path):
    def held_up():
        lines = logs.read_metrics(RunFolder(tmp_path)) if (tmp_path / "metrics.jsonl").exists() else []
        return len(lines) > 5 and lines[-1]["env_steps"] == lines[-5]["env_steps"] > 0

    endless = "--env", "MountainCar-v0", "--target-score=-201", "--steps", "1e12", "--set", "eval.episodes=1000000"
    no_twin = "--set", "simulator=gymnasium"  # It would have all those episodes to play first.
    process = background(*endless, *no_twin, "--workers", 3, "--set", "log.every_seconds=0.05", "--out", tmp_path)
    wait_until(held_up)
    os.kill(killed := listed(tmp_path)["worker", 0], signal.SIGKILL)
    wait_until(lambda: listed(tmp_path)["worker", 0] != killed)
    os.killpg(process.pid, signal.SIGINT)
    assert finish(process)[0] == 130
    assert (summary(tmp_path)["status"], summary(tmp_path)["restarts"]) == ("interrupted", 1)
