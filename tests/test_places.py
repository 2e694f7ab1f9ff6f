"""Scripts, notebooks, and machines that are short of something."""

import gc
import os
import shlex
import shutil
import subprocess
import textwrap

import psutil
import pytest
from support import COMMAND, ENVIRON, python, summary, toy

import hogwild
from hogwild.algorithms import ALGORITHMS
from hogwild.runtime.plan import machine

SHORT = ["--env", "toy_envs:Constant-v0", "--steps", "3000", "--workers", "2", "--set", "log.every_seconds=0.05"]


def shell(template, out, *arguments):
    command = shlex.join([*COMMAND, *SHORT, "--out", str(out), *arguments])
    return subprocess.run(
        ["bash", "-o", "pipefail", "-c", template.format(command)], env=ENVIRON, capture_output=True, text=True
    )


@pytest.mark.parametrize("template", ["{} <&- >&- 2>&-", "{} 2>&1 | head -1", "ulimit -Sn 16; {}"])
def test_closed_streams_and_a_low_soft_limit_change_nothing(tmp_path, template):
    result = shell(template, tmp_path)
    assert result.returncode == 0, result.stderr
    assert (summary(tmp_path)["env_steps"], summary(tmp_path)["restarts"]) == (3000, 0)


def test_too_few_descriptors_are_refused_up_front(tmp_path):
    result = shell("ulimit -n 40; {}", tmp_path / "out", "--workers", "20")
    assert result.returncode == 2 and "ulimit -n" in result.stderr and not (tmp_path / "out").exists()


def test_home_that_cannot_be_written(tmp_path):
    (tmp_path / "home").touch()  # Not a folder, which stops root too.
    cache = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    result = shell(f"HOME={tmp_path}/home XDG_CACHE_HOME= NUMBA_CACHE_DIR={cache} {{}}", tmp_path / "out")
    assert result.returncode == 0 and "Traceback" not in result.stderr


def test_shared_memory_with_no_room_anywhere_is_refused(train, monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    monkeypatch.setattr(shutil, "disk_usage", lambda place: psutil.disk_usage(place)._replace(free=1_000_000))
    with pytest.raises(hogwild.InputError, match=r"shares \d+ MB, but /dev/shm has 1 MB"):
        train(env="CartPole-v1", network={"hidden": [512, 512]})


@pytest.mark.parametrize(
    "settings",
    [{"workers": 100, "serial": False}, {"replay.capacity": 10**8, "steps": 10**8}, {"network.hidden": [9000] * 2}],
)
def test_request_past_the_control_groups_memory_is_refused_with_the_estimate(train, tmp_path, monkeypatch, settings):
    (tmp_path / "memory.max").write_text("1000000000\n")
    limit = machine.usable_memory(tmp_path, tmp_path / "none")
    monkeypatch.setattr(machine, "usable_memory", lambda: limit)
    with pytest.raises(hogwild.InputError, match=r"needs about .* GB .* has 1\.0 GB"):
        train(env="CartPole-v1", **settings)


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_budget_of_one_step_ends_with_a_valid_summary(train, algo):
    outcome = train(algo=algo, env=toy("Identity", algo), serial=False, steps=1).summary
    assert [outcome[key] for key in ("status", "env_steps", "episodes", "mean_score")] == ["finished", 1, 0, None]
    assert outcome["eval_score"] is not None


def test_twenty_runs_leak_nothing(train, monkeypatch):
    monkeypatch.setattr("hogwild.runs.curve.draw", lambda *given: b"")

    def held():
        me = psutil.Process()
        shared = sum(mapping.size for mapping in me.memory_maps() if "pym-" in mapping.path)
        return me.num_fds(), len(me.children(recursive=True)), shared

    def run():
        train(env="toy_envs:Constant-v0", serial=False, workers=1, steps=1, network={"hidden": [500, 500]})

    run()
    gc.collect()
    before = held()
    gc.disable()  # A program that allocates little collects rarely.
    try:
        for _ in range(20):
            run()
        after = held()
    finally:
        gc.enable()
    assert all(now <= then for now, then in zip(after, before, strict=True))


def test_notebook_that_has_used_torch_and_registers_its_own_environment(tmp_path):
    cells = """
        import threading
        import gymnasium as gym, hogwild, torch, toy_envs

        torch.set_num_threads(4)
        torch.ones(600, 600) @ torch.ones(600, 600)

        class Mine(toy_envs.Constant):
            def __init__(self):
                super().__init__(reward=REWARD)

        REWARD = 5
        gym.register("ByName-v0", "__main__:Mine")
        gym.register("ByClass-v0", Mine)

        def run(env):
            print(hogwild.train(env=env, workers=2, steps=99, quiet=True).summary["eval_score"])

        run("ByName-v0"), run("ByClass-v0"), run(lambda: gym.make("ByName-v0"))
        thread = threading.Thread(target=run, args=(Mine,))
        thread.start(), thread.join()
        print(torch.get_num_threads())
    """
    result = python("-", input=textwrap.dedent(cells), cwd=tmp_path)
    assert result.stdout.split() == ["5.0"] * 4 + ["4"], result.stderr


def test_daemon_process_is_told_what_to_change(train, monkeypatch):
    monkeypatch.setattr("multiprocessing.process.BaseProcess.daemon", True)
    with pytest.raises(hogwild.InputError, match="ProcessPoolExecutor"):
        train(env="CartPole-v1", serial=False)
