"""Saying so when a run has plainly not learned: what was seen, and what to try."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from hogwild.components import advice
from hogwild.components.normalization import NormalizingSettings
from hogwild.config.settings import Settings
from hogwild.envs.spaces import is_bounded
from hogwild.envs.spaces.actions import continuous_part
from hogwild.evaluation.scores import spelled
from hogwild.interfaces import Doubles
from hogwild.runs.recipe import Recipe

_EXCESS = 10  # How many times too large a value is before it counts as exploded.
_FIRST_EPISODES, _FEWEST_EPISODES = 20, 5


def diagnose(
    recipe: Recipe, summary: Mapping[str, Any], episodes: Mapping[str, Doubles], metrics: Sequence[Mapping[str, Any]]
) -> list[str]:
    """Return a sentence or two for each sign of trouble in a run that has used up its budget."""
    settings, evaluation = recipe.settings, summary["evaluation"]
    if summary["status"] != "finished" or not evaluation:
        return []
    if not summary["updates"] and (dropped := summary["dropped_updates"]):
        return [f"The update rule {settings.update_rule} dropped all {dropped:,} updates, so the policy is untrained."]
    if not summary["updates"]:
        cure = " or a lower learning_starts" if hasattr(settings, "learning_starts") else ""
        return [f"The run ended before its first update, so the policy is untrained. Try a larger budget{cure}."]
    findings = (
        _cut_off(episodes["score"], evaluation),
        _exploded_values(recipe, episodes, metrics),
        _stuck_actions(recipe, evaluation),
        _no_gain(recipe, episodes["score"], summary["episodes"], evaluation),
    )
    return [finding for finding in findings if finding]


def _to_try(recipe: Recipe, *others: str) -> str:
    """Statistics that are off come first, since a bad scale is the commonest cause."""
    settings, off = recipe.settings, []
    if isinstance(settings, NormalizingSettings) and recipe.blueprint.blocks:
        fixed_inputs = settings.network.module or (settings.network.convolutions and settings.standardize_each_column)
        wanted = ["normalize_rewards"] if fixed_inputs else ["normalize_observations", "normalize_rewards"]
        off = [f"--set {name}=true" for name in wanted if not getattr(settings, name)]
    *first, last = [*([" ".join(off)] if off else []), *others]
    return f"Try {', '.join(first)}, or {last}." if first else f"Try {last}."


def _cut_off(scores: Doubles, evaluation: Mapping[str, Any]) -> str | None:
    if not evaluation["cut_off"]:
        return None
    where = f"after {evaluation['cut_off_at']:,} steps"
    if len(scores):
        seen = (
            f"Evaluation cut {evaluation['cut_off']} episodes off {where}: the policy is stuck, or can last for ever."
        )
    else:
        seen = f"No training episode ended, and evaluation cut its own off {where}."
    return f"{seen} If the environment has no end of its own, give it one, as with --set max_episode_steps=1000."


def _lower_rate(settings: Settings) -> str:
    return f"--set optimizer.lr={settings.optimizer.lr / 5:.2g}"


def _exploded_values(
    recipe: Recipe, episodes: Mapping[str, Doubles], metrics: Sequence[Mapping[str, Any]]
) -> str | None:
    settings = recipe.settings
    value = next((line["value"] for line in reversed(metrics) if line.get("value") is not None), None)
    if value is None or not len(episodes["score"]):
        return None
    sizes = np.abs(episodes["score"])
    # A value counts on past an episode's time limit.
    horizon = 1 / (1 - settings.gamma) if settings.gamma < 1 else math.inf
    largest = float(max(sizes.max(), (sizes / episodes["length"]).max() * horizon))
    largest = settings.reward.scale * largest + abs(settings.reward.terminal_penalty)
    if not abs(value) > _EXCESS * max(largest, 1):
        return None
    return (
        f"The values exploded: they ended near {value:.3g}, where the rewards explain at most {largest:.3g}. "
        + _to_try(
            recipe, _lower_rate(settings), f"--set gamma={max(0, 1 - 5 / horizon) if horizon < 1e4 else 0.99:.3g}"
        )
    )


def _stuck_actions(recipe: Recipe, evaluation: Mapping[str, Any]) -> str | None:
    action, space = evaluation.get("only_action"), recipe.task.action_space
    if action is None:
        return None
    what = "the same action"
    if isinstance(space, Box):
        margin = 0.01 * (space.high.astype(np.float64) - space.low).ravel()
        gaps = np.minimum(action - space.low.ravel(), space.high.ravel() - action)
        if not (np.isfinite(margin) & (gaps <= margin)).all():
            return None
        what = f"the action [{', '.join(map(spelled, action))}], at its bounds,"
    settings = recipe.settings
    return (
        f"The saved policy took {what} at every step of its evaluation. That is seldom the best there is. "
        + _to_try(recipe, "more --steps", _lower_rate(settings))
    )


def _no_gain(recipe: Recipe, scores: Doubles, episodes: int, evaluation: Mapping[str, Any]) -> str | None:
    settings, first = recipe.settings, scores[: min(_FIRST_EPISODES, len(scores) // 2)]
    if settings.init_from or evaluation.get("task_changed") or len(first) < _FEWEST_EPISODES:
        return None
    if scores.min() == scores.max() == evaluation["min"] == evaluation["max"]:
        which = "Every episode" if len(scores) == episodes else f"Each of a sample of {len(scores):,} episodes"
        return (
            f"{which} scored {spelled(scores[0])}, so nothing told good actions from bad. Check that the reward "
            "depends on the actions. If it is only rare, try more --steps, or a reward for progress toward it."
        )
    error = math.sqrt(first.var(ddof=1) / len(first) + evaluation["std"] ** 2 / evaluation["episodes"])
    if evaluation["mean"] > first.mean() + error:
        return None
    others = [f"--algo {name}" for name in advice.suitable(recipe.action_space) if name != settings.algo][:1]
    box = continuous_part(recipe.action_space)
    if box is not None and not is_bounded(box):
        others.insert(0, "finite bounds for the actions, since without them the policy explores only about ±1")
    memory = ["--set frame_stack=4 if one observation does not show enough"]
    if settings.frame_stack > 1 or settings.relabels_goals:
        memory = []
    how = "worse" if evaluation["mean"] < first.mean() - 2 * error else "not clearly better"
    return (
        f"The saved policy's {spelled(evaluation['mean'])} is {how} than the {spelled(first.mean())} of "
        f"the first {len(first)} training episodes. " + _to_try(recipe, "more --steps", *others, *memory)
    )
