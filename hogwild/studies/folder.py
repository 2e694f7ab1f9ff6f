"""A sweep's folder: study.json, which says what is being run, and a run folder for each condition and seed."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import inspect
import itertools
import json
import re
import sys
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock

from hogwild.config import layers, sources
from hogwild.config.imports import name_of
from hogwild.errors import InputError
from hogwild.runs import migrate
from hogwild.runs.config_file import Config
from hogwild.runs.folder import FORMAT, RunFolder, write_json
from hogwild.runtime.plan.plan import Plan
from hogwild.studies.design import Condition, Study


def differences(stored: Mapping[str, Any], now: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any, Any]]:
    """(dotted key, stored value, present value). for each setting that the two have other values for."""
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


def departures(begun: Config, plan: Plan, earlier_config: object, given: Mapping[str, Any]) -> Iterator[str]:
    """Say how a plan differs from the one with which a sweep or a search began. It has been `given` these settings."""
    for key, was, value in differences(begun.settings | {"seed": None}, plan.settings.as_plain() | {"seed": None}):
        yield f"{key} is {was!r} and not {value!r}"
    # The plan has the stored value of whatever it was not given, so a setting that is no longer given shows only here.
    if Path(str(earlier_config)).name.lower() != Path(str(given.get("config"))).name.lower():
        yield f"its config is {earlier_config or 'none'} and not {given.get('config') or 'none'}"
    for key in sorted(set(begun.keys_from(sources.USER)) - plan.given_now - {"seed", "config"}):
        yield f"{key} was set to {layers.lookup(begun.settings, key)!r}, and now is not set"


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
        plans = study.plans(begun)
        for old, new, config, plan in zip(earlier.conditions, study.conditions, begun, plans, strict=True):
            for departure in departures(config, plan, old.settings.get("config"), new.settings):
                raise self._refusal(renamed[0] if renamed else f'in "{new.title}", {departure}')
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
