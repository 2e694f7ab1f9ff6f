"""Real processes and real signals: however a run ends, it says why, saves, and leaves nothing running."""

import json
import multiprocessing
import os
import signal
import textwrap
import threading
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import toy_envs
from support import episodes, finish, group_members, last_state, listed, needs_fork_server, python, summary, wait_until

import hogwild


@pytest.mark.parametrize(
    ("send", "number", "mode"),
    [
        (os.killpg, signal.SIGINT, []),
        (os.killpg, signal.SIGINT, ["--serial"]),
        (os.kill, signal.SIGTERM, []),
        (os.killpg, signal.SIGTERM, []),
        (os.killpg, signal.SIGHUP, []),
    ],
)
def test_interruption_saves_and_leaves_no_process(launch, tmp_path, send, number, mode):
    process = launch(*mode)
    send(process.pid, number)
    status, stderr = finish(process)
    assert status == 128 + number and "Traceback" not in stderr
    outcome = summary(tmp_path)
    assert outcome["status"] == "interrupted" and outcome["episodes"] == len(episodes(tmp_path))
    assert last_state(tmp_path).about["env_steps"] == outcome["env_steps"] > 0
    assert hogwild.load(tmp_path).predict(np.zeros(4))[0] in (0, 1)


def test_ctrl_c_during_start_up(launch, tmp_path):
    process = launch(ready=(tmp_path / "metrics.jsonl").exists)
    os.killpg(process.pid, signal.SIGINT)
    status, stderr = finish(process)
    assert status == 130 and "Traceback" not in stderr and summary(tmp_path)["status"] == "interrupted"


def test_ctrl_c_ends_workers_that_are_stuck(launch, tmp_path):
    process = launch("--env", "toy_envs:Faulty-v0", "--set", "env_kwargs.fault=hang")
    os.killpg(process.pid, signal.SIGINT)
    assert finish(process)[0] == 130 and summary(tmp_path)["episodes"] > 0


def test_second_ctrl_c_breaks_out_of_a_stuck_serial_run(launch, tmp_path):
    fault = ["--env", "toy_envs:Faulty-v0", "--set", "env_kwargs={fault: hang, at: 3}"]
    process = launch("--serial", *fault, ready=(tmp_path / "stuck").exists)

    def saved():
        os.killpg(process.pid, signal.SIGINT)
        return len(list((tmp_path / "checkpoints").glob("state-*"))) > 1

    wait_until(saved)
    assert finish(process)[0] == 130 and summary(tmp_path)["env_steps"] == 2


def test_worker_that_exits_quietly_fails_the_run(train):
    with pytest.raises(hogwild.TrainingError, match="exited with status 0 before it was done"):
        train(env="toy_envs:Faulty-v0", env_kwargs={"fault": "exit"}, serial=False)


def test_thread_left_running_by_an_environment_does_not_hang_the_run(train):
    def leaky():
        if multiprocessing.parent_process():
            threading.Thread(target=time.sleep, args=(600,)).start()
        return toy_envs.Constant()

    assert train(env=leaky, serial=False, steps=100).summary["status"] == "finished"


def test_children_do_not_outlive_a_killed_launcher(launch, tmp_path):
    process = launch()
    pids = listed(tmp_path)
    assert set(pids) == {("monitor", 0), ("worker", 0), ("worker", 1), ("worker", 2)}
    assert len(set(pids.values()) & set(group_members(process.pid)) - {process.pid}) == 4
    process.kill()
    assert finish(process)[0] == -signal.SIGKILL


@pytest.mark.parametrize(
    ("arguments", "copied"),
    [([], True), (["--env", "toy_envs:Constant-v0"], False)],
)
@needs_fork_server
def test_fork_server_is_a_copy_of_the_launcher_unless_that_ran_the_users_code(launch, tmp_path, arguments, copied):
    launcher = psutil.Process(launch(*arguments).pid)
    worker = psutil.Process(listed(tmp_path)["worker", 0])
    assert worker.parent().parent() == launcher and (worker.cmdline() == launcher.cmdline()) == copied
    locks = [sum(file.path.endswith(".lock") for file in each.open_files()) for each in (worker, *worker.parents()[:2])]
    assert locks == [0, 0, 1]
    held = [os.readlink(link) for link in Path(f"/proc/{worker.ppid()}/fd").iterdir()]
    assert not [name for name in held if "/pym-" in name]  # The launcher's arena.


@pytest.mark.parametrize(
    ("before", "during", "safe"),
    [
        ("", "", True),
        ("import numpy", "", False),
        ("", "threading.Timer(0.5, int).start()", False),
        ("", "sys.modules['torch'] = None", False),
    ],
)
def test_process_that_holds_more_than_hogwild_is_not_copied(before, during, safe):
    program = f"""
        import sys, threading
        from hogwild.runtime.launch import cloning
        {before}
        with cloning.claimed(lambda: __import__("hogwild.api")):
            {during}
            print(cloning.is_safe())
    """
    assert python("-c", textwrap.dedent(program)).stdout.split() == [str(safe)]


@pytest.mark.parametrize("victim", [("worker", 1), ("monitor", 0)])
def test_with_no_restarts_a_killed_child_fails_the_run_by_name(launch, tmp_path, victim):
    process = launch("--set", "restart.limit=0")
    os.kill(listed(tmp_path)[victim], signal.SIGKILL)
    status, stderr = finish(process)
    assert status == 1 and "{} {} was killed by signal 9".format(*victim) in stderr
    assert summary(tmp_path)["status"] == "failed" and last_state(tmp_path).about["env_steps"] > 0


@pytest.mark.parametrize("overflow", ["block", "drop-oldest", "drop-newest"])
def test_stalled_planner_grows_no_memory_and_a_dead_one_fails_the_run(launch, tmp_path, overflow):
    planning = f"planning={{ratio: null, queue: {{overflow: {overflow}, capacity: 600}}}}"
    settings = planning, "replay.capacity=600", "restart.limit=0", "log.every_seconds=0.4"
    process = launch("--algo", "dyna-q", *(f"--set={setting}" for setting in settings))
    pids = listed(tmp_path)
    os.kill(pids["planner", 0], signal.SIGSTOP)
    worker = psutil.Process(pids["worker", 0])

    def after_an_interval():
        count = len((tmp_path / "metrics.jsonl").read_text().splitlines())
        wait_until(lambda: (tmp_path / "metrics.jsonl").read_text().count("\n") > count + 1)
        return json.loads((tmp_path / "metrics.jsonl").read_text().splitlines()[count + 1]), worker.memory_info().rss

    (first, before), (second, after) = after_an_interval(), after_an_interval()
    assert second["planning"]["remaining"] == 600 and after < before + 1e6
    assert (second["env_steps"] == first["env_steps"]) == (overflow == "block")
    os.kill(pids["planner", 0], signal.SIGKILL)
    status, stderr = finish(process)
    assert status == 1 and "planner 0 was killed by signal 9" in stderr
    assert summary(tmp_path)["planning"]["remaining"] == 600


def test_planner_that_never_settles_its_debt_fails_the_run(launch, tmp_path):
    process = launch(
        "--algo",
        "dyna-q",
        "--set",
        "planning.slack=1e9",
        "--seconds",
        "2",
        "--set",
        "restart={limit: 0, stall_seconds: 4}",
    )
    os.kill(listed(tmp_path)["planner", 0], signal.SIGSTOP)
    status, stderr = finish(process)
    assert status == 1 and "planner 0 made no progress for 4 s" in stderr


def test_ctrl_c_frees_workers_that_wait_for_a_planner(launch, tmp_path):
    process = launch("--algo", "dyna-q", "--set", "planning.ratio=1e9", "--set", "learning_starts=300")
    os.killpg(process.pid, signal.SIGINT)
    status, stderr = finish(process)
    assert status == 130 and "Traceback" not in stderr


def test_frozen_worker_holds_up_no_other(launch, tmp_path):
    launch()
    os.kill(listed(tmp_path)["worker", 0], signal.SIGSTOP)

    def updates():
        lines = (tmp_path / "metrics.jsonl").read_text().splitlines()
        return json.loads(lines[-1])["updates"] if lines else 0

    before = updates()
    wait_until(lambda: updates() > before + 20_000)


def test_workers_exception_ends_the_run_with_one_traceback(launch, tmp_path):
    status, stderr = finish(launch("--env", "toy_envs:Faulty-v0", ready=lambda: True))
    assert status == 1 and stderr.count("Traceback") == 1 and stderr.count("RuntimeError: the simulator broke") == 1
    assert "toy_envs.py" in stderr and summary(tmp_path)["status"] == "failed"


@pytest.mark.parametrize("serial", [True, False])
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"env_kwargs": {"fault": "observation"}}, "Faulty-v0 returned an observation that is not finite"),
        ({"env_kwargs": {"fault": "reward"}}, "Faulty-v0 returned a reward of inf"),
        ({"env_kwargs": {"at": -1}, "loss": "squared", "optimizer": {"name": "sgd", "lr": 50}}, "diverged"),
    ],
)
def test_nan_never_reaches_the_shared_weights(train, tmp_path, serial, settings, message):
    with pytest.raises(hogwild.TrainingError, match=message):
        train(env="toy_envs:Faulty-v0", learning_starts=0, serial=serial, out=tmp_path, **settings)
    assert all(np.isfinite(array).all() for array in last_state(tmp_path).arrays.values())


@pytest.mark.parametrize("method", ["forkserver", "spawn"])
def test_script_with_its_own_environment_and_no_main_guard(tmp_path, method):
    script = f"""
        import os, sys
        import hogwild, hogwild.runtime.launch.starting, toy_envs

        hogwild.runtime.launch.starting.START_METHOD = "{method}"
        print("ran")

        class Mine(toy_envs.Constant):
            def step(self, action):
                assert os.environ["OMP_NUM_THREADS"] == "1" and "torch" not in sys.modules
                return super().step(action)

        os.environ["OMP_NUM_THREADS"] = "7"
        for reward in (2, 3):
            os.environ["REWARD"] = str(reward)
            result = hogwild.train(env=lambda: Mine(reward=int(os.environ["REWARD"])), workers=2, steps=99)
            print(result.summary["eval_score"])
        print(os.environ["OMP_NUM_THREADS"], "torch" in sys.modules)
    """
    (tmp_path / "script.py").write_text(textwrap.dedent(script))
    result = python("script.py", cwd=tmp_path)
    assert result.stdout.split() == ["ran", "2.0", "3.0", "7", "False"], result.stderr
