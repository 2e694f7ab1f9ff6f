"""An environment that draws itself, and a policy playing in it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hogwild.config.variables import exported
from hogwild.envs.making.factory import Env, EnvFactory
from hogwild.envs.making.randomness import seeded_globals
from hogwild.envs.simulators.loop import GymnasiumLoop
from hogwild.errors import InputError
from hogwild.evaluation.playing import Evaluator
from hogwild.evaluation.scores import Scores
from hogwild.interfaces import Actor

Frame = NDArray[np.uint8]
_USUAL_RATE = 30
_SHORTEST_SIDE = 320  # Pixels. A smaller picture is enlarged.
# Environments start all of pygame to draw, and it would complain of a missing sound card or screen.
HUSH = {"PYGAME_HIDE_SUPPORT_PROMPT": "1", "SDL_AUDIODRIVER": "dummy"}


def _make(make_env: EnvFactory, frames_only: bool) -> Env:
    """One that gives frames, or failing that, one that opens a window of its own."""
    plain, name = make_env.for_evaluation().checked(), make_env.settings.env
    if plain.render_mode == "rgb_array":
        return plain
    plain.close()
    offered = plain.metadata.get("render_modes") or ()
    for mode in ("rgb_array", "human")[: 2 - frames_only]:
        if mode in offered:
            try:
                return make_env.for_evaluation(render_mode=mode).checked()
            except InputError as error:
                raise InputError(f"{error}. To be watched, it has to take a render_mode argument.") from error
    raise InputError(f"{name} draws no pictures: rgb_array is not among the render_modes of its metadata.")


class Stage:
    def __init__(self, make_env: EnvFactory, seed: int, frames_only: bool, longest: int = 0) -> None:
        """`longest` is the length of the longest training episode."""
        self._env, self._name = _make(make_env, frames_only), make_env.settings.env
        one_row = GymnasiumLoop(lambda: self._env, 1, make_env.settings)
        self._evaluator = Evaluator(one_row, make_env.settings, seed, lambda: longest)
        self.close = self._env.close
        self.gives_frames = self._env.render_mode == "rgb_array"
        skipped = make_env.settings.atari.frame_skip if make_env.settings.atari.preprocess else None
        self.rate: float = 60 / skipped if skipped else self._env.metadata.get("render_fps") or _USUAL_RATE
        self.scores, self._variables = Scores(), HUSH | ({"SDL_VIDEODRIVER": "dummy"} if frames_only else {})

    def play(self, actor: Actor) -> Iterator[None]:
        """One episode, as evaluation plays it. It yields after each step."""
        return self._evaluator.play(actor, self.scores, pause_every=1)

    def frame(self) -> Frame:
        """[height, width, 3]."""
        try:
            with exported(self._variables):
                drawn: Any = np.asarray(self._env.render())
        except Exception as error:
            hint = (
                " With no screen, set MUJOCO_GL=egl or osmesa." if "mujoco" in repr(type(self._env.unwrapped)) else ""
            )
            raise InputError(f"{self._name} could not draw itself: {type(error).__name__}: {error}.{hint}") from error
        if drawn.ndim == 2:
            drawn = drawn[..., None]
        if drawn.ndim != 3 or drawn.shape[2] not in (1, 3, 4) or not drawn.size:
            raise InputError(f"{self._name}'s render has to return [height, width, 3], but gave {drawn.shape}.")
        if drawn.dtype != np.uint8:
            drawn = np.clip(drawn * (255 if drawn.max() <= 1 else 1), 0, 255).astype(np.uint8)
        drawn = np.broadcast_to(drawn[..., :3], (*drawn.shape[:2], 3))
        if (zoom := _SHORTEST_SIDE // max(drawn.shape[:2])) > 1:
            drawn = drawn.repeat(zoom, 0).repeat(zoom, 1)
        return np.ascontiguousarray(drawn)

    def try_out(self) -> None:
        if self.gives_frames:
            self._evaluator.env.reset([0])
            self.frame()


def check(make_env: EnvFactory, frames_only: bool) -> None:
    with seeded_globals(0), contextlib.closing(Stage(make_env, 0, frames_only)) as stage:
        stage.try_out()
