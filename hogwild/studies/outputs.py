"""Writing a report's or a search's files without replacing or deleting any that the user made or edited."""

from __future__ import annotations

import hashlib
import itertools
import json
import os
from collections.abc import Mapping
from pathlib import Path

from hogwild.runs.folder import write_atomically, write_json

_RECORD = ".written.json"  # The digests of what was written in this folder, by file name.
FIGURES = "figures"


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _record(folder: Path) -> dict[str, list[str]]:
    try:
        return {name: list(digests) for name, digests in json.loads((folder / _RECORD).read_bytes()).items()}
    except (OSError, ValueError, AttributeError, TypeError):
        return {}


def _is_as_written(path: Path, digests: list[str]) -> bool:
    return path.is_file() and not path.is_symlink() and _digest(path.read_bytes()) in digests


def _in_the_way(folder: Path, files: Mapping[str, bytes]) -> list[str]:
    record = _record(folder)
    return [
        name
        for name, content in files.items()
        if any(os.path.lexists(above) and not above.is_dir() for above in (folder, (folder / name).parent))
        or (
            os.path.lexists(folder / name)
            and not _is_as_written(folder / name, [*record.get(name, ()), _digest(content)])
        )
    ]


def _first_free(folder: Path, stem: str, files: Mapping[str, bytes]) -> Path:
    places = (folder / (stem if number == 1 else f"{stem}-{number}") for number in itertools.count(1))
    return next(place for place in places if not _in_the_way(place, files))


def write(folder: Path, files: Mapping[str, bytes], reserved: bool) -> Path:
    """Write the files in the folder, or in one below it if another's file is in the way, and return where.

    A sweep or a search has `reserved` the names in its own folder. A file there of which nothing is recorded is most
    likely an older version, so that one moves out of the way.
    """
    folder.mkdir(parents=True, exist_ok=True)
    unknown = set(_in_the_way(folder, files)) - _record(folder).keys() if reserved else ()
    if older := {name: (folder / name).read_bytes() for name in unknown if (folder / name).is_file()}:
        aside = _first_free(folder, "earlier", older)
        for name in older:
            (aside / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).replace(aside / name)
    if _in_the_way(folder, files):
        folder = _first_free(folder, "latest", files)
        folder.mkdir(exist_ok=True)

    record, now = _record(folder), {name: [_digest(content)] for name, content in files.items()}
    # Both versions count until all are written, in case this process is killed.
    write_json(folder / _RECORD, record | {name: [*record.get(name, ()), *now[name]] for name in now})
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        write_atomically(folder / name, content)
    drawn = any(name.startswith(f"{FIGURES}/") for name in files)
    for path in folder.glob(f"{FIGURES}/*") if drawn else ():  # The study's outcomes may have changed.
        if (name := f"{FIGURES}/{path.name}") not in files and _is_as_written(path, record.pop(name, [])):
            path.unlink()
    write_json(folder / _RECORD, record | now)
    return folder
