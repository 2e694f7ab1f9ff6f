"""The default target is one that an optimal policy meets, and it holds only for its own task."""

import dataclasses
import types

import gymnasium as gym
import numpy as np
import pytest
from support import cli

from hogwild.config.settings import RewardSettings
from hogwild.envs.simulators import pool
from hogwild.envs.tasks.listings import ListedTask
from hogwild.runtime.plan.resolve import make_plan

TAXI = next(name for name in gym.registry if name.startswith("Taxi-"))


def test_score_of_a_task_that_can_be_worked_by_hand():
    """Action 1 pays 4 and ends half of the time. In two steps that is 4, 4 or 0, with the chances ½, ¼ and ¼."""
    listing = {0: {0: [(1, 0, 1, True)], 1: [(0.5, 0, 4, True), (0.5, 0, 0, False)]}}
    assert ListedTask(listing, None, (1, 2)).optimal_score(2) == pytest.approx((3, 3**0.5))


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


def settings_of(config=None, **given):
    return make_plan(config, given).settings


@pytest.mark.parametrize(("settings", "target"), [({"target_score": 0.72}, 0.72), ({"defaults": "plain"}, 0.7)])
def test_target_that_is_given_or_plain_is_not_lowered(settings, target):
    found = settings_of(env="FrozenLake-v1", **settings)
    assert (found.target_score, found.eval.episodes) == (target, 100)


def test_large_lake_keeps_the_threshold_that_its_best_policy_meets():
    env = gym.make("FrozenLake8x8-v1")
    task = ListedTask(env.unwrapped.P, env.unwrapped.initial_state_distrib, (64, 4))
    chances = [0.0] * 64
    for _ in range(200):
        outcomes = (env.unwrapped.P[state].values() for state in range(64))
        chances = [max(sum(p * (r + (not end) * chances[s]) for p, s, r, end in a) for a in each) for each in outcomes]
    assert task.optimal_score(200)[0] == pytest.approx(chances[0]) == pytest.approx(0.913, abs=1e-3)
    assert settings_of(env="FrozenLake8x8-v1").target_score == 0.85


@pytest.mark.parametrize(
    ("settings", "difference"),
    [
        ({"max_episode_steps": 100}, "max_episode_steps"),
        ({"env_kwargs": {"max_episode_steps": 100}}, "max_episode_steps"),
        ({"env_kwargs": {"goal_velocity": -1}}, "env_kwargs"),
        ({"eval.env_kwargs": {"goal_velocity": -1}}, "env_kwargs"),
        ({"wrappers": [{"gymnasium.wrappers:ClipReward": {"min_reward": -0.1}}]}, "wrappers"),
        ({"env": lambda: gym.make("MountainCar-v0", max_episode_steps=100)}, "max_episode_steps"),
        ({"env": lambda: gym.make("MountainCar-v0"), "max_episode_steps": 100}, "max_episode_steps"),
        ({"env": lambda: gym.wrappers.TimeLimit(gym.make("MountainCar-v0"), 100)}, "max_episode_steps"),
        ({"env": lambda: gym.wrappers.TransformReward(gym.make("MountainCar-v0"), abs)}, "wrappers"),
        ({"env": lambda: gym.make_vec("MountainCar-v0", 2, max_episode_steps=100)}, "max_episode_steps"),
        ({"env": lambda: gym.wrappers.vector.ClipReward(gym.make_vec("MountainCar-v0", 2), -0.1)}, "wrappers"),
        ({"env": "Pendulum-v1", "max_episode_steps": 20}, "max_episode_steps"),  # Its target is its preset's.
        ({"env": "Pendulum-v1", "env_kwargs": {"g": 1}}, "env_kwargs"),
    ],
)
def test_another_task_has_no_target_and_the_run_says_why(settings, difference):
    with pytest.warns(UserWarning, match=f"has no target.*and {difference} changes the task"):
        assert settings_of(**{"env": "MountainCar-v0"} | settings).target_score is None


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("settings", "target"),
    [
        ({"env": "MountainCar-v0", "max_episode_steps": 200, "frame_stack": 2}, -110),
        ({"env": "MountainCar-v0", "env_kwargs": {"goal_velocity": 0, "render_mode": "rgb_array"}}, -110),
        ({"env": "MountainCar-v0", "wrappers": "gymnasium.wrappers:TimeAwareObservation"}, -110),
        ({"env": lambda: gym.wrappers.RecordEpisodeStatistics(gym.make("MountainCar-v0"))}, -110),
        ({"env": lambda: gym.make_vec("MountainCar-v0", 2)}, -110),
        ({"env": "Pendulum-v1", "env_kwargs": {"g": 10}, "wrappers": "gymnasium.wrappers:TimeAwareObservation"}, -200),
        ({"env": "CartPole-v1", "max_episode_steps": 200}, 195),  # That is CartPole-v0.
        ({"config": "sac-pendulum", "env": "MountainCarContinuous-v0"}, 90),
        ({"env": "MountainCar-v0", "max_episode_steps": 100, "target_score": -99}, -99),
    ],
)
def test_target_is_that_of_the_task_which_is_run(settings, target):
    assert settings_of(**settings).target_score == target


def test_task_whose_code_has_been_changed_has_no_target(monkeypatch):
    monkeypatch.setattr("gymnasium.envs.classic_control.acrobot.AcrobotEnv.LINK_MASS_1", 0.1)
    with pytest.warns(UserWarning, match="has no target.*LINK_MASS_1 changes the task"):
        assert settings_of(env="Acrobot-v1").target_score is None


def test_stored_target_stays_with_its_task(tmp_path):
    def again(first, **change):
        (tmp_path / "config.yaml").write_bytes(make_plan(None, first).config.as_bytes())
        return settings_of(tmp_path / "config.yaml", **change).target_score

    assert again({"env": "Pendulum-v1"}, steps=5) == -200
    assert again({"env": "Pendulum-v1"}, env="MountainCarContinuous-v0") == 90
    with pytest.warns(UserWarning, match="has no target"):
        assert again({"env": "MountainCar-v0"}, max_episode_steps=100) is None
    assert again({"env": "CartPole-v1", "target_score": 30}, max_episode_steps=100) == 30
    assert again({"env": "CartPole-v1", "target_score": None}, env="Acrobot-v1") is None
    with pytest.warns(UserWarning, match="target_score is left out.*env has changed"):
        assert again({"env": "CartPole-v1", "target_score": 30}, env="Acrobot-v1") == -100


def test_placeholder_thresholds_are_no_targets(monkeypatch):
    pusher = dataclasses.replace(
        gym.spec("Pendulum-v1"), id="Pushing-v0", reward_threshold=gym.spec("Pusher-v5").reward_threshold
    )
    monkeypatch.setitem(gym.registry, pusher.id, pusher)
    assert settings_of(env=pusher.id).target_score is None
    for task, threshold, target in [
        ("FetchReach-v4", 0.0, None),
        ("MetaWorld/Reach-v3", 10.0, None),
        ("LunarLander-v2", 200.0, 200),
    ]:
        config = types.SimpleNamespace(reward_threshold=threshold, max_episode_steps=50)
        monkeypatch.setattr(pool, "_task_spec", lambda *_, config=config: types.SimpleNamespace(config=config))
        assert pool.find(task).reward_threshold == target


def test_solved_run_ends_with_the_command_that_goes_on(tmp_path):
    arguments = "--env", "CartPole-v1", "--serial", "--workers", 1, "--seed", 0, "--target-score", 15
    last = cli(*arguments, "--out", tmp_path / "a").stderr.splitlines()[-1]
    assert last.endswith(f"To go on: hogwild resume {tmp_path / 'a'} --target-score none")
    spent = cli(*arguments, "--steps", 2500, "--set", "stop_at_target=false", "--out", tmp_path / "b")
    assert spent.stderr.endswith("--target-score none --steps 5000\n")


def test_target_is_the_tasks_whatever_the_runs_settings():
    others = {}, {"gamma": 0.8}, {"eval.episodes": 30}
    assert len({make_plan(None, {"env": "FrozenLake-v1", **given}).settings.target_score for given in others}) == 1
