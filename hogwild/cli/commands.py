"""What each command calls and prints. Each returns the exit status."""

from __future__ import annotations

import argparse
import json
import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hogwild.cli.parser import SETTING_FLAGS, SWITCHES
from hogwild.errors import InputError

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
    return _conclude(api.start_again(*given, arguments.quiet, began), arguments)


def _conclude(outcome: Outcome, arguments: argparse.Namespace) -> int:
    from hogwild import api
    from hogwild.runtime.monitor.display import say

    if outcome.failure:
        say(f"{outcome.summary['error']}\nThe run failed. Its logs and last state are in {outcome.folder.path}")
        return 1
    for cause, count in outcome.summary.get("faults", {}).items():
        say(f"Recovered {'once' if count == 1 else f'{count} times'}: {'an' if cause[0] in 'aeiou' else 'a'} {cause}")
    if not arguments.quiet:
        api.announce(outcome)
        cluster = ["--ray", arguments.ray] if arguments.ray else []
        command = shlex.join(["hogwild", "resume", str(outcome.folder.path), *cluster])
        if outcome.signal and outcome.summary["status"] == "interrupted":
            say(f"To go on: {command}")
        elif outcome.summary["status"] == "solved" and (outcome.summary["evaluation"] or {}).get("std"):
            say(f"More training may score higher. To go on: {command} --target-score none{_more_budget(outcome)}")
    return 128 + outcome.signal if outcome.signal else 0


def _more_budget(outcome: Outcome) -> str:
    """Return a flag that doubles the run, unless at least half of a budget of steps is left."""
    from hogwild.config import files

    budget, doubled = files.read(outcome.folder.config).get("steps") or 0, 2 * outcome.summary["env_steps"]
    return "" if budget >= doubled else f" --steps {doubled}"


def _changes(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return what --set changes in a saved policy's task. Here --env and --seed are no settings."""
    return overrides(argparse.Namespace(set=arguments.set))


def _policy(name: str) -> Any:
    """Return a path as it is, and for module:function, the function."""
    from hogwild.config.imports import find_named

    if Path(name).expanduser().exists() or not re.fullmatch(r"[\w.]+:[\w.]+", name):
        return name
    if not callable(found := find_named(name)):
        raise InputError(f"{name} is neither a path nor a function.")
    return found


def evaluate(arguments: argparse.Namespace) -> int:
    from hogwild import comparing
    from hogwild.evaluation import wording
    from hogwild.evaluation.scores import spelled

    names, given = arguments.policies, (arguments.episodes, arguments.seed, arguments.deterministic)
    if len(names) > 1 and arguments.episodes < 2:
        raise InputError("Comparing policies takes at least 2 episodes.")
    results = comparing.compare(list(map(_policy, names)), arguments.env, _changes(arguments), *given)
    first, figures = results[0], [result.as_dict() for result in results]
    if len(results) == 1:
        aim = "" if first.target is None else f" The target is {first.target:g}."
        text = f"Mean {wording.scores(figures[0])}.{aim}{wording.info(figures[0])}"
        print(json.dumps(figures[0]) if arguments.json else text)
        return 0
    lines = []
    for name, result, each in zip(names, results, figures, strict=True):
        lines.append(f"{name}: mean {wording.scores(each)}.{wording.info(each)}")
        each["policy"] = name
        if result is not first:
            each["difference"] = (gain := result.difference(first))._asdict()
            verdict = "better than" if gain.low > 0 else "worse than" if gain.high < 0 else "not clearly different from"
            mean, low, high = map(spelled, gain)
            lines.append(f"  It is {verdict} {names[0]}: the difference is {mean} (95% interval {low} to {high}).")
    print(json.dumps(figures) if arguments.json else "\n".join(lines))
    return 0


def play(arguments: argparse.Namespace) -> int:
    from hogwild import api
    from hogwild.evaluation.scores import spelled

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
