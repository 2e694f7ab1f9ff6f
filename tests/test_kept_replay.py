"""A replay outlives its worker and its sitting, and takes little room."""

import collections
import dataclasses
import errno
import os
import shutil
import tracemalloc
import types

import gymnasium as gym
import numpy as np
import pytest
import safetensors.numpy
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from kept_replay import kept_rows
from support import SerialRun, batch_of, last_state, make_agent, make_arena, toy

import hogwild
from hogwild.algorithms.dqn import QLearner
from hogwild.buffers import frames
from hogwild.planning import deep
from hogwild.runs import checkpoints, migrate, saved_replay, tensor_files
from hogwild.runs.folder import RunFolder
from hogwild.runtime.shared import state
from hogwild.runtime.shared.arena import Arena
from hogwild.runtime.worker.roles import make_context

TASK = {"env": "toy_envs:Glide-v0", "max_episode_steps": 20, "eval": {"episodes": 2}}
IMAGES = {"env": "toy_envs:Catch-v0", "network": {"convolutions": "small"}, "n_step": 1, "batch_size": 4}


def resume(path, **settings):
    return hogwild.resume(path, quiet=True, **settings).summary


def count(rings):
    return collections.Counter(map(bytes, np.concatenate(rings)))


def folder_at(path):
    (path / "checkpoints").mkdir(exist_ok=True)
    (path / "episodes.csv").write_text("seconds,env_steps,worker,score,length\n")
    return RunFolder(path)


def restored(folder, **settings):
    saved, plan = last_state(folder.path), make_arena(**settings).plan
    arena = Arena(dataclasses.replace(plan, earlier=state.earlier(saved)))
    state.restore_replay(arena, saved, folder)
    return arena


def numbered(replay, numbers, size=5):
    """Add steps whose rewards are their numbers. Each observation spells its number in bytes."""
    for number in numbers:
        replay.extend(batch_of(spelled(number, size), 0, number, spelled(number + 1, size)))
    replay.commit()


def spelled(number, size):
    return np.resize(divmod(number, 256), size)


def drawn(replay, size=5, batches=300):
    """The numbers of the steps that come up, each of which has to have its own observations."""
    found = set()
    for _ in range(batches):
        batch = replay.sample()
        for seen, number, following in zip(
            batch.observation, batch.reward.astype(int), batch.next_observation, strict=True
        ):
            assert (seen == spelled(number, size)).all() and (following == spelled(number + 1, size)).all()
            found.add(int(number))
    return found


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"algo": "sac", "env": toy("Glide", "sac"), "replay": {"prioritized": True}},
        {"algo": "dyna-q"},
        {"sync": "synchronous", "workers": 2},
        {"sync": "independent", "workers": 2},
    ],
    ids=str,
)
def test_sittings_shorter_than_the_warm_up_learn_as_often_as_one_long_one(train, tmp_path, settings):
    settings = TASK | {"workers": 1, "learning_starts": 200, "update_every": 4, "batch_size": 8} | settings
    path = train(**settings, steps=128, out=tmp_path / "short").path
    resume(path, steps=256)
    whole = train(**settings, steps=384, out=tmp_path / "long").summary["updates"]
    assert resume(path, steps=384)["updates"] == whole > 20


def test_sittings_shorter_than_the_gap_between_updates_learn(train):
    path = train(**TASK, workers=1, learning_starts=100, batch_size=8, update_every=100, steps=130).path
    assert [resume(path, steps=steps)["updates"] for steps in (190, 250, 310)] == [1, 2, 3]


def test_worker_that_crashes_before_its_warm_up_ends_goes_on_with_its_replay(train):
    settings = {"learning_starts": 100, "batch_size": 8, "update_every": 1, "eval": {"episodes": 2}}
    outcome = train(env="toy_envs:Faulty-v0", serial=False, workers=1, steps=160, **settings).summary
    assert outcome["restarts"] == 3 and outcome["updates"] == 61


@pytest.mark.parametrize("settings", [TASK, IMAGES | {"eval": {"episodes": 2}}], ids=["numbers", "images"])
def test_every_row_is_kept_with_another_number_of_workers(train, settings):
    path = train(**settings, workers=2, steps=500, replay={"capacity": 600}).path
    before = kept_rows(path)
    assert sum(map(len, before)) == 500
    for steps, workers in ((501, 3), (502, 3), (503, 1)):
        resume(path, steps=steps, workers=workers)
        after = kept_rows(path)
        assert not count(before) - count(after) and count(after).total() == steps
        assert len(after) == workers and np.ptp([len(ring) for ring in after]) <= steps - 499


@pytest.mark.parametrize(
    ("settings", "size"), [({"n_step": 1, "batch_size": 4}, 5), (IMAGES, 30)], ids=["numbers", "images"]
)
def test_saves_write_only_new_rows_and_a_smaller_replay_keeps_the_newest(tmp_path, monkeypatch, settings, size):
    monkeypatch.setattr(saved_replay, "_FILE_BYTES", 1000)
    arena = make_arena(**settings, workers=1, replay={"capacity": 100})
    folder, replay = folder_at(tmp_path), make_agent(arena).replay
    for first in range(0, 330, 30):
        before = {path: path.stat().st_ino for path in folder.replay.glob("*")}
        numbered(replay, range(first, first + 30), size)
        state.save(arena, folder)
        assert sum(path.exists() and path.stat().st_ino != inode for path, inode in before.items()) <= 1
    assert 100 <= len(kept_rows(tmp_path)[0]) < 120
    for capacity in (100, 40):
        again = make_agent(restored(folder, **settings, workers=1, replay={"capacity": capacity})).replay
        assert drawn(again, size) == set(range(330 - capacity, 330))
        numbered(again, range(330, 350), size)
        assert drawn(again, size) == set(range(350 - capacity, 350))


def test_damaged_file_costs_only_its_own_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(saved_replay, "_FILE_BYTES", 10 * 4 * 13)
    settings = {"n_step": 1, "batch_size": 4, "workers": 1}
    folder, arena = folder_at(tmp_path), make_arena(**settings)
    numbered(make_agent(arena).replay, range(40))
    state.save(arena, folder)
    cut, changed = (folder.replay / f"replay-0-0-{number}.safetensors" for number in (0, 2))
    cut.write_bytes(cut.read_bytes()[:50])
    changed.write_bytes(changed.read_bytes()[:-1] + b"\1")
    with pytest.warns(UserWarning, match="without that part of its replay"):
        assert drawn(make_agent(restored(folder, **settings)).replay) == {*range(10, 20), *range(30, 40)}


@pytest.mark.parametrize("workers", [1, 2])
def test_rows_keep_their_priorities(tmp_path, monkeypatch, workers):
    monkeypatch.setattr(saved_replay, "_FILE_BYTES", 1000)
    settings = {"n_step": 1, "batch_size": 8, "replay": {"capacity": 60, "prioritized": True, "alpha": 1}}
    folder, arena = folder_at(tmp_path), make_arena(**settings, workers=1)
    replay = make_agent(arena).replay
    for numbers in (range(75), range(75, 80)):  # Most rows are on disk before they have a priority.
        state.save(arena, folder)
        numbered(replay, numbers)
        state.save(arena, folder)
    for _ in range(500):
        replay.update_priorities(replay.sample().reward / 80)
    numbered(replay, [80])
    replay.sample()
    state.save(arena, folder)
    resumed = restored(folder, **settings, workers=workers)
    for kept in (make_agent(arena).replay, *(make_agent(resumed, rank).replay for rank in range(workers))):
        expected = kept.rows[:, -3] / 80 + 1e-3  # The newest has entered with the highest.
        np.testing.assert_allclose(kept.tree[len(kept.tree) // 2 :][: len(kept)], expected, rtol=1e-5)
        assert kept.tree[1] == pytest.approx(expected.sum())


def test_shared_replay_draws_the_images_of_other_workers():
    arena = make_arena(**IMAGES, replay={"shared": True})
    first, second = (make_agent(arena, rank).replay for rank in range(2))
    numbered(second, range(300, 320), 30)
    numbered(first, range(10), 30)
    assert drawn(first, 30) == {*range(10), *range(300, 320)}


@pytest.mark.filterwarnings("ignore:The images share fewer frames")
def test_images_that_share_too_few_frames_displace_the_oldest_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(frames, "_SPARE_BYTES", 0)
    settings = IMAGES | {"workers": 1, "replay": {"capacity": 100}}
    folder, arena = folder_at(tmp_path), make_arena(**settings)
    replay = make_agent(arena).replay
    numbered(replay, range(0, 700, 2), 30)  # No step begins where the one before it ended.
    state.save(arena, folder)
    for kept in (replay, make_agent(restored(folder, **settings)).replay):
        assert set(range(600, 700, 2)) <= drawn(kept, 30) < set(range(500, 700, 2))


def test_rows_that_are_written_over_during_a_save_are_left_out(monkeypatch):
    arena = make_arena(**IMAGES, workers=1, replay={"capacity": 50})
    replay, ring, unique = make_agent(arena).replay, state.replays(arena)["replay"][0], np.unique
    numbered(replay, range(50), 30)

    def meanwhile(*arguments, **options):
        numbered(replay, range(50, 70), 30)
        return unique(*arguments, **options)

    monkeypatch.setattr(np, "unique", meanwhile)
    assert ring.copy(0, 50)["rows"][:, -3].tolist() == list(range(20, 50))


@pytest.mark.parametrize(
    "planning", [{"model": "replay"}, {"model": "network"}, {"tabular": True, "order": "on-policy"}], ids=str
)
def test_planner_keeps_its_memory(train, planning):
    settings = {"algo": "dyna-q", "env": "FrozenLake-v1", "workers": 1, "eval": {"episodes": 2}}
    network = {} if "tabular" in planning else {"learning_starts": 20, "batch_size": 8}
    path = train(**settings, **network, planning={"tabular": False} | planning, steps=100).path
    name = "replay_planned_returns" if planning.get("model") == "replay" else "replay_planned_steps"
    before = kept_rows(path, name=name)[0]
    resume(path, steps=200)
    after = kept_rows(path, name=name)[0]
    assert len(after) > 1.9 * len(before) > 100 and (after[: len(before)] == before).all()


class StandingStill:
    def __init__(self, context):
        pass

    def fit(self, real):
        pass

    def predict(self, out, uncertainty):
        out.next_observation[:], out.reward[:], out.terminated[:] = out.observation, 0, 0


def test_own_model_is_fitted_to_the_memory_that_its_planner_inherits():
    planning = {"model": StandingStill, "tabular": False, "memory": 50}
    run = SerialRun(algo="dyna-q", workers=1, steps=100, learning_starts=20, batch_size=8, planning=planning).finish()
    engine = deep.make_engine(QLearner, run.arena.plan.settings, make_context(run.arena, 1))
    assert engine.plan(1) is None
    fitted = []
    engine.imagination.model.fit = lambda real: fitted.append(len(real.action))
    engine.absorb(engine.memory.rows[:8].copy(), 0)
    assert sum(fitted) == 50 + 8 and engine.plan(1) == 1


@pytest.mark.filterwarnings("ignore:The disk is nearly full")
def test_nearly_full_disk_keeps_the_newest_rows_and_a_full_one_the_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(saved_replay, "_FILE_BYTES", 1000)
    arena = make_arena(n_step=1, workers=1, defaults="plain")
    folder, replay = folder_at(tmp_path), make_agent(arena).replay
    spare = 2**25 + 4 * sum(array.nbytes for array in state.capture(arena).arrays.values())

    def usage(path):
        return types.SimpleNamespace(free=spare + 5000 - sum(file.stat().st_size for file in folder.replay.glob("*")))

    monkeypatch.setattr(shutil, "disk_usage", usage)
    numbered(replay, range(200))
    state.save(arena, folder)
    rewards = kept_rows(tmp_path)[0][:, -3].tolist()
    assert 40 < len(rewards) < 100 and rewards == list(range(200 - len(rewards), 200))

    def sync(descriptor):
        if folder.replay.exists():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", sync)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: types.SimpleNamespace(free=0))
    numbered(replay, [200])
    arena.arrays["weights/q"][:] = 7
    with pytest.warns(UserWarning, match="a resume would lack some of its replay"):
        state.save(arena, folder)
    assert (last_state(tmp_path).arrays["weights/q"] == 7).all()


@pytest.mark.skipif(not hasattr(os, "memfd_create"), reason="other systems share memory through a file")
def test_large_replay_needs_no_room_in_dev_shm_and_costs_only_what_it_holds(tmp_path, monkeypatch):
    with monkeypatch.context() as small:
        small.setattr(shutil, "disk_usage", lambda path: types.SimpleNamespace(free=1000))
        arena = make_arena(n_step=1, replay={"capacity": 20_000_000})
    numbered(make_agent(arena).replay, range(100))
    state.save(arena, folder_at(tmp_path))
    assert os.fstat(arena.memory._block.fd).st_blocks * 512 < 2e7 < Arena.size(arena.plan) / 50
    assert sum(file.stat().st_size for file in tmp_path.rglob("*.safetensors")) < 1e6


def test_writing_a_file_makes_no_copy_of_it(tmp_path):
    arrays = {"b": np.arange(3, dtype=np.uint8), "a": np.arange(4_000_000.0).reshape(2, -1), "c": np.array(True)}
    tracemalloc.start()
    tensor_files.write(tmp_path / "file", arrays, {})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e6
    np.testing.assert_equal(safetensors.numpy.load_file(tmp_path / "file"), arrays)


class Spaced(gym.Env):
    action_space = Discrete(2)

    def __init__(self, space):
        self.observation_space = space

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0.0, False, False, {}


BOARD = Box(0, 1, (5, 7), np.bool_)
MIXED = Dict(
    a=Box(-1, 1, (2,)), b=Discrete(100, start=5), c=Tuple([MultiDiscrete([[3, 1], [40, 2]]), MultiBinary(2)]), d=BOARD
)


@pytest.mark.parametrize(
    ("space", "columns", "settings"),
    [
        (Discrete(1000), 1, {}),
        (MIXED, 12, {}),
        (MIXED, 12, {"rescale_observations": True}),
        (MIXED, 12, {"algo": "dyna-q"}),
    ],
)
def test_discrete_parts_and_booleans_take_few_columns_and_come_back_as_they_were(space, columns, settings):
    arena = make_arena(env=lambda: Spaced(space), n_step=1, batch_size=8, **settings)
    seen = np.array([gym.spaces.flatten(space, space.sample()) for _ in range(21)], np.float32)
    if "rescale_observations" in settings:
        seen[:, 2:] = 2 * seen[:, 2:] - 1
    replay = make_agent(arena).replay
    for number in range(20):
        replay.extend(batch_of(seen[number], 0, number, seen[number + 1]))
    batch = replay.sample()
    numbers = batch.reward.astype(int)
    np.testing.assert_equal([batch.observation, batch.next_observation], [seen[numbers], seen[numbers + 1]])
    kept = [array for name, array in arena.arrays.items() if name.endswith((".rows", "_steps", "slots/planning"))]
    assert replay.rows.shape[1] == 2 * columns + 3 and max(array.shape[-1] for array in kept) <= 2 * columns + 8


def test_number_in_a_space_of_booleans_is_refused():
    replay = make_agent(make_arena(env=lambda: Spaced(BOARD))).replay
    with pytest.raises(hogwild.InputError, match="not 0 or 1"):
        replay.extend(batch_of([0.5] * 35, 0, 0, [1] * 35))


def test_table_is_saved_with_only_the_model_that_it_has_and_goes_on_with_it(train):
    def env():
        return Spaced(Discrete(20_000))

    path = train(env=env, algo="dyna-q", workers=1, steps=100, max_episode_steps=10, eval={"episodes": 2}).path
    assert checkpoints.state_paths(RunFolder(path))[0].stat().st_size < 8 * 40_000 + 1e5
    resume(path, env=env, steps=150, planning={"planners": 2, "memory": 200})
    arrays = last_state(path).arrays
    assert arrays["arrays/model_outcomes"][:, 1:, 2].sum(axis=1).max() == 150
    assert arrays["arrays/model_pairs"][:, :, 2].sum(axis=1).max() == 150  # Their tries.


@pytest.mark.parametrize(
    ("settings", "size"),
    [
        (IMAGES, 30),
        ({"env": lambda: Spaced(BOARD), "n_step": 1}, 35),
        ({"env": "Taxi", "action_masks": False, "n_step": 1}, 500),
    ],
)
def test_whole_observations_that_the_first_release_saved_are_restored(tmp_path, settings, size):
    arena = make_arena(**settings, defaults="plain", workers=1)
    saved, seen = state.capture(arena), np.eye(size, dtype=np.float32)[:21]
    ring = np.zeros((1, 31, 2 * size + 3), np.float32)
    ring[0, 1:21, :-2], ring[0, 0].view(np.int32)[0] = np.column_stack([seen[:-1], seen[1:], range(20)]), 20
    later = {"defaults", "joint_actions", "standardize_each_column", "clip_observations", "keep_wrappers"}
    about = {
        **saved.about,
        "format": 1,
        "settings": {k: v for k, v in saved.about["settings"].items() if k not in later},
    }
    upgraded = checkpoints.Checkpoint(*migrate.checkpoint({**saved.arrays, "arrays/replay": ring}, about, "old"))
    state.restore_replay(arena, upgraded, RunFolder(tmp_path))
    replay = make_agent(arena).replay
    batch = replay.sample()
    numbers = batch.reward.astype(int)
    np.testing.assert_equal([batch.observation, batch.next_observation], [seen[numbers], seen[numbers + 1]])
    assert len(replay) == 20
