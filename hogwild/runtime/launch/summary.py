"""summary.json."""

from __future__ import annotations

import functools
import platform
from importlib import metadata
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hogwild.nets import precision
from hogwild.runs import checkpoints
from hogwild.runs.folder import FORMAT, RunFolder
from hogwild.runtime.monitor.metrics import staleness_figures, time_split
from hogwild.runtime.plan import machine
from hogwild.runtime.plan.attempts import Score
from hogwild.runtime.shared.arena import Arena, Counter, Flag
from hogwild.runtime.sync import probes


@functools.cache
def versions() -> dict[str, str | None]:
    found: dict[str, str | None] = {"python": platform.python_version()}
    for name in ("hogwild", "gymnasium", "numba", "numpy", "torch"):
        try:
            found[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            found[name] = None
    return found


def _attempts(arena: Arena, folder: RunFolder, best: Score | None) -> list[dict[str, Any]]:
    """`best` is the active attempt's."""
    saved = checkpoints.attempt_of_policy(folder.of_attempt(None))
    attempts = arena.plan.attempts.updated(arena.plan.settings.algo, arena.spent(), best)
    return [
        {"remedy": each.remedy, "algo": each.algo, "settings": dict(each.changed), "why": each.why}
        | each.spent._asdict()
        | {"spans": attempts.spans(number - 1, arena.steps()), "best_score": each.best_score, "saved": number == saved}
        for number, each in enumerate(attempts.made, 1)
    ]


def summarize(
    arena: Arena,
    folder: RunFolder,
    scores: NDArray[np.float64],
    episodes: int,
    startup: float | None,
    interrupted: bool,
    error: str | None,
) -> dict[str, Any]:
    """The outcome of a run that has ended. `startup` is the seconds from when it was asked for to its first step.

    `scores` may be only a sample of the `episodes`, but they end with the last 100.
    """
    settings, best = arena.plan.settings, checkpoints.read_best(folder)
    known = best.about["evaluation"] if best else {}
    is_current = known.get("resumes") == arena.plan.earlier.resumes  # Earlier scores may be of another task.
    solution = known if is_current and checkpoints.solves(known, settings.target_score) else None
    evaluation = None
    if best and is_current and known["reported"]:
        evaluation = {key: value for key, value in known.items() if key not in ("resumes", "reported", "extremes")}
        evaluation |= {"deterministic": best.about["deterministic"], "solved": solution is not None}
        evaluation |= {"task_changed": True} if arena.plan.earlier.task_changed else {}
    reports = {name: (report, arena.report_totals(name)) for name, report in arena.plan.blueprint.reports.items()}
    steps, seconds = arena.steps(), arena.seconds()
    attempts = _attempts(arena, folder, Score.of(known)) if settings.remedies or arena.plan.attempts.made else []
    return {
        "format": FORMAT,
        "status": "failed" if error else "interrupted" if interrupted else "solved" if solution else "finished",
        "algo": next((each["algo"] for each in attempts if each["saved"]), settings.algo),
        "env": settings.env,
        "simulator": arena.plan.make_env.simulator.family,
        "backend": settings.backend,
        "precision": precision.used(settings, arena.plan.blueprint),
        "workers": settings.workers,
        "learners": 1 if settings.serial else len(arena.plan.learners),
        **arena.plan.topology.summary(settings),
        "simulated_clock": settings.simulated_clock,
        "seed": settings.seed,
        "env_steps": steps,
        "updates": int(arena.total(Counter.UPDATES)),
        "dropped_updates": int(arena.total(Counter.DROPPED)),
        "episodes": episodes,
        "startup_seconds": startup,
        "seconds": seconds,
        "steps_per_second": steps / seconds if seconds else 0.0,
        "mean_score": float(scores[-100:].mean()) if len(scores) else None,
        "target_score": settings.target_score,
        "eval_score": evaluation and evaluation["mean"],
        "steps_to_target": solution and solution["env_steps"],
        "seconds_to_target": solution
        and (min(solution["seconds"], seconds) if solution["env_steps"] <= steps else solution["seconds"]),
        "restarts": arena.restarts(),
        "resumes": arena.plan.earlier.resumes,
        "error": error,
        "stopped_by_callback": bool(arena.flags[Flag.CALLED_OFF]),
        "evaluation": evaluation,
        "diagnosis": [],
        **({"attempts": attempts} if attempts else {}),
        "worker_steps": arena.workers[:, Counter.STEPS].astype(int).tolist(),
        "worker_updates": arena.workers[:, Counter.UPDATES].astype(int).tolist(),
        "staleness": staleness_figures(arena.staleness()),
        "probes": probes.figures(arena),
        "time_split": time_split(arena.workers.sum(axis=0)),
        "memory_mb": int(arena.arrays["peak_memory"][0]) / 1e6 or None,
        "cpu_seconds": {
            "total": float(arena.counters[:, Counter.CPU].sum()),
            "screening": float(arena.counters[-1, Counter.SCREENING]),
            "confirming": float(arena.counters[:, Counter.CONFIRMING].sum()),
        },
        **{name: report.figures(totals, totals) for name, (report, totals) in reports.items()},
        "versions": dict(versions()),
        "hardware": machine.hardware(),
    }
