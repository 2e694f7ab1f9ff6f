"""The commands and their flags."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import hogwild
from hogwild.errors import InputError, suggest

# The flags that are also settings. They are checked as settings, so that a mistake gets the same message.
SETTING_FLAGS = {
    "algo": (
        "NAME",
        "dqn, dyna-q, a3c, actor-critic, vtrace, n-step-q, pqn, sarsa, ppo, ddpg, td3, sac, wolpertinger, "
        "or your own as module:Class (default: dqn, sac or ppo, by the actions)",
    ),
    "env": ("ID", "a Gymnasium id; module:Id imports the module first (default: LunarLander-v3)"),
    "simulator": ("NAME", "auto (the default), gymnasium, gymnasium-loop, envpool or compiled"),
    "workers": ("N", "worker processes (default: the usable cores)"),
    "nodes": ("K", "with --ray, train on so many nodes, each with --workers workers (default: 1)"),
    "seed": ("N", "(default: a random one, which the run records)"),
    "steps": ("N", "stop after this many environment steps, over all workers"),
    "episodes": ("N", "stop after this many episodes, over all workers"),
    "seconds": ("S", "stop after training for this long"),
    "target_score": (
        "X|none",
        "stop once a frozen policy scores this (default: the environment's threshold)",
    ),
    "backend": ("auto|compiled|torch", "what computes the networks (default: auto)"),
    "device": ("cpu|cuda", "where they are computed (default: cpu)"),
    "init_from": ("DIR|FILE", "start from the policy in a run folder, a checkpoint or a torch export"),
}
# The flags that turn a setting on.
SWITCHES = {
    "serial": ("serial", "run in one process, repeatably from the seed"),
    "render": ("render", "show the current policy in a window, from a process of its own"),
    "tensorboard": ("log.tensorboard", "write TensorBoard's event files into the run folder"),
}
_RESUME_FLAGS = {
    "steps": ("N", "stop at this many steps, counting those already taken"),
    "episodes": ("N", "stop at this many episodes, counting those already played"),
    "seconds": ("S", "stop after training for this much longer"),
    "workers": ("N", "(default: as before)"),
    "nodes": ("K", "(default: as before with --ray, and otherwise this machine alone)"),
    "target_score": ("X|none", "(default: as before)"),
    "env": ("ID", "for a run whose environment came from a Python function"),
}
_COMMANDS = {
    "train": "Train an agent. This is the default command.",
    "config": "Show the settings that train would use with the same flags, and where each comes from.",
    "resume": "Go on with a run from its latest checkpoint.",
    "eval": "Score a policy, or compare several on the same episodes.",
    "play": "Watch a run's saved policy in a window, or make a video of it.",
    "export": "Write a run's saved policy as a torch state_dict or as ONNX.",
    "tune": "Search for better settings with Optuna, and write them as a preset.",
    "scale": "Measure how the rate and the time to the target scale with the workers, and write a report.",
    "study": "Run every condition of a study on every seed, and write a report.",
    "report": "Rebuild a sweep's report from its files, or compare plain runs.",
    "presets": "List the presets that --config takes.",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


class _Once(argparse.Action):
    def __call__(
        self, parser: argparse.ArgumentParser, found: argparse.Namespace, value: Any, flag: Any = None
    ) -> None:
        if getattr(found, self.dest) is not None:
            parser.error(f"{flag} can be given only once. Put further settings in the file, or give them with --set")
        setattr(found, self.dest, value)


def _at_least(least: int) -> Callable[[str], int]:
    def convert(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"{text} is not a whole number of at least {least}")
        return int(text)

    return convert


def _words(text: str) -> list[str]:
    return [] if text.lower() == "none" else [word.strip() for word in text.split(",")]


def _counts(text: str) -> list[int]:
    return [_at_least(1)(word.strip()) for word in text.split(",")]


def _add_settings(parser: _Parser, but: str = "") -> None:
    config = "a preset's name, a YAML file of settings, or a run folder"
    parser.add_argument("--config", metavar="PRESET|FILE", action=_Once, help=config)
    for key, (metavar, text) in SETTING_FLAGS.items():
        if key not in but.split():
            parser.add_argument(f"--{key.replace('_', '-')}", metavar=metavar, help=text)


def _add_switches(parser: _Parser, *names: str) -> None:
    for name in names:
        parser.add_argument(f"--{name}", action="store_true", help=SWITCHES[name][1])


def _add_common(parser: _Parser) -> None:
    cluster = "use the Ray cluster at HOST:PORT; auto finds this machine's, and local starts one"
    parser.add_argument("--ray", metavar="ADDRESS", help=cluster)
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="any setting, such as optimizer.lr=1e-3; may be repeated",
    )
    parser.add_argument("--quiet", action="store_true", help="print no progress")


def _add_train(parser: _Parser) -> None:
    _add_settings(parser)
    parser.add_argument("--out", metavar="DIR", help="the run folder (default: a new one under runs/)")
    _add_switches(parser, *SWITCHES)
    _add_common(parser)


def _add_train_and_commands(parser: _Parser) -> None:
    _add_train(parser)
    parser.add_argument("--version", action="version", version=f"hogwild {hogwild.__version__}")
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.epilog = "commands:\n" + "\n".join(f"  {name:10}{text}" for name, text in _COMMANDS.items())


def _add_resume(parser: _Parser) -> None:
    parser.add_argument("folder", metavar="DIR", help="a run folder")
    for key, (metavar, text) in _RESUME_FLAGS.items():
        parser.add_argument(f"--{key.replace('_', '-')}", metavar=metavar, help=text)
    _add_switches(parser, "render", "tensorboard")
    _add_common(parser)


def _add_episodes(parser: _Parser, usual: int) -> None:
    parser.add_argument("--episodes", type=_at_least(1), default=usual, metavar="N", help=f"(default: {usual})")
    parser.add_argument("--seed", type=_at_least(0), default=0, metavar="N", help="(default: 0)")
    parser.add_argument("--env", metavar="ID", help="play in another id than the run's own, as that is registered")
    changes = "change env_kwargs, max_episode_steps or wrappers, as in env_kwargs.part=test"
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help=changes)


def _add_eval(parser: _Parser) -> None:
    kinds = "a run folder, a checkpoint's file, or module:function; each further one is compared with the first"
    parser.add_argument("policies", nargs="+", metavar="POLICY", help=kinds)
    _add_episodes(parser, 100)
    ways = "take the best actions, or draw them at random (default: as when the run scored the policy)"
    parser.add_argument("--deterministic", action=argparse.BooleanOptionalAction, help=ways)
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")


def _add_play(parser: _Parser) -> None:
    parser.add_argument("folder", metavar="DIR", help="a run folder, or a checkpoint's file")
    _add_episodes(parser, 3)
    parser.add_argument("--video", metavar="FILE", help="write an .mp4 or a .gif, which needs no screen")
    parser.add_argument("--frames", type=_at_least(1), metavar="N", help="end the video after so many frames")


def _add_export(parser: _Parser) -> None:
    parser.add_argument("folder", metavar="DIR", help="a run folder, or a checkpoint's file")
    usual = "(default: onnx if the file's name ends in .onnx, and otherwise torch)"
    parser.add_argument("--format", choices=("torch", "onnx"), type=str.lower, help=usual)
    parser.add_argument("--to", required=True, metavar="FILE", help="the file to write")


def _add_tune(parser: _Parser) -> None:
    aims = "the least time or steps to the target, or the highest final score (default: time if there is a target)"
    parser.add_argument("--objective", choices=("time", "steps", "score"), type=str.lower, help=aims)
    parser.add_argument("--trials", type=_at_least(1), default=30, metavar="N", help="settings to try (default: 30)")
    parser.add_argument(
        "--space", metavar="FILE", help="what to vary, as YAML (default: the algorithm's main settings)"
    )
    _add_sweep(parser, 3)
    fresh = "fresh seeds on which to compare the winner with the starting settings (default: as many as --seeds)"
    parser.add_argument("--confirm", type=_at_least(0), metavar="N", help=fresh)
    parser.add_argument("--seed", metavar="N", help="the first seed (default: 1000)")
    _add_settings(parser, but="seed nodes")
    _add_switches(parser, "serial")


def _add_sweep(parser: _Parser, seeds: int | None) -> None:
    usual = f"runs of each condition (default: {seeds or 'as the study says'})"
    parser.add_argument("--seeds", type=_at_least(1), default=seeds, metavar="N", help=usual)
    parser.add_argument(
        "--out", required=True, metavar="DIR", help="the sweep's folder; one that is begun is continued"
    )
    _add_common(parser)


def _add_scale(parser: _Parser) -> None:
    counts = "worker counts (default: doubling up to the usable cores)"
    parser.add_argument("--workers", dest="counts", type=_counts, default=[], metavar="1,2,4,8", help=counts)
    controls = "any of locked,synchronous,independent (default: all that suit the algorithm)"
    parser.add_argument("--controls", type=_words, metavar="LIST|none", help=controls)
    crowded = "run more workers than there are cores for real (default: simulate them)"
    parser.add_argument("--oversubscribe", action="store_true", help=crowded)
    probes = "also measure lost writes and what lateness does to gradients, which slows the runs a little"
    parser.add_argument("--probe", action="store_true", help=probes)
    _add_sweep(parser, 5)
    parser.add_argument("--seed", metavar="N", help="the first seed (default: 0)")
    _add_settings(parser, but="workers seed nodes")


def _add_study(parser: _Parser) -> None:
    from hogwild.config import presets

    parser.add_argument("study", metavar="PRESET|FILE", help="a shipped study's name, or a YAML file")
    _add_sweep(parser, None)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    shipped = (f"  {name:18}{presets.description(path)}" for name, path in presets.studies().items())
    parser.epilog = "shipped studies:\n" + "\n".join(shipped)


def _add_report(parser: _Parser) -> None:
    parser.add_argument("folders", nargs="+", metavar="DIR", help="a sweep's folder, a run's, or one that holds runs")
    parser.add_argument("--out", metavar="DIR", help="where to write (default: the first folder)")


_FLAGS = {
    "train": _add_train_and_commands,
    "config": _add_train,
    "resume": _add_resume,
    "eval": _add_eval,
    "play": _add_play,
    "export": _add_export,
    "tune": _add_tune,
    "scale": _add_scale,
    "study": _add_study,
    "report": _add_report,
}


def parse(argv: Sequence[str]) -> argparse.Namespace:
    command, rest = (argv[0], argv[1:]) if argv and not argv[0].startswith("-") else ("train", argv)
    if command not in _COMMANDS:
        raise InputError(f"There is no command named {command}. {suggest(command, _COMMANDS)}")
    # No abbreviations: one that works today would break when a later flag begins the same way.
    parser = _Parser(prog=f"hogwild {command}", description=_COMMANDS[command], allow_abbrev=False)
    if command in _FLAGS:
        _FLAGS[command](parser)
    arguments, unknown = parser.parse_known_args(rest, argparse.Namespace(command=command))
    if unknown:
        flags = [word.strip("[]") for word in parser.format_usage().split() if word.lstrip("[").startswith("-")]
        word = unknown[0].partition("=")[0]
        raise InputError(f"{command} does not take {word}. {suggest(word, flags)}")
    return arguments
