"""The callback and TensorBoard, against the two logs."""

import json
import os
import sys
import time

import pytest
from support import episodes, last_state, summary, wait_until
from tensorboard.backend.event_processing import event_accumulator, plugin_event_accumulator
from tensorboard.context import RequestContext
from tensorboard.data import server_ingester
from tensorboard.util import grpc_util

import hogwild

RUN = {"env": "CartPole-v1", "target_score": None, "log": {"every_seconds": 0.05}}


def metrics(path):
    return [json.loads(line) for line in (path / "metrics.jsonl").read_text().splitlines()]


def scalars(path, tag):
    reader = event_accumulator.EventAccumulator(str(path / "tensorboard"), {"scalars": 0}).Reload()
    return [(event.step, event.value) for event in reader.Scalars(tag)]


@pytest.mark.parametrize("serial", [True, False])
def test_callback_gets_all_of_both_logs_here_and_a_resumed_one_only_the_rest(train, serial):
    seen = []

    def note(kind, data):
        seen.append((os.getpid(), kind, data))

    path = train(callback=note, serial=serial, steps=4000, **RUN).path
    hogwild.resume(path, callback=note, steps=6000, quiet=True)
    assert {pid for pid, _, _ in seen} == {os.getpid()}
    assert [data for _, kind, data in seen if kind == "episode"] == episodes(path)
    assert [data for _, kind, data in seen if kind == "metrics"] == metrics(path)


@pytest.mark.parametrize("serial", [True, False])
def test_false_stops_an_endless_run_which_is_evaluated_and_can_go_on(train, serial):
    result = train(callback=lambda kind, data: data["env_steps"] < 500, serial=serial, steps=None, **RUN)
    steps = result.summary["env_steps"]
    assert result.summary["status"] == "finished" and result.summary["stopped_by_callback"]
    assert result.summary["eval_score"] > 0 and steps >= 500 and (steps < 1000 or not serial)
    assert not hogwild.resume(result.path, steps=steps + 9, quiet=True).summary["stopped_by_callback"]


@pytest.mark.parametrize("serial", [True, False])
def test_callback_that_raises_fails_the_run_once_it_is_saved(train, tmp_path, serial):
    with pytest.raises(hogwild.TrainingError, match="ZeroDivisionError") as caught:
        train(callback=lambda kind, data: 1 / 0, serial=serial, steps=None, out=tmp_path, **RUN)
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    assert summary(tmp_path)["status"] == "failed" and hogwild.load(tmp_path)


def test_callback_that_exits_loses_nothing(train, tmp_path):
    with pytest.raises(SystemExit, match="7"):
        train(callback=lambda kind, data: sys.exit(7), steps=None, out=tmp_path, **RUN)
    assert last_state(tmp_path).about["env_steps"] == summary(tmp_path)["env_steps"] > 0


def test_budget_of_time_holds_while_a_callback_is_stuck(train, tmp_path):
    def stuck(kind, data):  # Until the log has stopped growing.
        wait_until(lambda: (metrics(tmp_path), time.sleep(0.5))[0] == metrics(tmp_path) != [], seconds=30)
        calls.append(kind)

    calls = []
    result = train(callback=lambda *event: calls or stuck(*event), serial=False, seconds=1, out=tmp_path, **RUN)
    assert calls and not result.summary["stopped_by_callback"]


@pytest.mark.parametrize("callback", [lambda event: None, "print"])
def test_callback_of_the_wrong_kind_is_refused(train, callback):
    with pytest.raises(hogwild.InputError, match="two arguments"):
        train(callback=callback)


@pytest.mark.parametrize("serial", [True, False])
def test_tensorboard_reads_back_the_logs(train, serial):
    path = train(algo="dyna-q", serial=serial, steps=1500, **RUN, **{"log.tensorboard": True}).path
    assert scalars(path, "episode/score") == [(row["env_steps"], row["score"]) for row in episodes(path)]
    for tag, read in {
        "run/loss": lambda m: m["loss"],
        "planning/produced": lambda m: m["planning"]["produced"],
    }.items():
        logged = [(line["env_steps"], pytest.approx(read(line))) for line in metrics(path) if read(line) is not None]
        assert logged and scalars(path, tag) == logged


def shown(path, tag, count):
    """The points that TensorBoard's own data server gives its pages, once it has loaded so many."""
    server = server_ingester.SubprocessServerDataIngester(
        server_ingester.get_server_binary(),
        str(path / "tensorboard"),
        reload_interval=0,
        channel_creds_type=grpc_util.ChannelCredsType.LOCAL,
    )
    server.start()
    wanted = {"experiment_id": "", "plugin_name": "scalars", "downsample": 1000}

    def points():
        return server.data_provider.read_scalars(RequestContext(), **wanted).get(".", {}).get(tag, [])

    try:
        wait_until(lambda: len(points()) >= count, seconds=20)
        return points()
    finally:
        server._stdin_handle.close()  # It ends when its input does.


@pytest.mark.parametrize("serial", [True, False])
def test_tensorboard_shows_every_episode_of_those_that_end_together(train, serial):
    settings = {"env": "Pendulum-v1", "algo": "ppo", "workers": 2, "envs_per_worker": 8, "eval.episodes": 2}
    path = train(serial=serial, steps=6400, **settings, **{"log.tensorboard": True}).path
    hogwild.resume(path, steps=12_800, quiet=True)
    rows = episodes(path)
    points = shown(path, "episode/score", len(rows))
    assert sorted(point.value for point in points) == pytest.approx(sorted(row["score"] for row in rows))
    if serial:  # Otherwise one worker's steps go on being counted while the other reports.
        assert len({row["env_steps"] for row in rows}) <= len(rows) / 4
        assert all(0 <= row["env_steps"] - point.step < 8 for row, point in zip(rows, points, strict=True))


def test_tensorboard_forgets_what_a_resume_undoes(train):
    path = train(steps=1000, **RUN, **{"log.tensorboard": True}).path
    hogwild.resume(path, steps=3000, quiet=True)
    max(path.glob("checkpoints/state-*")).unlink()
    hogwild.resume(path, steps=2000, quiet=True)
    kept = [(row["env_steps"], row["length"]) for row in episodes(path)]
    assert (path / "episodes.csv.undone").exists() and scalars(path, "episode/length") == kept
    newer = plugin_event_accumulator.EventAccumulator(str(path / "tensorboard"), tensor_size_guidance={"scalars": 0})
    assert [event.step for event in newer.Reload().Tensors("episode/length")] == [step for step, _ in kept]
