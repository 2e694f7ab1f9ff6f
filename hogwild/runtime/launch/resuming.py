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
from hogwild.config import layers
from hogwild.config.settings import Settings
from hogwild.config.sources import UNKNOWN, USER, Stored, Value, differing, keys_from, plain
from hogwild.errors import InputError, StorageError
from hogwild.evaluation.rechecking import Recheck, recheck
from hogwild.runs import checkpoints, config_file, logs, private
from hogwild.runs.checkpoints import Checkpoint
from hogwild.runs.config_file import Config
from hogwild.runs.folder import RunFolder, write_atomically
from hogwild.runs.recipe import Recipe
from hogwild.runtime.launch import changes, starting
from hogwild.runtime.launch.callbacks import Callback
from hogwild.runtime.launch.launcher import Outcome, prepare, run_to_end
from hogwild.runtime.monitor.display import say
from hogwild.runtime.plan import unused, warm_start
from hogwild.runtime.plan.attempts import Attempts
from hogwild.runtime.plan.plan import Plan
from hogwild.runtime.plan.resolve import make_plan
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
    folder.check_logs_are_its_own()
    starting.fill_standard_streams()
    with folder.held():
        _await_orphans(folder)
        folder.remove_partial_files()
        summary = folder.read_summary()
        state, damaged = checkpoints.read_state(folder)
        plan, typed, state = _plan(folder, state, overrides, on_cluster=bool(spread))
        folder = folder.of_attempt(plan.attempts.number)
        reason = summary and _why_nothing_is_left(folder, plan.settings, summary, state, overrides)
        found = _recheck(folder, plan, state, has_ended=bool(reason))
        if state and found.has_changed:
            state = changes.without_old_rewards(plan, state)
            earlier = dataclasses.replace(plan.earlier, task_changed=True)
            plan = dataclasses.replace(plan, earlier=earlier, attempts=plan.attempts.without_scores())
        elif summary and reason and not found.differs:
            if not quiet:
                say(f"{reason} Its settings are left as they were." if typed else reason)
            return Outcome(folder.of_attempt(None), summary, None, None)
        with (spread or contextlib.nullcontext)(plan) as plan:
            unused.warn([plan], typed)
            arena, pickled = prepare(plan)
            if state:
                states.restore(arena, state, Recipe.from_plain(state.about).learners)
                states.restore_replay(arena, state, folder)
            else:
                warm_start.fill(arena.arrays, plan)
            del state  # It is as large as the networks and their optimizers.
            return run_to_end(arena, pickled, _rewound(folder, arena, damaged, quiet), quiet, began, callback)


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


def _with_private_values(state: Checkpoint, written: Config | None, overrides: Mapping[str, Any]) -> Checkpoint:
    """A value that was edited in config.yaml stays withheld, and so counts as changed.

    With no config.yaml, the user's word has to be taken. The policy that the run began from is not read again.
    """
    known = written.unedited() if written else {"init_from": None, **overrides}
    return state._replace(about=private.filled_header(state.about, known))


def _attempts(state: Checkpoint) -> Attempts:
    return Attempts.from_plain(state.about.get("attempts"))


def _stored(folder: RunFolder, state: Checkpoint | None, written: Config | None) -> Stored:
    """Return the checkpoint's settings, with any edits that the user has made to config.yaml."""
    if not state:
        return (written or config_file.read(folder.config)).stored()
    saved = Config(state.about["settings"], state.about["sources"]).stored()
    if not written:
        return saved
    if (
        written.switches != _attempts(state).switches
    ):  # It was killed in mid-switch, and the file is of another attempt.
        return saved._replace(edits=saved.edits | written.stored().edits)
    listed, now = written.stored().values, layers.flat(written.settings)
    # After a fall back to an older checkpoint, the file also differs in what a rule chose since. That keeps its source.
    edits = {
        key: listed[key] if key in listed and listed[key].source != UNKNOWN else Value(now[key], USER)
        for key in differing(layers.flat(state.about["settings"]), now)
    }
    return saved._replace(edits=saved.edits | edits)


def _plan(
    folder: RunFolder, state: Checkpoint | None, overrides: dict[str, Any], on_cluster: bool
) -> tuple[Plan, frozenset[str], Checkpoint | None]:
    """Also returns the keys that the user has given this time, and the part of the state that still holds."""
    written, seconds = config_file.of_run(folder), overrides.get("seconds")
    state = state and _with_private_values(state, written, overrides)
    stored, before = _stored(folder, state, written), state and Recipe.from_plain(state.about)
    typed = keys_from(stored.edits, USER).union(layers.flat(overrides))
    # There may be no screen this time, and no cluster.
    passing = ("render",) if on_cluster else ("render", "nodes")
    stored = stored._replace(values={key: each for key, each in stored.values.items() if key not in passing})
    if not (state and before):
        return make_plan(stored, overrides), typed, None
    if algorithms.name_of((plain(stored.edits) | overrides).get("algo", before.settings.algo)) != before.settings.algo:
        raise InputError(f"The run was trained with {before.settings.algo}, and the algorithm cannot change.")
    if isinstance(seconds, int | float) and not isinstance(seconds, bool) and seconds > 0:
        overrides = overrides | {"seconds": state.about["seconds"] + seconds}
    plan = make_plan(stored, overrides, resumed=before, attempts=_attempts(state))
    for key, done in (("steps", state.about["env_steps"]), ("episodes", state.about["episodes"])):
        if overrides.get(key) is not None and getattr(plan.settings, key) < done:
            raise InputError(f"{key} counts the run's whole life, and it already has {done:,}. Give more than that.")
    state = changes.check(before, plan, state)
    return dataclasses.replace(plan, earlier=states.earlier(state)), typed, state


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


def _recheck(folder: RunFolder, plan: Plan, state: Checkpoint | None, has_ended: bool) -> Recheck:
    """It plays episodes only if a score or a replay would otherwise be taken on trust."""
    if state and changes.code_was_edited(plan, state):
        return Recheck(differs=True, has_changed=True)
    if has_ended or (plan.code and folder.replay.exists()):
        return recheck(plan, plan.for_evaluation(), checkpoints.read_best(folder))
    return Recheck()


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
        folder.attempt_checkpoints.mkdir(exist_ok=True)
        folder.summary.unlink(missing_ok=True)
        write_atomically(folder.config, arena.plan.config.as_bytes())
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
