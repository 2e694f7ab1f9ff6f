"""Training, loading and evaluating, for Python callers and for the command line."""

from __future__ import annotations

import contextlib
import functools
import os
import signal
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hogwild.envs import factory, simulators, spaces
from hogwild.envs.randomness import seeded_globals
from hogwild.errors import InputError, TrainingError
from hogwild.kernels import jit
from hogwild.runs import checkpoints, tasks
from hogwild.runs.checkpoints import Checkpoint
from hogwild.runs.evaluation import Evaluator, Scores
from hogwild.runs.policy import Policy, require_arguments
from hogwild.runs.recipe import Recipe
from hogwild.runtime.launch import callbacks, resuming
from hogwild.runtime.launch.callbacks import Callback
from hogwild.runtime.launch.launcher import Outcome, launch
from hogwild.runtime.launch.starting import as_found
from hogwild.runtime.plan import unused
from hogwild.runtime.plan.resolve import make_plan
from hogwild.watching import playing, video, window
from hogwild.watching.stage import Stage

__all__ = ["Policy", "Result", "evaluate", "export", "load", "play", "resume", "train"]


@dataclass(frozen=True)
class Result:
    """A run that has ended."""

    path: Path
    """Its folder."""
    summary: dict[str, Any]
    """What its summary.json holds."""


def train(
    *,
    config: str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    quiet: bool = False,
    callback: Callback | None = None,
    ray: str | None = None,
    **settings: Any,
) -> Result:
    """Train an agent, and return when it has solved its task or used up its budget.

    `config` is a preset's name or a YAML file, and `out` the run folder (a new one under runs/ by default).
    Every setting is a keyword, with nested ones as dicts: `train(env="CartPole-v1", optimizer={"lr": 1e-3})`.
    `env` may also be a function that returns an environment, or an environment that can be copied.

    `callback(kind, data)` is called in this process, with "episode" and each row of episodes.csv, and with "metrics"
    and each line of metrics.jsonl. If it returns False, the run ends as if its budget were used up.

    `ray` is a Ray cluster's address, or "local". The workers then run on `nodes` of its nodes.

    Raises InputError before anything starts, or TrainingError if the run fails. On Ctrl-C or SIGTERM the run
    is saved, and then the signal has its usual effect.
    """
    began = time.perf_counter()
    callbacks.check(callback)
    return _result(start(config, settings, ray, out, quiet, began, callback))


def resume(
    path: str | os.PathLike[str],
    *,
    quiet: bool = False,
    callback: Callback | None = None,
    ray: str | None = None,
    **settings: Any,
) -> Result:
    """Go on with the run in a folder, from its latest checkpoint. It returns and raises as `train` does.

    The keywords change its settings. `steps` and `episodes` count the run's whole life, and `seconds` counts
    from now. A run whose environment came from a function needs `env` again, and one on a cluster `ray`, or
    else it goes on here.
    """
    callbacks.check(callback)
    return _result(go_on(path, settings, ray, quiet, time.perf_counter(), callback))


def start(
    config: str | os.PathLike[str] | None,
    settings: Mapping[str, Any],
    ray: str | None,
    out: str | os.PathLike[str] | None,
    quiet: bool,
    began: float,
    callback: Callback | None = None,
) -> Outcome:
    with as_found(), contextlib.ExitStack() as stack:
        plan = make_plan(config, settings)
        if ray is not None:
            from hogwild.cluster import training

            plan = stack.enter_context(
                training.spread(ray, plan, lambda cores: make_plan(config, settings, cores=cores))
            )
        unused.warn([plan])
        return launch(plan, out, quiet, began, callback)


def go_on(
    path: str | os.PathLike[str],
    settings: Mapping[str, Any],
    ray: str | None,
    quiet: bool,
    began: float,
    callback: Callback | None = None,
) -> Outcome:
    spread = None
    if ray is not None:
        from hogwild.cluster import training

        spread = functools.partial(training.spread, ray)
    with as_found():
        return resuming.resume(path, settings, quiet, began, callback, spread)


def _result(outcome: Outcome) -> Result:
    if outcome.signal:
        signal.raise_signal(outcome.signal)
    if isinstance(outcome.failure, TrainingError | SystemExit):
        raise outcome.failure
    if outcome.failure:
        raise TrainingError(f"The run failed: {outcome.failure!r}") from outcome.failure
    return Result(outcome.folder.path, outcome.summary)


def load(path: str | os.PathLike[str], *, module: Any = None) -> Policy:
    """The best evaluated policy of a run folder, or its latest one if it was stopped before any evaluation.

    The path may also be a checkpoint's. `module` is the run's `network.module` again, if that cannot be imported by
    its name.
    """
    return Policy(checkpoints.read_named(path), module)


def export(
    path: str | os.PathLike[str], to: str | os.PathLike[str], *, format: str | None = None, module: Any = None
) -> str:
    """Write what `load` gives as a "torch" state_dict or as "onnx", by default as `to` ends. Returns a note on it."""
    checkpoint = checkpoints.read_named(path)
    from hogwild.exporting import files  # Importing torch takes seconds, so a wrong folder is refused first.

    return files.write(checkpoint, Path(to).expanduser(), format, module)


def _saved(
    path: str, env: str | None, changes: Mapping[str, Any] | None
) -> tuple[Checkpoint, Recipe, factory.EnvFactory]:
    """A run's policy, and what makes its own environment, or `env` once that is known to have the same spaces."""
    checkpoint = checkpoints.read_named(path)
    recipe = Recipe.from_plain(checkpoint.about)
    make_env = tasks.for_playing(recipe.settings, env, changes or {})
    require_arguments(make_env, "Name the run's folder, or give them as in --set env_kwargs.NAME=VALUE.")
    with make_env.checked() as made:
        for name in ("observation_space", "action_space"):
            if spaces.describe(getattr(made, name)) != checkpoint.about[name]:
                raise InputError(
                    f"{make_env.settings.env} has the {name} {getattr(made, name)}, "
                    f"but the policy was trained with {getattr(recipe, name)}. "
                    "If an argument would make it fit, give that as --set env_kwargs.NAME=VALUE."
                )
    jit.load(recipe.blueprint.kernels)
    return checkpoint, recipe, make_env


def evaluate(
    path: str, episodes: int, seed: int, env: str | None, changes: Mapping[str, Any] | None = None
) -> tuple[Scores, float | None]:
    """Play a run's policy in its own environment or in `env`. Returns the scores and that task's target."""
    checkpoint, recipe, make_env = _saved(path, env, changes)
    with seeded_globals(seed), contextlib.closing(simulators.for_scoring(make_env)) as made:
        scores = Evaluator(made, make_env.settings, seed).score(recipe.actor(checkpoint.arrays), episodes)
    return scores, make_env.settings.target_score


def play(
    path: str,
    episodes: int,
    seed: int,
    env: str | None,
    to: Path | None,
    tell: playing.Tell,
    frames: int | None = None,
    changes: Mapping[str, Any] | None = None,
) -> None:
    """The episodes that `evaluate` would play, in a window, or as a video if there is a file to write it `to`."""
    checkpoint, recipe, make_env = _saved(path, env, changes)
    if to:
        video.check("--video", to)
    elif frames:
        raise InputError("--frames is the length of a video. Add --video FILE.mp4, or leave it out.")
    else:
        window.check_screen("play", "To make a video instead, add --video FILE.mp4.")
    with seeded_globals(seed), contextlib.closing(Stage(make_env, seed, frames_only=bool(to))) as stage:
        actor = recipe.actor(checkpoint.arrays)
        if to:
            playing.film(stage, actor, to, episodes, tell, frames)
        else:
            playing.show(stage, actor, make_env.settings.env, episodes, tell)
