"""Checkpoints. Each is one safetensors file with JSON in its header, so one rename makes it whole."""

from __future__ import annotations

import os
import re
import shutil
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from hogwild.errors import InputError
from hogwild.runs import config_file, migrate, private, tensor_files, trust
from hogwild.runs.folder import RunFolder, storing, write_atomically
from hogwild.runs.tensor_files import Arrays as Arrays
from hogwild.runs.tensor_files import Damaged

_STATES_KEPT = 2


class Checkpoint(NamedTuple):
    arrays: Arrays
    about: Mapping[str, Any]


def _write(path: Path, checkpoint: Checkpoint) -> None:
    tensor_files.write(path, checkpoint.arrays, private.public_header(checkpoint.about))


def _as_stored(path: Path) -> Checkpoint:
    return Checkpoint(*tensor_files.read(path))


def read(path: Path) -> Checkpoint:
    """Its private values are still withheld."""
    arrays, about = _as_stored(path)
    trust.check(about, path)
    return Checkpoint(*migrate.checkpoint(arrays, about, path))


def _with_private_values(checkpoint: Checkpoint, folder: RunFolder) -> Checkpoint:
    """Take them from the run's config.yaml, if it has one."""
    if not (private.missing(checkpoint.about["settings"]) and (config := config_file.of_run(folder))):
        return checkpoint
    about = private.filled_header(checkpoint.about, config.settings)
    unsure = private.missing(private.filled(checkpoint.about["settings"], config.unedited()))
    if edited := [name for name in unsure if name not in private.missing(about["settings"])]:
        warnings.warn(
            f"{folder.config} has been edited, so {', '.join(edited)} may not be what the policy was trained with.",
            stacklevel=3,
        )
    return checkpoint._replace(about=about)


def read_named(named: str | os.PathLike[str]) -> Checkpoint:
    """The policy in the run folder or the checkpoint file that the user names."""
    path = Path(named).expanduser()
    if not path.is_file():
        return read_policy(RunFolder(path))
    try:
        checkpoint, folder = read(path), RunFolder(path.absolute().parent.parent)
    except Damaged as error:
        raise InputError(f"{error}.") from None
    return _with_private_values(checkpoint, folder) if path.absolute().parent == folder.checkpoints else checkpoint


def best_path(folder: RunFolder) -> Path:
    return folder.attempt_checkpoints / "best.safetensors"


def state_paths(folder: RunFolder) -> list[Path]:
    """The full states, newest first. A copy that the user has kept under a longer name is not among them."""
    paths = folder.checkpoints.glob("state-*.safetensors")
    return sorted((path for path in paths if re.fullmatch(r"state-\d{12,}", path.stem)), reverse=True)


def save_best(folder: RunFolder, checkpoint: Checkpoint) -> None:
    _write(best_path(folder), checkpoint)


def save_state(folder: RunFolder, checkpoint: Checkpoint) -> None:
    _write(folder.checkpoints / f"state-{checkpoint.about['env_steps']:012d}.safetensors", checkpoint)
    # A partial one is of a save that was killed, since only one process saves states at a time.
    for old in (*state_paths(folder)[_STATES_KEPT:], *folder.checkpoints.glob(".state-*.partial")):
        old.unlink()


def _parked_path(folder: RunFolder) -> Path:
    return folder.attempt_checkpoints / "state.safetensors"


def park(folder: RunFolder, own: RunFolder, state: Checkpoint) -> None:
    """Keep the state of an attempt that has been running in `folder`, and its best policy, in a place of its `own`."""
    with storing(own.attempt_checkpoints):
        own.attempt_checkpoints.mkdir(exist_ok=True)
        if own != folder:
            write_atomically(best_path(own), best_path(folder).read_bytes())
    _write(_parked_path(own), state)


def read_parked(folder: RunFolder) -> Checkpoint:
    try:
        return read(_parked_path(folder))
    except Damaged as error:
        raise InputError(f"{error}.") from None


def remove_attempt(folder: RunFolder) -> None:
    """Leave an empty place for a new attempt."""
    shutil.rmtree(folder.attempt_checkpoints, ignore_errors=True)
    with storing(folder.attempt_checkpoints):
        folder.attempt_checkpoints.mkdir()


def read_best(folder: RunFolder) -> Checkpoint | None:
    """For the run itself. None if there is no best policy, or if it is damaged and so has to be found again."""
    try:
        arrays, about = _as_stored(best_path(folder))
    except Damaged:
        return None
    return Checkpoint(*migrate.checkpoint(arrays, about, best_path(folder)))


def best_evaluation(folder: RunFolder) -> dict[str, Any] | None:
    best = read_best(folder)
    return dict(best.about["evaluation"]) if best else None


def solves(evaluation: Mapping[str, Any] | None, target: float | None) -> bool:
    """A resumed run's target may not be the one that the policy was evaluated against."""
    if not evaluation or target is None or not evaluation.get("complete", True) or evaluation["cut_off"]:
        return False
    return bool(evaluation["lower_bound"] >= target)


def read_state(folder: RunFolder) -> tuple[Checkpoint | None, dict[Path, str]]:
    """The newest state that loads, or None if none was ever saved, and what is wrong with each newer one."""
    damaged: dict[Path, str] = {}
    for path in state_paths(folder):
        try:
            return read(path), damaged
        except Damaged as error:
            damaged[path] = str(error)
    if damaged:
        raise InputError(f"{next(iter(damaged.values()))}, and no other state loads.")
    if best_path(folder).exists():
        raise InputError(f"{folder.checkpoints} has only the best policy. Resuming needs a state-*.safetensors file.")
    return None, damaged


def _header(path: Path) -> dict[str, Any]:
    """Unchecked, and empty if there is none to read."""
    try:
        return tensor_files.read_header(path)
    except Damaged:
        return {}


def _has_outgrown(state: Mapping[str, Any], best: Mapping[str, Any]) -> bool:
    """Return whether a run that was stopped had lately been scoring more than its best evaluated policy did."""
    known, recent = best.get("evaluation", {}), state.get("recent_score")
    if recent is None or "mean" not in known or state["env_steps"] <= known["env_steps"]:
        return False
    is_settled = known.get("reported") or solves(known, state["settings"]["target_score"])
    # Another attempt's weights are not these trained further, so a few lucky episodes must not decide.
    margin = known["std"] if state.get("attempt", 1) != best.get("attempt", 1) else 0.0
    return not (is_settled and known.get("resumes") == state["resumes"]) and recent > known["mean"] + margin


def prefers_latest(folder: RunFolder) -> bool:
    best, states = _header(best_path(folder)), state_paths(folder)
    return bool(states) and (not best_path(folder).exists() or _has_outgrown(_header(states[0]), best))


def attempt_of_policy(folder: RunFolder) -> int:
    """Return the number of the attempt whose policy `read_policy` gives."""
    return int(_header(state_paths(folder)[0] if prefers_latest(folder) else best_path(folder)).get("attempt", 1))


def read_policy(folder: RunFolder) -> Checkpoint:
    """The best evaluated policy. A run that was stopped gives its latest state, if that is likely to be better."""
    if not folder.path.is_dir():
        raise InputError(f"There is no run folder at {folder.path}.")
    best, states = best_path(folder), state_paths(folder)
    damage: list[str] = []
    for path in filter(Path.exists, [states[0], best, *states[1:]] if prefers_latest(folder) else [best, *states]):
        try:
            checkpoint = read(path)
        except Damaged as error:
            damage.append(str(error))
            continue
        if damage:
            warnings.warn(f"{damage[0]}. Using {path.name} instead.", stacklevel=2)
        if checkpoint.about.get("env_steps") == 0:
            warnings.warn(f"{folder.path} saved nothing after its start, so this is its initial policy.", stacklevel=2)
        return _with_private_values(checkpoint, folder)
    if damage:
        raise InputError(f"{damage[0]}, and no other checkpoint loads.")
    raise InputError(f"{folder.path} holds no checkpoint: it is not a run's folder, or the run has not saved yet.")
