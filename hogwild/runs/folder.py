"""The names in a run folder, and how its files are written and versioned."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import filelock

from hogwild.errors import InputError, StorageError

FORMAT = 2
_RUN_FILES = ("config.yaml", "summary.json", "episodes.csv", "metrics.jsonl")
_FURTHER_FILES = "episode_info.jsonl", "faults.log", "processes.json", "nodes.json", "profile.json", "curve.png"
_LOGS = "episodes.csv", "metrics.jsonl", "episode_info.jsonl", "faults.log"
_UNDONE_LOGS = tuple(f"{name}.undone" for name in _LOGS)
_CHECKPOINTS = "checkpoints/*.safetensors", "checkpoints/attempt-*/*.safetensors"
_VIDEOS = "videos/best.mp4", "videos/best.gif", "videos/step-*.mp4", "videos/step-*.gif"


def check_format(record: Mapping[str, Any], path: Path | str) -> None:
    if record["format"] > FORMAT:
        raise InputError(
            f"{path} has format {record['format']}, but this release reads up to format {FORMAT}. Upgrade hogwild."
        )


@contextlib.contextmanager
def storing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageError(error.errno, error.strerror, str(path)) from None


@contextlib.contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[BinaryIO]:
    """A file to write. A reader finds the old one or the new one, whole, whenever the writer dies.

    One that is `durable` also outlasts a power cut.
    """
    partial = path.with_name(f".{path.name}.partial")
    try:
        partial.unlink(missing_ok=True)  # It may be a link to another file.
        with partial.open("wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def write_atomically(path: Path, content: bytes) -> None:
    with storing(path), replacing(path) as file:
        file.write(content)


@contextlib.contextmanager
def output_file(path: Path) -> Iterator[BinaryIO]:
    """As `replacing`, for a file that the user names."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a plain file. Name one to write.")
        with replacing(path) as file:
            yield file
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None


def write_json(path: Path, value: Any) -> None:
    write_atomically(path, (json.dumps(value, indent=2, allow_nan=False) + "\n").encode())


@dataclass(frozen=True)
class RunFolder:
    path: Path
    attempt: int | None = None  # In a run that has switched, the one whose best policy and replay are meant.

    @classmethod
    def create(cls, out: str | os.PathLike[str] | None, title: str, config: bytes) -> RunFolder:
        """Claim `out`, or else a new folder under runs/ with the `title` in its name, and write its config.yaml."""
        stem = re.sub(r"\W+", "-", f"{title} {time.strftime('%Y%m%d %H%M%S')}")
        folder = cls(Path("runs", stem).absolute() if out is None else Path(out).expanduser().absolute())
        try:
            attempt = 1
            while not folder._claim(config):
                if out is not None:
                    raise InputError(f"{out} already holds a run. Choose another folder with --out, or resume it.")
                attempt += 1
                folder = cls(folder.path.with_name(f"{stem}-{attempt}"))
        except OSError as error:
            raise InputError(
                f"Cannot write to {folder.path}: {error.strerror}. Choose another folder with --out."
            ) from None
        return folder

    def of_attempt(self, number: int | None) -> RunFolder:
        return RunFolder(self.path, number)

    def _holds_a_run(self) -> bool:
        """A start that was cut short before it wrote the settings has left nothing that matters."""
        saved = self.checkpoints.exists() and (not self.checkpoints.is_dir() or any(self.checkpoints.iterdir()))
        return saved or any((self.path / name).exists() for name in _RUN_FILES)

    def _claim(self, config: bytes) -> bool:
        self.path.mkdir(parents=True, exist_ok=True)
        if self._holds_a_run():
            return False
        if taken := next((path for name in (*_FURTHER_FILES, *_VIDEOS) for path in self.path.glob(name)), None):
            raise InputError(f"The run would write over {taken}. Move that file, or choose another folder with --out.")
        with contextlib.suppress(filelock.Timeout), filelock.FileLock(self._lock, timeout=0):
            if not self._holds_a_run():  # Another launcher may have come between.
                self.checkpoints.mkdir(exist_ok=True)
                write_atomically(self.config, config)
                return True
        return False

    def remove_partial_files(self) -> None:
        """Remove what writers that were killed have left. Call this only while no process of the run is writing."""
        for name in map(Path, (*_RUN_FILES, *_FURTHER_FILES, *_VIDEOS, *_CHECKPOINTS)):
            for partial in self.path.glob(str(name.with_name(f".{name.name}.partial"))):
                with contextlib.suppress(OSError):
                    partial.unlink()

    def clear(self, *others: str) -> None:
        """Remove a run that is to be made again, and the `others` of its files. What the user has added stays."""
        if self.path.is_symlink():  # It leads to another run.
            return
        for place in (self.checkpoints, self.tensorboard):
            shutil.rmtree(place, ignore_errors=True)
        self.remove_partial_files()
        names = *_RUN_FILES, *_FURTHER_FILES, *_UNDONE_LOGS, *_VIDEOS, self._lock.name, *others
        for path in [*(path for name in names for path in self.path.glob(name)), self.videos, self.path]:
            with contextlib.suppress(OSError):
                path.rmdir() if path.is_dir() else path.unlink()

    def check_logs_are_its_own(self) -> None:
        """Logs are cut and added to in place, so through a link that would happen to another file."""
        for path in filter(Path.is_symlink, (self.path / name for name in (*_LOGS, *_UNDONE_LOGS))):
            raise InputError(f"{path} is a link, and resuming would change the file it leads to. Put a copy there.")

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Keep other launchers out. The system lets go of the lock when this process dies."""
        lock = filelock.FileLock(self._lock, timeout=0)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise InputError(f"Another process is running in {self.path}. Stop it first, or wait for it.") from None
        except OSError as error:
            raise InputError(f"Cannot write to {self.path}: {error.strerror}.") from None
        try:
            yield
        finally:
            lock.release()

    def read_summary(self) -> dict[str, Any] | None:
        """None if it is missing or damaged. A newer format is refused."""
        try:
            summary: dict[str, Any] = json.loads(self.summary.read_text("utf-8"))
            check_format(summary, self.summary)
        except (OSError, UnicodeError, json.JSONDecodeError, KeyError, TypeError):
            return None
        return summary

    @property
    def _lock(self) -> Path:
        return self.path / ".lock"

    @property
    def episode_info(self) -> Path:
        return self.path / "episode_info.jsonl"

    @property
    def faults(self) -> Path:
        return self.path / "faults.log"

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
    def nodes(self) -> Path:
        return self.path / "nodes.json"

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def attempt_checkpoints(self) -> Path:
        return self.checkpoints / f"attempt-{self.attempt}" if self.attempt else self.checkpoints

    @property
    def replay(self) -> Path:
        """The first attempt's stays where it was before any switch."""
        return (self.checkpoints if self.attempt == 1 else self.attempt_checkpoints) / "replay"

    @property
    def tensorboard(self) -> Path:
        return self.path / "tensorboard"

    @property
    def videos(self) -> Path:
        return self.path / "videos"

    @property
    def curve(self) -> Path:
        return self.path / "curve.png"

    @property
    def profile(self) -> Path:
        return self.path / "profile.json"

    @property
    def summary(self) -> Path:
        return self.path / "summary.json"
