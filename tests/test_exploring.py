"""The novelty bonus, and random actions that are held."""

import collections
import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import episodes

from hogwild.components.held_actions import HeldActions, HeldActionSettings
from hogwild.components.normalization import reward_scaling
from hogwild.errors import InputError
from hogwild.interfaces import Progress
from hogwild.kernels.novelty import add_bonus, count_visits
from hogwild.kernels.scaling import GAIN


@given(seed=st.integers(0, 1000), columns=st.integers(1, 5))
def test_the_bonus_falls_with_the_root_of_the_visits_to_a_cell(seed, columns):
    rng = np.random.default_rng(seed)
    cells = rng.integers(-2, 2, (40, columns))
    seen = (cells + rng.uniform(-0.4, 0.4, cells.shape)).astype(np.float32)
    valid, discount = rng.random(40) < 0.8, np.float32(0.9) * (rng.random(40) < 0.8)
    visits, fineness, rewards = np.zeros(2**20, np.int64), np.ones(columns, np.float32), reward_scaling(0.9, True)
    rewards[GAIN], reward = 4, np.ones(40, np.float32)
    count_visits(seen, valid, fineness, visits)
    add_bonus(rewards, 2.0, fineness, visits, seen, discount, reward)
    counts = collections.Counter(map(tuple, cells[valid]))
    bonuses = np.array([2 / 4 / max(1, counts[tuple(cell)]) ** 0.5 for cell in cells])
    np.testing.assert_allclose(reward, 1 + bonuses * (discount > 0), rtol=1e-6)


def test_whole_numbers_keep_their_counts_when_the_grid_gets_finer():
    seen, visits = np.float32([[0, 3], [-1, 1]]), np.zeros(2**10, np.int64)
    for fineness in (1, 8):
        count_visits(seen, np.ones(2, bool), np.full(2, fineness, np.float32), visits)
    assert visits[visits > 0].tolist() == [2, 2]


def test_the_bonus_is_refused_where_it_cannot_work(train):
    with pytest.raises(InputError, match="bonus is not for dyna-q"):
        train(algo="dyna-q", env="CartPole-v1", novelty={"bonus": 1})


def held_actions(steps, progress, episode_length=10**9):
    action, context = np.zeros((1, 1), np.float32), SimpleNamespace(seed=lambda purpose: 0, budget_used=lambda: 0)
    held, taken = HeldActions(HeldActionSettings(share=0.5, over=1000), context, action), []
    held.advance(Progress(progress, 0), warms_up=False)
    for step in range(1, steps + 1):
        action[:] = 0
        held.take_over()
        taken.append(float(action[0, 0]))
        held.observe(SimpleNamespace(terminated=np.array([step % episode_length == 0]), truncated=np.array([False])))
    return taken


@pytest.mark.parametrize(("progress", "share"), [(0, 0.5), (500, 0.25), (1000, 0)])
def test_held_actions_take_their_share_of_the_steps(progress, share):
    assert np.mean(np.array(held_actions(30_000, progress)) != 0) == pytest.approx(share, abs=0.04)


def test_an_action_is_held_for_long_but_not_into_the_next_episode():
    lengths = [len(list(run)) for action, run in itertools.groupby(held_actions(3000, 0, 40)) if action]
    assert min(lengths) == 1 and 30 < max(lengths) <= 40


def test_held_actions_reach_the_top_of_the_hill_where_noise_does_not(train):
    def reaches(**settings):
        given = {
            "algo": "sac",
            "steps": 20_000,
            "learning_starts": 20_000,
            "eval": {"every_steps": None, "episodes": 2},
        }
        return sum(
            row["score"] > 0 for row in episodes(train(env="MountainCarContinuous-v0", **given, **settings).path)
        )

    assert reaches(**{"held_actions.over": 20_000}) >= 5 > reaches(**{"held_actions.share": 0})
