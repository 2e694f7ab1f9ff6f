"""Training, loading and evaluating, for Python callers and for the command line."""

from __future__ import annotations

import contextlib
import functools
import os
import secrets
import signal
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hogwild import comparing
from hogwild.envs.making.randomness import seeded_globals
from hogwild.errors import InputError, TrainingError
from hogwild.evaluation import wording
from hogwild.evaluation.results import Evaluation
from hogwild.runs import checkpoints
from hogwild.runs.policy import Policy
from hogwild.runtime.launch import callbacks, resuming
from hogwild.runtime.launch.callbacks import Callback
from hogwild.runtime.launch.launcher import Outcome, launch
from hogwild.runtime.launch.starting import as_found
from hogwild.runtime.monitor.display import say
from hogwild.runtime.plan import unused, warm_start
from hogwild.runtime.plan.resolve import make_plan
from hogwild.watching import playing, video, window
from hogwild.watching.stage import Stage

__all__ = ["Evaluation", "Policy", "Result", "evaluate", "export", "load", "play", "resume", "train"]


@dataclass(frozen=True)
class Result:
    """A run that has ended."""

    path: Path
    """Its folder."""
    summary: dict[str, Any]
    """What its summary.json holds."""
    given: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)
    """The settings that it was given, with the objects that no file can hold."""

    def __fspath__(self) -> str:
        return str(self.path)

    def __reduce__(self) -> tuple[Any, ...]:
        return Result, (self.path, self.summary)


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
    return _result(start(config, settings, ray, out, quiet, began, callback), quiet, settings)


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
    return _result(start_again(path, settings, ray, quiet, time.perf_counter(), callback), quiet, settings)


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
        planned = functools.partial(make_plan, config, settings, may_switch=ray is None)
        plan = planned()
        if ray is not None:
            from hogwild.cluster import training

            plan = stack.enter_context(training.spread(ray, plan, lambda cores: planned(cores=cores)))
        unused.warn([plan])
        return launch(plan, out, quiet, began, callback)


def start_again(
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


def announce(outcome: Outcome) -> None:
    say(f"{wording.outcome(outcome.summary)}\nSaved in {outcome.folder.path}")
    if outcome.summary["status"] == "interrupted" and (states := checkpoints.state_paths(outcome.folder)):
        chosen = states[0] if checkpoints.prefers_latest(outcome.folder) else checkpoints.best_path(outcome.folder)
        say(f"Its best policy so far is {chosen.relative_to(outcome.folder.path)}, which eval, export and load use.")
    for finding in outcome.summary.get("diagnosis", ()):
        say(finding)


def _result(outcome: Outcome, quiet: bool, settings: Mapping[str, Any]) -> Result:
    if not (quiet or outcome.failure):
        announce(outcome)
    if outcome.signal:
        signal.raise_signal(outcome.signal)
    if isinstance(outcome.failure, TrainingError | SystemExit):
        raise outcome.failure
    if outcome.failure:
        raise TrainingError(f"The run failed: {outcome.failure!r}") from outcome.failure
    return Result(outcome.folder.path, outcome.summary, settings)


def load(path: str | os.PathLike[str], *, module: Any = None) -> Policy:
    """The best evaluated policy of a run folder, or if the run was stopped while it was gaining on that, its latest.

    The path may also be a checkpoint's or a torch export's. `module` is the run's `network.module` again, if that
    cannot be imported by its name.
    """
    return Policy(warm_start.read_policy(path), module)


def export(
    path: str | os.PathLike[str], to: str | os.PathLike[str], *, format: str | None = None, module: Any = None
) -> str:
    """Write what `load` gives as a "torch" state_dict or as "onnx", by default as `to` ends. Returns a note on it."""
    checkpoint = warm_start.read_policy(path)
    from hogwild.exporting import files  # Importing torch takes seconds, so a wrong folder is refused first.

    return files.write(checkpoint, Path(to).expanduser(), format, module)


def evaluate(
    policy: Result | Policy | str | os.PathLike[str] | Callable[[Any], Any],
    env: Any = None,
    *,
    env_kwargs: Mapping[str, Any] | None = None,
    episodes: int = 100,
    seed: int | None = None,
    deterministic: bool | None = None,
) -> Evaluation:
    """Play a policy for so many episodes, in this process.

    `policy` is a run's folder, a checkpoint's file, a loaded policy, or any function from an observation to an action.
    `env` is given as to `train`, and by default is the run's own. For a function it may be a run, whose task it plays.
    `env_kwargs` are laid over the run's.
    The same `seed` gives every policy the same episodes. By default a saved policy is as `deterministic` as it was
    when its run scored it.
    """
    if env_kwargs is not None and not isinstance(env_kwargs, Mapping):
        raise InputError(f"env_kwargs has to be a dict, not {env_kwargs!r}.")
    changes = {"env_kwargs": env_kwargs} if env_kwargs else {}
    seed = secrets.randbits(32) if seed is None else seed
    return comparing.compare([policy], env, changes, episodes, seed, deterministic)[0]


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
    saved = comparing.opened(path, env, changes or {}, None)
    if to:
        video.check("--video", to)
    elif frames:
        raise InputError("--frames is the length of a video. Add --video FILE.mp4, or leave it out.")
    else:
        window.check_screen("play", "To make a video instead, add --video FILE.mp4.")
    with seeded_globals(seed), contextlib.closing(Stage(saved.make_env, seed, bool(to), saved.longest)) as stage:
        actor = saved.actor()
        if to:
            playing.film(stage, actor, to, episodes, tell, frames)
        else:
            playing.show(stage, actor, saved.make_env.settings.env, episodes, tell)
