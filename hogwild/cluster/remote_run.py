"""One run of a sweep as a Ray task, and its folder's way back, with no shared file system."""

from __future__ import annotations

import json
import pickle
import socket
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hogwild.cluster import connection
from hogwild.runs.folder import RunFolder, storing, write_atomically, write_json
from hogwild.runtime.plan import limits
from hogwild.studies.attempts import LocalExecutor
from hogwild.studies.records import CIRCUMSTANCES

Files = dict[str, bytes]


def run(message: bytes) -> tuple[str, str, Files | str]:
    """Returns the node's id and host, and the run's files, or else why this node cannot make it."""
    import ray

    connection.use_rays_folder()
    where = ray.get_runtime_context().get_node_id(), socket.gethostname()
    try:
        plan, callback = pickle.loads(message)
        limits.check_memory(plan)
        plan.make_env.checked().close()
    except Exception as error:
        return *where, str(error)
    with tempfile.TemporaryDirectory(prefix="hogwild-") as temporary:
        here, place = LocalExecutor(quiet=True), RunFolder(Path(temporary, "run"))
        here.prepare([plan], ())
        here.attempt(plan, place, callback)
        paths = filter(Path.is_file, place.path.rglob("*"))
        return *where, {path.relative_to(place.path).as_posix(): path.read_bytes() for path in paths}


def unpack(files: Files, place: RunFolder, circumstances: Mapping[str, Any]) -> None:
    """The summary comes last, so that a folder that has it is whole."""
    place.clear(CIRCUMSTANCES)  # What an interruption left.
    summary, noted = files.pop(place.summary.name), json.loads(files.pop(CIRCUMSTANCES))
    with storing(place.path):
        for folder in {place.path, *((place.path / name).parent for name in files)}:
            folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        write_atomically(place.path / name, content)
    write_json(place.path / CIRCUMSTANCES, noted | dict(circumstances))
    write_atomically(place.summary, summary)
