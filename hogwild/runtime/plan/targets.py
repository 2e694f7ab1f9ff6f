"""The score that counts as solved, where the user gave none."""

from __future__ import annotations

import math
from typing import Any

from hogwild.config.settings import Settings
from hogwild.envs.factory import Env
from hogwild.envs.listings import ListedTask

# "Solved" takes two standard errors off the mean, and the mean is above the next 2.33 in 99 evaluations of 100.
_STANDARD_ERRORS = 2 + 2.33
_EPISODES = 1000  # So that the target can lie close to the optimal score.
_USUAL_EPISODES, _GAMMA = 100, 0.99  # Not the run's own, so that runs with other settings have the same target.


def within_reach(env: Env, settings: Settings, threshold: float) -> dict[str, Any]:
    """Return the target and the episodes with which an optimal policy counts as solved, if the usual ones are too hard.

    That is known only for Gymnasium's tasks that list their transitions, such as Taxi and FrozenLake.
    """
    inner: Any = env.unwrapped
    spec, limit = env.spec, settings.max_episode_steps or (env.spec and env.spec.max_episode_steps)
    changed = settings.wrappers or settings.eval.env_kwargs or not spec or spec.additional_wrappers
    if changed or not limit or not (type(inner).__module__.startswith("gymnasium.") and hasattr(inner, "P")):
        return {}
    task = ListedTask(inner.P, inner.initial_state_distrib, (inner.observation_space.n, inner.action_space.n))
    if not (optimal := task.optimal_score(_GAMMA, limit)):
        return {}
    mean, deviation = optimal
    if mean - _STANDARD_ERRORS * deviation / math.sqrt(_USUAL_EPISODES) >= threshold:
        return {}
    episodes = settings.eval.episodes if "episodes" in settings.eval.model_fields_set else _EPISODES
    reachable = mean - _STANDARD_ERRORS * deviation / math.sqrt(_EPISODES)
    # Under other rules, a target this low might be met by a policy that has learned nothing.
    if reachable < threshold / 2:
        return {}
    return {"target_score": min(threshold, math.floor(100 * reachable) / 100), "eval.episodes": episodes}
