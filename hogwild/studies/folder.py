"""A sweep's folder: study.json, which says what is being run, and a run folder for each condition and seed."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import hashlib
import inspect
import itertools
import json
import re
import sys
import types
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import filelock

from hogwild.config import files, layers, sources
from hogwild.config.imports import name_of
from hogwild.errors import InputError
from hogwild.runs import migrate, trust
from hogwild.runs.config_file import Config
from hogwild.runs.folder import FORMAT, RunFolder, write_json
from hogwild.studies.design import Condition, Study

if TYPE_CHECKING:
    from hogwild.runtime.plan.plan import Plan


def differences(stored: Mapping[str, Any], now: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Yield the dotted key, the stored value and the present value of each setting that differs."""
    for key, value in stored.items():
        if isinstance(value, dict) and isinstance(now.get(key), dict) and not key.endswith("_kwargs"):
            yield from differences(value, now[key], f"{prefix}{key}.")
        elif value != now.get(key):
            yield prefix + key, value, now.get(key)


def _digest(kind: type) -> str:
    """Of a class's methods, whose source a notebook may not have kept. Comments and positions make no difference."""

    def parts(value: Any) -> Any:
        if isinstance(value, types.CodeType):
            return value.co_code, value.co_names, [parts(constant) for constant in value.co_consts]
        return sorted(map(repr, value)) if isinstance(value, frozenset) else value

    methods = inspect.getmembers(kind, inspect.isfunction)
    return hashlib.sha256(repr([(name, parts(method.__code__)) for name, method in methods]).encode()).hexdigest()


def as_begun(begun: Config, plan_with: Callable[[Mapping[str, Any]], Plan]) -> tuple[dict[str, Any], list[str]]:
    """Return the values that make a plan the one with which a sweep or a search began, under whichever release.

    Also say how the user has asked for another plan, if they have.
    """
    stored, kept = layers.flat(begun.settings), dict[str, Any]()
    del stored["seed"]
    while True:  # Keeping one value can change what a rule chooses for another.
        with warnings.catch_warnings(action="ignore"):
            plan = plan_with(kept)
        now = layers.flat(plan.settings.as_plain())
        differing = sources.differing(now, stored)
        asked = [key for key in differing if key in {*plan.given, *kept, "algo", "env"}]
        reasons = [f"{key} is {stored[key]!r} and not {now.get(key)!r}" for key in asked]
        dropped = (key for key in differing if key in begun.keys_from(sources.USER))
        reasons += [f"{key} was set to {stored[key]!r}, and now is not set" for key in dropped]
        was, named = begun.named_preset, plan.config.named_preset
        if was != named and not begun.keys_from(sources.UNKNOWN):
            reasons.append(f"its preset is {was or 'none'} and not {named or 'none'}")
        if reasons or not differing:
            return kept, reasons
        kept |= {key: stored[key] for key in differing}


@contextlib.contextmanager
def holding(manifest: Path, names: Sequence[str]) -> Iterator[Callable[[Mapping[str, Any]], None]]:
    """Keep other sweeps out of a folder that is to get these `names`. Gives a function that writes its manifest."""
    path = manifest.parent

    @contextlib.contextmanager
    def writing() -> Iterator[None]:
        try:
            yield
        except filelock.Timeout:
            raise InputError(f"Another sweep is running in {path}. Wait for it, or use another --out.") from None
        except OSError as error:
            raise InputError(f"Cannot write to {path}: {error.strerror}. Choose another --out.") from None

    def note(record: Mapping[str, Any]) -> None:
        with writing():
            write_json(manifest, {"format": FORMAT, **record})

    with contextlib.ExitStack() as stack:
        with writing():
            path.mkdir(parents=True, exist_ok=True)
            taken = [name for name in ("runs", *names, "config.yaml") if (path / name).exists()]
            if taken and not manifest.exists():
                raise InputError(f"{path} already holds {taken[0]}, from something else. Choose another --out.")
            stack.enter_context(filelock.FileLock(path / ".lock", timeout=0))
        yield note


@dataclass(frozen=True)
class StudyFolder:
    path: Path

    @classmethod
    def at(cls, out: str) -> StudyFolder:
        return cls(Path(out).expanduser().absolute())

    @property
    def manifest(self) -> Path:
        return self.path / "study.json"

    def run(self, index: int, condition: Condition, seed: int) -> RunFolder:
        slug = re.sub(r"[^a-z0-9.]+", "-", condition.title.lower())[:48].strip("-.")
        return RunFolder(self.path / "runs" / f"{index:03}-{slug}" / f"seed-{seed}")

    def read(self) -> tuple[Study, list[Config]]:
        """The study, and each condition's settings as they were resolved."""
        try:
            saved = migrate.study(json.loads(self.manifest.read_text("utf-8")), self.manifest)
            conditions = [Condition(**condition) for condition in saved["study"]["conditions"]]
            configs = list(map(Config, saved["resolved"], saved["sources"]))
            return Study(**saved["study"] | {"conditions": conditions}), configs
        except (OSError, UnicodeError, json.JSONDecodeError, KeyError, TypeError) as error:
            raise InputError(f"{self.manifest} is damaged: {error}.") from None

    def continuation(self, study: Study, overrides: Mapping[str, Any]) -> tuple[Study, list[Plan]]:
        """Return the study and its plans. One that is begun here goes on as it began, with any further seeds.

        `overrides` are the settings that the user has put on top of it.
        """
        if not self.manifest.exists():
            return study, study.plans()
        earlier, begun = self.read()
        given = [each.settings for each in earlier.conditions]
        configs = filter(Path.is_file, {Path(str(each.get("config"))).expanduser() for each in given})
        trust.check([begun, given, *map(files.read, configs)], self.manifest)
        seeds = list(dict.fromkeys([*earlier.seeds, *study.seeds]))
        if study.shipped and study.shipped == earlier.shipped:  # A later release may have rewritten it.
            conditions = [
                dataclasses.replace(each, settings=sources.combined(each.settings, overrides, each.varied))
                for each in earlier.conditions
            ]
            study = dataclasses.replace(earlier, conditions=conditions)
        titles = list(itertools.zip_longest(*([c.title for c in each.conditions] for each in (earlier, study))))
        renamed = [
            f"it has {old or 'no condition'} where this has {new or 'none'}" for old, new in titles if old != new
        ]
        if len(earlier.conditions) != len(study.conditions):
            raise self._refusal(renamed[0])
        every = []
        for condition, config in zip(study.conditions, begun, strict=True):
            with condition.blamed():
                kept, reasons = as_begun(config, functools.partial(condition.plan, seeds[0]))
            if reasons:
                raise self._refusal(renamed[0] if renamed else f'in "{condition.title}", {reasons[0]}')
            every.append(kept)
        plans = study.plans(every)
        # The runs' folders have the names that the conditions had.
        return dataclasses.replace(earlier if renamed else study, seeds=seeds), plans

    def _refusal(self, reason: str) -> InputError:
        return InputError(
            f"{self.path} holds another sweep: {reason}. Repeat its command to continue it, or choose another --out."
        )

    @contextlib.contextmanager
    def claim(self, study: Study, plans: Sequence[Plan]) -> Iterator[None]:
        """Hold the folder for what `continuation` gave."""
        configs = [plan.config for plan in plans]
        # Bytecode differs between versions of Python, so each has its own entries.
        classes = {name_of(kind): kind for plan in plans for kind in plan.classes.values()}
        code = {name: {sys.implementation.cache_tag: _digest(kind)} for name, kind in classes.items()}
        with holding(self.manifest, ("figures", "results.csv", "statistics.csv", "report.html")) as note:
            if self.manifest.exists():
                self._check_code(code)
            plain = json.loads(json.dumps(dataclasses.asdict(study), default=str))
            resolved = [config.settings | {"seed": None} for config in configs]
            note({"study": plain, "resolved": resolved, "sources": [config.record for config in configs], "code": code})
            yield

    def _check_code(self, code: Mapping[str, Mapping[str, str]]) -> None:
        stored = json.loads(self.manifest.read_text("utf-8")).get("code", {})
        for name, digests in code.items():
            if any(stored.get(name, {}).get(version, digest) != digest for version, digest in digests.items()):
                raise InputError(f"{self.path} holds runs of {name} from before it was edited. Choose another --out.")
