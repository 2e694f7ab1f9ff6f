"""`hogwild.evaluate`, and `hogwild eval` with several policies."""

import json

import gymnasium as gym
import numpy as np
import pytest
import toy_envs

import hogwild
from hogwild.cli import main


def lean(observation):
    return int(observation[2] > 0)


def by_hand(rule, seeds):
    scores, env = [], gym.make("CartPole-v1")
    for seed in seeds:
        observation, score, over = env.reset(seed=int(seed))[0], 0, False
        while not over:
            observation, reward, terminated, truncated, _ = env.step(rule(observation))
            score, over = score + reward, terminated or truncated
        scores.append(score)
    return scores


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    given = {"steps": 1500, "serial": True, "workers": 1, "seed": 0, "eval": {"episodes": 2}, "quiet": True}
    return hogwild.train(env="CartPole-v1", out=tmp_path_factory.mktemp("run"), **given)


@pytest.mark.parametrize("env", ["CartPole-v1", gym.make("CartPole-v1"), lambda: gym.make("CartPole-v1")], ids=type)
def test_function_is_scored_as_a_plain_loop_would_score_it(env):
    result = hogwild.evaluate(lean, env, episodes=12, seed=3)
    expected = by_hand(lean, result.to_pandas()["seed"])
    assert result.scores.tolist() == expected and len(set(expected)) > 4
    assert result.mean == pytest.approx(np.mean(expected))
    assert result.standard_error == pytest.approx(np.std(expected, ddof=1) / 12**0.5)


def test_every_form_of_a_saved_policy_plays_the_same_episodes(run):
    policy = hogwild.load(run.path)

    def rule(observation):
        return policy.predict(observation)[0]

    forms = run, run.path, str(run.path / "checkpoints/best.safetensors"), policy, rule
    results = [hogwild.evaluate(form, "CartPole-v1", episodes=12, seed=1) for form in forms]
    expected = by_hand(rule, results[0].to_pandas()["seed"])
    assert all(result.scores.tolist() == expected for result in results)
    assert hogwild.evaluate(run, episodes=2).seed != hogwild.evaluate(run, episodes=2).seed


class Orders(toy_envs.Constant):
    def __init__(self, prices):
        super().__init__(length=3, reward=float(prices[0]))

    def step(self, action):
        return *super().step(action)[:4], {"late": True, "score": 7, "note": "text"}


def test_table_has_each_episodes_info_and_arguments_may_be_any_object(train):
    path = train(env=Orders, env_kwargs={"prices": [1]}, steps=10).path
    assert hogwild.evaluate(path, Orders, episodes=2).mean == 3
    for policy in path, lambda observation: 0:
        table = hogwild.evaluate(policy, Orders, env_kwargs={"prices": np.array([2.0])}, episodes=4).to_pandas()
        row = {"score": 6, "length": 3, "cut_off": False, "info.late": 1, "info.score": 7}
        assert table.drop(columns="seed").to_dict("records") == [row] * 4


def test_function_plays_long_episodes_whole_and_is_told_of_endless_ones(monkeypatch):
    monkeypatch.setattr("hogwild.evaluation.entrants.TRIAL", 2)
    env = "toy_envs:Constant-v0"
    assert hogwild.evaluate(lambda _: 0, env, env_kwargs={"length": 17_520}, episodes=2).mean == 17_520
    with pytest.warns(UserWarning, match="2 of 2 episodes had not ended after 10,000 steps"):
        assert hogwild.evaluate(lambda _: 0, env, env_kwargs={"length": -1}, episodes=2).cut_off == 2


def test_command_compares_policies_on_the_same_seeds_with_a_paired_interval(run, capsys):
    words = ["eval", str(run.path), "test_evaluate:lean", str(run.path), "--episodes", "10", "--seed", "4"]
    assert main([*words, "--json"]) == 0
    first, rule, again = json.loads(capsys.readouterr().out)
    own = hogwild.evaluate(run, episodes=10, seed=4)
    gains = by_hand(lean, own.to_pandas()["seed"]) - own.scores
    margin = 2.262 * gains.std(ddof=1) / 10**0.5
    expected = {"mean": gains.mean(), "low": gains.mean() - margin, "high": gains.mean() + margin}
    assert first["mean"] == own.mean and rule["difference"] == pytest.approx(expected, abs=0.02)
    assert again["difference"] == {"mean": 0, "low": 0, "high": 0}
    assert main(words) == 0
    assert "not clearly different from" in capsys.readouterr().out.splitlines()[-1]


def test_function_is_compared_with_a_run_only_on_the_runs_task(train):
    env = "toy_envs:Constant-v0"
    result = train(env=env, env_kwargs={"reward": 2, "length": 9}, max_episode_steps=4, frame_stack=3, steps=10)
    learned = hogwild.evaluate(result, env, seed=0)
    with pytest.raises(hogwild.InputError, match=r"differ in max_episode_steps, env_kwargs\.reward"):
        learned.difference(hogwild.evaluate(lambda observation: 0, env, seed=0))
    for task in result, str(result.path), hogwild.load(result).make_env:
        rule = hogwild.evaluate(lambda observation: observation.item() > 0, task, seed=0)
        assert rule.mean == 8 and learned.difference(rule) == (0, 0, 0)


def test_result_remembers_what_no_file_can_hold_and_an_export_is_scored_too(train, run, tmp_path):
    result = train(env=Orders, env_kwargs={"prices": np.array([2.0])}, steps=10)
    assert hogwild.evaluate(result, episodes=2).mean == 6
    hogwild.export(run, tmp_path / "policy.pt")
    own, exported = (hogwild.evaluate(each, episodes=5, seed=0) for each in (run, tmp_path / "policy.pt"))
    assert own.scores.tolist() == exported.scores.tolist()


def test_functions_numbers_are_clipped_to_the_bounds_as_a_learned_policys_are():
    too_much, most = (hogwild.evaluate(lambda _, a=a: a, "Pendulum-v1", episodes=2, seed=0) for a in (50, [2]))
    assert too_much.mean == most.mean


def test_policies_of_different_tasks_are_compared_only_on_one(train, capsys):
    paths = [str(train(env="toy_envs:Constant-v0", env_kwargs={"reward": pay}, steps=10).path) for pay in (2, 3)]
    assert main(["eval", *paths]) == 2 and "differ in env_kwargs.reward" in capsys.readouterr().err
    assert main(["eval", *paths, "--set", "env_kwargs.reward=5", "--json"]) == 0
    assert [each["mean"] for each in json.loads(capsys.readouterr().out)] == [5, 5]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"policy": lean, "env": None}, "needs an environment"),
        ({"policy": 3}, "A policy is a run's folder"),
        ({"policy": lambda observation: (1, None)}, "has to return an action"),
        ({"policy": lambda observation: 2}, "has to return an action"),
        ({"policy": lambda observation: 0.5}, "has to return an action"),
        ({"policy": lambda observation: None}, "has to return an action"),
        ({"policy": lean, "deterministic": True}, "is for a saved policy"),
        ({"episodes": 0}, "episodes has to be"),
        ({"episodes": 10**12}, "at most"),
        ({"seed": -1}, "seed has to be"),
        ({"env": "Acrobot-v1"}, "observation_space"),
        ({"env": gym.make("CartPole-v1"), "env_kwargs": {"a": 1}}, "takes no env_kwargs"),
        ({"policy": __file__}, "neither a checkpoint"),
        ({"env": 5}, "env cannot be"),
        ({"env_kwargs": {"colour": 1}}, "colour"),
    ],
)
def test_bad_input_names_its_cause(run, given, cause):
    with pytest.raises(hogwild.InputError, match=cause):
        hogwild.evaluate(**{"policy": run, "env": "CartPole-v1"} | given)
