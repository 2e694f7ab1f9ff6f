"""One run among many, in this process, so that imports and the fork server are paid for once."""

from __future__ import annotations

import shutil
import time
import traceback
from collections.abc import Sequence

from hogwild.errors import InputError
from hogwild.kernels import jit
from hogwild.runs.folder import FORMAT, RunFolder, write_json
from hogwild.runtime import machine, starting
from hogwild.runtime.callbacks import Callback
from hogwild.runtime.display import say
from hogwild.runtime.launcher import launch
from hogwild.runtime.plan import Plan
from hogwild.studies.records import CIRCUMSTANCES


def warm_up(plans: Sequence[Plan], quiet: bool) -> None:
    """Load what any condition needs, so that none pays for it in each of its processes."""
    wanted = [plan.blueprint.kernels for plan in plans]
    kernels = None if None in wanted else sorted({name for names in wanted for name in names or ()})
    if not jit.is_cached(kernels):
        if not quiet:
            say("Compiling the kernels.")
        jit.load(kernels)
    if parallel := [plan for plan in plans if not plan.settings.serial]:
        starting.start_server(parallel)


def attempt(plan: Plan, place: RunFolder, callback: Callback | None = None) -> int | None:
    """Leave a summary, whatever goes wrong. Returns the signal that interrupted the run, if one did."""
    shutil.rmtree(place.path, ignore_errors=True)  # What an interruption left.
    load, began, number = machine.OtherLoad(), time.perf_counter(), None
    try:
        number = launch(plan, place.path, True, began, callback).signal
    except Exception as error:
        text = str(error) if isinstance(error, InputError) else traceback.format_exc().rstrip()
        place.path.mkdir(parents=True, exist_ok=True)
        write_json(place.summary, {"format": FORMAT, "status": "failed", "seed": plan.settings.seed, "error": text})
    write_json(place.path / CIRCUMSTANCES, {"wall_seconds": time.perf_counter() - began, "other_cores": load.cores()})
    return number
