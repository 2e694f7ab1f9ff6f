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
from support import SerialRun, batch_of, last_state, make_agent, make_arena, summary

import hogwild
from hogwild.buffers import frames
from hogwild.cli import main
from hogwild.interfaces import Image
from hogwild.runs import checkpoints, logs, migrate
from hogwild.runs.folder import RunFolder
from hogwild.runtime.shared import state
from hogwild.runtime.shared.arena import Arena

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


def test_checkpoint_holds_only_the_transitions_that_there_are(train):
    path = train(**TASK, steps=400, replay={"capacity": 5_000_000}, checkpoint={"replay": True}).path
    before = last_state(path).arrays["arrays/replay"]
    assert checkpoints.state_paths(RunFolder(path))[0].stat().st_size < 1e6
    hogwild.resume(path, steps=500, quiet=True)
    after, counts = last_state(path).arrays["arrays/replay"], before[:, 0].view(np.int32)[:, 0]
    assert counts.sum() == 400 and after[:, 0].view(np.int32)[:, 0].sum() == 500
    for worker, count in enumerate(counts):
        np.testing.assert_array_equal(after[worker, 1 : 1 + count], before[worker, 1 : 1 + count])


IMAGES = {"env": "toy_envs:Catch-v0", "network": {"convolutions": "small"}, "n_step": 1, "batch_size": 4}


@pytest.mark.parametrize("where", [{"checkpoint": {"replay": True}}, {"replay": {"shared": True}}], ids=str)
def test_images_in_the_arena_take_a_byte_for_each_number_and_come_back_exactly(where):
    arena = make_arena(**IMAGES, **where)
    replay = make_agent(arena).replay
    # As a float32, the first is a signalling NaN.
    seen, following = [1, 0, 128, 127, *range(230, 256)], [255] * 30
    replay.extend(batch_of(seen, 0, 1, following))
    batch = replay.sample()
    assert arena.array("replay").shape[2] == 2 * 8 + 3
    assert batch.observation.tolist() == [seen] * 4 and batch.next_observation.tolist() == [following] * 4


def test_images_that_the_first_release_saved_as_floats_are_restored():
    run = SerialRun(**IMAGES, defaults="plain", workers=1, steps=20, checkpoint={"replay": True}).finish()
    saved, rows = state.capture(run.arena), run.arena.array("replay")[0, 1:21]
    pixels = [rows[:, first : first + 8].copy().view(np.uint8)[:, :30] for first in (0, 8)]
    floats = np.zeros((1, 100_001, 63), np.float32)
    floats[0, 1:21], floats[0, 0].view(np.int32)[0] = np.hstack([*pixels, rows[:, 16:]]), 20
    later = {"defaults", "joint_actions", "standardize_each_column", "keep_wrappers"}
    settings = {key: value for key, value in saved.about["settings"].items() if key not in later}
    about = {**saved.about, "format": 1, "settings": settings}
    upgraded = checkpoints.Checkpoint(*migrate.checkpoint({**saved.arrays, "arrays/replay": floats}, about, "old"))
    arena = Arena(run.arena.plan)
    state.restore(arena, upgraded, arena.plan.learners)
    assert arena.array("replay")[0, :22].tobytes() == run.arena.array("replay")[0, :22].tobytes()


def test_what_follows_an_image_stays_a_float():
    store = frames.PackedImages(Image(1, 3, 1, 1, True), rest=2, batch_size=1, envs=1)
    seen = np.array([7, 8, 9, 0.25, -1e9], np.float32)
    before, after = store.keep_all(0, batch_of(seen, 0, 0, seen))
    batch = hogwild.interfaces.Batch(before, None, None, after, None)
    np.testing.assert_array_equal(store.redeem(batch).observation, [seen])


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
