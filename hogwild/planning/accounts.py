"""What workers and planners count, and the `planning` section that is made of it.

Each row has one writer and cache lines of its own: a lane's in `offers` its worker, and the rest their planner.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hogwild.config.layers import dotted
from hogwild.interfaces import Array, Doubles
from hogwild.kernels import histograms
from hogwild.planning.settings import DynaSettings
from hogwild.roles import Ledger, SharedQueues, Totals

QUEUE = "planning"
FRESH = "planning_fresh"  # Each worker's newest transitions, which models are tested on and never fitted to.
TRUE_VALUES = "true_values"  # Of each state of a table, or NaN where there is none; and last, 1 once they are known.
FITTED_UP_TO = "fitted_up_to"  # For each planner, the run's steps when the newest item that it took was offered.
ENDED_AT = "planning_ended_at"  # The array that holds the run's steps when a worker saw the score that ends planning.
_COLUMNS = 16
_CARRIED = "plans", "offers", "ages", "fresh_tests"

# The columns of `offers`.
REAL_UPDATES, BLOCKED_BY_QUEUE, BLOCKED_BY_RATIO = range(3)
ELAPSED = 3  # Under `step_cost`, the run's steps since the worker first offered an item.
LENT = 4  # Under `step_cost`, the updates that the planner was let make while a full queue stopped those steps.
HELD = 5  # The items that `delay` is holding back.

# The columns of `plans`.
UPDATES, DROPPED_UPDATES, IDLE, LOSS, ROLLOUTS, IMAGINED = range(6)
SETTLED = 6  # The updates made, and those that the ratio asked for when there was nothing to sweep.
STAND_INS = 7  # Real transitions that took the place of rollouts.
TESTED = 8  # How many transitions the model was tested on. Its summed errors follow.
MODEL_ERRORS = slice(TESTED, TESTED + 4)

# The columns of `fresh_tests`. Each slice is a count, and then the sums that are divided by it.
FRESH_ERRORS, K_STEP_ERROR, MODEL_AGE = slice(0, 4), slice(4, 6), slice(6, 8)

# The rows of `ages`: two for when an item left its queue, and two for each time that it was planned from.
WAITS, USES = slice(0, 2), slice(2, 4)


def arrays(settings: DynaSettings) -> dict[str, Array]:
    return {
        ENDED_AT: Array((1,), "int64"),
        "offers": Array((settings.lanes, _COLUMNS), saved=False),
        "plans": Array((settings.planners, _COLUMNS), saved=False),
        FITTED_UP_TO: Array((settings.planners, _COLUMNS), saved=False),
        "fresh_tests": Array((settings.planners, _COLUMNS), saved=False),
        "planning_gauges": Array((settings.planners, len(settings.planning.gauges), 2), saved=False),
        "ages": Array((settings.planners, 4, histograms.BINS), "int64", saved=False),
    }


def real_updates(settings: DynaSettings, shared: SharedQueues, planner: int) -> tuple[Doubles, int]:
    """Return the counts in a planner's lanes, as `kernels.items.owed` takes them."""
    return shared.array("offers").reshape(-1)[planner * _COLUMNS + REAL_UPDATES :], settings.planners * _COLUMNS


def _ages(pair: NDArray[np.int64]) -> dict[str, dict[str, float]] | None:
    if not pair.any():
        return None
    return {
        unit: {"median": histograms.quantile(histogram, 0.5), "p99": histograms.quantile(histogram, 0.99)}
        for unit, histogram in zip(("seconds", "updates"), pair, strict=True)
    }


def _mean(total: float, count: float) -> float | None:
    return total / count if count and math.isfinite(total) else None


def _value_errors(shared: SharedQueues) -> NDArray[np.float64]:
    """Return how many states have a true value, and the sum of the table's squared errors in those."""
    truth = shared.array(TRUE_VALUES)
    if not truth[-1]:
        return np.zeros(2)
    errors = shared.array("q").max(axis=1) - truth[:-1]
    return np.array([np.isfinite(errors).sum(), np.nansum(errors**2)])


class PlanningReport:
    def __init__(self, settings: DynaSettings, tabular: bool) -> None:
        self._lanes, self._tabular = range(settings.lanes), tabular
        self._has_model = bool(settings.planners) and settings.planning.model != "replay"
        self._gauges, self._error_steps = settings.planning.gauges, settings.planning.error_steps

    @property
    def names(self) -> list[str]:
        ones: dict[str, Any] = {name: np.ones(_COLUMNS) for name in _CARRIED}
        ones["ages"] = np.ones((4, histograms.BINS), np.int64)
        ones |= {"ledger": np.ones(len(Ledger._fields)), "planning_gauges": np.ones((len(self._gauges), 2))}
        ones |= {"ended_at": np.ones(()), "held": np.ones(()), "value_errors": np.ones(2)}
        absent = ["value_error"] * (not self._tabular)
        absent += [] if self._has_model else ["model_error", "fresh_model_error", "k_step_error", "model_age"]
        present = {key: each for key, each in self.figures(ones, ones).items() if key not in absent and each != {}}
        return list(dict(dotted(present)))

    def totals(self, shared: SharedQueues) -> Totals:
        ledgers = np.array([shared.channel(QUEUE, lane).ledger() for lane in self._lanes], np.int64)
        return {
            "ledger": ledgers.reshape(-1, len(Ledger._fields)).sum(axis=0),
            "ended_at": shared.array(ENDED_AT)[0],
            **{name: shared.array(name).sum(axis=0) for name in (*_CARRIED, "planning_gauges")},
            "held": shared.array("offers")[:, HELD].sum(),
            "value_errors": _value_errors(shared) if self._tabular else np.zeros(2),
        }

    def carried(self, totals: Totals) -> Totals:
        ledger = Ledger(*totals["ledger"])
        lost = ledger._replace(dropped=ledger.produced - ledger.consumed, remaining=0)
        return {"ledger": np.array(lost), **{name: totals[name] for name in _CARRIED}}

    def figures(self, totals: Totals, change: Totals) -> dict[str, Any]:
        offers, plans = change["offers"].tolist(), change["plans"].tolist()
        fresh, (states, squares) = change["fresh_tests"].tolist(), totals["value_errors"].tolist()
        gauges = zip(self._gauges, change["planning_gauges"].tolist(), strict=True)
        blocked = {"queue": offers[BLOCKED_BY_QUEUE], "ratio": offers[BLOCKED_BY_RATIO]}
        return {
            **Ledger(*totals["ledger"].tolist())._asdict(),
            "held": int(totals["held"]),
            "updates": int(totals["plans"][UPDATES]),
            "dropped_updates": int(totals["plans"][DROPPED_UPDATES]),
            "ended_at_steps": int(totals["ended_at"]) or None,
            "ratio": _mean(plans[UPDATES], offers[REAL_UPDATES]),
            "loss": _mean(plans[LOSS], plans[UPDATES]),
            "rollout_length": _mean(plans[IMAGINED], plans[ROLLOUTS]),
            "real_share": _mean(plans[STAND_INS], plans[STAND_INS] + plans[IMAGINED]),
            "wait": _ages(change["ages"][WAITS]),
            "age": _ages(change["ages"][USES]),
            "blocked_seconds": blocked,
            "idle_seconds": plans[IDLE],
            "model_error": self._model_error(*plans[MODEL_ERRORS]),
            "fresh_model_error": self._model_error(*fresh[FRESH_ERRORS]),
            "k_step_error": self._k_step_error(*fresh[K_STEP_ERROR]),
            "model_age": _mean(*reversed(fresh[MODEL_AGE])),
            "value_error": math.sqrt(squares / states) if states else None,
            "gauges": {name: _mean(total, count) for name, (count, total) in gauges},
        }

    def _k_step_error(self, count: float, total: float) -> dict[str, float] | None:
        if (error := _mean(total, count)) is None:
            return None
        return {"k": self._error_steps, "runs": int(count), "observation": error if self._tabular else math.sqrt(error)}

    def _model_error(self, count: float, *sums: float) -> dict[str, float] | None:
        if not count or not math.isfinite(sum(sums)):
            return None
        observation, reward, termination = (total / count for total in sums)
        return {
            "transitions": int(count),
            "observation": observation if self._tabular else math.sqrt(observation),
            "reward": math.sqrt(reward),
            "termination": math.sqrt(termination),
        }
