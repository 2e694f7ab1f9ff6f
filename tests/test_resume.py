"""A resumed run goes on from all that it had, whatever ended it."""

import json
import os
import shutil
import signal

import numpy as np
import psutil
import pytest
import toy_envs
from support import SPECIAL_CASES, TESTS, SerialRun, episodes, finish, last_state, listed, summary, toy, wait_until

import hogwild
from hogwild.algorithms import ALGORITHMS
from hogwild.cli import main
from hogwild.config import files
from hogwild.planning import table_engines
from hogwild.runs import checkpoints, logs
from hogwild.runs.folder import RunFolder
from hogwild.runtime.shared import state as states
from hogwild.runtime.shared.arena import Arena
from hogwild.runtime.worker.roles import make_context

TASK = {"env": "toy_envs:Glide-v0", "max_episode_steps": 20}
MAZE = {"algo": "dyna-q", "env": "hogwild/DynaMaze-v0"}


def resume(path, **settings):
    return hogwild.resume(path, quiet=True, **settings).summary


def check_logs(path):
    """No row is torn, doubled or out of order, and they agree with the summary."""
    rows, lines, outcome = episodes(path), logs.read_metrics(RunFolder(path)), summary(path)
    assert len({(row["worker"], row["seconds"]) for row in rows}) == len(rows) == outcome["episodes"]
    assert sum(row["length"] for row in rows) <= outcome["env_steps"] == lines[-1]["env_steps"]
    assert [line["env_steps"] for line in lines] == sorted(line["env_steps"] for line in lines)
    assert rows[-1]["seconds"] <= outcome["seconds"] + 1e-6


@pytest.mark.parametrize(
    "settings",
    [*({**TASK, "algo": algo, "env": toy("Glide", algo)} for algo in ALGORITHMS if algo not in SPECIAL_CASES), MAZE],
    ids=str,
)
def test_every_algorithm_goes_on_from_its_whole_state_with_any_number_of_workers(train, monkeypatch, settings):
    more = {"normalize_observations": True} if settings["algo"] in ("a3c", "vtrace") else {}
    special = {"ppo": {"rollout_steps": 50}, "pqn": {"envs_per_worker": 1}, "sac": {"replay": {"prioritized": True}}}
    other = special.get(settings["algo"], {})
    first = train(steps=3000, **settings, **more, **other)
    path, saved, rows = first.path, last_state(first.path), episodes(first.path)

    # A resume saves before it trains, so that save shows what was restored.
    saves, save = [], checkpoints.save_state
    monkeypatch.setattr(checkpoints, "save_state", lambda *given: (save(*given), saves.append(last_state(path))))
    resume(path, steps=3001)
    assert saves[0].arrays.keys() == saved.arrays.keys()
    for name, array in saved.arrays.items():
        np.testing.assert_array_equal(saves[0].arrays[name], array, err_msg=name)
    same = ("env_steps", "episodes", "updates", "seconds", "worker_steps")
    assert [saves[0].about[key] for key in same] == [saved.about[key] for key in same]

    for steps, workers, serial in [(4500, 3, False), (6000, 1, True)]:
        after = resume(path, steps=steps, workers=workers, serial=serial)
        assert (after["env_steps"], len(after["worker_steps"])) == (steps, workers)
    assert after["updates"] > 1.8 * first.summary["updates"]
    assert episodes(path)[: len(rows)] == rows and after["resumes"] == 3
    check_logs(path)
    if more:
        assert 5800 < last_state(path).arrays["arrays/observation_moments"][:, 2, 0].sum() <= 6000
    if planning := after.get("planning"):
        assert planning["produced"] == planning["consumed"] + planning["dropped"] + planning["remaining"]
        assert planning["updates"] >= after["updates"] and planning["produced"] > first.summary["planning"]["produced"]


def test_default_exploration_rates_follow_the_new_number_of_workers(train):
    path = train(algo="sarsa", **TASK, workers=1, steps=10).path
    resume(path, steps=20, workers=2)
    assert files.read(path / "config.yaml")["exploration"]["end"] == [0.01, 0.5]


def test_schedules_go_on_and_the_random_numbers_do_not_repeat(train):
    path = train(
        env="toy_envs:Signature-v0", steps=2000, exploration={"start": 1, "end": 0.5, "over": 4000}, reward={"clip": 1}
    ).path
    resume(path, steps=2400)
    assert 0.69 < logs.read_metrics(RunFolder(path))[-1]["exploration"] <= 0.75
    scores = [
        row["score"]
        for row in episodes(
            train(env="toy_envs:Careless-v0", env_kwargs={"source": "numpy"}, steps=50, out=path / "b").path
        )
    ]
    resume(path / "b", steps=100)
    assert len({row["score"] for row in episodes(path / "b")}) == 2 * len(scores) == 100


@pytest.mark.parametrize(("saved", "updates"), [(True, 400), (False, 2)])
def test_learning_waits_for_a_refill_unless_the_replay_was_saved(train, saved, updates):
    first = train(**TASK, steps=2000, learning_starts=800, update_every=2, checkpoint={"replay": saved}, workers=1)
    assert resume(first.path, steps=2802 - 2 * saved)["updates"] - first.summary["updates"] == updates


def test_model_that_was_saved_in_mid_change_plans_to_the_true_values():
    run = SerialRun(**MAZE, workers=1, steps=20_000, exploration={"start": 1, "end": 1}, optimizer={"lr": 1}).finish()
    arena = Arena(run.arena.plan)
    states.restore(arena, states.capture(run.arena), arena.plan.learners)
    arena.array("q")[:] = 0
    arena.array("model_outcomes")[0, 1:, 4:] = 1  # Every list is now a loop.
    engine = table_engines.make_engine(arena.plan.settings, make_context(arena, 1))
    assert engine.plan(50_000) == 50_000
    assert arena.array("q")[2 * 9].max() == pytest.approx(0.95**13)  # The start is 14 steps from the goal.


def test_kill_9_then_a_damaged_newest_checkpoint(launch, tmp_path, capsys):
    process = launch("--set", "checkpoint.every_seconds=0.4", "--set", "log.every_seconds=0.1")
    folder = RunFolder(tmp_path)
    assert main(["resume", str(tmp_path)]) == 2 and "Another process is running" in capsys.readouterr().err
    wait_until(lambda: len(logs.read_metrics(folder)) > 12)
    process.kill()
    finish(process)
    newest, earlier = checkpoints.state_paths(folder)[:2]
    newest.write_bytes(newest.read_bytes()[:-100])
    for log in (folder.episodes, folder.metrics):
        log.write_bytes(log.read_bytes() + b"12")
    steps, rows = checkpoints.read(earlier).about["env_steps"], logs.read_episodes(folder)["env_steps"]

    assert main(["resume", str(tmp_path), "--steps", str(steps + 5000), "--workers", "2"]) == 0
    assert f"{newest.name} is damaged" in capsys.readouterr().err and summary(tmp_path)["env_steps"] == steps + 5000
    assert (tmp_path / "episodes.csv.undone").read_text().count("\n") == (rows > steps).sum() > 0
    check_logs(tmp_path)


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_FSIZE"), reason="needs limits on other processes")
def test_full_disk_ends_the_run_with_a_message_and_a_checkpoint_that_loads(launch, tmp_path):
    process = launch("--set", "checkpoint.every_seconds=0.2")
    wait_until(lambda: len(checkpoints.state_paths(RunFolder(tmp_path))) > 1)
    for pid in (process.pid, listed(tmp_path)["monitor", 0]):
        psutil.Process(pid).rlimit(psutil.RLIMIT_FSIZE, (20_000, 20_000))
    status, stderr = finish(process)
    assert status == 1 and "Cannot write" in stderr and "Traceback" not in stderr
    steps = last_state(tmp_path).about["env_steps"]
    assert (
        steps and not list(tmp_path.rglob("*.partial")) and resume(tmp_path, steps=steps + 99)["status"] == "finished"
    )
    check_logs(tmp_path)


def test_interrupted_run_loses_nothing(launch, tmp_path):
    process = launch()
    os.killpg(process.pid, signal.SIGINT)
    finish(process)
    before, rows = summary(tmp_path), episodes(tmp_path)
    after = resume(tmp_path, seconds=0.5)
    assert before["seconds"] + 0.4 < after["seconds"] and episodes(tmp_path)[: len(rows)] == rows
    assert not list(tmp_path.glob("*.undone"))


def test_format_1_folder_resumes(tmp_path):
    shutil.copytree(TESTS / "fixtures/format-1", tmp_path, dirs_exist_ok=True)
    rows = episodes(tmp_path)
    assert (
        resume(tmp_path, steps=1000, target_score=None)["env_steps"] == 1000 and episodes(tmp_path)[: len(rows)] == rows
    )
    check_logs(tmp_path)


def test_run_that_died_before_its_first_checkpoint_starts_over(train):
    path = train(**TASK, steps=500).path
    for file in [*(path / "checkpoints").glob("*.safetensors"), path / "summary.json"]:
        file.unlink()
    assert resume(path)["env_steps"] == 500
    check_logs(path)


def test_run_with_nothing_left_to_do_is_left_alone(train, capsys):
    path = train(env="toy_envs:Constant-v0", steps=100, target_score=1).path
    before = (path / "summary.json").read_bytes()
    assert main(["resume", str(path), "--steps", "900"]) == 0 and "met its target" in capsys.readouterr().err
    assert (path / "summary.json").read_bytes() == before
    assert resume(path, steps=200, target_score=2)["status"] == "finished"
    assert main(["resume", str(path)]) == 0 and "used up its budget" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"steps": 50}, "already has 100"),
        ({"network.hidden": [3]}, "another network"),
        ({"optimizer.name": "sgd", "steps": 200}, "another optimizer.name"),
        ({"max_episode_steps": 5}, "another max_episode_steps"),
        ({"env": "CartPole-v1"}, "another env"),
    ],
)
def test_change_that_cannot_work_is_refused_and_touches_nothing(train, settings, message):
    path = train(**TASK, steps=100).path
    before = {file: file.read_bytes() for file in path.rglob("*.*") if file.name != ".lock"}
    with pytest.raises(hogwild.InputError, match=message):
        resume(path, **settings)
    assert before == {file: file.read_bytes() for file in path.rglob("*.*") if file.name != ".lock"}


def test_environment_from_a_function_has_to_be_given_again(train):
    path = train(env=toy_envs.Corridor, steps=100).path
    with pytest.raises(hogwild.InputError, match="pass it again as env"):
        resume(path, steps=200)
    assert resume(path, steps=200, env=toy_envs.Corridor)["env_steps"] == files.read(path / "config.yaml")["steps"]


def test_newer_format_is_refused_by_name(train):
    path = train(**TASK, steps=100).path
    (path / "summary.json").write_text(json.dumps({"format": 7}))
    with pytest.raises(hogwild.InputError, match="has format 7"):
        resume(path, steps=200)
