"""Scores and a run's outcome, as sentences."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from hogwild.evaluation.scores import spelled
from hogwild.runs.episode_info import PRESENT


def scores(figures: Mapping[str, Any]) -> str:
    mean, std, lowest, highest = (spelled(figures[name]) for name in ("mean", "std", "min", "max"))
    episodes = f"{figures['episodes']} episode{'s' * (figures['episodes'] != 1)}"
    error = f"standard error {spelled(float(f'{error:.2g}'))}, " if (error := figures.get("standard_error")) else ""
    text = f"{mean} over {episodes} ({error}std {std}, min {lowest}, max {highest})"
    if figures.get("deterministic") is False:
        text += ", drawing its actions at random"
    if figures.get("replaced"):
        text += f", leaving out {figures['replaced']} that crashed twice"
    return f"{text}, {figures['cut_off']} of them cut off" if figures["cut_off"] else text


def info(figures: Mapping[str, Any]) -> str:
    numbers, means = figures.get("info", {}), []
    for name in (name for name in numbers if not (name.endswith(PRESENT) and name.removesuffix(PRESENT) in numbers)):
        share = numbers.get(name + PRESENT)
        means.append(f"{name} {spelled(numbers[name])}" + (f" (in the {share:.0%} that gave it)" if share else ""))
    return f"\nThe means of its episodes' last info: {', '.join(means)}" if means else ""


def outcome(summary: Mapping[str, Any]) -> str:
    status, evaluation, target = summary["status"], summary["evaluation"], summary["target_score"]
    form = ".3f" if summary.get("simulated_clock") else ".1f"
    if status == "solved":
        steps, seconds = summary["steps_to_target"], summary["seconds_to_target"]
        text = f"Solved by the snapshot at {steps:,} steps and {seconds:{form}} s."
    else:
        text = f"{status.capitalize()} at {summary['env_steps']:,} steps, after {summary['seconds']:{form}} s."
    if summary.get("simulated_clock"):
        text += " That time is simulated, for a core to each worker."
    if evaluation:
        text += f" The saved policy scored {scores(evaluation)}.{_caveat(evaluation)}"
        text += _against(target, status, evaluation) + info(evaluation)
    elif status == "interrupted":
        text += " The saved policy has no score yet. `hogwild eval` gives it one."
    if not summary["updates"] and not summary.get("diagnosis") and status != "solved":
        text += " The run ended before its first update, so the policy is untrained."
    text += _attempt(summary.get("attempts", ()))
    if probes := summary.get("probes"):
        figures = (f"{name} {value:,.4g}" for name, value in probes.items() if value is not None)
        text += f"\nProbes: {', '.join(figures)}"
    return text


def _attempt(attempts: Sequence[Mapping[str, Any]]) -> str:
    number, saved = next(((number, each) for number, each in enumerate(attempts, 1) if each["saved"]), (0, {}))
    if len(attempts) < 2 or not saved:
        return ""
    text = f"\nThe saved policy is from attempt {number} of {len(attempts)}: "
    text += f"{saved['algo']} with {saved['remedy'] or 'the first settings'}."
    if saved["settings"].get("network.lstm"):
        text += (
            " It has memory, so call it as `action, state = policy.predict(observation, state)`, with `state = None` "
            "when an episode begins."
        )
    return text


def _caveat(evaluation: Mapping[str, Any]) -> str:
    if not evaluation.get("may_have_missed_losses"):
        return ""
    return " Training had rare large losses, which so few episodes can miss. `hogwild eval --episodes N` plays more."


def _against(target: float | None, status: str, evaluation: Mapping[str, Any]) -> str:
    if target is None or status not in ("solved", "finished"):
        return ""
    bound = spelled(evaluation["lower_bound"])
    if status == "solved":
        is_lower = evaluation["mean"] < target
        return f" Its confirmation, on other episodes, had shown a mean of at least {bound}." if is_lower else ""
    if evaluation.get("withdrawn"):
        return (
            f" It had passed a confirmation against the target of {target:g}, which these further episodes do not bear "
            "out. Resume the run to train on."
        )
    error = evaluation["standard_error"] or 0
    unclear = f" To tell more surely, set eval.episodes={10 * evaluation['episodes']}." if error else ""
    if evaluation["mean"] < target:
        return f" That is short of the target of {target:g}.{unclear * (evaluation['mean'] + error >= target)}"
    if evaluation["cut_off"]:
        return f" An episode that was cut off cannot meet the target of {target:g}."
    if evaluation["lower_bound"] >= target:
        return f" That is too little to show that it meets the target of {target:g}."
    return f" Allowing for luck, that shows a mean of only {bound}, short of the target of {target:g}.{unclear}"
