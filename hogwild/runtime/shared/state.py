"""An arena's full state as a checkpoint, and back, for any number of workers."""

from __future__ import annotations

import dataclasses
import errno
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hogwild.buffers.storage import stored_rings
from hogwild.errors import InputError, StorageError
from hogwild.runs import checkpoints, logs, saved_replay
from hogwild.runs.checkpoints import Checkpoint
from hogwild.runs.folder import RunFolder
from hogwild.runtime.plan.plan import Earlier, Plan
from hogwild.runtime.plan.topology import MONITOR
from hogwild.runtime.shared.arena import Arena, Counter

_CPU_TIMES = Counter.CPU, Counter.CONFIRMING  # Helpers have these too.
_TIMES = *_CPU_TIMES, Counter.ENVIRONMENT, Counter.ACTING, Counter.LEARNING, Counter.WAITING
_MONITORS_TIMES = Counter.CPU, Counter.SCREENING, Counter.CONFIRMING
_SPARE_BYTES, _SPARE_STATES = 2**25, 4  # What saving the replay leaves of the disk, for logs and checkpoints.


def count_episodes(arena: Arena, folder: RunFolder) -> logs.Tally:
    """Count the rows of episodes.csv, going on from the last count."""
    cells = arena.arrays["logged"]
    cells[:] = tally = logs.count_episodes(folder, logs.Tally(*cells.tolist()))
    return tally


def save(arena: Arena, folder: RunFolder, flush: Callable[[], None] = lambda: None) -> None:
    """`flush` writes the episodes that are waiting, so that the logs have all that the checkpoint has learned from."""
    count_episodes(arena, folder)  # Before the capture, so that a resume undoes none of these rows.
    checkpoint = capture(arena)
    flush()
    try:
        checkpoints.save_state(folder, checkpoint)
    except StorageError as error:
        if not (error.errno in (errno.ENOSPC, errno.EDQUOT) and saved_replay.remove(folder)):
            raise
        checkpoints.save_state(folder, checkpoint)

    def keep_up() -> None:
        """A large replay takes a while, in which the monitor must not seem stuck, nor the workers wait for it."""
        arena.counters[MONITOR, Counter.HEARTBEAT] += 1
        flush()

    spare = _SPARE_BYTES + _SPARE_STATES * sum(array.nbytes for array in checkpoint.arrays.values())
    saved_replay.save(folder, replays(arena), arena.plan.sitting, spare, keep_up)


def replays(arena: Arena) -> saved_replay.Replays:
    """Return those that the run saves."""
    return stored_rings(arena.plan.blueprint.arrays, arena) if arena.plan.settings.checkpoint.replay else {}


def capture(arena: Arena) -> Checkpoint:
    """The counters are read first, so no row that is logged up to them is of learning that the weights lack."""
    steps = arena.workers[:, Counter.STEPS].astype(int).tolist()
    about = {
        "env_steps": sum(steps),
        "episodes": arena.progress().episodes,
        "updates": int(arena.total(Counter.UPDATES)),
        "dropped_updates": int(arena.total(Counter.DROPPED)),
        "seconds": arena.seconds(),
        "worker_steps": steps,
        "worker_updates": arena.workers[:, Counter.UPDATES].astype(int).tolist(),
        "resumes": arena.plan.earlier.resumes,
        "restarts": arena.restarts(),
        "logged": arena.arrays["logged"].tolist(),
        "sources": arena.plan.config.record,
        "peak_memory": int(arena.arrays["peak_memory"][0]),
        "environment_code": dict(arena.plan.code),
        "task_changed": arena.plan.earlier.task_changed,
        "longest_episode": arena.longest_episode(),
        "failed_confirmations": int(arena.arrays["failed_confirmations"][0]),
        # Both lag behind the weights, and training explores, so the higher is the nearer to the latest policy's score.
        "recent_score": max(filter(math.isfinite, arena.arrays["recent_scores"].tolist()), default=None),
        "deterministic": not arena.arrays["prefers_sampling"][0],
        "learners_seconds": {
            c.name.lower(): float((arena.counters[:-1] if c in _CPU_TIMES else arena.workers)[:, c].sum())
            for c in _TIMES
        },
        "monitors_seconds": {c.name.lower(): float(arena.counters[-1, c]) for c in _MONITORS_TIMES},
    }
    if (attempts := arena.plan.attempts).made:
        about |= attempts.label | {"attempts": attempts.as_plain()}
    arrays = {name: a[:, 0] if name.startswith("optimizer_steps/") else a for name, a in arena.learned().items()}
    blueprint = arena.plan.blueprint
    arrays |= {
        f"arrays/{name}": a.used(arena.array(name)) for name, a in blueprint.arrays.items() if a.saved and a.used
    }
    arrays |= saved_replay.beginnings(replays(arena))
    arrays["staleness"] = arena.staleness()
    for name, report in blueprint.reports.items():
        arrays |= {f"reports/{name}/{key}": total for key, total in report.carried(arena.report_totals(name)).items()}
    return Checkpoint(arrays, arena.plan.as_plain() | about)


def _reports(state: Checkpoint) -> dict[str, dict[str, NDArray[Any]]]:
    reports: dict[str, dict[str, NDArray[Any]]] = {}
    for name, array in state.arrays.items():
        if name.startswith("reports/"):
            _, report, key = name.split("/")
            reports.setdefault(report, {})[key] = array
    return reports


def earlier(state: Checkpoint) -> Earlier:
    about = state.about
    return Earlier(about["resumes"] + 1, about["restarts"], about["seconds"], _reports(state), about["task_changed"])


def earlier_attempts(left: Checkpoint, parked: Checkpoint) -> Earlier:
    """As `earlier`, for a switch from the state that is `left` to one that was `parked`. That is no resume."""
    return dataclasses.replace(earlier(left), resumes=left.about["resumes"], reports=_reports(parked))


def restore(arena: Arena, state: Checkpoint, saved_learners: list[tuple[str, int]]) -> None:
    """Into a new arena."""
    restore_learning(arena, state, saved_learners)
    restore_counters(arena, state)


def restore_learning(arena: Arena, state: Checkpoint, saved_learners: list[tuple[str, int]]) -> None:
    """Restore what belongs to an attempt. An array that was not saved stays as at the start of a run."""
    about, declared = state.about, arena.plan.blueprint.arrays
    for name, array in arena.learned().items():
        saved, kind = state.arrays.get(name), name.partition("/")[0]
        if saved is None and kind in ("arrays", "samples"):
            continue
        array = array[:, 0] if kind == "optimizer_steps" else array
        regroup = declared[name.partition("/")[2]].regroup if kind == "arrays" else None
        if saved is not None and kind.startswith("optimizer") and len(saved) == len(saved_learners):
            saved = saved[_optimizer_sources(saved_learners, arena.plan)][: len(array)]
        if saved is not None and saved.shape == array.shape:
            array[:] = saved
        elif saved is not None and regroup:
            regroup(saved, array)
        else:
            raise InputError(f"The settings no longer fit the checkpoint's {name}. Undo the change to its shape.")
    arena.arrays["prefers_sampling"][0] = not about["deterministic"]
    if about["recent_score"] is not None:  # It goes where this run will soonest replace it.
        arena.arrays["recent_scores"][int(bool(arena.plan.settings.eval.every_steps))] = about["recent_score"]


def restore_counters(arena: Arena, state: Checkpoint) -> None:
    """Restore what belongs to the whole run."""
    about = state.about
    for counter, key in ((Counter.STEPS, "worker_steps"), (Counter.UPDATES, "worker_updates")):
        np.add.at(arena.workers[:, counter], np.arange(len(about[key])) % len(arena.workers), about[key])
    arena.workers[:, Counter.CLAIMED] = arena.workers[:, Counter.STEPS]
    arena.workers[0, Counter.DROPPED] = about["dropped_updates"]
    for row, key in ((0, "learners_seconds"), (-1, "monitors_seconds")):
        for name, seconds in about[key].items():
            arena.counters[row, Counter[name.upper()]] = seconds
    arena.arrays["claimed_steps"][0] = about["env_steps"]
    arena.arrays["logged"][:] = about["logged"]
    for name in ("peak_memory", "longest_episode", "failed_confirmations"):
        arena.arrays[name][0] = about[name]
    arena.arrays["staleness"][0] = state.arrays.get("staleness", 0)


def restore_replay(arena: Arena, state: Checkpoint, folder: RunFolder) -> None:
    saved_replay.restore(folder, replays(arena), state.arrays, arena.plan.sitting)
    arena.memory.unmap_pages()


def _optimizer_sources(saved: list[tuple[str, int]], plan: Plan) -> list[int]:
    """For each learner, the saved one whose optimizer it takes over: those of its role, in turn."""
    chosen = []
    for role, rank in plan.learners:
        kin = [index for index, (other, _) in enumerate(saved) if other == role] or [0]
        chosen.append(kin[rank % len(kin)])
    return chosen
