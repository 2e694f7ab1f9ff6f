"""Arrays and DataFrames that an environment is given: each gets a copy of its own, and all share the memory."""

import functools
import gc
import os
import pickle
import sys

import gymnasium as gym
import numpy as np
import pandas as pd
import psutil
import pytest

import hogwild
from hogwild.config import data
from hogwild.config.prototypes import Prototype
from hogwild.runtime.launch import starting
from hogwild.runtime.plan.resolve import make_plan

ROWS = 300_000  # Of 8 bytes, which is enough to be shared.
linux = pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")


def file_behind(array):
    """Return the inode of the file that the array's memory is a view of, or 0."""
    with open("/proc/self/maps") as maps:
        for span, _, _, _, inode, *_ in map(str.split, maps):
            low, high = (int(address, 16) for address in span.split("-"))
            if low <= array.ctypes.data < high:
                return int(inode)


class Reader(gym.Env):
    """Its one reward is the table's first number, which it then overwrites."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

    def __init__(self, table=None, log=None):
        self.table, self.log, self.first = table, log, None

    def reset(self, *, seed=None, options=None):
        if self.first is None:
            self.first = float(np.ravel(self.table)[0])
            (self.table.iloc if isinstance(self.table, pd.DataFrame) else self.table)[0] = -1
            if self.log:
                with open(self.log, "a") as file:
                    file.write(f"{os.getpid()} {file_behind(np.asarray(self.table))}\n")
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), self.first, True, False, {}


class Remade(Reader, gym.utils.EzPickle):
    def __init__(self, table, log=None):
        Reader.__init__(self, table, log)
        gym.utils.EzPickle.__init__(self, table, log)


class Giver(gym.Wrapper):
    def __init__(self, env, table, log=None):
        super().__init__(env)
        env.unwrapped.table, env.unwrapped.log = table, log


class Dataset:
    def __init__(self, table, log):
        self.table, self.log = table, log

    def __call__(self):
        return Reader(self.table, self.log)


gym.register("test/Reader-v0", Reader)
ID = "test/Reader-v0"


def registered(table, log):
    gym.register(name := f"test/Reader{len(gym.registry)}-v0", Reader, kwargs={"table": table, "log": log})
    return {"env": name}


def by_a_global(table, log):
    return {"env": eval("lambda: Reader(table, log)", {"Reader": Reader, "table": table, "log": log})}


WAYS = {
    "env_kwargs": lambda table, log: {"env": ID, "env_kwargs": {"table": table, "log": log}},
    "wrapper": lambda table, log: {"env": ID, "wrappers": [{Giver: {"table": table, "log": log}}]},
    "closure": lambda table, log: {"env": lambda: Reader(table, log)},
    "global": by_a_global,
    "partial": lambda table, log: {"env": functools.partial(Reader, table, log=log)},
    "object": lambda table, log: {"env": Dataset(table, log)},
    "method": lambda table, log: {"env": Dataset(table, log).__call__},
    "instance": lambda table, log: {"env": Reader(table, log)},
    "remade instance": lambda table, log: {"env": Remade(table, log)},
    "registration": registered,
}


@linux
@pytest.mark.parametrize("kind", [np.asarray, pd.DataFrame])
@pytest.mark.parametrize("way", WAYS)
def test_environments_share_one_file_and_none_sees_anothers_write(way, kind, tmp_path):
    table = kind(np.full(ROWS, 7.0))
    make_env = make_plan(None, WAYS[way](table, str(tmp_path / "log"))).make_env
    (tmp_path / "log").unlink(missing_ok=True)
    envs = [make_env(), make_env(), make_env.for_evaluation()()]
    assert [(env.reset(), env.step(0)[1])[1] for env in envs] == [7, 7, 7]
    assert np.ravel(table)[0] == 7
    (inode,) = {line.split()[1] for line in (tmp_path / "log").read_text().splitlines()}
    assert int(inode)


@linux
@pytest.mark.parametrize(("way", "method"), [("env_kwargs", "spawn"), ("closure", "forkserver")])
def test_workers_and_the_monitor_map_the_same_file(way, method, train, tmp_path, monkeypatch):
    monkeypatch.setattr(starting, "START_METHOD", method)
    settings = WAYS[way](np.full(ROWS, 7.0), str(tmp_path / "log"))
    summary = train(**settings, serial=False, workers=1, envs_per_worker=2, steps=20).summary
    assert summary["mean_score"] == summary["eval_score"] == 7
    pids, inodes = map(set, zip(*map(str.split, (tmp_path / "log").read_text().splitlines()), strict=True))
    assert len(pids - {str(os.getpid())}) == 2 and len(inodes) == 1 and inodes != {"0"}


def test_small_table_is_not_shared_between_environments_either(train):
    table = np.full(3, 7.0)
    summary = train(env=lambda: Reader(table), envs_per_worker=2, steps=20).summary
    assert summary["mean_score"] == summary["eval_score"] == table[0] == 7


@linux
def test_copies_take_no_memory_or_files_and_are_freed():
    me, prototype = psutil.Process(), Prototype(pd.DataFrame({"time": np.arange(4_000_000).astype("M8[s]"), "x": 1.0}))
    gc.collect()
    files, before = me.num_fds(), me.memory_full_info()
    copies = [prototype.copy() for _ in range(10)]
    assert all(copy.x.sum() == 4_000_000 for copy in copies) and me.num_fds() == files
    assert me.memory_full_info().pss - before.pss < 64e6  # Which is the size of one.
    del copies
    assert me.memory_info().vms - before.vms < 200e6
    del prototype
    gc.collect()
    assert me.num_fds() < files


def test_views_stay_views_and_a_column_takes_only_its_own_room():
    whole = np.arange(200_000.0).reshape(-1, 4)
    views = whole, whole[::-1], whole[100:], np.lib.stride_tricks.sliding_window_view(whole, 50, 0), whole.T
    prototype = Prototype(views)
    assert prototype.array_bytes < whole.nbytes + 64 and Prototype(whole[:, 1]).array_bytes < whole.nbytes / 4 + 64
    copies = pickle.loads(pickle.dumps(prototype)).copy()  # As it goes to another machine.
    assert all(np.array_equal(*pair) for pair in zip(views, copies, strict=True))
    copies[0][100, 0] = -1
    assert copies[2][0, 0] == -1 and whole[100, 0] == 400


def test_description_follows_the_content_and_not_the_layout():
    def frame(**changes):
        columns = {"x": np.arange(3000.0), "y": 1.0, "name": "a", "kind": pd.Categorical(["b"] * 3000)}
        return pd.DataFrame(columns | {"when": pd.Timestamp(0, tz="UTC")} | changes)

    grid, middle = np.arange(6000.0).reshape(-1, 2), np.arange(3000) == 1500
    different = [
        *(frame(), frame(y=1.0 + middle), frame(y=1), frame(name=np.where(middle, "b", "a")), frame()[::-1]),
        *(frame(when=pd.Timestamp(1, tz="UTC")), frame().rename(columns={"y": "z"}), frame().set_index("x")),
        *(grid, grid + middle[:, None], grid.reshape(2, -1), grid.view("i8"), np.ma.masked_equal(grid, 9), [grid]),
        *({"a": grid, "b": 1}, {"a": grid, "b": 2}, pd.Series([grid, 0]), pd.Series([grid + middle[:, None], 0])),
    ]
    assert len(set(map(data.held, different))) == len(different)
    assert all(data.is_lost(str(data.held(each))) for each in different)
    assert data.held(grid) == data.held(np.asfortranarray(grid)) == data.held(np.repeat(grid, 2, 0)[::2])
    assert data.held(frame()) == data.held(pd.concat([frame()[[name]] for name in frame()], axis=1))


def test_stored_run_asks_for_its_tables_and_knows_them_again(train):
    table, held_out = pd.DataFrame({"price": np.full(10, 7.0)}), np.full(10, 8.0)
    given = {"env_kwargs": {"table": table}, "eval": {"env_kwargs": {"table": held_out}, "episodes": 2}}
    result = train(env=ID, steps=20, **given)
    path, asks = result.path, r"no value for env_kwargs\.table, which was <DataFrame \(10, 1\), digest "
    assert (result.summary["mean_score"], result.summary["eval_score"]) == (7, 8)
    assert "table: <DataFrame (10, 1), digest" in (path / "config.yaml").read_text()
    assert b"digest " not in (path / "checkpoints/best.safetensors").read_bytes()
    for attempt in (
        lambda: hogwild.resume(path, steps=40),
        lambda: hogwild.train(config=path),
        lambda: train(init_from=path, steps=20),
    ):
        with pytest.raises(hogwild.InputError, match=asks):
            attempt()
    with pytest.raises(hogwild.InputError, match=r"no value for env_kwargs\.table, which was <ndarray \(10,\)"):
        hogwild.load(path).make_env()
    with pytest.raises(hogwild.InputError, match="another env_kwargs"):
        hogwild.resume(path, steps=40, **given | {"env_kwargs": {"table": table + 1}})
    assert hogwild.resume(path, steps=40, quiet=True, **given).summary["env_steps"] == 40
    assert train(init_from=path, steps=20, **given).summary["eval_score"] == 8
    hogwild.load(path).make_env(table=held_out).reset()
    assert held_out[0] == 8


def test_make_env_takes_a_wrappers_table(train):
    policy = hogwild.load(train(env=ID, wrappers=[{Giver: {"table": np.ones(3)}}], steps=20).path)
    with pytest.raises(hogwild.InputError, match=r"no value for wrappers\..*Giver\.table"):
        policy.make_env()
    env = policy.make_env(table=np.full(3, 5.0))
    assert (env.reset(), env.step(0)[1])[1] == 5


def test_study_varies_a_table(tmp_path):
    def study(*numbers):
        base = {"env": ID, "serial": True, "workers": 1, "steps": 20, "eval.episodes": 2}
        grid = {"env_kwargs.table": [np.full(3000, number) for number in numbers]}
        return hogwild.study({"base": base, "grid": grid}, seeds=1, out=tmp_path, quiet=True)

    assert sorted(study(1234.5, 2.0).to_pandas()["eval_score"]) == [2, 1234.5]
    assert "1234.5" not in (tmp_path / "study.json").read_text()
    with pytest.raises(hogwild.InputError, match="another --out"):
        study(1234.5, 3.0)
