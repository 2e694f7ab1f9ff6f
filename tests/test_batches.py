"""A worker's environments step as one batch, and budgets, scores and seeds still count single transitions."""

import gymnasium as gym
import numpy as np
import pytest
import toy_envs
from support import CONTINUOUS_ONLY, SerialRun, last_state, make_arena, plain_arena, scramble, toy

import hogwild
from hogwild.algorithms import ALGORITHMS
from hogwild.algorithms.dqn import DQNAgent
from hogwild.envs.simulators import building
from hogwild.evaluation.playing import Evaluator
from hogwild.runtime.shared.arena import Counter
from hogwild.runtime.worker.adapter import SingleTransitions

EARLY = {"learning_starts": 20}


def early(algo):
    """Settings under which the algorithm learns within a few hundred steps."""
    fields = ALGORITHMS[algo].settings_class.model_fields
    return EARLY if "learning_starts" in fields else {"rollout_steps": 4}


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_budget_that_is_no_multiple_of_the_batch_is_exactly_the_steps_that_environments_take(algo):
    calls = []

    class Counted(gym.Wrapper):
        def step(self, action):
            calls.append(action)
            return super().step(action)

    name = toy("Glide", algo)
    run = SerialRun(
        algo=algo, env=lambda: Counted(gym.make(name)), envs_per_worker=7, steps=333, **early(algo)
    ).finish()
    assert len(calls) == run.arena.steps() == 333
    assert not any(isinstance(worker._agent, SingleTransitions) for worker in run.workers)


def test_q_table_learns_once_from_each_row():
    run = SerialRun(algo="dyna-q", env="FrozenLake-v1", envs_per_worker=5, steps=1003, planning={"ratio": 2}).finish()
    assert run.arena.array("version")[0] == 1003 * (1 + 2)


def test_each_row_keeps_its_own_episodes_score_in_the_users_units():
    lengths = iter([3, 3, 3, 5])  # The plan makes the first two.

    def make():
        return toy_envs.Constant(length=next(lengths), reward=0.1)

    run = SerialRun(env=make, workers=1, envs_per_worker=2, steps=30, reward={"scale": 7}, action_masks=False).finish()
    found = sorted((episode.length, episode.score) for episode in run.episodes)
    assert found == [(3, sum([0.1] * 3))] * 5 + [(5, sum([0.1] * 5))] * 3


@pytest.mark.parametrize("settings", [{"algo": "dqn", "update_every": 2}, {"algo": "td3", "gradient_steps": 2}])
def test_serial_workers_meet_at_the_barrier_between_the_updates_of_one_batch(train, settings):
    env = toy("Glide", settings["algo"])
    result = train(env=env, sync="synchronous", envs_per_worker=8, steps=320, learning_starts=0, **settings)
    updates = 320 // settings.get("update_every", 1) * settings.get("gradient_steps", 1)
    assert (result.summary["updates"], result.summary["staleness"]["max"]) == (updates, 0)


@pytest.mark.parametrize("steps", range(64, 81))
def test_serial_barrier_lets_a_worker_go_whose_last_batch_is_short(steps):
    settings = {"sync": "synchronous", "envs_per_worker": 8, "update_every": 3, "learning_starts": 0}
    arena = SerialRun(steps=steps, **settings).finish().arena
    assert arena.steps() == steps and not arena.staleness()[1:].any()
    assert arena.workers[:, Counter.UPDATES].tolist() == (arena.workers[:, Counter.STEPS] // 3).tolist()


def test_batch_agent_that_returns_its_actions_is_told_to_write_them(monkeypatch):
    monkeypatch.setattr(DQNAgent, "act", lambda self, observation, out: np.ones_like(out))
    with pytest.raises(hogwild.InputError, match="must write its actions into `out`"):
        SerialRun().turn()


def test_agent_that_is_half_of_each_kind_is_told_what_to_write(monkeypatch):
    monkeypatch.setattr(DQNAgent, "observe", lambda self, seen, action, reward, following, terminated, truncated: None)
    with pytest.raises(hogwild.InputError, match="See Agent and BatchAgent"):
        SerialRun()


@pytest.mark.parametrize("algo", ["dqn", "ppo", "sac"])
def test_serial_run_on_batches_repeats_bit_for_bit(train, algo):
    env = "Pendulum-v1" if algo in CONTINUOUS_ONLY else "CartPole-v1"
    settings = {"algo": algo, "env": env, "envs_per_worker": 6, "steps": 700, "target_score": None, **early(algo)}
    first, second = (last_state(train(**settings, eval={"episodes": 2}).path).arrays for _ in range(2))
    assert all(np.array_equal(first[name], second[name]) for name in first)


class Single:
    """Hides that a policy can take batches."""

    def __init__(self, actor):
        self.best = actor.best
        if hasattr(actor, "state"):
            self.state = actor.state


@pytest.mark.parametrize(
    "settings",
    [
        {"algo": "dqn", "env": "CartPole-v1"},
        {"algo": "a3c", "env": "CartPole-v1", "network": {"lstm": 4}},
        {"algo": "td3", "env": "Pendulum-v1", "max_episode_steps": 9},
        {"algo": "wolpertinger", "env": "hogwild/ChannelScheduling-v0", "max_episode_steps": 9},
    ],
    ids=lambda settings: settings["algo"],
)
def test_episodes_played_side_by_side_score_as_they_do_one_at_a_time(settings):
    arena = make_arena(envs_per_worker=4, **settings)
    scramble(arena, 0.5)
    actor = arena.plan.actor(arena.policy_weights())
    evaluator = Evaluator(building.for_scoring(arena.plan.make_env), arena.plan.settings, 0)
    assert evaluator.rows(actor) > evaluator.rows(Single(actor)) == 1
    together, apart = (
        Evaluator(building.for_scoring(arena.plan.make_env), arena.plan.settings, 0).score(player, range(11)).values
        for player in (actor, Single(actor))
    )
    assert len(set(apart)) > 1 and together == pytest.approx(apart, rel=1e-4)


@pytest.mark.parametrize("in_a_subclass", [False, True])
def test_best_action_that_an_outside_algorithm_replaces_is_the_one_that_is_scored(in_a_subclass):
    arena = plain_arena(network={"hidden": []})
    arena.arrays["weights/q"][:] = [0] * 11 + [1]  # It walks the corridor, for 1.
    actor = arena.plan.actor(arena.policy_weights())
    if in_a_subclass:
        actor.__class__ = type("Quitter", (type(actor),), {"best": lambda self, observation: 0})
    else:
        actor.best = lambda observation: 0  # This quits, for 0.1.
    evaluator = Evaluator(building.for_scoring(arena.plan.make_env), arena.plan.settings, 0)
    assert evaluator.score(actor, [0, 1]).values == [0.1, 0.1]


class Spoiled(toy_envs.Constant):
    """Its fifth step is not finite, but only in the worker's last row."""

    made = 0

    def __init__(self, part):
        super().__init__(length=-1)
        self.part, self.calls, self.number = part, 0, Spoiled.made
        Spoiled.made += 1

    def step(self, action):
        observation, reward, *rest = super().step(action)
        self.calls += 1
        if self.calls == 5 and self.number == Spoiled.made - 1:
            return (observation * np.nan, reward, *rest) if self.part == "observation" else (observation, np.inf, *rest)
        return observation, reward, *rest


@pytest.mark.parametrize(("part", "message"), [("observation", "not finite"), ("reward", "reward of inf")])
def test_number_that_is_not_finite_is_reported_with_its_row_and_the_run_is_saved(train, tmp_path, part, message):
    with pytest.raises(hogwild.TrainingError, match=f"{message} in row 2 of 3"):
        train(env=lambda: Spoiled(part), workers=1, envs_per_worker=3, out=tmp_path)
    assert last_state(tmp_path).about["env_steps"] == 12
