"""search.json, which says what a search began with."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from hogwild.errors import InputError
from hogwild.runs import migrate, trust
from hogwild.runs.config_file import Config


class Manifest(NamedTuple):
    search: dict[str, Any]  # As `Problem.as_plain` gives it.
    config: Config  # The starting settings.

    def as_plain(self) -> dict[str, Any]:
        return {"search": self.search, "settings": self.config.settings, "sources": self.config.record}

    def departures(self, search: Mapping[str, Any]) -> list[str]:
        return [f"{key} is {self.search[key]} and not {now}" for key, now in search.items() if self.search[key] != now]


def path_in(out: str) -> Path:
    return Path(out).expanduser().absolute() / "search.json"


def read(out: str) -> Manifest | None:
    if not (path := path_in(out)).exists():
        return None
    try:
        saved = migrate.search(json.loads(path.read_text("utf-8")), path)
        trust.check(saved, path)
        search = {key: saved["search"][key] for key in ("objective", "seeds", "the space")}
        return Manifest(search, Config(saved["settings"], saved["sources"]))
    except (OSError, UnicodeError, json.JSONDecodeError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged: {error}.") from None


def refuse_another(out: str, reasons: Sequence[str]) -> None:
    if reasons:
        raise InputError(
            f"{path_in(out).parent} holds another search: {reasons[0]}. "
            "Repeat its command to continue it, or choose another --out."
        )
