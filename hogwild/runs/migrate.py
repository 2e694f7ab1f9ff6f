"""Upgrading what earlier releases stored, as it is read. Nothing on disk changes, and no other file knows the past.

Format 1 has two dialects. The first release wrote no `edition`. The second wrote `edition: 2`, or `edition: 1` for a
run that followed the first release's defaults.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hogwild import algorithms
from hogwild.config import layers, presets, sources
from hogwild.config.declarations import keys
from hogwild.config.settings import Settings
from hogwild.config.sources import UNKNOWN, USER, Value
from hogwild.errors import InputError
from hogwild.runs.folder import FORMAT, check_format

# A report reads settings through this module, and should not load Numba with the buffers.
if TYPE_CHECKING:
    from hogwild.buffers.packing import Packing
    from hogwild.buffers.storage import Piece

Plain = dict[str, Any]

# What a stored run had for each setting that came after it. A new setting gets an entry here, which never changes.
_ABSENT: Plain = {
    # Since before the first release.
    **{"envs_per_worker": 1, "action_masks": False, "network.convolutions": None, "max_return": None},
    # Since the first.
    **dict.fromkeys(("atari.fire_reset", "atari.episodic_life", "simulated_clock", "network.layer_norm"), False),
    **dict.fromkeys(("normalize_observations", "normalize_rewards", "replay.shared"), False),
    **dict.fromkeys(("clock_profile", "probe_every", "pull_slack", "eval.time_share", "log.every_steps"), None),
    **dict.fromkeys(("exploration.budget_share", "quantiles", "critic_hidden"), None),
    **dict.fromkeys(("optimizer.warm_up", "optimizer.whiten", "replay.hindsight", "planning.delay"), 0),
    **dict.fromkeys(("optimizer.look_ahead", "action_gap", "advantage_memory"), 0.0),
    **{key: {} for key in ("update_rule_kwargs", "planning.model_kwargs", "planning.order_kwargs")},
    "update_rule": "plain",
    "eval.own_env": True,
    "dueling_hidden": [],
    "dropped_quantiles": 0.08,
    "planning": {"gauges": [], "step_cost": None, "error_steps": 5, "network.activation": "relu"},
    "planning.search": {"share": 0.5, "length": 20, "step_size": 0.1, "noise": 0.3},
    "planning.queue": {"order": "oldest-first", "max_age": None},
    # Since the second.
    "defaults": "auto",
    "precision": "float32",
    "anchor": False,
    "remedies": False,
    "shorten_horizon": False,
    "optimizer.input_l1": 0.0,
    "novelty": {"bonus": 0.0, "over": 200_000, "budget_share": None},
    "held_actions": {"share": 0.0, "over": 10_000, "budget_share": None},
    **dict.fromkeys(("joint_actions", "standardize_each_column", "clip_observations", "keep_wrappers"), False),
    **dict.fromkeys(("optimizer.budget_share", "learning_starts_share", "replay.beta_share"), None),
}
_ABSENT_COUNTERS: Plain = {"resumes": 0, "restarts": 0, "logged": 0, "peak_memory": 0}
_ABSENT_COUNTERS |= {"learners_seconds": {}, "monitors_seconds": {}, "failed_confirmations": 0, "recent_score": None}
_ABSENT_COUNTERS |= {"environment_code": {}, "task_changed": False}
_ABSENT_OF_A_POLICY: Plain = {"deterministic": True, "longest_episode": 0}
# A file that has nearly all of these was written by a run, and not by a person.
_OF_EVERY_RUN = {"algo", "env", "env_kwargs", "max_episode_steps", "rescale_observations", "workers", "seed", "serial"}
_OF_EVERY_RUN |= {"backend", "steps", "episodes", "seconds", "target_score", "max_staleness", "checkpoint", "log"}
_MOST_DELETED = 4
_BUDGET, _WORKERS, _BEFORE_ADAPTING = "rule: budget", "rule: many workers", "earlier defaults"
_SHIPPED_STUDIES = {
    "Dyna on the textbook's mazes": "dyna-maze",
    "Hogwild against locks": "hogwild-vs-locks",
    "Planning queues": "planning-queues",
    "The planning ratio": "planning-ratio",
}


def _completed(settings: Mapping[str, Any]) -> Plain:
    """Return a stored run's settings, with those that came after it."""
    algo = algorithms.name_of(settings["algo"])
    # Reading must not import an outside algorithm.
    kind: Any = algorithms.find(algo).settings_class if algorithms.is_built_in(algo) else Settings
    known, stored = keys(kind), layers.flat(layers.merge(settings))
    absent = {key: value for key, value in layers.flat(_ABSENT).items() if key in known and key not in stored}
    return layers.merge(settings, absent)


def _settings_of_format_1(
    old: Mapping[str, Any], given: Collection[str] = (), complete: bool = True
) -> tuple[Plain, Plain]:
    """Return the settings and the record of their sources. Only the keys that the user has `given` are known."""
    settings = {key: value for key, value in old.items() if key not in ("edition", "adapted", "observation_offsets")}
    first_edition = old.get("edition", 1) == 1
    if old.get("normalize_observations"):
        settings["clip_observations"] = True
    if first_edition:
        # These three cannot be converted, since the weights that were learned under them mean something else.
        meanings = {"joint_actions": "entropy_bonus" in old, "keep_wrappers": True}
        meanings["standardize_each_column"] = bool(old.get("normalize_observations"))
        settings = {"simulator": "gymnasium-loop", **settings, "defaults": "plain", **meanings}

    flat = layers.flat(layers.merge(settings))
    for key in ("env_kwargs", "eval.env_kwargs") if flat.get("atari.preprocess") else ():
        if (
            isinstance(limit := layers.lookup(flat.get(key), "max_episode_steps"), int) and limit > 0
        ):  # It counted frames.
            steps = math.ceil(limit / flat.get("atari.frame_skip", 4))
            settings = layers.merge(settings, {key: {"max_episode_steps": steps}})
    values = {key: Value(value, USER if key in given else UNKNOWN) for key, value in flat.items()}
    adapted = [entry for entry in old.get("adapted", ()) if flat.get(entry["setting"], ()) == entry["now"]]
    values |= {entry["setting"]: Value(entry["usual"], _BEFORE_ADAPTING) for entry in adapted}
    for key, trace in _traces_of_rules(flat, first_edition).items():
        if key in values and key not in given and values[key].value == trace.value:
            values[key] = trace
    for entry in (entry for entry in adapted if entry["now"] != entry["usual"]):
        values[entry["setting"]] = Value(entry["now"], _WORKERS, values[entry["setting"]])
    return _completed(settings) if complete else settings, sources.record(values, layers.merge(settings))


def _traces_of_rules(flat: Plain, first_edition: bool) -> sources.Values:
    """Return the values that a rule would have chosen. A run that has one is taken to have it from that rule."""
    steps, workers = flat.get("steps"), flat.get("workers")
    traces = {"eval.time_share": Value(0.25, "rule: evaluation")}
    if isinstance(workers, int) and flat["algo"] in ("n-step-q", "sarsa"):
        rates = np.geomspace(0.01, 0.5, workers) if workers > 1 else [0.1]
        traces["exploration.end"] = Value([float(f"{rate:.4g}") for rate in rates], "rule: algorithm and task")
    # In the first edition, a rate that had fallen to more than 0 stayed there.
    if isinstance(steps, int) and not (first_edition and flat.get("optimizer.final_fraction")):
        traces["optimizer.schedule_steps"] = Value(steps, _BUDGET)
    if not isinstance(steps, int) or first_edition:
        return traces
    env = str(flat.get("env")).rpartition(":")[2]
    preset = sources.plain(
        presets.tuned(flat["algo"], env, {"ALE": "atari", "MinAtar": "minatar"}.get(env.split("/")[0]))
    )
    general = flat["algo"] == "dqn" and not (preset or flat.get("network.convolutions") or flat.get("network.module"))
    for key, shortened, usual in (
        ("exploration.over", max(1, int(0.3 * steps)), 10_000 if general else 30_000),
        ("learning_starts", max(100, int(0.2 * steps)), 1000),
        ("replay.beta_steps", steps, 100_000),
        ("optimizer.schedule_steps", steps, 0),
    ):
        if (length := preset.get(key, usual)) > shortened:
            traces[key] = Value(shortened, _BUDGET, Value(length, _BEFORE_ADAPTING))
    return traces


def config(values: Plain, path: Path) -> tuple[Plain, Plain | None]:
    """Return the settings in a file that has no record of sources, and if a release wrote it, such a record."""
    whole = len(_OF_EVERY_RUN - values.keys()) <= _MOST_DELETED and "defaults" not in values and "algo" in values
    searched = path.name == "best.yaml" and path.with_name("search.json").is_file() and "algo" in values
    if not (whole or searched or "adapted" in values):
        return hand_written(values), None
    if not whole and "edition" not in values:  # A search's best.yaml has only what was set.
        second = not searched or b'"edition"' in path.with_name("search.json").read_bytes()
        values = values | {"edition": 2, "simulator": values.get("simulator", "auto")} if second else values
    try:
        return _settings_of_format_1(values, complete=whole)
    except (KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged: {type(error).__name__}: {error}.") from None


def hand_written(values: Mapping[str, Any]) -> Plain:
    """`edition: 2` meant today's defaults. Any other is left for validation to refuse."""
    return {key: value for key, value in values.items() if (layers.plain_key(key), str(value)) != ("edition", "2")}


def recipe(about: Mapping[str, Any], path: Path | str) -> Plain:
    """Upgrade what `Recipe.as_plain` gave, as a checkpoint's header or an export has it."""
    check_format(about, path)
    upgraded = dict(about)
    if about["format"] == 1:
        upgraded["observation_offsets"] = about["settings"].get("observation_offsets", [])
        upgraded["settings"], upgraded["sources"] = _settings_of_format_1(about["settings"], upgraded.pop("given", ()))
        upgraded = (_ABSENT_COUNTERS if "worker_steps" in about else {}) | _ABSENT_OF_A_POLICY | upgraded
    return upgraded | {"format": FORMAT}


def checkpoint(
    arrays: Mapping[str, NDArray[Any]], about: Mapping[str, Any], path: Path
) -> tuple[Mapping[str, NDArray[Any]], Plain]:
    from hogwild.buffers.storage import ROWS
    from hogwild.components import replaying
    from hogwild.runs import saved_replay
    from hogwild.runs.recipe import Recipe

    upgraded = recipe(about, path)
    if about["format"] == 1 and (key := "arrays/reward_statistics") in arrays:
        arrays = {**arrays, key: _reward_statistics(arrays[key])}
    names = {"arrays/replay": ROWS, "arrays/replay_of_single_steps": "single_steps"}
    names |= {f"arrays/replay_{part}": part for part in ("observations", "finals", "steps")}
    parts = {key: names[key] for key in arrays if key in names and about["format"] == 1}
    if not parts:
        return arrays, upgraded
    rings = _pieces({part: arrays[key] for key, part in parts.items()})
    saved = Recipe.from_plain(upgraded)
    if isinstance(saved.settings, replaying.ReplayingSettings):
        packing = replaying.packing_of(saved.settings, saved.task)
        # The first release saved images as floats, and the second with four bytes in each column.
        as_floats = "edition" not in about["settings"]
        rings = [_packed(piece, packing, as_floats) for piece in rings] if packing.changes else rings
    others = {key: array for key, array in arrays.items() if key not in parts}
    return others | dict(saved_replay.pieces(replaying.REPLAY, rings)), upgraded


def export(state_dict: Mapping[str, Any], about: Mapping[str, Any]) -> Plain:
    """Upgrade the tensors of a torch export whose description is `about`."""
    upgraded = dict(state_dict)
    if about["format"] == 1 and (old := upgraded.get("reward_statistics")) is not None:
        upgraded["reward_statistics"] = old.new_tensor(_reward_statistics(old.cpu().numpy()))
    return upgraded


def _reward_statistics(old: NDArray[Any]) -> NDArray[Any]:
    """They did not say whether all episodes have one length. The values were learned as if the lengths varied."""
    varied = np.full((*old.shape[:-1], 1), -1, old.dtype)
    return np.concatenate([old[..., :8], varied], axis=-1)


def _pieces(parts: Mapping[str, NDArray[Any]]) -> list[Piece]:
    """A state had the whole replay: for each worker, a row whose first four bytes count its entries, and its ring."""
    counts = np.min([rings[:, 0].view(np.int32)[:, 0] for rings in parts.values()], axis=0)
    return [
        {part: np.roll(rings[rank, 1 : 1 + count], -count, axis=0) for part, rings in parts.items()}
        for rank, count in enumerate(counts.tolist())
    ]


def _packed(piece: Piece, packing: Packing, as_floats: bool) -> Piece:
    """Rows had one-hot parts and booleans whole, and both of their images."""
    from hogwild.buffers.storage import PLANES

    image, packed = packing.image, {}
    pixels = image.size if image else 0
    words = pixels if as_floats else math.ceil(pixels / 4)
    size, widths = words + packing.whole - pixels, np.maximum(abs(packing.sizes), 1)
    for part, rows in piece.items():
        both = rows[:, : 2 * size].reshape(-1, size)
        rest, starts = both[:, words:], widths.cumsum() - widths
        columns = rest[:, starts]
        for column in np.flatnonzero(packing.sizes):  # No kernel is loaded when a checkpoint is read.
            ones = rest[:, starts[column] :][:, : widths[column]] == 1
            columns[:, column] = ones.argmax(1) if packing.sizes[column] > 0 else ones @ 2 ** np.arange(widths[column])
        if image:
            pictures = both[:, :words].astype(np.uint8) if as_floats else both.view(np.uint8)[:, :pixels]
            planes = pictures.reshape(len(both), pixels // image.channels, image.channels).transpose(0, 2, 1)
            known: dict[bytes, int] = {}
            slots = [known.setdefault(plane.tobytes(), len(known)) for picture in planes for plane in picture]
            packed[PLANES] = np.frombuffer(b"".join(known), np.uint8).reshape(-1, planes.shape[2])
            columns = np.hstack([np.array(slots, np.int32).reshape(-1, image.channels).view(np.float32), columns])
        packed[part] = np.hstack([columns.reshape(len(rows), 2 * packing.size), rows[:, 2 * size :]])
    return packed


def study(manifest: Mapping[str, Any], path: Path) -> Plain:
    check_format(manifest, path)
    upgraded = dict(manifest)
    if manifest["format"] == 1:
        design, pairs = manifest["study"], []
        for condition, resolved in zip(design["conditions"], manifest["resolved"], strict=True):
            given = set(layers.flat(layers.merge(condition["settings"])))
            if resolved.get("edition", 1) == 1:  # The second release added this to a sweep that it continued.
                given.discard("simulator")
            pairs.append(_settings_of_format_1(resolved, given))
        upgraded["resolved"], upgraded["sources"] = map(list, zip(*pairs, strict=True))
        conditions = [
            each | {"settings": {key: value for key, value in each["settings"].items() if key != "edition"}}
            for each in design["conditions"]
        ]
        upgraded["study"] = design | {"conditions": conditions, "shipped": _SHIPPED_STUDIES.get(design["title"])}
    return upgraded


def search(manifest: Mapping[str, Any], path: Path) -> Plain:
    check_format(manifest, path)
    upgraded = dict(manifest)
    if manifest["format"] == 1:
        old = dict(manifest["search"])
        upgraded["search"] = {key: old.pop(key) for key in ("objective", "seeds", "the space")}
        upgraded["settings"], upgraded["sources"] = _settings_of_format_1(old)
    return upgraded
