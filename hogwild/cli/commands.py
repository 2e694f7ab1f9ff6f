"""What each command calls and prints. Each returns the exit status."""

from __future__ import annotations

import argparse
import json
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hogwild.cli.parser import SETTING_FLAGS, SWITCHES

if TYPE_CHECKING:
    from hogwild.runtime.launch.launcher import Outcome


def overrides(arguments: argparse.Namespace) -> dict[str, Any]:
    """The settings that the flags give."""
    from hogwild.config import files, layers

    flags = [(key, getattr(arguments, key)) for key in SETTING_FLAGS if getattr(arguments, key, None) is not None]
    assignments = [*flags, *map(layers.split_assignment, arguments.set)]
    # A path is not YAML: a folder may well be named 1e-3.
    values = [
        {key: text if (key, text) in flags and key == "init_from" else files.parse(text, f"the value of {key}")}
        for key, text in assignments
    ]
    return layers.merge({key: True for flag, (key, _) in SWITCHES.items() if getattr(arguments, flag, False)}, *values)


def train(arguments: argparse.Namespace, began: float) -> int:
    from hogwild import api

    given = arguments.config, overrides(arguments), arguments.ray
    return _conclude(api.start(*given, arguments.out, arguments.quiet, began), arguments)


def config(arguments: argparse.Namespace) -> int:
    from hogwild.runtime.plan import explaining, unused
    from hogwild.runtime.plan.resolve import make_plan

    plan = make_plan(arguments.config, overrides(arguments))
    unused.warn([plan])
    print(f"{explaining.headline(plan)}\n\n{explaining.table(plan)}")
    return 0


def resume(arguments: argparse.Namespace, began: float) -> int:
    from hogwild import api

    given = arguments.folder, overrides(arguments), arguments.ray
    return _conclude(api.go_on(*given, arguments.quiet, began), arguments)


def _conclude(outcome: Outcome, arguments: argparse.Namespace) -> int:
    from hogwild.runtime.monitor.display import say

    if outcome.failure:
        say(f"{outcome.summary['error']}\nThe run failed. Its logs and last state are in {outcome.folder.path}")
        return 1
    for cause, count in outcome.summary.get("faults", {}).items():
        say(f"Recovered {'once' if count == 1 else f'{count} times'}: {'an' if cause[0] in 'aeiou' else 'a'} {cause}")
    if not arguments.quiet:
        say(f"{_verdict(outcome.summary)}\nSaved in {outcome.folder.path}")
        for finding in outcome.summary.get("diagnosis", ()):
            say(finding)
        cluster = ["--ray", arguments.ray] if arguments.ray else []
        command = shlex.join(["hogwild", "resume", str(outcome.folder.path), *cluster])
        if outcome.signal and outcome.summary["status"] == "interrupted":
            say(f"To go on: {command}")
        elif outcome.summary["status"] == "solved" and outcome.summary["evaluation"]["std"]:
            say(f"More training may score higher. To go on: {command} --target-score none{_more_budget(outcome)}")
    return 128 + outcome.signal if outcome.signal else 0


def _more_budget(outcome: Outcome) -> str:
    """Return a flag that doubles the run, unless at least half of a budget of steps is left."""
    from hogwild.config import files

    budget, doubled = files.read(outcome.folder.config).get("steps") or 0, 2 * outcome.summary["env_steps"]
    return "" if budget >= doubled else f" --steps {doubled}"


def _verdict(summary: Mapping[str, Any]) -> str:
    from hogwild.runs.evaluation import spelled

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
        text += f" The saved policy scored {_scores(evaluation)}."
    if status == "finished" and target is not None:
        bound = spelled(evaluation["lower_bound"])
        text += f" Less two standard errors that is {bound}, short of the target of {target:g}."
    if evaluation:
        text += _info(evaluation)
    if not summary["updates"] and not summary.get("diagnosis"):
        text += " The run ended before its first update, so the policy is untrained."
    if probes := summary.get("probes"):
        figures = (f"{name} {value:,.4g}" for name, value in probes.items() if value is not None)
        text += f"\nProbes: {', '.join(figures)}"
    return text


def _scores(figures: Mapping[str, Any]) -> str:
    from hogwild.runs.evaluation import spelled

    mean, std, lowest, highest = (spelled(figures[name]) for name in ("mean", "std", "min", "max"))
    episodes = f"{figures['episodes']} episode{'s' * (figures['episodes'] != 1)}"
    text = f"{mean} over {episodes} (std {std}, min {lowest}, max {highest})"
    if figures.get("replaced"):
        text += f", leaving out {figures['replaced']} that crashed twice"
    return f"{text}, {figures['cut_off']} of them cut off" if figures["cut_off"] else text


def _info(figures: Mapping[str, Any]) -> str:
    from hogwild.runs.episode_info import PRESENT
    from hogwild.runs.evaluation import spelled

    info, means = figures.get("info", {}), []
    for name in (name for name in info if not (name.endswith(PRESENT) and name.removesuffix(PRESENT) in info)):
        share = info.get(name + PRESENT)
        means.append(f"{name} {spelled(info[name])}" + (f" (in the {share:.0%} that gave it)" if share else ""))
    return f"\nThe means of its episodes' last info: {', '.join(means)}" if means else ""


def _changes(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return what --set changes in a saved policy's task. Here --env and --seed are no settings."""
    return overrides(argparse.Namespace(set=arguments.set))


def evaluate(arguments: argparse.Namespace) -> int:
    from hogwild import api

    scores, target = api.evaluate(
        arguments.folder, arguments.episodes, arguments.seed, arguments.env, _changes(arguments)
    )
    if arguments.json:
        print(json.dumps(scores.as_plain()))
    else:
        aim = "" if target is None else f" The target is {target:g}."
        print(f"Mean {_scores(scores.as_plain())}.{aim}{_info(scores.as_plain())}")
    return 0


def play(arguments: argparse.Namespace) -> int:
    from hogwild import api
    from hogwild.runs.evaluation import spelled

    def tell(number: int, score: float) -> None:
        print(f"Episode {number} scored {spelled(score)}.", flush=True)

    video = None if arguments.video is None else Path(arguments.video).expanduser()
    api.play(
        arguments.folder,
        arguments.episodes,
        arguments.seed,
        arguments.env,
        video,
        tell,
        arguments.frames,
        _changes(arguments),
    )
    if video:
        print(f"Wrote {video}")
    return 0


def export(arguments: argparse.Namespace) -> int:
    from hogwild import api

    print(api.export(arguments.folder, arguments.to, format=arguments.format))
    return 0


def presets(arguments: argparse.Namespace) -> int:
    from hogwild.config import presets

    names = presets.paths()
    width = max(map(len, names))
    for name, path in names.items():
        print(f"{name:{width}}  {presets.description(path)}")
    return 0
