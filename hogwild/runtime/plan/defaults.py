"""The settings that follow from the task and the budget, where the user gave none."""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping
from typing import Any

from gymnasium import Space

from hogwild import algorithms
from hogwild.components import advice
from hogwild.config import layers
from hogwild.config.settings import Settings
from hogwild.envs import actions, images, spaces
from hogwild.nets import convolutions

CONTINUOUS_PPO, RECURRENT_PPO = "ppo, with continuous actions", "ppo, with an LSTM"
# For a task that has no preset. `python -m benchmarks.defaults` measures them.
_FALLING_RATE = {"optimizer.schedule": "linear", "optimizer.final_fraction": 0.05}  # It needs a budget of steps.
GENERAL: dict[str, dict[str, Any]] = {
    "dqn": {
        "network.hidden": [128, 128],
        "dueling": True,
        "batch_size": 128,
        "update_every": 4,
        "n_step": 2,
        "target.tau": 0.2,
        "exploration.end": 0.01,
        "exploration.over": 10_000,
        **_FALLING_RATE,
    },
    "sac": {"temperature.initial": 0.02, "temperature.lr": 0.003},
    CONTINUOUS_PPO: {
        "network.hidden": [128, 128],
        "rollout_steps": 1024,
        "gae_lambda": 0.92,
        "entropy_bonus": 0.005,  # Without it the deviations can collapse before the agent has learned to move.
        "epochs": 10,
        "optimizer.lr": 0.0003,
        "critic_lr": 0.001,
        "batch_size": 128,
        **_FALLING_RATE,
    },
    RECURRENT_PPO: {
        "network.hidden": [64],
        "envs_per_worker": 16,
        "rollout_steps": 32,
        "epochs": 4,
        "batch_size": 128,
        "optimizer.lr": 0.002,
        **_FALLING_RATE,
    },
}
_FEWEST_ROUNDS, _SHORTEST_ROUND, _SHORTEST_ROLLOUT = 500, 256, 32  # A round is a rollout of each of a worker's rows.
_MOST_FOR_DQN = 128  # Combinations of several parts. It has to try each, where PPO learns the parts one by one.
_MOST_FLAT_NUMBERS = 1024  # In an image that a perceptron learns sooner than convolutions do.
_EXPLORING, _WARMING_UP, _EVALUATING = 0.3, 0.2, 0.25  # The most of a budget that each takes.
_SHORTEST_WARM_UP = 100  # Steps. Learning from fewer could only harm a policy that the run starts from.
# The schedules that a small budget shortens, each with its greatest share of the budget and its least length.
SHORTENED: dict[str, tuple[float, int]] = {
    "exploration.over": (_EXPLORING, 1),
    "learning_starts": (_WARMING_UP, _SHORTEST_WARM_UP),
    "optimizer.schedule_steps": (1, 1),
    "replay.beta_steps": (1, 1),
}


def algorithm_for(space: Space[Any]) -> str:
    parts = actions.action_parts(space)
    return "ppo" if len(parts) > 1 and math.prod(parts) > _MOST_FOR_DQN else advice.suitable(space)[0]


def _kind(settings: Settings, space: Space[Any]) -> str:
    """Return the run's key in `GENERAL`."""
    if settings.algo == "ppo" and getattr(settings.network, "lstm", None):
        return RECURRENT_PPO
    return CONTINUOUS_PPO if settings.algo == "ppo" and not actions.action_parts(space) else settings.algo


def general(settings: Settings, space: Space[Any]) -> dict[str, Any]:
    """They were tuned for perceptrons. With convolutions, the algorithms keep their own defaults."""
    if settings.network.convolutions or settings.network.module:
        return {}
    keeps_rate = not settings.steps or "schedule" in settings.optimizer.model_fields_set
    left_out = {*(_FALLING_RATE if keeps_rate else ())}
    if "target" in settings.model_fields_set:  # Its step suits only its own period.
        left_out.add("target.tau")
    if "lr" in settings.optimizer.model_fields_set:  # The user's rate is for both networks.
        left_out.add("critic_lr")
    kind = _kind(settings, space)
    values = {key: value for key, value in GENERAL.get(kind, {}).items() if key not in left_out}
    if kind == CONTINUOUS_PPO:  # A small budget needs more rounds than long rollouts would leave it.
        steps = min(values["rollout_steps"], max(_SHORTEST_ROUND, (settings.steps or 10**9) // _FEWEST_ROUNDS))
        values["rollout_steps"] = max(_SHORTEST_ROLLOUT, steps // settings.envs_per_worker)
    return values


def normalization(settings: Settings) -> dict[str, bool]:
    """The user's module may count on raw numbers, and clipped rewards are on a known scale."""
    scaled_by_user = not settings.reward.model_fields_set.isdisjoint(("scale", "clip"))
    return {
        "normalize_observations": not (settings.network.module or settings.rescale_observations),
        "normalize_rewards": not scaled_by_user,
    }


def for_atari(settings: Settings) -> dict[str, bool]:
    """Pixels are standardized under any preset, except that the Nature network divides them by 255, as published."""
    wanted = normalization(settings)["normalize_observations"] and settings.network.convolutions != "nature"
    return {"normalize_observations": wanted}


def network(settings: Settings, space: Space[Any]) -> dict[str, Any]:
    """A large image gets convolutions, unless the settings ask for something that rules them out."""
    given = settings.network
    name = given.convolutions
    # An outside algorithm may count on the layout that its observations have always had.
    as_at_first = settings.edition == 1 or not algorithms.is_built_in(settings.algo)
    flattens = as_at_first and settings.backend == "compiled"  # The first release compiled no convolutions.
    chosen = "convolutions" in given.model_fields_set or given.module or flattens
    if settings.takes_trunks and not chosen and (found := images.largest(space, settings)):
        large = found[0].size // found[0].stack > _MOST_FLAT_NUMBERS
        gets_convolutions = not spaces.is_nested(space) if as_at_first else large
        if gets_convolutions:
            name = convolutions.choose(found[0])
    return convolutions.defaults(name) if name else {}


def warn_of_flat_images(settings: Settings, space: Space[Any]) -> None:
    if not (settings.network.convolutions and (seen := images.as_seen(space, settings))):
        return
    for leaf in spaces.leaves(space):
        image = images.recognize(leaf.space, settings)
        if image and image.size > _MOST_FLAT_NUMBERS and leaf not in seen[1]:
            warnings.warn(
                f"{leaf.name('observation')} is flattened, since only images of {seen[0].height} by {seen[0].width} "
                "get convolutions. Resize it to match, and it gets them too.",
                stacklevel=1,
            )


def for_budget(settings: Settings, own: Mapping[str, Any]) -> dict[str, Any]:
    """Shorten the schedules that a small budget would cut off, except those that are the user's `own`."""
    plain = settings.as_plain()
    fitted: dict[str, float] = {}
    limits = dict(SHORTENED)
    if layers.lookup(plain, "exploration.unit") != "steps":
        del limits["exploration.over"]
    for key, (share, least) in limits.items():
        length, longest = layers.lookup(plain, key), max(least, int(share * (settings.steps or 0)))
        if settings.steps and length and layers.lookup(own, key) is None and length > longest:
            fitted[key] = longest
    follows = "exploration" in plain and (settings.seconds or settings.episodes)
    if follows and {"over", "budget_share"}.isdisjoint(own.get("exploration", ())):
        fitted["exploration.budget_share"] = _EXPLORING
    return fitted


def for_evaluation(settings: Settings) -> dict[str, Any]:
    given = not settings.eval.model_fields_set.isdisjoint(("episodes", "time_share"))
    return {} if given else {"eval.time_share": _EVALUATING}
