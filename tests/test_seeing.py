"""What a run shows of itself: the numbers in `info`, its scores, and its word that it has not learned."""

import functools
import json
import re

import gymnasium as gym
import numpy as np
import pytest
from support import cli, episodes
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from test_normalization import Account

import hogwild
from hogwild.cli import commands, main, parser
from hogwild.evaluation.scores import spelled
from hogwild.runs import episode_info, logs
from hogwild.runs.folder import RunFolder


class Orders(gym.Env):
    """An episode's last info repeats its length and score, so that every figure can be checked."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.score, self.length = 0, 0.0, int(self.np_random.integers(3, 9))
        return np.zeros(1, np.float32), {"is_success": False}

    def step(self, action):
        self.time, self.score = self.time + 1, self.score + 0.125 * action
        info = {"is_success": self.time == self.length, "stock": {"=left, é": np.int32(self.time)}, "fill": self.score}
        return np.zeros(1, np.float32), 0.125 * action, self.time == self.length, False, info | {"note": "text"}


gym.register("test/Orders-v0", Orders)


def rows_of(mode):
    return lambda num_envs: gym.vector.SyncVectorEnv([Orders] * num_envs, autoreset_mode=mode)


@pytest.mark.parametrize("env", [Orders, *map(rows_of, gym.vector.AutoresetMode)], ids=["plain", *"123"])
def test_numbers_of_the_last_info_reach_the_logs_and_the_callback(train, env):
    told = []
    result = train(env=env, envs_per_worker=2, steps=900, callback=lambda *event: told.append(event))
    rows, ended = episodes(result.path), [data for kind, data in told if kind == "episode"]
    expected = [{"is_success": 1, "stock/=left, é": row["length"], "fill": row["score"]} for row in rows]
    lines = [json.loads(line) for line in (result.path / "episode_info.jsonl").read_text().splitlines()]
    assert [line["info"] for line in lines] == expected
    assert [{key[5:]: value for key, value in data.items() if key.startswith("info/")} for data in ended] == expected
    summary, last = result.summary, told[-1][1]
    assert summary["info"] == last["info"] and last["info"]["fill"] == pytest.approx(summary["mean_score"])
    assert summary["evaluation"]["info"]["fill"] == pytest.approx(summary["eval_score"])
    assert last["recent_score"] == pytest.approx(np.mean([row["score"] for row in rows[-10:]]))


def test_info_reaches_tensorboard_and_eval_from_real_processes(train, capsys):
    path = train(env="test/Orders-v0", steps=3000, serial=False, log={"tensorboard": True}).path
    assert EventAccumulator(str(path / "tensorboard")).Reload().Scalars("info/is_success")[-1].value == pytest.approx(1)
    assert main(["eval", str(path), "--json"]) == main(["eval", str(path)]) == 0
    figures, *text = capsys.readouterr().out.splitlines()
    assert json.loads(figures)["info"]["fill"] == pytest.approx(json.loads(figures)["mean"])
    assert "is_success 1," in text[1]


def test_info_that_is_too_long_keeps_its_first_numbers():
    numbers, cells = {f"number {i}": i / 3 for i in range(100)}, np.zeros(episode_info.CELLS)
    with pytest.warns(UserWarning, match="Only the first"):
        episode_info.pack(
            episode_info.pick(
                {"nan": np.nan, "array": np.ones(3), "held": np.timedelta64(3, "D"), "id": 10**400} | numbers
            ),
            cells,
        )
    kept = list(episode_info.unpack(cells).items())
    assert len(kept) > 20 and kept == list(numbers.items())[: len(kept)]


def test_scores_keep_four_digits():
    assert [*map(spelled, (0.96413, 500.0, -123456.7, 2.5e-7))] == ["0.9641", "500", "-123,457", "2.5e-07"]


def test_frozen_score_is_shown_before_any_full_evaluation(train):
    path = train(env="test/Orders-v0", steps=6000, step_cost=1e-4, eval={}, log={"every_seconds": 0.05}).path
    lines = logs.read_metrics(RunFolder(path))
    assert any(line["frozen_score"] is not None and line["best_frozen_score"] is None for line in lines)


def test_slow_evaluation_is_announced(tmp_path):
    (tmp_path / "slow.py").write_text(
        "import gymnasium as gym, test_real_simulators as t\n"
        f"gym.register('Slow-v0', t.Corridor, kwargs={{'place': {str(tmp_path)!r}, 'delay': 0.06}})"
    )
    said = cli("--env", "slow:Slow-v0", "--seconds", "0.5", "--workers", "1", cwd=tmp_path).stderr
    assert re.search(r"Evaluating a frozen policy: \d episodes so far", said) and "over 2 episodes" in said
    assert said.splitlines()[-1].startswith("The run ended before its first update")


def followed(finding):
    """The settings of the first thing that a finding says to try."""
    return commands.overrides(parser.parse(re.search(r"Try (--set [^,]*),", finding)[1].split()))


def test_stuck_actions_are_named_and_the_advice_cures_them(train):
    given = {"env": functools.partial(Account, True), "algo": "td3", "steps": 4000, "gamma": 0.9, "eval": {}}
    findings = train(**given, normalize_observations=False).summary["diagnosis"]
    (stuck,) = (finding for finding in findings if "at its bounds, at every step" in finding)
    cured = train(**given, **followed(stuck)).summary
    assert cured["diagnosis"] == [] and cured["eval_score"] > 8


def test_exploding_values_are_named_and_the_advice_cures_them(train):
    given = {"env": Account, "steps": 4000, "gamma": 0.9, "eval": {}, "optimizer.lr": 0.01, "loss": "squared"}
    exploded, *_ = train(**given, normalize_observations=False).summary["diagnosis"]
    assert exploded.startswith("The values exploded")
    assert train(**given, **followed(exploded)).summary["diagnosis"] == []


def test_run_with_nothing_to_learn_from_or_no_gain_says_so(train):
    assert "Every episode scored 0" in train(env=functools.partial(Account, pay=0), steps=500).summary["diagnosis"][-1]
    blind = train(env=functools.partial(Account, unit=0), steps=2000, eval={"every_steps": None}).summary
    assert "is not clearly better than" in blind["diagnosis"][-1]


def test_value_is_logged_in_the_users_units(train):
    path = train(
        env=functools.partial(Account, pay=1000), steps=6000, gamma=0.5, action_gap=0, log={"every_seconds": 0.05}
    ).path
    values = [line["value"] for line in logs.read_metrics(RunFolder(path)) if line["value"] is not None]
    assert values[-1] == pytest.approx(2000, rel=0.2)  # Nearly always 1,000 a step, for ever.
    assert hogwild.load(path).predict([1e5, 0.9], deterministic=True)[0] == 1


def test_number_that_only_some_episodes_give_says_how_many(train, capsys):
    class Sometimes(Orders):
        def step(self, action):
            return *super().step(action)[:4], {"is_success": True} if self.length < 5 else {}

    gym.register("test/Sometimes-v0", Sometimes)
    result = train(env="test/Sometimes-v0", steps=1000)
    share = np.mean([row["length"] < 5 for row in episodes(result.path)[-100:]])
    assert result.summary["info"] == {"is_success": 1, "is_success/present": share}
    assert logs.read_metrics(RunFolder(result.path))[-1]["info"] == result.summary["info"]
    assert main(["eval", str(result.path)]) == 0
    assert re.search(r"is_success 1 \(in the [234]\d% that gave it\)$", capsys.readouterr().out)


def test_environment_with_no_end_is_named(train):
    given = {"env_kwargs": {"length": 10**9}, "eval": {"episodes": 2, "max_episode_steps": 50}, "steps": 300}
    assert "give it one" in train(env="toy_envs:Constant-v0", **given).summary["diagnosis"][0]
