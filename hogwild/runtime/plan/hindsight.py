"""Whether a run relabels goals: by default only where a few steps show that the copies' rewards would be right."""

from __future__ import annotations

import warnings
from typing import Any, NamedTuple

import gymnasium as gym

from hogwild.components.replaying import ReplayingSettings
from hogwild.config.settings import Settings
from hogwild.envs.making.factory import Env
from hogwild.envs.making.randomness import seeded_globals
from hogwild.envs.spaces.observations import ACHIEVED, DESIRED, has_goals
from hogwild.envs.wrappers import goals
from hogwild.errors import InputError

_COPIES = 4  # As in Andrychowicz et al. 2017.
_STEPS = 3


class Finding(NamedTuple):
    obstacle: str | None = None  # Why goals cannot be relabelled.
    doubt: str | None = None  # Why the copies might mislead. The user may know better.


def _is_default(settings: Settings, env: Env) -> bool:
    """Return whether it is for the run to turn hindsight on."""
    if not (isinstance(settings, ReplayingSettings) and settings.takes_own_rewards and settings.defaults == "auto"):
        return False
    return "hindsight" not in settings.replay.model_fields_set and has_goals(env.observation_space)


def examine(env: Env, settings: Settings) -> Finding:
    """Refuse a run that asks for hindsight and cannot have it. The environment has to be open."""
    if not (settings.relabels_goals or _is_default(settings, env)):
        return Finding()
    obstacle = _why_not(env, settings)
    finding = Finding(obstacle) if obstacle else _try_out(env, settings)
    if finding.obstacle and settings.relabels_goals:
        raise InputError(
            f"replay.hindsight cannot relabel goals: {finding.obstacle}. To train without it, set it to 0."
        )
    return finding


def default(finding: Finding, settings: Settings, env: Env) -> dict[str, Any]:
    if not _is_default(settings, env):
        return {}
    if finding.obstacle or finding.doubt:
        anyway = "" if finding.obstacle else f" to {_COPIES} to turn it on anyway, or"
        warnings.warn(
            f"The observation has goals, but hindsight replay is off: {finding.obstacle or finding.doubt}. "
            f"Set replay.hindsight{anyway} to 0 to hide this warning.",
            stacklevel=1,
        )
        return {}
    return {"replay.hindsight": _COPIES}


def _why_not(env: Env, settings: Settings) -> str | None:
    if not has_goals(env.observation_space):
        return f"the observation of {settings.env} has to be a Dict with {ACHIEVED} and {DESIRED} of the same shape"
    if not callable(goals.method(env, "compute_reward")):
        return f"{settings.env} has no method compute_reward({ACHIEVED}, {DESIRED}, info)"
    if settings.frame_stack > 1:
        return "frame_stack would hand compute_reward a stack of goals"
    if settings.simulator in ("envpool", "compiled"):
        return f"simulator={settings.simulator} has no compute_reward"
    return None


def _try_out(env: Env, settings: Settings) -> Finding:
    recorder, differences, outcomes, has_memory = goals.GoalRecorder(env, settings), [], [], False
    try:
        with seeded_globals(0):
            recorder.reset(seed=0)
            env.action_space.seed(0)
            for step in range(_STEPS):
                _, reward, terminated, truncated, _ = recorder.step(env.action_space.sample())
                differences.append(abs(recorder.last_other_reward) > 1e-4 * abs(reward) + 1e-9)
                before = goals.remembered(env)
                outcomes.append(recorder.outcome(step, step))
                has_memory |= goals.remembered(env) != before
                if terminated or truncated:
                    break
            # The copies are made when the episode is over, so a step's outcome must not depend on when it is asked for.
            has_memory |= any(recorder.outcome(step, step) != then for step, then in enumerate(outcomes))
    except goals.GoalError as error:
        return Finding(str(error))
    except Exception:  # If it is not the random action's fault, a worker will report it, with the traceback.
        pass
    if has_memory:
        return Finding(
            doubt="compute_reward keeps or reads a state of the environment's, so the copies would get rewards that "
            "the task cannot give"
        )
    if differences and all(differences):
        return Finding(doubt="the rewards of its first steps are not those that compute_reward gives")
    while isinstance(env, gym.Wrapper) and "compute_reward" not in dir(env):
        if isinstance(env, gym.RewardWrapper | gym.ObservationWrapper):
            return Finding(doubt=f"compute_reward does not know what {type(env).__name__} changes")
        env = env.env
    return Finding()
