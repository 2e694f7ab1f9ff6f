"""From runs' histories to the outcomes that their study chose."""

from __future__ import annotations

import numpy as np

from hogwild.interfaces import Doubles
from hogwild.studies import curves, statistics
from hogwild.studies.curves import History
from hogwild.studies.outcomes import FROZEN, Outcome
from hogwild.studies.records import Measured, Results, Run, outcome_key

_BEFORE, _SHORTFALL = 0.25, 0.1  # A level is by default that of this last share before the change, less this share.
_STUCK_SHARE, _STUCK_TIMES = 0.1, 3  # An unfinished episode counts if it is over this share, and so many of the last.
_NO_DIP = "were at the level from their first window after the change, so they had nothing to recover from"
_STUCK = "ended in a long unfinished episode, which it does not see. The total of the scores does"
_STALE = "went on learning long after their last snapshot, whose score stands in. Set eval.screen_share to null"


def _means(values: Doubles, window: int) -> Doubles:
    """Of each run of so many values, or of all if they are fewer."""
    return np.asarray(np.lib.stride_tricks.sliding_window_view(values, min(window, len(values))).mean(axis=1))


def _area(history: History, after: float, until: float) -> float | None:
    """A value stands for the steps since the one before it, and the last for those after it too."""
    if not len(history.x) or until <= after:
        return None
    edges = np.concatenate([[0], history.x[:-1], [np.inf]]).clip(after, until)
    return float(np.diff(edges) @ history.y / (until - after))


def _recovery(history: History, outcome: Outcome, until: float, level: float) -> Measured | None:
    """The steps to the end of the first good window. Only values that are wholly from after the change count."""
    end, window = min(until, history.end), outcome.values_in_window
    if end <= outcome.after:
        return None
    later = (history.began >= outcome.after) & (history.x <= until)
    if np.count_nonzero(later) >= window:
        good = np.flatnonzero(outcome.sign * _means(history.y[later], window) >= outcome.sign * level)
        if len(good):
            doubt = _NO_DIP if outcome.after and not good[0] else ""
            return Measured(float(history.x[later][good[0] + window - 1] - outcome.after), doubt=doubt)
    return Measured(float(end - outcome.after), censored=True)


def _take(history: History, outcome: Outcome, until: float) -> float | None:
    if outcome.take == "area":
        return _area(history, outcome.after, until)
    values = history.y[(history.x > outcome.after) & (history.x <= until)]
    if outcome.of == "total":
        return float(values.sum())
    if not len(values):
        return None
    means = _means(values, outcome.values_in_window)
    return float({"final": means[-1], "mean": values.mean(), "min": means.min(), "max": means.max()}[outcome.take])


def measure(history: History, outcome: Outcome, until: float, level: float | None, envs: int = 1) -> Measured | None:
    """`envs` is how many environments the run stepped at once."""
    if outcome.take == "recovery":
        return None if level is None else _recovery(history, outcome, until, level)
    value, end = _take(history, outcome, until), min(until, history.end)
    if outcome.of not in ("score", "length") or until < history.x[-1:].sum():
        return None if value is None else Measured(value)
    # A run that is stuck logs no episode, so its earlier ones would speak for it.
    unfinished = end - history.x[-1:].sum()
    stuck = unfinished > max(
        _STUCK_SHARE * (end - outcome.after), _STUCK_TIMES * (history.x - history.began)[-1:].sum()
    )
    if stuck and outcome.of == "length" and outcome.take != "min":
        longer = History(np.append(history.x, end), np.append(history.y, unfinished / envs), history.end)
        return Measured(_take(longer, outcome, until) or 0.0, censored=True)
    return None if value is None else Measured(value, doubt=_STUCK if stuck else "")


def _is_stale(run: Run, snapshots: History, outcome: Outcome, until: float) -> bool:
    end = min(until, snapshots.end)
    unseen = end - snapshots.x[snapshots.x <= end].max(initial=0)
    ended_with_it = end == snapshots.end and curves.is_last_policy(run, snapshots)
    return bool(unseen > _STUCK_SHARE * (end - outcome.after)) and not ended_with_it


def _usual_level(histories: list[History], outcome: Outcome) -> float | None:
    """It is one for all the conditions, since a run that had learned less would otherwise have less to recover."""
    after = outcome.after
    areas = (_area(each.up_to(after), (1 - _BEFORE) * after, after) for each in histories)
    if not (before := [area for area in areas if area is not None]):
        return None
    usual = float(statistics.iqm(np.array(before)))
    return usual - outcome.sign * _SHORTFALL * abs(usual)


def measure_all(results: Results) -> None:
    """Give each run its outcomes, and each arm the levels of its recoveries."""
    for name, outcome in results.study.chosen().items():
        arms = results.arms_in(outcome.groups)
        for env in dict.fromkeys(arm.settings["env"] for arm in arms):
            alike = [arm for arm in arms if arm.settings["env"] == env]
            histories = {run: curves.history(run, outcome.of) for arm in alike for run in arm.runs if not run.failed}
            until = outcome.until or max((history.end for history in histories.values()), default=0)
            level = outcome.level
            if outcome.take == "recovery" and level is None:
                level = _usual_level(list(histories.values()), outcome)
            if level is not None:
                for arm in alike:
                    arm.levels[name] = level
            for run, history in histories.items():
                if found := measure(history, outcome, until, level, run.environments):
                    stale = outcome.of == FROZEN and _is_stale(run, history, outcome, until)
                    run.outcomes[outcome_key(name)] = found._replace(doubt=_STALE) if stale else found
