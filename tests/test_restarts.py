"""A process that fails is started again, and one that keeps failing ends the run."""

import os
import signal
import threading
import time

import numpy as np
import psutil
import pytest
from support import (
    episodes,
    finish,
    last_state,
    listed,
    make_arena,
    needs_fork_server,
    summary,
    toy,
    wait_until,
)

import hogwild
from hogwild.config.settings import RestartSettings
from hogwild.runs import episode_info, logs
from hogwild.runs.folder import RunFolder
from hogwild.runtime.launch.faults import Fault, Faults
from hogwild.runtime.monitor.scores import ScoreCollector
from hogwild.runtime.shared.arena import SCORES, Counter
from hogwild.runtime.shared.channels import Ring


def kill_and_see_replaced(path, who, number=signal.SIGKILL):
    old = listed(path)[who]
    os.kill(old, number)
    wait_until(lambda: listed(path).get(who, old) != old)
    count = (path / "episodes.csv").read_text().count("\n")
    wait_until(lambda: (path / "episodes.csv").read_text().count("\n") > count + 60)


@pytest.mark.parametrize(
    "arguments",
    [
        # One for each kind of buffer and role. The tests of resuming start every algorithm anew in mid-run.
        *(["--algo", algo, "--env", toy("Identity", algo)] for algo in ("dqn", "dyna-q", "ppo", "vtrace", "sac")),
        ["--algo", "dyna-q", "--env", "FrozenLake-v1", "--set", "planning.order=predecessors"],
        ["--set", "sync=locked", "--set", "learning_starts=0"],
        ["--algo", "a3c", "--set", "sync=synchronous", "--set", "eval.stop_clock=true"],
    ],
    ids=" ".join,
)
def test_every_role_survives_a_kill(launch, tmp_path, arguments):
    process = launch("--env", "toy_envs:Identity-v0", "--workers", "2", "--set", "eval.episodes=2", *arguments)
    victims = [who for who in listed(tmp_path) if who != ("worker", 0)]
    for who in victims:
        kill_and_see_replaced(tmp_path, who)
    process.terminate()
    status, stderr = finish(process)
    outcome, rows = summary(tmp_path), episodes(tmp_path)
    assert status == 143 and "Traceback" not in stderr and "worker 1 was killed, and is being restarted" in stderr
    assert outcome["restarts"] == len(victims) + ("sync=synchronous" in arguments)
    assert len({(row["worker"], row["seconds"]) for row in rows}) == len(rows)
    assert 0 <= last_state(tmp_path).about["episodes"] - len(rows) <= 4  # Those that a kill caught being reported.


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("raise", "RuntimeError: a passing glitch"),
        ("segfault", "killed by signal 11"),
        ("hang", "no progress for 2 s"),
        ("nan", "Unreliable-v0 returned an observation that is not finite"),
    ],
)
def test_run_outlives_one_fault_and_meets_its_budget_exactly(train, tmp_path, fault, cause):
    settings = {"env_kwargs": {"folder": str(tmp_path), "fault": fault}, "restart": {"stall_seconds": 2}}
    result = train(env="toy_envs:Unreliable-v0", serial=False, steps=5000, **settings)
    assert [result.summary[key] for key in ("status", "restarts", "env_steps")] == ["finished", 1, 5000]
    assert cause in str(result.summary["faults"]) and cause in (result.path / "faults.log").read_text()


def test_restarted_worker_has_fresh_seeds():
    arena = make_arena()
    first = arena.seed(1, "environment")
    arena.counters[1, Counter.RESTARTS] += 1
    assert len({first, arena.seed(1, "environment"), arena.seed(0, "environment")}) == 3


def test_frozen_monitor_is_replaced_though_it_had_stopped_the_clock(launch, tmp_path):
    launch("--env", "toy_envs:Identity-v0", "--set", "restart.stall_seconds=2", "--set", "eval.stop_clock=true")
    kill_and_see_replaced(tmp_path, ("monitor", 0), signal.SIGSTOP)


def test_suspending_the_whole_run_is_no_stall(launch, tmp_path):
    process = launch("--set", "restart.stall_seconds=2")
    os.killpg(process.pid, signal.SIGSTOP)
    time.sleep(2.5)
    os.killpg(process.pid, signal.SIGCONT)
    count = len(episodes(tmp_path))
    wait_until(lambda: len(episodes(tmp_path)) > count + 20)
    process.terminate()
    assert finish(process)[0] == 143 and summary(tmp_path)["restarts"] == 0


@needs_fork_server
def test_death_of_the_fork_server_leaves_no_process_doubled(launch, tmp_path):
    process = launch()
    old = listed(tmp_path)
    psutil.Process(old["worker", 0]).parent().kill()
    wait_until(lambda: len(new := listed(tmp_path)) == len(old) and not set(new.values()) & set(old.values()))
    process.terminate()
    assert finish(process)[0] == 143


@needs_fork_server
def test_fork_server_that_dies_as_it_is_asked_for_a_process_is_replaced(train):
    run = {"env": "CartPole-v1", "serial": False, "steps": 200}
    train(**run)
    (server,) = (each for each in psutil.Process().children() if "launch.preload" in " ".join(each.cmdline()))
    server.suspend()
    threading.Timer(1, server.kill).start()
    assert train(**run).summary["env_steps"] == 200


def test_fault_that_recurs_ends_the_run_with_a_checkpoint(train, tmp_path):
    with pytest.raises(hogwild.TrainingError, match="restarted 3 times, failed") as failure:
        train(env="toy_envs:Faulty-v0", serial=False, workers=1, out=tmp_path)
    assert str(failure.value).count("Traceback") == 1 and last_state(tmp_path).about["env_steps"] == 4 * 49


def test_only_faults_in_quick_succession_add_up():
    faults, crash, stall = (
        Faults(RestartSettings(limit=2), print),
        Fault("crashed", ""),
        Fault("stalled", ""),
    )
    assert [faults.forgives("a", crash, worked) for worked in (1, 1, 600, 1, 1)] == [True] * 4 + [False]
    assert faults.forgives("b", stall, 1) and (faults.patience("a", True), faults.patience("b", True)) == (30, 60)


def test_monitor_that_died_after_writing_rows_has_none_doubled(tmp_path, monkeypatch):
    arena, folder = make_arena(), RunFolder(tmp_path)
    arena.workers[:, Counter.FIRST_STEP] = 100
    for n in range(6):
        record = np.append([101 + n / 3, n, n % 2, n, 1], np.zeros(episode_info.CELLS))
        episode_info.pack({"n": n}, record[5:])
        arena.channel(SCORES, n % 2).offer(record)
    with monkeypatch.context() as dying:
        dying.setattr(Ring, "discard", lambda ring, count: None)
        ScoreCollector(arena, folder).flush(before=102.1)
    with folder.episodes.open("a") as file:
        file.write("2.3333")
    successor = ScoreCollector(arena, folder)
    successor.flush()
    assert logs.read_episodes(folder)["score"].tolist() == [0, 1, 2, 3, 4, 5] and successor.mean == 2.5
    assert [entry["info"]["n"] for entry in logs.last_infos(folder, 99)] == [0, 1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("fault", "number"), [("hang", signal.SIGINT), (None, signal.SIGTERM), ("hang", signal.SIGKILL)]
)
def test_every_environment_is_closed_however_the_launcher_is_stopped(launch, tmp_path, fault, number):
    task = ["--env", "toy_envs:Unreliable-v0", "--set", f"env_kwargs={{folder: '{tmp_path}', fault: {fault}}}"]
    process = launch(*task, "--set", "envs_per_worker=2")
    wait_until(lambda: not fault or (tmp_path / "happened").exists())
    assert len(list(tmp_path.glob("open-*"))) == 3 * 2 + 1
    process.send_signal(number)
    assert "Traceback" not in finish(process)[1] and not list(tmp_path.glob("open-*"))


def test_worker_stuck_in_native_code_does_not_outlive_a_killed_launcher(launch, tmp_path):
    process = launch("--env", "toy_envs:Unreliable-v0", "--set", f"env_kwargs={{folder: '{tmp_path}', fault: hold}}")
    wait_until((tmp_path / "happened").exists)
    process.kill()
    assert finish(process)[0] == -signal.SIGKILL
