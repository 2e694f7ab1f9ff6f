"""The score that counts as solved, where the user gave none."""

from __future__ import annotations

import math
import warnings
from typing import Any

from hogwild.config.settings import Settings
from hogwild.envs.making import variants
from hogwild.envs.tasks.listings import ListedTask
from hogwild.envs.wrappers import step_limits
from hogwild.runtime.plan.probing import Probe

# "Solved" takes two standard errors off the mean, and the mean is above the next 2.33 in 99 evaluations of 100.
_STANDARD_ERRORS = 2 + 2.33
_EPISODES = 1000  # So that the target can lie close to the optimal score.
_USUAL_EPISODES = 100  # Not the run's own, so that runs with other settings have the same target.


def registered(found: Probe, settings: Settings, of_preset: float | None) -> dict[str, Any]:
    """Return the environment's threshold as the target, if it is for this very task.

    `of_preset` is the target that the run's preset would have given on the task that it was tuned for.
    """
    threshold, difference = variants.registered_threshold(found.make_env, found.env)
    if difference and (lost := threshold if of_preset is None else of_preset) is not None:
        warnings.warn(
            f"This run has no target, and uses its whole budget: {lost:g} is the target of the registered task, and "
            f"{difference} changes the task. Give --target-score a number, or none.",
            stacklevel=1,
        )
    if difference or threshold is None:
        return {}
    return {"target_score": threshold} | (
        _within_reach(found, settings, threshold) if settings.defaults == "auto" else {}
    )


def _within_reach(found: Probe, settings: Settings, threshold: float) -> dict[str, Any]:
    """Return the target and the episodes with which an optimal policy counts as solved, if the usual ones are too hard.

    That is known only for Gymnasium's tasks that list their transitions, such as Taxi and FrozenLake.
    """
    inner: Any = found.env.unwrapped
    if not (type(inner).__module__.startswith("gymnasium.") and hasattr(inner, "P")):
        return {}
    if not (limit := step_limits.of(found.env)):
        return {}
    task = ListedTask(inner.P, inner.initial_state_distrib, (inner.observation_space.n, inner.action_space.n))
    mean, deviation = task.optimal_score(limit)
    if mean - _STANDARD_ERRORS * deviation / math.sqrt(_USUAL_EPISODES) >= threshold:
        return {}
    reachable = mean - _STANDARD_ERRORS * deviation / math.sqrt(_EPISODES)
    # A target this low might be met by a policy that has learned nothing.
    if reachable < threshold / 2:
        return {}
    return {"target_score": min(threshold, math.floor(100 * reachable) / 100), "eval.episodes": _EPISODES}
