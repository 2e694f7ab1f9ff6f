"""Full disks, what kills leave behind, and files that grow large."""

import contextlib
import errno
import json
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import summary

import hogwild
from hogwild.cli import main
from hogwild.runs import logs
from hogwild.runs.folder import RunFolder

TASK = {"env": "toy_envs:Glide-v0", "max_episode_steps": 20}


@contextlib.contextmanager
def full_disk(from_file):
    """From the first file whose path has this text, nothing more can be stored."""
    full, usual = [], Path.open

    def opening(path, mode="r", *more, **options):
        if mode[0] in "wa" and (full or from_file in path.as_posix()):
            full.append(path)
            usual(path, mode).close()
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))
        return usual(path, mode, *more, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Path, "open", opening)
        yield


def test_start_on_a_full_disk_can_be_repeated(train, tmp_path):
    with full_disk("config"), pytest.raises(hogwild.InputError, match="No space left"):
        train(**TASK, steps=10, out=tmp_path)
    with pytest.raises(hogwild.InputError, match="There is no run"):
        hogwild.resume(tmp_path)
    assert train(**TASK, steps=10, out=tmp_path).summary["status"] == "finished"


@pytest.mark.parametrize("file", ["episodes.csv", "state-"])
def test_start_that_stored_only_its_settings_resumes(train, tmp_path, file):
    with full_disk(file), pytest.raises(hogwild.TrainingError, match="No space left"):
        train(**TASK, steps=10, out=tmp_path)
    assert hogwild.resume(tmp_path, quiet=True).summary["env_steps"] == 10


@pytest.mark.parametrize("file", [".config", "episodes.csv", "checkpoints/.best", ".summary", ".circumstances"])
def test_study_stops_at_a_full_disk_and_makes_the_cut_run_again(tmp_path, capsys, file):
    base = {"env": "toy_envs:Constant-v0", "workers": 1, "serial": True, "eval.episodes": 2, "steps": 20}
    (tmp_path / "study.json").write_text(json.dumps({"base": base, "seeds": 2}))
    command = ["study", str(tmp_path / "study.json"), "--out", str(tmp_path / "out")]
    with full_disk(f"seed-1/{file}"):
        assert main(command) == 1
    assert "No space left on device. The runs that ended are kept" in capsys.readouterr().err
    assert main(command) == 0 and "of which 1 are done" in capsys.readouterr().err
    assert [summary(path)["status"] for path in tmp_path.glob("out/runs/*/*")] == ["finished"] * 2


def test_resuming_removes_the_files_of_saves_that_were_killed(train):
    path = train(**TASK, steps=10).path
    for name in ("checkpoints/.state-000000000007.safetensors", "checkpoints/.best.safetensors", ".curve.png"):
        (path / f"{name}.partial").touch()
    hogwild.resume(path, quiet=True)
    assert not list(path.rglob("*.partial"))


def write_log(folder, steps):
    rows = "".join(f"{n / 10:.6f},{step},0,{float(n)},1\n" for n, step in enumerate(steps))
    folder.episodes.write_text(f"seconds,env_steps,worker,score,length\n{rows}")


@given(st.lists(st.integers(0, 30), max_size=40), st.integers(0, 30), st.sampled_from([16, 65_536]))
def test_rewinding_keeps_exactly_the_rows_up_to_the_checkpoint(tmp_path_factory, steps, limit, block):
    write_log(folder := RunFolder(tmp_path_factory.mktemp("log")), steps)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(logs, "_LONGEST_LINE", block)
        assert logs.rewind(folder, limit) == sum(step > limit for step in steps)
    kept = [step for step in steps if step <= limit]
    assert logs.read_episodes(folder)["env_steps"].tolist() == kept
    assert logs.count_episodes(folder, logs.Tally(0, 0, 0)).rows == len(kept)


def test_count_goes_on_from_an_earlier_one_unless_the_log_was_replaced(tmp_path):
    write_log(folder := RunFolder(tmp_path), range(10))
    tally = logs.count_episodes(folder, logs.Tally(0, 0, 0))
    write_log(folder, range(15))
    assert logs.count_episodes(folder, tally._replace(rows=1000)).rows == 1005
    write_log(folder, range(100, 120))
    assert logs.count_episodes(folder, tally._replace(rows=1000)).rows == 20


def test_long_log_is_sampled_from_its_first_episode_to_its_last(tmp_path):
    write_log(folder := RunFolder(tmp_path), range(300_000))
    scores = logs.sample_episodes(folder)["score"]
    assert len(scores) < 60_000 and np.diff(scores).min() > 0 and np.diff(scores).max() < 4000
    assert scores[:20].tolist() == [*range(20)] and scores[-100:].tolist() == [*range(299_900, 300_000)]
