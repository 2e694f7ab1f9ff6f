"""A sweep's folder: study.json, which says what is being run, and a run folder for each condition and seed."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock

from hogwild.config import layers
from hogwild.errors import InputError
from hogwild.runs.folder import FORMAT, RunFolder, check_format, write_json
from hogwild.runtime.plan import Plan
from hogwild.studies.design import Condition, Study

# These turn themselves on, and were off in a sweep that an earlier release began.
_OFF_IF_UNSAID = {"action_masks": "false", "network.convolutions": "null"}


def differences(stored: Mapping[str, Any], now: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any, Any]]:
    """(dotted key, stored value, present value). A setting that a later release added is no difference."""
    for key, value in stored.items():
        if isinstance(value, dict) and isinstance(now.get(key), dict) and not key.endswith("_kwargs"):
            yield from differences(value, now[key], f"{prefix}{key}.")
        elif value != now.get(key):
            yield prefix + key, value, now.get(key)


@dataclass(frozen=True)
class StudyFolder:
    path: Path

    @property
    def manifest(self) -> Path:
        return self.path / "study.json"

    def run(self, index: int, condition: Condition, seed: int) -> RunFolder:
        slug = re.sub(r"[^a-z0-9.]+", "-", condition.title.lower())[:48].strip("-.")
        return RunFolder(self.path / "runs" / f"{index:03}-{slug}" / f"seed-{seed}")

    def read(self) -> tuple[Study, list[dict[str, Any]]]:
        """The study, and each condition's settings as they were resolved."""
        try:
            saved = json.loads(self.manifest.read_text("utf-8"))
            check_format(saved, self.manifest)
            conditions = [Condition(**condition) for condition in saved["study"]["conditions"]]
            return Study(**saved["study"] | {"conditions": conditions}), saved["resolved"]
        except (OSError, UnicodeError, json.JSONDecodeError, KeyError, TypeError) as error:
            raise InputError(f"{self.manifest} is damaged: {error}.") from None

    @contextlib.contextmanager
    def claim(self, study: Study, plans: Sequence[Plan]) -> Iterator[Study]:
        """Hold the folder. If it has this study already, what is given back has that one's seeds too."""
        resolved = [plan.settings.as_plain() | {"seed": None} for plan in plans]
        with contextlib.ExitStack() as stack:
            try:
                self.path.mkdir(parents=True, exist_ok=True)
                self._check_free()
                stack.enter_context(filelock.FileLock(self.path / ".lock", timeout=0))
                if self.manifest.exists():
                    study = self._continued(study, resolved)
                plain = json.loads(json.dumps(dataclasses.asdict(study), default=str))
                write_json(self.manifest, {"format": FORMAT, "study": plain, "resolved": resolved})
            except filelock.Timeout:
                raise InputError(
                    f"Another sweep is running in {self.path}. Wait for it, or use another --out."
                ) from None
            except OSError as error:
                raise InputError(f"Cannot write to {self.path}: {error.strerror}. Choose another --out.") from None
            yield study

    def _check_free(self) -> None:
        names = ("runs", "figures", "results.csv", "statistics.csv", "report.html", "config.yaml")
        if not self.manifest.exists() and (taken := [name for name in names if (self.path / name).exists()]):
            raise InputError(f"{self.path} already holds {taken[0]}, from something else. Choose another --out.")

    def _continued(self, study: Study, resolved: Sequence[Mapping[str, Any]]) -> Study:
        earlier, settings = self.read()
        refusal = f"{self.path} holds another sweep: {{}}. Repeat its command to continue it, or choose another --out."
        for old, new in itertools.zip_longest(*([c.title for c in each.conditions] for each in (earlier, study))):
            if old != new:
                raise InputError(
                    refusal.replace("{}", f"it has {old or 'no condition'} where this has {new or 'none'}")
                )
        for condition, stored, now in zip(study.conditions, settings, resolved, strict=True):
            for key, off in _OFF_IF_UNSAID.items():
                section, _, name = key.rpartition(".")
                if layers.lookup(now, key) and name not in stored.get(section, stored):
                    raise InputError(
                        f"An earlier release began the sweep in {self.path}, without {key}. "
                        f"To continue it, add --set {key}={off}."
                    )
            for key, was, value in differences(stored, now):
                raise InputError(refusal.replace("{}", f'in "{condition.title}", {key} is {was!r} and not {value!r}'))
        return dataclasses.replace(study, seeds=list(dict.fromkeys([*earlier.seeds, *study.seeds])))
