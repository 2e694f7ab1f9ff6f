"""What is taken from the episodes' lengths: the bonus at the end of those that have one length, and DQN's horizon."""

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import SerialRun, last_state, make_arena, metrics
from toy_hard import Corridor, Timed

import hogwild
from hogwild.components import normalization
from hogwild.components.horizon import fitted_gamma
from hogwild.kernels import q_learning, scaling
from hogwild.kernels.horizon import raise_discounts
from hogwild.runtime.plan.resolve import make_plan

REWARDS = "arrays/reward_statistics"


class Wage(Timed):
    """Each step earns 100, and 1 more for naming the sign of the observation, which does not tell the time."""

    observation_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self, lengths=(20,)):
        self.lengths, self.episodes = lengths, 0

    def reset(self, seed=None, options=None):
        self.LENGTH, self.episodes = self.lengths[self.episodes % len(self.lengths)], self.episodes + 1
        return super().reset(seed=seed)

    def observe(self):
        self.signal = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.signal

    def advance(self, action):
        return 100.0 + (action == (self.signal[0] > 0))


@pytest.mark.parametrize("algo", ["dqn", "ppo"])
def test_a_small_effect_is_learned_beside_a_wage_that_ends_unseen(train, algo):
    result = train(env=Wage, algo=algo, steps=16_000, eval={"episodes": 50})
    assert result.summary["eval_score"] > 2017  # Chance earns 2,010, and the best policy 2,020.


def test_dyna_q_gets_no_bonus_which_its_imagined_steps_would_miss():
    bonuses = {algo: make_arena(env=Wage, algo=algo).plan.settings.allows_ending_bonus for algo in ("dqn", "dyna-q")}
    assert bonuses == {"dqn": True, "dyna-q": False}


def test_the_logged_value_leaves_the_bonus_out(train):
    path = train(env=Wage, algo="dqn", steps=8000, gamma=0.9, action_gap=0).path
    true = np.mean([101 * (1 - 0.9**left) / 0.1 for left in range(1, 21)])
    assert [line["value"] for line in metrics(path) if line.get("value")][-1] == pytest.approx(true, rel=0.02)


@pytest.mark.parametrize(
    ("settings", "length"),
    [
        ({}, 20),
        ({"env_kwargs": {"lengths": [20, 20, 19]}}, scaling.VARIED),
        ({"env_kwargs": {"lengths": [20, 20, 10**6]}}, scaling.VARIED),
        ({"max_episode_steps": 15}, scaling.VARIED),
    ],
    ids=["one length", "a shorter one", "one that goes on", "a time limit"],
)
def test_only_episodes_that_all_terminate_at_one_step_get_a_bonus(settings, length):
    run = SerialRun(env=Wage, steps=600, **settings).finish()
    statistics, cells = normalization.pool_rewards(run.arena.arrays[REWARDS]), normalization.reward_scaling(0.99, True)
    normalization.rescale_rewards(cells, statistics, 1)
    assert statistics[scaling.FIXED_LENGTH] == length and bool(cells[scaling.ENDING]) == (length > 0)


def test_workers_whose_episodes_differ_from_each_other_have_no_one_length():
    rows = np.ones((3, scaling.STATISTICS))
    for lengths, pooled in [((20, 0, 20), 20), ((20, 0, 21), scaling.VARIED), ((0, 0, 0), 0), ((20, -1, 20), -1)]:
        rows[:, scaling.FIXED_LENGTH] = lengths
        assert normalization.pool_rewards(rows)[scaling.FIXED_LENGTH] == pooled


def test_the_length_outlives_a_resume(train):
    path = train(env=Wage, algo="dqn", steps=300).path
    hogwild.resume(path, env=Wage, steps=310, workers=3, quiet=True)
    assert normalization.pool_rewards(last_state(path).arrays[REWARDS])[scaling.FIXED_LENGTH] == 20


@given(st.integers(0, 1000), st.floats(-100, 100))
def test_the_bonus_changes_no_actions_advantage(seed, ending):
    """The oracle is backward induction over five steps, each of which has four states and three actions."""
    rng, cells = np.random.default_rng(seed), normalization.reward_scaling(0.9, True)
    cells[[scaling.GAIN, scaling.BASELINE, scaling.ENDING]] = 1, 3, ending
    plain, scaled = np.zeros((4, 3)), np.zeros((4, 3), np.float32)
    for discount in (0, 0.9, 0.9, 0.9, 0.9):
        following, rewards = rng.integers(4, size=12), rng.normal(0, 10, 12).astype(np.float32)
        plain, later = (rewards + discount * plain.max(1)[following]).reshape(4, 3), scaled[following]
        q_learning.q_targets(cells, rewards, np.full(12, discount, np.float32), later, later, scaled.reshape(-1))
        np.testing.assert_allclose(scaled - scaled[0, 0], plain - plain[0, 0], atol=1e-3)


@pytest.mark.parametrize(
    ("episodes", "longest", "gamma"),
    [
        ([(1, 20), (0, 300), (0, 3)], 300, 1 - 1 / 40),
        ([(1, 2), (0, 300)], 300, 1 - 1 / 25),
        ([(300, 300), (20, 20)], 300, 0.99),
        ([(1, 20), (0, 30)], 30, 0.99),
        ([(1, 90), (0, 300)], 300, 0.99),
        ([(0, 20), (0, 300)], 300, 0.99),
        ([], 0, 0.99),
    ],
    ids=["a goal", "a near one", "survival", "no wandering", "a far goal", "one score", "none yet"],
)
def test_the_horizon_is_twice_the_best_episodes_length(episodes, longest, gamma):
    assert fitted_gamma(0.99, np.array(episodes, float).reshape(-1, 2), longest) == pytest.approx(gamma)


def test_a_stored_discount_becomes_that_of_as_many_steps_under_the_new_gamma():
    discounts = np.float32([0.99, 0.99**3, 0])
    raise_discounts(np.log(0.9) / np.log(0.99), discounts)
    np.testing.assert_allclose(discounts, [0.9, 0.9**3, 0], rtol=1e-5)


class SometimesShut(Corridor):
    """In a third of the episodes no step leads anywhere."""

    def reset(self, seed=None, options=None):
        first = super().reset(seed=seed)
        self.is_shut = self.np_random.random() < 1 / 3
        return first

    def step(self, action):
        return super().step(0 if self.is_shut else action)


def test_a_run_shortens_its_horizon_unless_gamma_is_given(train):
    corridor = {"env": SometimesShut, "algo": "dqn", "max_episode_steps": 60}
    path = train(steps=15_000, **corridor).path
    assert [line["gamma"] for line in metrics(path) if line.get("gamma")][-1] < 0.985
    hogwild.resume(path, env=SometimesShut, steps=15_010, quiet=True)
    assert last_state(path).arrays["arrays/longest_episode"] == 60
    assert not make_plan(str(path / "config.yaml"), {"env": SometimesShut, "gamma": 0.99}).settings.shorten_horizon
    hogwild.resume(path, env=SometimesShut, steps=15_020, gamma=0.98, quiet=True)
    assert hogwild.resume(path, env=SometimesShut, steps=15_030, shorten_horizon=True, quiet=True).summary["updates"]

    def settings(**given):
        return make_arena(**corridor, **given).plan.settings

    assert not settings(gamma=0.99).shorten_horizon and settings(gamma=0.99, shorten_horizon=True).shorten_horizon
    with pytest.raises(hogwild.InputError, match="needs a gamma below 1"):
        settings(gamma=1, shorten_horizon=True)
