"""Going on with a run from its latest checkpoint that loads."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import psutil

from hogwild import algorithms
from hogwild.config import files, layers
from hogwild.config.settings import Settings
from hogwild.errors import InputError, StorageError
from hogwild.runs import checkpoints, logs
from hogwild.runs.checkpoints import Checkpoint
from hogwild.runs.folder import RunFolder, write_atomically
from hogwild.runs.recipe import AS_BEFORE, Recipe
from hogwild.runtime.launch import changes, starting
from hogwild.runtime.launch.callbacks import Callback
from hogwild.runtime.launch.launcher import Outcome, conduct, prepare
from hogwild.runtime.monitor.display import say
from hogwild.runtime.plan import adapting, unused, warm_start
from hogwild.runtime.plan.plan import Plan, make_plan
from hogwild.runtime.shared import state as states
from hogwild.runtime.shared.arena import Arena, Flag

_ORPHANS_GRACE = 3.0


def resume(
    path: str | os.PathLike[str],
    overrides: Mapping[str, Any],
    quiet: bool,
    began: float,
    callback: Callback | None = None,
    spread: Callable[[Plan], contextlib.AbstractContextManager[Plan]] | None = None,
) -> Outcome:
    """`spread` puts the plan on a cluster. Without it the run goes on here, as one node."""
    folder, overrides = RunFolder(Path(path).expanduser().absolute()), layers.merge(overrides)
    if not folder.checkpoints.is_dir() or not (folder.config.exists() or any(folder.checkpoints.iterdir())):
        raise InputError(f"There is no run at {folder.path}.")
    starting.fill_standard_streams()
    with folder.held():
        _await_orphans(folder)
        folder.remove_partial_files()
        summary = folder.read_summary()
        state, damaged = checkpoints.read_state(folder)
        plan, typed, state = _plan(folder, state, overrides if spread else {"nodes": 1} | overrides)
        if summary and (reason := _why_nothing_is_left(folder, plan.settings, summary, state, overrides)):
            if not quiet:
                say(f"{reason} Its settings are left as they were." if typed else reason)
            return Outcome(folder, summary, None, None)
        with (spread or contextlib.nullcontext)(plan) as plan:
            unused.warn([plan], typed)
            arena, pickled = prepare(plan)
            if state:
                states.restore(arena, state, Recipe.from_plain(state.about).learners)
            else:
                warm_start.fill(arena.arrays, plan)
            del state  # It may be as large as the replay buffers.
            return conduct(arena, pickled, _rewound(folder, arena, damaged, quiet), quiet, began, callback)


def _await_orphans(folder: RunFolder) -> None:
    """The monitor of a launcher that was just killed may still be writing."""
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError, psutil.Error):
        listed, deadline = folder.processes.stat().st_mtime, time.monotonic() + _ORPHANS_GRACE
        (pid,) = (entry["pid"] for entry in json.loads(folder.processes.read_text()) if entry["role"] == "monitor")
        monitor = psutil.Process(pid)
        # One that began later only has the same id.
        while (
            monitor.create_time() < listed + 2
            and monitor.status() != psutil.STATUS_ZOMBIE
            and time.monotonic() < deadline
        ):
            time.sleep(0.02)


def _saved_settings(folder: RunFolder, state: Checkpoint | None) -> dict[str, Any]:
    """config.yaml's, which the user may have edited, over the checkpoint's."""
    if not state:
        return AS_BEFORE | files.read_settings(folder.config)
    saved = Recipe.from_plain(state.about).settings.as_plain()  # With any that its release did not have yet.
    with contextlib.suppress(OSError):
        if 0 < folder.config.stat().st_size <= files.MOST_BYTES:
            saved = layers.merge(saved, files.read_settings(folder.config))
    return saved


def _plan(
    folder: RunFolder, state: Checkpoint | None, overrides: dict[str, Any]
) -> tuple[Plan, frozenset[str], Checkpoint | None]:
    """Also returns the settings that the user has given this time, and the part of the state that still holds."""
    saved = _saved_settings(folder, state) | {"render": False}  # There may be no screen this time.
    saved = adapting.without_given(saved, overrides)
    if not state:
        plan = make_plan(None, layers.stack(saved, overrides), resumed=True)
        typed = unused.named_in(plan.settings, overrides)
        return dataclasses.replace(plan, given=typed), typed, None
    before, seconds = Recipe.from_plain(state.about), overrides.get("seconds")
    if algorithms.name_of(overrides.get("algo", saved["algo"])) != before.settings.algo:
        raise InputError(f"The run was trained with {before.settings.algo}, and the algorithm cannot change.")
    if isinstance(seconds, int | float) and not isinstance(seconds, bool) and seconds > 0:
        overrides = overrides | {"seconds": state.about["seconds"] + seconds}
    typed = unused.named_in(before.settings, overrides) | _edited(before.settings, saved)
    given = typed.union(state.about.get("given", ()))

    budget = {key: overrides.get(key, saved.get(key)) for key in layers.BUDGET_KEYS if key in typed}
    following = _stretched_schedule(before.settings, state, budget)
    if "eval.episodes" in typed:  # A number that the user gives is played in full.
        following["eval.time_share"] = None
    saved = layers.merge(saved, {key: value for key, value in following.items() if key not in given})
    plan = make_plan(None, layers.stack(saved, overrides), resumed=True)
    # Defaults that came from the number of workers follow the new one.
    now, defaults = plan.settings.as_plain(), plan.blueprint.defaults
    if fresh := {
        key: defaults[key]
        for key, value in before.blueprint.defaults.items()
        if key not in given and layers.lookup(now, key) == value != defaults.get(key, value)
    }:
        plan = make_plan(None, layers.stack(saved, overrides, fresh), resumed=True)
    for key, done in (("steps", state.about["env_steps"]), ("episodes", state.about["episodes"])):
        if overrides.get(key) is not None and getattr(plan.settings, key) < done:
            raise InputError(f"{key} counts the run's whole life, and it already has {done:,}. Give more than that.")
    state = changes.check(before, plan, state)
    return dataclasses.replace(plan, earlier=states.earlier(state), given=given), typed, state


def _edited(before: Settings, saved: dict[str, Any]) -> frozenset[str]:
    """Return the settings that the user has changed in config.yaml."""
    plain = before.as_plain()
    keys = unused.named_in(before, saved) - {"render", "adapted"}
    return frozenset(key for key in keys if layers.lookup(saved, key) != layers.lookup(plain, key))


def _stretched_schedule(before: Settings, state: Checkpoint, budget: Mapping[str, Any]) -> dict[str, Any]:
    """A learning rate that fell until the budget's end follows a new budget, or else the run would barely learn."""
    optimizer = before.optimizer
    followed = before.steps and optimizer.schedule_steps == before.steps
    if before.edition == 1 and optimizer.final_fraction:  # It goes on at its final rate, as in the first release.
        return {}
    if not followed or not any(budget.values()):
        return {}
    return {"optimizer.schedule_steps": budget.get("steps") or max(before.steps or 0, 2 * state.about["env_steps"])}


def _why_nothing_is_left(
    folder: RunFolder,
    settings: Settings,
    summary: Mapping[str, Any],
    state: Checkpoint | None,
    overrides: Mapping[str, Any],
) -> str | None:
    if not state or summary["status"] not in ("solved", "finished") or summary["env_steps"] > state.about["env_steps"]:
        return None
    solved = checkpoints.solves(checkpoints.best_evaluation(folder), settings.target_score)
    if solved and summary["status"] != "solved":  # By a lower target, which the summary has yet to show.
        return None
    if solved and settings.stop_at_target:
        return "The run has met its target. To go on, give a higher --target-score, or none."
    used = summary["env_steps"], summary["episodes"], summary["seconds"]
    limits = (
        settings.steps,
        settings.episodes,
        settings.seconds and settings.seconds - 0.1 * ("seconds" not in overrides),
    )
    if any(limit and amount >= limit for amount, limit in zip(used, limits, strict=True)):
        return "The run has used up its budget. To go on, give more --steps, or --seconds."
    return None


@contextlib.contextmanager
def _rewound(folder: RunFolder, arena: Arena, damaged: Mapping[Path, str], quiet: bool) -> Iterator[RunFolder]:
    """Put the folder back to the checkpoint. Nothing in it changes before this, when all has been checked."""
    steps, settings = arena.steps(), arena.plan.settings
    try:
        for path, message in damaged.items():
            say(f"{message}. Going back to step {steps:,}.")
            path.replace(path.with_suffix(".damaged"))
        if checkpoints.best_path(folder).exists() and not checkpoints.best_evaluation(folder):
            say(f"{checkpoints.best_path(folder)} is damaged. The best policy from here on takes its place.")
        folder.summary.unlink(missing_ok=True)
        write_atomically(folder.config, files.dump(settings.as_plain()).encode())
        moved = logs.rewind(folder, steps)
        kept = states.count_episodes(arena, folder).rows
    except OSError as error:
        raise InputError(str(error) if isinstance(error, StorageError) else f"Cannot resume: {error}.") from None
    arena.arrays["episodes"][0] = kept
    if kept >= (settings.episodes or kept + 1):
        arena.flags[Flag.STOP] = 1
    if not quiet:
        undone = f" The {moved:,} episodes after it are now in episodes.csv.undone." * (moved > 0)
        say(f"Resuming from step {steps:,}.{undone}")
    yield folder
