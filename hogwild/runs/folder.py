"""The names in a run folder, and how its files are written and versioned."""

from __future__ import annotations

import json
import os
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hogwild.config import files
from hogwild.config.settings import Settings
from hogwild.errors import InputError

FORMAT = 1
_RUN_FILES = ("config.yaml", "summary.json", "episodes.csv", "metrics.jsonl", "checkpoints")


def check_format(record: Mapping[str, Any], path: Path) -> None:
    if record["format"] > FORMAT:
        raise InputError(
            f"{path} has format {record['format']}, but this release reads up to format {FORMAT}. Upgrade hogwild."
        )


def write_atomically(path: Path, content: bytes) -> None:
    """A reader finds the old file or the new one, whole, whenever the writer dies."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    write_atomically(path, (json.dumps(value, indent=2, allow_nan=False) + "\n").encode())


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def create(cls, out: str | os.PathLike[str] | None, settings: Settings) -> RunFolder:
        """Claim `out`, or else a new folder under runs/, and write the settings into it."""
        stem = re.sub(r"\W+", "-", f"{settings.algo} {settings.env} {time.strftime('%Y%m%d %H%M%S')}")
        folder = cls(Path("runs", stem).absolute() if out is None else Path(out).expanduser().absolute())
        try:
            attempt = 1
            while not folder._claim():
                if out is not None:
                    raise InputError(f"{out} already holds a run. Choose another folder with --out.")
                attempt += 1
                folder = cls(folder.path.with_name(f"{stem}-{attempt}"))
            write_atomically(folder.config, files.dump(settings.as_plain()).encode())
        except OSError as error:
            raise InputError(
                f"Cannot write to {folder.path}: {error.strerror}. Choose another folder with --out."
            ) from None
        return folder

    def _claim(self) -> bool:
        self.path.mkdir(parents=True, exist_ok=True)
        if any((self.path / name).exists() for name in _RUN_FILES):
            return False
        try:
            self.checkpoints.mkdir()  # Of two launchers that get this far, only one can make it.
        except FileExistsError:
            return False
        return True

    @property
    def config(self) -> Path:
        return self.path / "config.yaml"

    @property
    def episodes(self) -> Path:
        return self.path / "episodes.csv"

    @property
    def metrics(self) -> Path:
        return self.path / "metrics.jsonl"

    @property
    def processes(self) -> Path:
        return self.path / "processes.json"

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def curve(self) -> Path:
        return self.path / "curve.png"

    @property
    def summary(self) -> Path:
        return self.path / "summary.json"
