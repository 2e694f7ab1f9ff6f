"""A worker's turn as a tape keeps it: its clock, and the batches and updates that are left."""

from __future__ import annotations

import time
from typing import Any

import llvmlite.binding
from numba.core import types
from numba.extending import intrinsic

from hogwild.kernels.jit import Doubles, Ints, helper, kernel

# The cells of a run's clock.
BEHIND = 0  # The seconds for which it has stood still.
STOPPED_AT = 1  # By `time.perf_counter`, or 0 while it runs.
PAUSE = 2  # The number of the pause that learners are to wait out, or 0.
SIMULATED = 3  # The reading of a simulated clock, or 0.
# The numbers in `watch`: the clock and the seconds waited at the latest lap, and when the turn is to end.
LATEST, WAITED, DEADLINE = range(3)
_PERF_COUNTER = "hogwild_perf_counter"  # Cached code cannot hold an address, so it finds the function by this name.
llvmlite.binding.add_symbol(_PERF_COUNTER, id(time.perf_counter))


def _type_now(typing: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        api = context.get_python_api(builder)
        result = api.call_function_objargs(api.get_c_object(_PERF_COUNTER), ())
        seconds = api.float_as_double(result)
        api.decref(result)
        return seconds

    return types.float64(), emit


_now = intrinsic(_type_now)  # Python's own clock, which is the same on every platform. It needs the GIL.


@helper
def read(clock: Doubles) -> float:
    if clock[SIMULATED]:
        return float(clock[SIMULATED])
    return float((clock[STOPPED_AT] if clock[STOPPED_AT] else _now()) - clock[BEHIND])


@kernel("doubles float_cell doubles float64 float_cell")
def lap(watch: Doubles, total: Doubles, clock: Doubles, waited: float, last_step: Doubles) -> None:
    """Add the time since the latest lap to a phase's `total`, less any that was spent waiting."""
    moment = read(clock)
    total[()] += max(0.0, moment - watch[LATEST] - (waited - watch[WAITED]))
    watch[LATEST], watch[WAITED], last_step[()] = moment, waited, moment


@kernel("int_cell int doubles doubles")
def begin_batch(left: Ints, stop: int, clock: Doubles, watch: Doubles) -> bool:
    """Count off one of a turn's batches, unless none is left, the run stops or pauses, or the turn is overlong."""
    if left[()] <= 0 or stop or clock[PAUSE] or watch[LATEST] > watch[DEADLINE]:
        return False
    left[()] -= 1
    return True


@kernel("int_cell int float_cell float64")
def end_update(left: Ints, stop: int, checked_at: Doubles, interval: float) -> bool:
    """Count off an update, or all of them if the run stops. Return whether the interval has passed, and restart it."""
    left[()] = 0 if stop else left[()] - 1
    moment = _now()
    if moment - checked_at[()] < interval:
        return False
    checked_at[()] = moment
    return True
