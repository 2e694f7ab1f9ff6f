"""What several test files need."""

import contextlib
import csv
import json
import os
import secrets
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

from hogwild.config.settings import Settings
from hogwild.config.variables import ONE_THREAD
from hogwild.envs.spaces.actions import empty_actions
from hogwild.envs.spaces.observations import Layout
from hogwild.interfaces import Transitions
from hogwild.runs import checkpoints
from hogwild.runs.folder import RunFolder
from hogwild.runs.logs import Episode
from hogwild.runtime.launch.starting import START_METHOD
from hogwild.runtime.plan.resolve import make_plan
from hogwild.runtime.shared.arena import SCORES, Arena
from hogwild.runtime.worker.learners import Worker
from hogwild.runtime.worker.roles import HelperRunner, make_context

TESTS = Path(__file__).parent
ROOT = TESTS.parent
COMMAND = [sys.executable, "-m", "hogwild"]
os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))  # Or Ray would keep one in the home folder.
os.environ["XDG_STATE_HOME"] = str(ROOT / ".pytest_cache")  # Likewise for the marks of the user's own code.
ENVIRON = {name: value for name, value in os.environ.items() if name not in ONE_THREAD}
ENVIRON["PYTHONPATH"] = os.pathsep.join([str(ROOT), str(TESTS)])
CONTINUOUS_ONLY = "ddpg", "td3", "sac"
SPECIAL_CASES = "actor-critic", "ddpg"  # Only settings of a3c and td3, which slow tests of the runtime skip.
needs_fork_server = pytest.mark.skipif(START_METHOD == "spawn", reason="spawned processes have no server")


def toy(name, algo):
    """The id of a toy environment, with actions that suit the algorithm."""
    return f"toy_envs:{'Dial' * (algo in CONTINUOUS_ONLY)}{name}-v0"


def python(*arguments, **options):
    options = {"env": ENVIRON, "capture_output": True, "text": True, "timeout": 200, **options}
    return subprocess.run([sys.executable, *map(str, arguments)], **options)


def cli(*arguments, **options):
    return python("-m", "hogwild", *arguments, **options)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


def encoder(space, rescale=False, **settings):
    plain = Settings(algo="dqn", env="none", workers=1, seed=0, rescale_observations=rescale, **settings)
    return Layout(space, plain).encode


def make_arena(config=None, **settings):
    return Arena(make_plan(config, {"env": "toy_envs:Corridor-v0", "workers": 2, "seed": 0} | settings))


def plain_arena(**settings):
    """It has the algorithm's plain defaults and normalizes nothing, so that an oracle can follow its arithmetic."""
    return make_arena(defaults="plain", **settings)


class SerialRun:
    """Workers and helpers taking turns, with no monitor and no folder: for tests that need many runs."""

    def __init__(self, **settings):
        self.arena, self.episodes = make_arena(serial=True, **settings), []
        count = len(self.arena.workers)
        self.helpers = [HelperRunner(self.arena, index) for index in range(count, len(self.arena.plan.learners))]
        self.workers = [Worker(self.arena, index, pause=self.help) for index in range(count)]

    def help(self):
        return [helper.turn() for helper in self.helpers]

    def turn(self):
        busy = [worker.turn() for worker in self.workers] + self.help()
        for rank in range(len(self.workers)):
            self.episodes += map(Episode._make, self.arena.channel(SCORES, rank).drain()[:, : len(Episode._fields)])
        return any(busy)

    def finish(self):
        while self.turn():
            pass
        return self


def make_agent(arena, rank=0):
    return arena.plan.algorithm.agent(arena.plan.settings, make_context(arena, rank))


def batch_of(observation, action, reward, following, terminated=False, truncated=False, valid=True):
    """Transitions with a row for each observation. A single reward or flag stands for all the rows."""
    observation, following = (np.array(part, np.float32, ndmin=2) for part in (observation, following))
    reward, *flags = (np.broadcast_to(part, len(observation)) for part in (reward, terminated, truncated, valid))
    return Transitions(observation, np.array(action, ndmin=1), reward.astype(float), following, *np.array(flags, bool))


def add_one(replay, env, *transition):
    """Add a transition of one of the buffer's environments, as a batch whose other rows are not valid."""
    envs = len(replay._trails)
    replay.extend(batch_of(*([part] * envs for part in transition), valid=np.arange(envs) == env))


def act(agent, observation):
    """The agent's actions for a batch, or for one observation as a batch of one."""
    observation = np.array(observation, np.float32, ndmin=2)
    out = empty_actions(getattr(agent, "learner", agent).context.task.action_space, len(observation))
    agent.act(observation, out)
    return out


def observe(agent, *parts, **flags):
    """Give the agent a batch, and make the updates that are then due, as a worker would."""
    agent.observe(batch_of(*parts, **flags))
    for _ in range(agent.updates_due() if hasattr(agent, "updates_due") else 0):
        agent.learn()


def episodes(path):
    with (path / "episodes.csv").open() as file:
        return [{key: float(value) for key, value in row.items()} for row in csv.DictReader(file)]


def metrics(path):
    return [json.loads(line) for line in (Path(path) / "metrics.jsonl").read_text().splitlines()]


def summary(path):
    return json.loads((path / "summary.json").read_text())


def last_state(path):
    return checkpoints.read(checkpoints.state_paths(RunFolder(path))[0])


def torch_twin(shape, weights):
    """A float64 torch.nn model with these flat weights, read by the documented format and not by the code."""
    import torch  # Commands that a test starts may import this file, and would each wait seconds for it.

    widths, modules, rest = [shape.inputs, *shape.hidden, shape.outputs], [], torch.tensor(weights).double()
    for inputs, outputs in zip(widths, widths[1:], strict=False):  # noqa: RUF007
        linear = torch.nn.Linear(inputs, outputs).double()
        matrix, bias, rest = rest.split([inputs * outputs, outputs, len(rest) - (inputs + 1) * outputs])
        linear.weight.data, linear.bias.data = matrix.reshape(inputs, outputs).T.clone(), bias.clone()
        modules += [linear, torch.nn.ReLU() if shape.activation == "relu" else torch.nn.Tanh()]
    assert len(rest) == 0
    return torch.nn.Sequential(*modules[:-1])


def twins(arena):
    """A torch twin of each block as it is now, but for those with no inputs."""
    blocks = arena.plan.blueprint.blocks
    return {name: torch_twin(b.shape, arena.arrays[f"weights/{name}"]) for name, b in blocks.items() if b.shape.inputs}


def scramble(arena, scale=0.15):
    """Give each block weights of its own, as other workers' updates would, and return a copy of them."""
    rng, before = np.random.default_rng(1), {}
    for name in arena.plan.blueprint.blocks:
        weights = arena.arrays[f"weights/{name}"]
        weights[:] = before[name] = rng.normal(0, scale, len(weights)).astype(np.float32)
    return before


def flat_gradient(model):
    return np.concatenate([parameter.grad.numpy().T.ravel() for parameter in model.parameters()])


def group_members(group):
    members = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            if os.getpgid(process.pid) == group and process.status() != psutil.STATUS_ZOMBIE:
                members.append(process.pid)
    return members


def finish(process):
    stderr = process.communicate(timeout=60)[1]
    wait_until(lambda: not group_members(process.pid), seconds=10)
    return process.returncode, stderr


def listed(path):
    return {(entry["role"], entry["rank"]): entry["pid"] for entry in json.loads((path / "processes.json").read_text())}


def compressed(z, tail=3):
    """What the manual says that a network sees of a number which is z deviations from its mean."""
    return np.clip(z, -10, 10) + tail * np.sign(z) * np.log(np.maximum(np.abs(z) / 10, 1))
