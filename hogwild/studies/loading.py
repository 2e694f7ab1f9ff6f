"""Finding what is in the folders that a report is asked for."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from hogwild.config import sources
from hogwild.config.layers import lookup, merge
from hogwild.errors import InputError
from hogwild.runs import config_file, private
from hogwild.runs.folder import RunFolder
from hogwild.studies import privacy
from hogwild.studies.design import Condition, Study
from hogwild.studies.folder import StudyFolder, differences
from hogwild.studies.labels import label
from hogwild.studies.measuring import measure_all
from hogwild.studies.records import Arm, Results, Run

_MOST_IN_A_NAME = 3  # Settings.
_ADAPTED = sources.RULE + sources.MANY_WORKERS


def _with_public_error(run: Run, settings: dict[str, Any]) -> Run:
    if error := run.summary.get("error"):
        run.summary["error"] = privacy.public_error(str(error), settings)
    return run


def read_study(folder: StudyFolder) -> Results:
    study, resolved = folder.read()
    arms, every = [], [config.settings for config in resolved]
    varied = (merge(each.varied, {"algo": own["algo"]}) for each, own in zip(study.conditions, every, strict=True))
    named = {name for settings in varied for name in private.values(settings)}
    public = privacy.public_settings(every, privacy.varying(every) & named)
    for index, (condition, config) in enumerate(zip(study.conditions, resolved, strict=True)):
        found = (Run.finished(folder.run(index, condition, seed)) for seed in study.seeds)
        runs = [_with_public_error(run, config.settings) for run in found if run]
        arms.append(Arm(condition, public[index], runs, config.keys_from(_ADAPTED)))
    measure_all(results := Results(study, arms))
    return results


def read_runs(paths: Sequence[Path]) -> Results:
    """Plain run folders. Those whose settings differ only in the seed are one condition."""
    kinds: dict[str, tuple[dict[str, Any], list[Run], list[str]]] = {}
    for folder in map(RunFolder, paths):
        if not (run := Run.read(folder)):
            raise InputError(f"{folder.summary} is missing or damaged. A run has one once it has ended.")
        config = config_file.read(folder.config)
        settings, adapted = config.settings | {"seed": None}, config.keys_from(_ADAPTED)
        kinds.setdefault(json.dumps(settings, sort_keys=True), (settings, [], adapted))[1].append(
            _with_public_error(run, settings)
        )
    every = privacy.public_settings([settings for settings, *_ in kinds.values()], shown=())
    keys = dict.fromkeys(key for a in every for b in every for key, _, _ in differences(a, b))
    if "workers" in keys:  # What only followed the number of workers sets no run apart.
        keys = {key: None for key in keys if not any(key in adapted for *_, adapted in kinds.values())}
    several_tasks = "env" in keys
    arms = []
    for settings, (_, runs, adapted) in zip(every, kinds.values(), strict=True):
        varied = {key: lookup(settings, key) for key in keys}
        name = _name([run.folder.path for run in runs], paths)
        if 0 < len(varied) <= _MOST_IN_A_NAME:
            name = f"{label(varied)} ({name})"
        condition = Condition(name, varied, settings, settings["env"] if several_tasks else None)
        arms.append(Arm(condition, settings, runs, adapted))
    return Results(Study("runs", "Runs compared", [arm.condition for arm in arms], []), arms)


def _name(own: Sequence[Path], every: Iterable[Path]) -> str:
    first = own[0]
    name = first.name if sum(path.name == first.name for path in every) == 1 else f"{first.parent.name}/{first.name}"
    return name if len(own) == 1 else f"{name} and {len(own) - 1} more"


def gather(folders: Sequence[str], out: str | None) -> list[tuple[Results, Path]]:
    """What to report, and where: each sweep by itself, and all the plain runs together."""
    paths = list(dict.fromkeys(Path(folder).expanduser().resolve() for folder in folders))
    sweeps, plain = [path for path in paths if StudyFolder(path).manifest.exists()], []
    others = [path for path in paths if path not in sweeps]
    for path in others:
        if not path.is_dir():
            raise InputError(f"There is no folder at {path}.")
        inside = [path] if RunFolder(path).config.exists() else sorted(p.parent for p in path.glob("*/summary.json"))
        if not inside and (found := sorted(path.glob("*/study.json"))):
            raise InputError(f"{path} holds sweeps, each with a report of its own. Name them, as in {found[0].parent}.")
        if not inside:
            raise InputError(f"{path} is not the folder of a sweep or of a run, and holds no runs that have ended.")
        plain += inside
    wanted = [(read_study(StudyFolder(path)), path) for path in sweeps]
    wanted += [(read_runs(list(dict.fromkeys(plain))), others[0])] if plain else []
    if out is None:
        return wanted
    if len(wanted) > 1:
        raise InputError("Each sweep has a report of its own, so --out takes one sweep, or only plain runs.")
    place = Path(out).expanduser().resolve()
    if StudyFolder(place).manifest.exists() and place not in sweeps:
        raise InputError(f"{out} holds a sweep, whose report this one would replace. Choose another --out.")
    return [(wanted[0][0], place)]
