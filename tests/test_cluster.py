"""--ray, on a real cluster of two nodes with a core each, and on an embedded one."""

import csv
import dataclasses
import functools
import ipaddress
import json
import os
import pickle
import shutil
import signal
import socket
import subprocess
import tempfile

import cloudpickle
import numpy as np
import psutil
import pytest
from kept_replay import kept_rows
from support import ENVIRON, cli, episodes, finish, last_state, python, summary, wait_until

from benchmarks import two_nodes
from hogwild.cli import main
from hogwild.runs.folder import RunFolder
from hogwild.runtime.plan import warm_start
from hogwild.runtime.plan.resolve import make_plan
from hogwild.studies.attempts import LocalExecutor

# It is in the command's folder alone. Its last reward says whether a copy was sent, which another machine would import.
OWN_TASK = """
import os, sys, time
import gymnasium as gym

class Task(gym.Env):
    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

    def __init__(self, home, gate=None):
        self.gate = gate
        self.sent = any(os.path.isfile(f"{place}/own_task.py") for place in set(sys.path) - {home, ""})

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.left = 20
        return self.observation_space.low, {}

    def step(self, action):
        while self.gate and not os.path.exists(f"{self.gate}/open"):
            open(f"{self.gate}/{os.getpid()}.waiting", "w").close()
            time.sleep(0.05)
        self.left -= 1
        return self.observation_space.low, int(action) + 2000 * (self.sent and not self.left), not self.left, False, {}

gym.register("Task-v0", "own_task:Task")
"""


@pytest.fixture(scope="module")
def cluster():
    with two_nodes.started() as started:
        yield started


@pytest.fixture
def temporary():
    """Not under tmp_path, which is too long for a socket."""
    with tempfile.TemporaryDirectory() as folder:
        yield folder


@pytest.fixture
def command(temporary, background, tmp_path):
    """Start hogwild in a folder that has the task."""
    (tmp_path / "own_task.py").write_text(OWN_TASK)
    return functools.partial(background, env=ENVIRON | {"TMPDIR": temporary}, stdout=subprocess.DEVNULL)


def nodes(path):
    return json.loads((path / "nodes.json").read_text()) if (path / "nodes.json").exists() else []


def rows(path):
    with (path / "results.csv").open() as file:
        return list(csv.DictReader(file))


def played(path, worker, after=0):
    return (path / "episodes.csv").exists() and any(row["worker"] == worker for row in episodes(path)[after:-1])


def test_two_nodes_train_one_run_through_a_lost_node_and_it_resumes_without_ray(cluster, command, tmp_path):
    out = tmp_path / "run"
    task = "--env", "own_task:Task-v0", "--set", f"env_kwargs.home={tmp_path}", "--set", "step_cost=3e-4"
    # The agent does not see the last reward's marker, so a few hundred steps settle which action is better.
    for setting in ("reward.terminal_penalty=2000", "gamma=0", "learning_starts=200", "exploration.over=500", "seed=0"):
        task += "--set", setting
    task += "--set", "checkpoint.every_seconds=0.5"
    process = command("--ray", cluster.address, "--nodes", 2, *task, "--steps", "1e9", "--out", out)
    wait_until(lambda: played(out, 0) and played(out, 1))
    wait_until(lambda: any(out.glob("checkpoints/replay/*.safetensors")))
    doomed = cluster.nodes[1]
    (slot,) = (n["node"] for n in nodes(out) if psutil.Process(doomed["pid"]) in psutil.Process(n["pid"]).parents())
    cluster.kill(doomed)
    wait_until(lambda: "lost" in [node["state"] for node in nodes(out)])
    logged = len(episodes(out))
    wait_until(lambda: played(out, 1 - slot, logged))  # The other goes on alone.
    cluster.add()
    wait_until(lambda: played(out, slot, logged))
    workers = [psutil.Process(each["pid"]) for node in nodes(out) for each in node["processes"]]
    os.killpg(process.pid, signal.SIGINT)
    status, stderr = finish(process)
    assert status == 130 and f"Node {slot} was lost" in stderr and f"--ray {cluster.address}" in stderr
    assert len(workers) == 2 and not psutil.wait_procs(workers, 30)[1]

    first, logged = summary(out), episodes(out)
    assert (first["nodes"], first["workers"], first["restarts"]) == (2, 1, 1)
    assert first["faults"] == {"node was lost.": 1}
    assert first["env_steps"] == sum(node["env_steps"] for node in nodes(out))
    assert 0 <= first["env_steps"] - 20 * len(logged) < 3 * 20 + 3 * 64  # Each life's unfinished episode, or turn.
    assert min(row["score"] for row in logged) >= 2000 and np.mean([row["score"] for row in logged[-20:]]) > 2011

    steps = first["env_steps"] + 500
    assert finish(command("resume", out, "--steps", steps, "--quiet"))[0] == 0
    assert summary(out)["env_steps"] == steps and episodes(out)[: len(logged)] == logged
    assert sum(map(len, kept_rows(out))) > 500  # Some are from the nodes.
    assert "nodes" not in summary(out) and summary(out)["eval_score"] == 20


def test_a_local_run_resumes_on_two_nodes_and_meets_its_budget_exactly(cluster, train):
    path = train(env="CartPole-v1", algo="a3c", steps=500, target_score=None).path
    arguments = "--ray", cluster.address, "--nodes", 2, "--workers", 1, "--steps", 30_001, "--set", "serial=false"
    done = cli("resume", path, *arguments)
    assert done.returncode == 0, done.stderr
    assert summary(path)["env_steps"] == last_state(path).about["env_steps"] == 30_001
    assert [node["state"] for node in nodes(path)] == ["finished"] * 2
    assert sum(node["env_steps"] for node in nodes(path)) == 30_001 - 500


def test_a_study_loses_a_node_and_gives_what_a_local_one_does(cluster, command, tmp_path):
    base = {"env": "own_task:Task-v0", "env_kwargs": {"home": "nowhere", "gate": str(tmp_path)}, "serial": True}
    base |= {"workers": 1, "steps": 1200, "eval": {"episodes": 2}}
    (tmp_path / "study.yaml").write_text(json.dumps({"base": base, "grid": {"n_step": [1, 3]}, "seeds": 2}))
    process = command("study", "study.yaml", "--ray", cluster.address, "--out", "spread")
    wait_until(lambda: len(list(tmp_path.glob("*.waiting"))) == 2)  # A run on each node, and no more.
    cluster.kill(cluster.nodes[1])
    cluster.add()
    (tmp_path / "open").touch()
    status, stderr = finish(process)
    assert status == 0 and stderr.count("is being run again") == 1, stderr
    assert finish(command("study", "study.yaml", "--out", "here"))[0] == 0

    spread, here = rows(tmp_path / "spread"), rows(tmp_path / "here")
    same = "condition", "seed", "status", "env_steps", "updates", "mean_score", "eval_score", "folder"
    assert [[row[key] for key in same] for row in spread] == [[row[key] for key in same] for row in here]
    assert sorted(row["losses"] for row in spread) == ["0", "0", "0", "1"]
    page = (tmp_path / "spread/report.html").read_text()
    for row in spread:
        assert row["node.id"] in [node["id"] for node in cluster.nodes] and row["node.id"][:8] in page
        theirs, ours = (last_state(tmp_path / name / row["folder"]).arrays for name in ("spread", "here"))
        assert np.array_equal(theirs["weights/q"], ours["weights/q"])


def test_a_scaling_sweep_stays_on_one_kind_of_node(cluster, command, tmp_path):
    large = cluster.add(cores=2)
    sweep = "scale", "--ray", cluster.address, "--env", "CartPole-v1", "--steps", 300, "--controls", "none"
    sweep += "--set", "eval.episodes=2", "--out", "scale"
    try:
        assert finish(command(*sweep, "--seeds", 1))[0] == 0
    finally:
        cluster.kill(large)
    found = [(row["workers"], row["node.id"], row["node.reserved"]) for row in rows(tmp_path / "scale")]
    assert found == [("1", large["id"], "2"), ("2", large["id"], "2")]
    status, stderr = finish(command(*sweep, "--seeds", 2))
    assert status == 2 and "the cluster has no such node" in stderr


def test_an_embedded_cluster_runs_a_search_on_loopback_alone_and_leaves_nothing(command, tmp_path, temporary):
    task = "--env", "own_task:Task-v0", "--set", "env_kwargs.home=nowhere", "--set", f"env_kwargs.gate={tmp_path}"
    search = "--trials", 3, "--seeds", 1, "--confirm", 1, "--serial", "--steps", 300, "--set", "eval.episodes=2"
    process = command("tune", "--ray", "local", *task, *search, "--out", "search")
    wait_until(lambda: list(tmp_path.glob("*.waiting")))
    family = [launcher := psutil.Process(process.pid), *launcher.children(recursive=True)]
    ends = [end.ip for each in family for link in each.net_connections() for end in (link.laddr, link.raddr) if end]
    addresses = [ipaddress.ip_address(end.removeprefix("::ffff:")) for end in ends]
    assert len(addresses) > 5 and all(address.is_loopback for address in addresses), addresses
    assert not any("dashboard.py" in " ".join(each.cmdline()) for each in family)  # It is what reports usage.
    (tmp_path / "open").touch()
    status, stderr = finish(process)
    assert status == 0, stderr
    assert not [each for each in psutil.wait_procs(family, 30)[1] if each.status() != psutil.STATUS_ZOMBIE]
    assert not os.listdir(temporary)
    with (tmp_path / "search/trials.csv").open() as file:
        trials = list(csv.DictReader(file))
    assert [trial["trial"] for trial in trials] == ["0", "1", "2"] and len({t["optimizer.lr"] for t in trials}) == 3


def test_a_run_on_a_node_needs_none_of_this_machines_files(train, tmp_path):
    np.save(tmp_path / "table.npy", [[-1, 0.5], [1, 0.25]])
    settings = {"algo": "wolpertinger", "env": "CartPole-v1", "steps": 10, "serial": True, "workers": 1}
    origin = train(**settings, embeddings=tmp_path / "table.npy").path
    saved = last_state(origin).arrays
    plan = make_plan(None, settings | {"init_from": origin, "seed": 5})
    message = cloudpickle.dumps(dataclasses.replace(plan, brought=warm_start.gather(plan)))
    shutil.rmtree(origin)
    (tmp_path / "table.npy").unlink()
    LocalExecutor(quiet=True).attempt(pickle.loads(message), RunFolder(tmp_path / "run"))
    arrays = last_state(tmp_path / "run").arrays
    for name in ("weights/actor", "arrays/embeddings"):
        assert saved[name].any() and np.array_equal(arrays[name], saved[name])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--ray 127.0.0.1:{port}", "Cannot reach Ray at 127.0.0.1:"),
        ("study dyna-maze --ray 127.0.0.1:{port}", "Connection refused"),
        ("--ray ray://127.0.0.1:{port}", "Ray Client"),
        ("--ray 127.0.0.1", "HOST:PORT"),
        ("--ray 127.0.0.1:99999", "HOST:PORT"),
        ("--nodes 2", "Add --ray ADDRESS"),
        ("--ray local --serial", "serial is for one process"),
        ("--ray local --set sync=locked", "only inside each node"),
        ("--ray local --nodes 64 --workers 8", "For each of the 64 nodes"),
        ("scale --ray local --set nodes=2", "nodes is for train"),
    ],
)
def test_bad_input_is_refused_before_anything_starts(arguments, message, tmp_path, capsys):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert main([*arguments.format(port=closed.getsockname()[1]).split(), "--out", str(tmp_path / "out")]) == 2
    assert message in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_nothing_needs_ray_but_the_flag(tmp_path):
    script = """if True:
        import sys
        sys.modules["ray"] = None
        import hogwild
        settings = {"env": "CartPole-v1", "steps": 10, "workers": 1, "eval": {"episodes": 2}}
        print(hogwild.train(serial=True, **settings).summary["status"])
        hogwild.train(ray="local", **settings)
    """
    done = python("-c", script, cwd=tmp_path)
    assert done.stdout == "finished\n" and 'pip install "hogwild[ray]"' in done.stderr


def test_too_few_nodes_are_refused(cluster, tmp_path):
    done = cli("--env", "CartPole-v1", "--ray", cluster.address, "--nodes", 5, "--out", tmp_path / "out")
    assert done.returncode == 2 and "needs 5 nodes with cores, and Ray has 2" in done.stderr
    assert not (tmp_path / "out").exists()
