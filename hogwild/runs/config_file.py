"""A file of settings. One that a run or a search wrote ends in a record of where each value came from."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, NamedTuple

from hogwild import algorithms
from hogwild.config import files, layers, sources
from hogwild.config.validation import defaults_of
from hogwild.errors import InputError
from hogwild.runs import migrate, trust
from hogwild.runs.folder import FORMAT, RunFolder, check_format

_SECTION = "hogwild"
_HEADING = "# Where each value came from. Leave this as it is: a value that you edit above counts as your own.\n"


class Config(NamedTuple):
    settings: dict[str, Any]
    record: dict[str, Any] | None  # As `sources.record` gives it, unless a person wrote the settings.
    switches: int = 0  # After any, the settings are those of the attempt that the run switched to last.

    def stored(self) -> sources.Stored:
        if self.record is None:
            return sources.Stored({}, sources.labelled(self.settings, sources.USER), {})
        kind: Any = algorithms.find(algorithms.name_of(self.settings["algo"])).settings_class
        return sources.Stored.of(self.settings, self.record, defaults_of(kind))

    def keys_from(self, source: str) -> list[str]:
        return [key for key, entry in (self.record or {}).items() if entry["source"] == source]

    def unedited(self) -> dict[str, Any]:
        """Return the settings, less those that the record shows to have been edited."""
        record, flat = self.record or {}, layers.flat(self.settings)
        edited = {key for key in flat.keys() & record.keys() if record[key]["crc"] != sources.checksum(flat[key])}
        return layers.merge({key: value for key, value in flat.items() if key not in edited})

    @property
    def named_preset(self) -> str | None:
        """The preset that was given with --config, if one was."""
        every = (entry["source"] for entry in (self.record or {}).values())
        return next(
            (
                source.removeprefix(sources.PRESET).removesuffix(sources.NAMED)
                for source in every
                if source.endswith(sources.NAMED)
            ),
            None,
        )

    def as_bytes(self) -> bytes:
        # JSON is YAML, and has each entry on one line.
        entries = "".join(f"    {json.dumps(key)}: {json.dumps(entry)}\n" for key, entry in (self.record or {}).items())
        switches = f"  switches: {self.switches}\n" if self.switches else ""
        section = f"{_SECTION}:\n  format: {FORMAT}\n{switches}  sources:\n{entries}"
        content = (files.dump(self.settings) + _HEADING + section).encode()
        if len(content) > files.MOST_STORED_BYTES:
            flat = layers.flat(self.settings)
            raise InputError(
                f"{max(flat, key=lambda key: len(str(flat[key])))} is too large: config.yaml would have over "
                f"{files.MOST_STORED_BYTES:,} bytes. Save the data in a file, and give that file's path."
            )
        return content


def read_to_use(path: Path) -> Config:
    """As `read`, for a caller that will import what the settings name."""
    config = read(path)
    if config.record is not None or (path.name in ("config.yaml", "best.yaml") and trust.is_stored(path.parent)):
        trust.check(config, path)
    return config


def of_run(folder: RunFolder) -> Config | None:
    """Return a run's own, unless that is missing or empty."""
    if not (folder.config.is_file() and folder.config.stat().st_size):
        return None
    trust.check(config := read(folder.config), folder.checkpoints)
    return config


def read(path: Path) -> Config:
    values = files.read(path)
    if not values:
        raise InputError(f"{path} has no settings in it. Was it saved?")
    section = values.pop(_SECTION, None)
    layers.check_unique(values, str(path))
    values = layers.merge(values)
    if section is None:
        settings, record = migrate.config(values, path)
    else:
        try:
            check_format(section, path)
            settings, record = values, section["sources"] or {}
            sources.Stored.of(values, record, {})
        except (LookupError, TypeError, AttributeError):
            raise InputError(f"The section {_SECTION} of {path} is damaged. Delete it to go on without it.") from None
    return Config(settings, record if "algo" in settings else None, section.get("switches", 0) if section else 0)
