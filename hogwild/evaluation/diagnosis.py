"""Saying so when a run has plainly not learned: what was seen, and what to try."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from hogwild import algorithms
from hogwild.components import advice
from hogwild.components.normalization import NormalizingSettings
from hogwild.config import layers
from hogwild.config.declarations import keys
from hogwild.config.settings import Settings
from hogwild.envs.spaces import is_bounded
from hogwild.envs.spaces.actions import continuous_part
from hogwild.evaluation import remedies
from hogwild.evaluation.scores import spelled
from hogwild.evaluation.trends import RANDOM_STEPS, ROUNDING, Trend, difference_error
from hogwild.interfaces import Doubles
from hogwild.runs.recipe import Recipe

_EXCESS = 10  # How many times too large a value is before it counts as exploded.
# The episodes that stand for random play are those of the first steps, or else the first few.
_FIRST_EPISODES, _FEWEST_EPISODES = 20, 5
_SOME_SIGN = 1.5  # Standard errors. A smaller gain counts as none.
_CLEAR_SIGN = 3  # Standard errors, for a gain in training that the evaluation does not bear out.
_NEARLY_NOTHING = 0.02  # Of what random play costs.
_CLEARLY_MORE = 0.1  # Of the range of the training scores.
_LAST_STRETCH, _BRISK = 1 / 4, 0.18  # A gain in that share of the steps, of this share of all that was gained.
_OFTEN = 0.09  # Of the episodes.
_SHORTEST_LIMIT = 20  # Steps. An episode that ends sooner has more likely been lost than run out of time.


def diagnose(
    recipe: Recipe,
    summary: Mapping[str, Any],
    episodes: Mapping[str, Doubles],
    metrics: Sequence[Mapping[str, Any]],
    attempt: Doubles | None = None,
) -> list[str]:
    """Return a sentence or two for each sign of trouble in a run that has used up its budget.

    If it has made several attempts, `attempt` has the saved one's episodes, as rows of (steps, score, length).
    """
    settings, evaluation = recipe.settings, summary["evaluation"]
    if summary["status"] != "finished" or not evaluation:
        return []
    if not summary["updates"] and (dropped := summary["dropped_updates"]):
        return [f"The update rule {settings.update_rule} dropped all {dropped:,} updates, so the policy is untrained."]
    if not summary["updates"]:
        cure = " or a lower learning_starts" if hasattr(settings, "learning_starts") else ""
        return [f"The run ended before its first update, so the policy is untrained. Try a larger budget{cure}."]
    own = np.column_stack([episodes[key] for key in ("env_steps", "score", "length")]) if attempt is None else attempt
    findings = [_cut_off(episodes["score"], evaluation), _exploded_values(recipe, episodes, metrics)]
    findings.append(_stuck_actions(recipe, evaluation))
    if not (settings.init_from or evaluation.get("task_changed")) and (first := _random_play(episodes)) is not None:
        seen = _one_score(episodes, summary["episodes"], evaluation) or _idles(first, evaluation)
        seen = seen or _settled_for_less(episodes["score"], evaluation) or _no_gain(first, own, evaluation)
        seen = None if _ends_sooner(episodes) else seen
        rising = None if seen else _still_rising(settings, own, evaluation)
        seen = seen or (None if rising else _runs_out_of_time(own, evaluation))
        findings.append(f"{seen} {_advice(recipe, summary, own)}" if seen else rising)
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


def _more(settings: Settings) -> str:
    return "more " + " and ".join(f"--{unit}" for unit in ("steps", "episodes", "seconds") if getattr(settings, unit))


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
    """One discrete action may well be the best there is, so only continuous ones count."""
    action, space = evaluation.get("only_action"), recipe.task.action_space
    if action is None or not isinstance(space, Box):
        return None
    margin = 0.01 * (space.high.astype(np.float64) - space.low).ravel()
    gaps = np.minimum(action - space.low.ravel(), space.high.ravel() - action)
    if not (np.isfinite(margin) & (gaps <= margin)).all():
        return None
    return (
        f"The saved policy took the action [{', '.join(map(spelled, action))}], at its bounds, at every step of its "
        "evaluation. That is seldom the best there is. "
        + _to_try(recipe, _more(recipe.settings), _lower_rate(recipe.settings))
    )


def _random_play(episodes: Mapping[str, Doubles]) -> Doubles | None:
    scores = episodes["score"]
    few = min(_FIRST_EPISODES, max(_FEWEST_EPISODES, len(scores) // 10))
    count = min(max(few, int(np.sum(episodes["env_steps"] <= RANDOM_STEPS))), len(scores) // 2)
    return scores[:count] if count >= _FEWEST_EPISODES else None


def _ends_sooner(episodes: Mapping[str, Doubles]) -> bool:
    """In a maze every episode earns the same in the end, and the discount teaches the policy to be quick."""
    scores, lengths = episodes["score"], episodes["length"]
    first, latest = lengths[:_FEWEST_EPISODES], lengths[-_FIRST_EPISODES:]
    return bool(0 < scores.min() == scores.max() and 2 * np.median(latest) < first.mean())


def _one_score(episodes: Mapping[str, Doubles], count: int, evaluation: Mapping[str, Any]) -> str | None:
    scores = episodes["score"]
    if not scores.min() == scores.max() == evaluation["min"] == evaluation["max"]:
        return None
    which = "Every episode" if len(scores) == count else f"Each of a sample of {len(scores):,} episodes"
    return (
        f"{which} scored {spelled(scores[0])}, so nothing told good actions from bad. Check that the reward depends on "
        "the actions."
    )


def _no_gain(first: Doubles, own: Doubles, evaluation: Mapping[str, Any]) -> str | None:
    """Where scores are noisy, the many episodes of training can show a gain that the evaluation is too short for."""
    error = math.sqrt(first.var(ddof=1) / len(first) + evaluation["std"] ** 2 / evaluation["episodes"])
    gain, latest = evaluation["mean"] - first.mean(), own[len(own) * 2 // 3 :, 1]
    is_worse = gain < -2 * error
    has_gained = any(  # To recover from a dip below random play is no gain.
        latest.mean() > max(start.mean(), first.mean()) + _CLEAR_SIGN * difference_error(start, latest)
        for start in (first, own[: len(own) // 10, 1], own[: len(own) // 3, 1])
        if min(len(start), len(latest)) > 1
    )
    if gain > _SOME_SIGN * error or (has_gained and error and not is_worse):
        return None
    return (
        f"The saved policy's {spelled(evaluation['mean'])} is {'worse' if is_worse else 'not clearly better'} than the "
        f"{spelled(first.mean())} of the first {len(first):,} training episodes."
    )


def _idles(first: Doubles, evaluation: Mapping[str, Any]) -> str | None:
    is_still = evaluation.get("only_action") is not None or evaluation["min"] == evaluation["max"]
    if not (is_still and abs(evaluation["mean"]) < -_NEARLY_NOTHING * first.mean()):
        return None
    return (
        f"The saved policy scores {spelled(evaluation['mean'])}: it has learned to avoid costs, and earns nothing. If "
        "there is a reward to earn, it has missed it."
    )


def _settled_for_less(scores: Doubles, evaluation: Mapping[str, Any]) -> str | None:
    """If a policy always gets the same score, a higher one was no luck."""
    if evaluation["episodes"] < _FIRST_EPISODES or evaluation["min"] < evaluation["max"]:
        return None
    if scores.max() <= evaluation["mean"] + _CLEARLY_MORE * np.ptp(scores):
        return None
    return (
        f"The saved policy always scores {spelled(evaluation['mean'])}, but training reached {spelled(scores.max())}."
    )


def _runs_out_of_time(own: Doubles, evaluation: Mapping[str, Any]) -> str | None:
    """Where the good episodes end early, one that lasts to the time limit and earns the least has lost its way."""
    if len(own) < _FIRST_EPISODES or own[:, 2].max() < _SHORTEST_LIMIT:
        return None
    slack, limit = _CLEARLY_MORE * np.ptp(own[:, 1]), own[:, 2].max()
    _, scores, lengths = own[-max(_FIRST_EPISODES, len(own) // 6) :].T
    lost, good = (lengths == limit) & (scores <= scores.min() + slack), scores > scores.max() - slack
    if lost.mean() < _OFTEN or evaluation["min"] > scores.min() + slack or not good.any():
        return None
    if np.ptp(scores) <= 2 * slack or 2 * np.median(lengths[good]) > limit:
        return None
    return (
        f"{lost.mean():.0%} of the last training episodes took {limit:,.0f} steps, as long as any, and scored about "
        f"{spelled(scores[lost].mean())}, where the best took {np.median(lengths[good]):,.0f} and scored "
        f"{spelled(scores.max())}. The policy may be going in circles."
    )


def _still_rising(settings: Settings, own: Doubles, evaluation: Mapping[str, Any]) -> str | None:
    trend = Trend.of(own, own[-1, 0], _LAST_STRETCH) if len(own) else None
    if not (trend and trend.is_rising(errors=2, of_all=_BRISK)):
        return None
    highest = own[: -len(trend.latest), 1].max()
    if -ROUNDING <= (highest - evaluation["mean"]) / np.ptp(own[:, 1]) < _CLEARLY_MORE:
        return None  # It gets about what has long been the highest score.
    return (
        f"The training scores were still rising at the end, from {spelled(trend.before.mean())} to "
        f"{spelled(trend.latest.mean())}. Resume the run with {_more(settings)}."
    )


def _advice(recipe: Recipe, summary: Mapping[str, Any], own: Doubles) -> str:
    """Name the remedies that the run has not tried, as flags. One that this algorithm lacks names one that has it."""
    settings, steps = recipe.settings, [_more(recipe.settings)]
    box = continuous_part(recipe.action_space)
    if box is not None and not is_bounded(box):
        steps.append("finite bounds for the actions, since without them the policy explores only about ±1")
    tried, usual = {each["remedy"] for each in summary.get("attempts", ())}, advice.suitable(recipe.action_space)[0]
    if remedies.MEMORY in tried:
        steps.append("a check that the actions affect the rewards, and that the observation has all that they need")
    if settings.network.convolutions or settings.network.module:
        tried.add(remedies.NOVELTY)  # It is only for perceptrons.
    now = layers.flat(settings.as_plain())
    for remedy in remedies.likeliest(own):
        changes = {"algo": usual} | remedies.settings_of(remedy, box is not None)
        kind: Any = algorithms.find(algo := changes.pop("algo")).settings_class
        is_in_use = all(now.get(key) in (value, [value]) for key, value in changes.items())
        if not (remedy in tried or is_in_use) and changes.keys() <= set(keys(kind)):
            flags = [f"--algo {algo}"] * (algo != settings.algo) + [
                f"--set {key}={new}" for key, new in changes.items()
            ]
            steps.append(f"a new run with {remedy} ({' '.join(flags)})")
    return _to_try(recipe, *steps)
