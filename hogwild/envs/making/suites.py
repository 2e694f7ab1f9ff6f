"""Suites of games that come from an extra: finding them, and Atari's usual preprocessing (Mnih et al. 2015)."""

from __future__ import annotations

import contextlib
import dataclasses
import importlib
import importlib.metadata
import math
import re
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from hogwild.config.settings import AtariSettings, Settings
from hogwild.errors import InputError, needs_extra

# What a run has unless it says otherwise, whatever its algorithm.
ATARI_DEFAULTS = {"atari.preprocess": True, "frame_stack": 4, "reward.clip": 1}


def steps_in_a_game(spec: EnvSpec, settings: Settings) -> int | None:
    """Return the most steps that an Atari game allows. It has no TimeLimit, and counts its frames itself."""
    given = spec.kwargs | settings.env_kwargs | settings.eval.env_kwargs
    if not (str(spec.entry_point).startswith("ale_py.") and (frames := given.get("max_num_frames_per_episode"))):
        return None
    skip = settings.atari.frame_skip if settings.atari.preprocess else np.min(given.get("frameskip", 1))
    return math.ceil(float(frames / skip))


def has(distribution: str, oldest: tuple[int, ...]) -> bool:
    """Whether that release or a later one is installed. Nothing is imported to find out."""
    try:
        version = importlib.metadata.version(distribution)
    except importlib.metadata.PackageNotFoundError:
        return False
    return tuple(map(int, re.findall(r"\d+", version)[:3])) >= oldest


def register(env_id: str) -> None:
    """Load the suite that an unknown id belongs to, if any."""
    atari = re.match(r"ALE/|\w+NoFrameskip", env_id)
    try:
        if atari:
            importlib.import_module("ale_py")
            importlib.import_module("cv2")
        elif env_id.startswith("MinAtar/") and "MinAtar/Breakout-v1" not in gym.registry:
            importlib.import_module("minatar.gym").register_envs()
    except ImportError as error:
        raise needs_extra(env_id, "atari" if atari else "minatar", error) from None
    if not atari and re.fullmatch(r"\w+-v[04]", env_id):  # ALE's older ids, such as Pong-v4, do not say whose they are.
        with contextlib.suppress(InputError):
            register("ALE/")


def is_game(env_id: str) -> bool:
    """Whether it is an Atari game's id without its namespace."""
    with contextlib.suppress(InputError):
        register("ALE/")
    return f"ALE/{env_id}" in gym.registry


def suite(spec: EnvSpec, env_kwargs: Any = None) -> str | None:
    """The name of its extra and of its presets. An Atari game that shows its memory is no pixel task."""
    package = str(spec.entry_point).partition(".")[0]
    return None if shows_memory(spec, env_kwargs) else {"ale_py": "atari", "minatar": "minatar"}.get(package)


def shows_memory(spec: EnvSpec, env_kwargs: Any) -> bool:
    """Return whether it is an Atari game whose observation is the console's memory."""
    shown = {**spec.kwargs, **(env_kwargs if isinstance(env_kwargs, dict) else {})}.get("obs_type")
    return str(spec.entry_point).startswith("ale_py.") and shown == "ram"


def sets_the_screen(env_kwargs: Any) -> bool:
    """Whether the user has asked for frames of their own, which the usual preprocessing would overrule."""
    return isinstance(env_kwargs, dict) and not env_kwargs.keys().isdisjoint(("frameskip", "obs_type"))


def make_atari(spec: EnvSpec, kwargs: dict[str, Any], settings: AtariSettings) -> gym.Env[Any, Any]:
    """An episode is a whole game, and its rewards are the game's own."""
    if suite(spec, kwargs) != "atari":
        raise ValueError("atari.preprocess is for the screens of ALE's games")
    if "frameskip" in kwargs:
        raise ValueError("frames would be skipped twice. Set atari.frame_skip in place of env_kwargs.frameskip")
    ale = importlib.import_module("ale_py")
    ale.ALEInterface.setLoggerMode(ale.LoggerMode.Error)  # Or each process prints a banner.
    # The wrapper reads the screen for itself, so the game's own observation may as well be the cheapest.
    kwargs = kwargs | {"frameskip": 1, "obs_type": "grayscale"}
    game = gym.make(dataclasses.replace(spec, max_episode_steps=None), **kwargs)
    return gym.wrappers.AtariPreprocessing(game, settings.noop_max, settings.frame_skip, settings.screen_size)
