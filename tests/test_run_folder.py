import itertools
import json
import shutil
import time

import numpy as np
import pytest
import safetensors
import safetensors.numpy
import toy_envs
from support import TESTS, episodes, last_state, summary

import hogwild
from hogwild.api import evaluate
from hogwild.runs import logs
from hogwild.runs.folder import RunFolder, write_atomically
from hogwild.runtime.plan.resolve import make_plan

FORMAT_1 = TESTS / "fixtures" / "format-1"
both_modes = pytest.mark.parametrize("serial", [True, False], ids=["serial", "processes"])


@both_modes
def test_files_agree_with_each_other(train, serial):
    often = {"every_seconds": 0.05}
    result = train(env="CartPole-v1", serial=serial, steps=30_000, target_score=None, log=often, checkpoint=often)
    path, outcome, rows = result.path, result.summary, episodes(result.path)
    files = "checkpoints config.yaml curve.png episodes.csv metrics.jsonl processes.json summary.json"
    assert sorted(file.name for file in path.glob("[!.]*")) == files.split()
    assert len(list((path / "checkpoints").glob("*.safetensors"))) == 3  # The best, and the two latest states.
    assert (path / "curve.png").read_bytes().startswith(b"\x89PNG")
    assert json.loads((path / "processes.json").read_text()) == []

    assert outcome == summary(path)
    assert (outcome["format"], outcome["status"], outcome["restarts"]) == (2, "finished", 0)
    assert outcome["env_steps"] == last_state(path).about["env_steps"] == 30_000
    assert outcome["steps_per_second"] == pytest.approx(30_000 / outcome["seconds"])
    assert outcome["startup_seconds"] > 0
    assert outcome["episodes"] == len(rows)
    assert outcome["mean_score"] == pytest.approx(np.mean([row["score"] for row in rows[-100:]]))

    assert list(rows[0]) == ["seconds", "env_steps", "worker", "score", "length"]
    assert all(row["score"] == row["length"] for row in rows)  # CartPole pays 1 a step.
    assert 30_000 - 2 * 500 < sum(row["length"] for row in rows) <= 30_000
    assert all(0 < row["seconds"] <= outcome["seconds"] + 1e-6 for row in rows)

    lines = [json.loads(line) for line in (path / "metrics.jsonl").read_text().splitlines()]
    intervals = np.diff([0] + [line["seconds"] for line in lines])
    assert intervals @ [line["steps_per_second"] for line in lines] == pytest.approx(30_000)
    assert intervals @ [line["updates_per_second"] for line in lines] == pytest.approx(outcome["updates"])
    for key in ("seconds", "env_steps", "updates", "episodes", "mean_score", "eval_score"):
        assert lines[-1][key] == pytest.approx(outcome[key])
    assert sum(outcome["time_split"].values()) == pytest.approx(1)
    assert lines[0]["memory_mb"] > 10 and any(line["loss"] for line in lines)


@both_modes
def test_first_limit_reached_ends_the_run(train, serial):
    settings = {"env": "CartPole-v1", "serial": serial, "target_score": None, "workers": 3}
    assert train(episodes=37, steps=10**9, **settings).summary["episodes"] == 37
    assert train(episodes=10**9, steps=2, **settings).summary["env_steps"] == 2
    assert 0.2 < train(seconds=0.5, steps=10**9, **settings).summary["seconds"] < 30


def test_slow_environment_still_gets_its_exact_budget_and_measurements(train):
    class Slow(toy_envs.Constant):
        def step(self, action):
            time.sleep(0.03)
            return super().step(action)

    result = train(env=Slow, workers=1, serial=False, steps=40, log={"every_seconds": 0.2}, eval={"episodes": 2})
    lines = [json.loads(line) for line in (result.path / "metrics.jsonl").read_text().splitlines()]
    busy = [now for before, now in itertools.pairwise(lines) if now["env_steps"] - before["env_steps"] > 2]
    assert result.summary["env_steps"] == 40
    assert busy and all(line["time_split"] and line["exploration"] for line in busy)


def test_folder_that_holds_a_run_is_left_alone(train):
    path = train(env="CartPole-v1", steps=10).path
    before = {file: file.read_bytes() for file in path.rglob("*.*")}
    with pytest.raises(hogwild.InputError, match="already holds a run"):
        train(env="CartPole-v1", steps=20, out=path)
    assert {file: file.read_bytes() for file in path.rglob("*.*")} == before


def test_default_folders_never_collide(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paths = {RunFolder.create(None, "dqn", b"").path for _ in range(3)}
    assert len(paths) == 3 and {path.parent for path in paths} == {tmp_path / "runs"}


def test_failed_write_keeps_the_old_file(tmp_path):
    write_atomically(tmp_path / "file", b"old")
    with pytest.raises(TypeError):
        write_atomically(tmp_path / "file", "not bytes")
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == {"file": b"old"}


def test_line_cut_short_by_a_crash_is_not_read(tmp_path):
    (tmp_path / "episodes.csv").write_text("seconds,env_steps,worker,score,length\n0.5,9,0,-3.5,9\n0.7,20,1,4.0,1")
    assert logs.read_episodes(RunFolder(tmp_path))["score"].tolist() == [-3.5]


def test_metric_columns_keep_every_whole_line_and_have_nan_where_one_has_no_number(tmp_path):
    lines = '{"a": 1, "b": {"c": 0.1}}', '{"a": 1e300, "b": null, "snapshots": [{"score": 2}]}', '{"b": {"c": "x"}}'
    (tmp_path / "metrics.jsonl").write_text("\n".join([*lines, '{"a": 5, "snapshots": [{"sc']))
    columns = logs.read_metric_columns(RunFolder(tmp_path), ["a", "b.c"])
    np.testing.assert_equal(columns, {"a": [1, 1e300, np.nan], "b.c": [0.1, np.nan, np.nan]})
    assert logs.read_snapshots(RunFolder(tmp_path)) == [{"score": 2}]


def test_format_1_run_folder_still_opens():
    """The fixture solved the identity task. It is never regenerated: a later format adds its own."""
    assert hogwild.load(FORMAT_1).predict(np.array([2, 3, 4, 5]), deterministic=True)[0].tolist() == [-1, 0, 1, 2]
    assert evaluate(FORMAT_1, episodes=20).mean == summary(FORMAT_1)["eval_score"] == 10
    assert len(logs.read_episodes(RunFolder(FORMAT_1))["score"]) == summary(FORMAT_1)["episodes"]
    assert last_state(FORMAT_1).arrays["optimizer/q"].shape == (2, 2, 5 * 16 + 17 * 4)
    assert make_plan(FORMAT_1 / "config.yaml", {}).settings.network.hidden == (16,)


@pytest.mark.parametrize(
    "damage",
    [lambda b: b[:100], lambda b: b"", lambda b: b[:-1] + bytes([b[-1] ^ 1]), lambda b: b.replace(b"[16]", b"[96]")],
)
def test_damaged_checkpoint_is_never_used(tmp_path, damage):
    shutil.copytree(FORMAT_1, tmp_path, dirs_exist_ok=True)
    best, state = sorted((tmp_path / "checkpoints").iterdir())
    best.write_bytes(damage(best.read_bytes()))
    with pytest.warns(UserWarning, match=f"best.safetensors is damaged.*Using {state.name}"):
        hogwild.load(tmp_path)
    state.write_bytes(damage(state.read_bytes()))
    with pytest.raises(hogwild.InputError, match="no other checkpoint loads"):
        hogwild.load(tmp_path)


def test_newer_format_is_refused_by_name(tmp_path):
    (tmp_path / "checkpoints").mkdir()
    safetensors.numpy.save_file(
        {"a": np.zeros(1)}, tmp_path / "checkpoints" / "best.safetensors", {"hogwild": '{"format": 99}'}
    )
    with pytest.raises(hogwild.InputError, match=r"format 99.*Upgrade"):
        hogwild.load(tmp_path)
