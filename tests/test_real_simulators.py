"""Simulators that hold a port, exist only once, start processes, or are slow."""

import fcntl
import functools
import multiprocessing
import os
import signal
import subprocess
import time

import gymnasium as gym
import numpy as np
import psutil
import pytest
from support import episodes, listed, wait_until

import hogwild
from hogwild.cluster import member
from hogwild.runtime.plan.resolve import make_plan


class Corridor(gym.Env):
    """Twenty steps, each worth its action. It holds the lock of a file in `place`, as a simulator holds a port."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

    def __init__(self, place, env_index=0, delay=0.0):
        self.port, self.delay = open(f"{place}/port-{env_index}", "w"), delay  # noqa: SIM115
        fcntl.flock(self.port, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        if self.delay:
            time.sleep(self.delay)
        self.time += 1
        return np.float32([self.time / 20]), float(action), self.time == 20, False, {"last": action}

    def close(self):
        self.port.close()


gym.register("test/Ported-v0", Corridor)


def ports(place):
    return sorted(int(path.name[5:]) for path in place.glob("port-*"))


@pytest.mark.parametrize(("env", "serial"), [(Corridor, False), ("test/Ported-v0", True)])
def test_every_live_instance_has_an_index_of_its_own(train, tmp_path, env, serial):
    result = train(env=env, env_kwargs={"place": str(tmp_path)}, envs_per_worker=3, steps=2400, serial=serial)
    assert result.summary["restarts"] == 0 and ports(tmp_path) == list(range(7))


def test_nodes_and_viewers_have_indices_of_their_own(tmp_path):
    plan = make_plan(None, {"env": Corridor, "env_kwargs": {"place": str(tmp_path)}, "workers": 2, "nodes": 2})
    workers = [member.plan_for(plan, 0, slot=slot).for_worker(rank) for slot in range(2) for rank in range(2)]
    others = plan.for_evaluation(), plan.for_viewer(0), plan.for_viewer(1)
    assert [make.env_index for make in (*workers, *others)] == list(range(7))


def only_one(place, **kwargs):
    """A second live instance would fail to get the lock."""
    return functools.partial(Corridor, str(place), env_index=0, **kwargs)


@pytest.mark.parametrize("serial", [True, False])
def test_evaluation_borrows_the_only_instance_between_episodes(tmp_path, serial):
    given = {"eval": {"own_env": False, "episodes": 30, "every_steps": 500}, "target_score": 20, "serial": serial}
    result = hogwild.train(env=only_one(tmp_path), steps=200_000, seed=0, out=tmp_path / "run", quiet=True, **given)
    summary = result.summary
    assert (summary["status"], summary["workers"], summary["restarts"]) == ("solved", 1, 0)
    assert summary["env_steps"] < 200_000 and summary["evaluation"]["episodes"] == 30
    assert summary["evaluation"]["info"] == {"last": 1} and {row["length"] for row in episodes(result.path)} == {20}


class Fragile(Corridor):
    """The process dies once, in the last evaluation."""

    def reset(self, **options):
        self.resets = getattr(self, "resets", 0) + 1
        marker = f"{os.path.dirname(self.port.name)}/died"
        if self.resets == 9 and not os.path.exists(marker):
            open(marker, "w").close()
            os.kill(os.getpid(), signal.SIGKILL)
        return super().reset(**options)


def test_lender_that_dies_in_the_last_evaluation_is_replaced(train, tmp_path):
    given = {"eval": {"own_env": False, "episodes": 8, "every_steps": None}, "workers": 1, "serial": False}
    summary = train(env=functools.partial(Fragile, str(tmp_path), env_index=0), steps=100, **given).summary
    assert (summary["restarts"], summary["env_steps"], summary["evaluation"]["episodes"]) == (1, 100, 8)


def test_borrowing_refuses_what_needs_another_instance(train, tmp_path):
    with pytest.raises(hogwild.InputError, match=r"video\.every_steps needs evaluation to have an environment"):
        train(env=only_one(tmp_path), eval={"own_env": False}, video={"every_steps": 100})


class Launching(Corridor):
    """It starts a program, and forks a function that only this process has. Each must end on an ordinary signal."""

    def __init__(self, place, env_index):
        super().__init__(place, env_index)
        self.program = subprocess.Popen(["sleep", "100"])
        self.forked = multiprocessing.get_context("fork").Process(target=lambda: time.sleep(100), daemon=True)
        self.forked.start()
        with open(f"{place}/started", "a") as file:
            print(os.getpid(), self.program.pid, self.forked.pid, file=file)

    def close(self):
        time.sleep(0.1)
        self.program.send_signal(signal.SIGINT)
        self.forked.terminate()
        self.forked.join(5)
        with open(f"{os.path.dirname(self.port.name)}/ended", "a") as file:
            print(self.program.wait(5), self.forked.exitcode, file=file)
        super().close()


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture
def ordinary_interrupt():
    """A shell's background job, as the tests may be, begins with SIGINT ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("serial", [True, False])
@pytest.mark.usefixtures("ordinary_interrupt")
def test_an_environments_processes_get_ordinary_signals(train, tmp_path, serial):
    train(env=Launching, env_kwargs={"place": str(tmp_path)}, steps=200, serial=serial)
    assert (tmp_path / "ended").read_text().splitlines() == [f"{-signal.SIGINT} {-signal.SIGTERM}"] * 4


@pytest.mark.usefixtures("ordinary_interrupt")
def test_processes_of_a_killed_worker_do_not_outlive_it(train, tmp_path):
    killed = []

    def kill_once(kind, data):
        if kind == "metrics" and not killed:
            killed.append(listed(tmp_path / "run")["worker", 0])
            os.kill(killed[0], signal.SIGKILL)
        return not (kind == "metrics" and len((tmp_path / "started").read_text().splitlines()) == 4)

    given = {"env_kwargs": {"place": str(tmp_path)}, "workers": 1, "serial": False, "log": {"every_seconds": 0.2}}
    result = train(env=Launching, steps=10**9, callback=kill_once, out=tmp_path / "run", **given)
    assert result.summary["restarts"] == 1  # Its successor got the port, which the forked process also held.
    pids = [int(pid) for line in (tmp_path / "started").read_text().splitlines() for pid in line.split()[1:]]
    wait_until(lambda: not any(map(is_alive, pids)), seconds=10)


def test_episodes_are_cut_only_if_the_user_set_none_and_the_task_cannot_be_solved(tmp_path):
    def evaluation(name, **given):
        make = functools.partial(Corridor, str(tmp_path))
        return hogwild.train(
            env=make, steps=2000, serial=True, seed=0, out=tmp_path / name, quiet=True, **given
        ).summary

    assert evaluation("fitted")["evaluation"]["episodes"] == 25  # A quarter of 2,000 steps, at 20 each.
    assert evaluation("set", eval={"episodes": 60})["evaluation"]["episodes"] == 60
    solved = evaluation("solvable", target_score=20)
    assert (solved["status"], solved["evaluation"]["episodes"]) == ("solved", 25)  # After the confirmation's 100.
    # The 25 episodes all met this target, but they are too few to have solved the task.
    resumed = hogwild.resume(tmp_path / "fitted", env=functools.partial(Corridor, str(tmp_path)), target_score=20)
    assert resumed.summary["status"] == "finished"


def test_second_instance_that_fails_points_to_both_cures(train, tmp_path):
    with pytest.raises(hogwild.TrainingError, match=r"an env_index argument.* eval\.own_env=false"):
        train(env=only_one(tmp_path), steps=100, serial=False, restart={"limit": 0})
