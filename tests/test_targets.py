"""The default target is one that an optimal policy meets."""

import gymnasium as gym
import numpy as np
import pytest
from support import cli

from hogwild.config.settings import RewardSettings
from hogwild.envs.listings import ListedTask
from hogwild.runtime.plan.resolve import make_plan

TAXI = next(name for name in gym.registry if name.startswith("Taxi-"))


def test_score_of_a_task_that_can_be_worked_by_hand():
    """Action 1 pays 4 and ends half of the time. In two steps that is 4, 4 or 0, with the chances ½, ¼ and ¼."""
    listing = {0: {0: [(1, 0, 1, True)], 1: [(0.5, 0, 4, True), (0.5, 0, 0, False)]}}
    assert ListedTask(listing, None, (1, 2)).optimal_score(0.9, 2) == pytest.approx((3, 3**0.5))


@pytest.mark.parametrize(("name", "lowest"), [("FrozenLake-v1", 0.65), (TAXI, 7.5)])
def test_optimal_policy_meets_the_target_in_the_real_environment(name, lowest):
    settings, env = make_plan(None, {"env": name}).settings, gym.make(name)
    inner = env.unwrapped
    task = ListedTask(inner.P, inner.initial_state_distrib, (env.observation_space.n, env.action_space.n))
    policy, scores = np.nan_to_num(task.action_values(0.99, RewardSettings())).argmax(1), []
    for seed in range(settings.eval.episodes):
        (state, _), score, ended = env.reset(seed=seed), 0, [False]
        while not any(ended):
            state, reward, *ended, _ = env.step(policy[state])
            score += reward
        scores.append(score)
    assert lowest <= settings.target_score <= np.mean(scores) - 2 * np.std(scores) / len(scores) ** 0.5
    assert settings.target_score < env.spec.reward_threshold


@pytest.mark.parametrize(
    ("settings", "target"),
    [
        ({"env_kwargs": {"is_slippery": False}}, 0.7),
        ({"target_score": 0.72}, 0.72),
        ({"defaults": "plain"}, 0.7),
        ({"max_episode_steps": 8}, 0.7),
    ],
)
def test_target_stays_if_it_is_given_or_within_reach_or_far_out_of_it(settings, target):
    found = make_plan(None, {"env": "FrozenLake-v1", **settings}).settings
    assert (found.target_score, found.eval.episodes) == (target, 100)


def test_solved_run_ends_with_the_command_that_goes_on(tmp_path):
    arguments = "--env", "CartPole-v1", "--serial", "--workers", 1, "--seed", 0, "--target-score", 15
    last = cli(*arguments, "--out", tmp_path / "a").stderr.splitlines()[-1]
    assert last.endswith(f"To go on: hogwild resume {tmp_path / 'a'} --target-score none")
    spent = cli(*arguments, "--steps", 2500, "--set", "stop_at_target=false", "--out", tmp_path / "b")
    assert spent.stderr.endswith("--target-score none --steps 5000\n")


def test_target_is_the_tasks_whatever_the_runs_settings():
    others = {}, {"gamma": 0.8}, {"eval.episodes": 30}
    assert len({make_plan(None, {"env": "FrozenLake-v1", **given}).settings.target_score for given in others}) == 1
