"""From the policies and the environment that a caller names to their evaluations."""

from __future__ import annotations

import numbers
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hogwild.config import data, layers
from hogwild.errors import InputError
from hogwild.evaluation import entrants, task
from hogwild.evaluation.results import Evaluation
from hogwild.runs import trust
from hogwild.runs.policy import Policy
from hogwild.runtime.plan import warm_start

_MOST_EPISODES = 10_000_000


def compare(
    policies: Sequence[Any], env: Any, changes: Mapping[str, Any], episodes: int, seed: int, deterministic: bool | None
) -> list[Evaluation]:
    """Evaluate each on the same episodes. With no `env`, a function plays in the first saved policy's environment."""
    for name, value, least in (("episodes", episodes, 1), ("seed", seed, 0)):
        if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not least <= int(value) < 2**63:
            raise InputError(f"{name} has to be a whole number of at least {least}, not {value!r}.")
    if episodes > _MOST_EPISODES:
        raise InputError(f"episodes can be at most {_MOST_EPISODES:,}, since each is kept in memory.")
    if deterministic not in (None, True, False):
        raise InputError(f"deterministic has to be True, False or None, not {deterministic!r}.")
    run = getattr(env, "__self__", env)  # It may be a policy's `make_env`.
    if isinstance(run, Policy | os.PathLike) or (isinstance(run, str) and trust.is_stored(Path(run))):
        if not all(map(callable, policies)):
            raise InputError("env can be a run only for a policy that is a function. Give an id, or env_kwargs.")
        stage, env = opened(run, None, changes, None), None
    else:
        stage = None
    saved = {
        place: opened(each, env, changes, deterministic) for place, each in enumerate(policies) if not callable(each)
    }
    first = stage or next(iter(saved.values()), None)
    for other in saved.values():
        if first and (names := task.differences(first.task, other.task)):
            way_out = "--env" if names == ["env"] else "--set"
            raise InputError(
                f"These policies' tasks differ in {', '.join(names)}. To compare them, choose one task with {way_out}."
            )
    if not first and env is None:
        raise InputError("A policy that is a function needs an environment to play in. Give one as env, or --env.")
    if not saved and deterministic is not None:
        raise InputError("deterministic is for a saved policy. A function chooses its own actions.")
    make_env = first.make_env if first else task.for_playing(task.no_run(), env, changes)
    everyone = [saved.get(place) or entrants.Function(policy, make_env) for place, policy in enumerate(policies)]
    return entrants.evaluate(everyone, int(episodes), int(seed))


def opened(policy: Any, env: Any, changes: Mapping[str, Any], deterministic: bool | None) -> entrants.Saved:
    if not isinstance(policy, Policy | str | os.PathLike):
        raise InputError(
            f"A policy is a run's folder, a checkpoint, what load returns or a function, and not {policy!r}. "
            "For another library's model, pass a function that returns its action."
        )
    checkpoint, module = policy.made_from if isinstance(policy, Policy) else (warm_start.read_policy(policy), None)
    if given := layers.merge(data.in_settings(getattr(policy, "given", {}))):  # What `train` returned has them.
        tables = {key: value for key, value in _arguments(given).items() if isinstance(value, data.Data)}
        if tables and not (isinstance(env, str) and env != given.get("env")):
            changes = layers.merge({"env_kwargs": tables}, changes)
        own = layers.lookup(given, "network.module")
        module = None if isinstance(own, str) else own
        if env is None and not isinstance(given.get("env", ""), str):
            env = given["env"]
    return entrants.Saved(checkpoint, module, env, changes, deterministic)


def _arguments(given: Mapping[str, Any]) -> dict[str, Any]:
    return {**(given.get("env_kwargs") or {}), **(layers.lookup(given, "eval.env_kwargs") or {})}
