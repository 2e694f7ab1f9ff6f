import json
import os
import signal

import av
import gymnasium as gym
import numpy as np
import pygame
import pytest
from PIL import Image, ImageSequence
from support import ENVIRON, cli, finish, listed, wait_until

import hogwild
from hogwild.cli import main

LAMP = "toy_envs:Lamp-v0"
COLOURS = [(200, 40 * step, 0) for step in range(1, 6)]


def frames(path):
    if path.suffix == ".gif":
        return [np.asarray(frame.convert("RGB")) for frame in ImageSequence.Iterator(Image.open(path))]
    with av.open(path) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


@pytest.fixture
def screen(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setitem(ENVIRON, "SDL_VIDEODRIVER", "dummy")


@pytest.mark.parametrize(("name", "size"), [("a.mp4", (202, 334)), ("new/a.gif", (201, 333))])
def test_video_has_every_step_in_its_colours_at_the_environments_pace(train, tmp_path, name, size):
    assert main(["play", str(train(env=LAMP, steps=10).path), "--episodes", "2", "--video", str(tmp_path / name)]) == 0
    pictures = frames(tmp_path / name)
    assert {picture.shape[:2] for picture in pictures} == {size}
    np.testing.assert_allclose([picture[100, 100] for picture in pictures], COLOURS * 2, atol=6)
    with av.open(tmp_path / name) as container:
        assert container.duration / 1e6 == pytest.approx(0.5, abs=0.06)


def test_video_ends_after_so_many_frames(train, tmp_path, capsys):
    command = ["play", str(train(env=LAMP, steps=10).path), "--frames", str(len(COLOURS) + 1)]
    assert main([*command, "--video", str(tmp_path / "a.gif")]) == 0
    np.testing.assert_allclose([each[100, 100] for each in frames(tmp_path / "a.gif")], [*COLOURS, COLOURS[0]], atol=6)
    assert main(command) == 2 and "Add --video" in capsys.readouterr().err


@pytest.mark.parametrize("env", ["CartPole-v1", "hogwild/DynaMaze-v0", "MinAtar/Breakout-v1"])
def test_play_shows_the_episodes_that_eval_scores(train, tmp_path, capsys, env):
    run = train(env=env, algo="dqn", steps=10, max_episode_steps=30).path
    common = [str(run), "--episodes", "2", "--seed", "3"]
    assert main(["play", *common, "--video", str(tmp_path / "a.mp4")]) == main(["eval", *common, "--json"]) == 0
    *played, _, evaluated = capsys.readouterr().out.splitlines()
    assert np.mean([float(line.split()[-1].rstrip(".")) for line in played]) == json.loads(evaluated)["mean"]
    assert max(frames(tmp_path / "a.mp4")[0].shape) >= 320 and frames(tmp_path / "a.mp4")[0].std() > 5


def test_window_shows_the_frames_until_it_is_closed(train, screen, monkeypatch, capsys):
    shown, flip = [], pygame.display.flip

    def look():
        shown.append(tuple(pygame.display.get_surface().get_at((9, 9)))[:3])
        if "episode 2" in pygame.display.get_caption()[0]:
            pygame.event.post(pygame.event.Event(pygame.QUIT))
        flip()

    monkeypatch.setattr(pygame.display, "flip", look)
    assert main(["play", str(train(env=LAMP, steps=10).path), "--episodes", "1000"]) == 0
    assert shown[0] == COLOURS[0] and set(shown) <= set(COLOURS) and "1000" not in capsys.readouterr().out


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_only_the_viewer_draws_and_it_ends_with_the_launcher(launch, screen, tmp_path, number):
    log = tmp_path / "drawn"
    process = launch("--render", "--env", LAMP, "--workers", "1", "--set", f"env_kwargs.log={log}")
    wait_until(lambda: len(log.read_text().splitlines()) > 3)
    viewer = listed(tmp_path)["viewer", 0]
    # The launcher draws once, to see that it can.
    assert {int(line.split()[0]) for line in log.read_text().splitlines()[1:]} == {viewer}
    assert os.getpriority(os.PRIO_PROCESS, viewer) > os.getpriority(os.PRIO_PROCESS, listed(tmp_path)["worker", 0])
    os.kill(process.pid, number)
    assert "Traceback" not in finish(process)[1]


@pytest.mark.parametrize("serial", [True, False])
def test_recordings_are_made_on_the_way_and_of_the_best_policy(train, tmp_path, serial):
    settings = {"video": {"every_steps": 100, "max_steps": 3}, "steps": None, "serial": serial, "out": tmp_path}
    train(env=LAMP, callback=lambda kind, data: not any(tmp_path.glob("videos/step-*")), **settings)
    last, *earlier = sorted((tmp_path / "videos").iterdir())
    assert last.name == "best.mp4" and int(earlier[0].stem.removeprefix("step-")) >= 100
    for path in (last, *earlier):
        np.testing.assert_allclose([picture[9, 9] for picture in frames(path)], COLOURS[:3], atol=6)


def test_recorder_that_fails_leaves_the_run_unharmed(train):
    result = train(env=LAMP, env_kwargs={"breaks_at": 2}, video={"every_steps": 1000}, steps=50)
    assert result.summary["status"] == "finished" and "the bulb blew" in (result.path / "faults.log").read_text()
    assert not list(result.path.glob("videos/*"))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"env": "toy_envs:Constant-v0"}, "draws no pictures"),
        ({"env": lambda: gym.make("CartPole-v1")}, "has to take a render_mode argument"),
        ({"env": LAMP, "env_kwargs": {"breaks_at": 0}}, "could not draw itself: RuntimeError: the bulb blew"),
    ],
)
def test_environment_that_cannot_be_watched_is_refused(train, settings, message):
    with pytest.raises(hogwild.InputError, match=message):
        train(video={"every_steps": 10}, **settings)


def test_with_no_screen_the_way_to_a_video_is_given(train, tmp_path):
    bare = {
        name: value for name, value in ENVIRON.items() if name not in ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER")
    }
    playing = cli("play", train(env=LAMP, steps=10).path, env=bare)
    training = cli("--env", LAMP, "--render", "--out", tmp_path / "run", env=bare)
    assert (playing.returncode, training.returncode) == (2, 2) and not list(tmp_path.iterdir())
    assert "--video FILE" in playing.stderr and "video.every_steps" in training.stderr
