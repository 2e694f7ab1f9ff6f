"""How long a real worker takes from each event to the next, which is what a simulated clock draws from.

The events are where workers meet: a batch of steps, and a block's pull and its apply.
"""

from __future__ import annotations

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hogwild.config import layers
from hogwild.config.declarations import TIMED, keys_with
from hogwild.config.settings import Settings
from hogwild.errors import InputError
from hogwild.interfaces import Blueprint
from hogwild.runs import config_file, private
from hogwild.runs.folder import FORMAT, RunFolder, check_format

STEP = "step"
MOST_EVENTS = 50_000  # That one worker records.


def work(settings: Settings) -> dict[str, Any]:
    """Return the settings that decide how long a worker's steps and updates take."""
    plain = settings.as_plain()
    return {key: layers.lookup(plain, key) for key in keys_with(type(settings), TIMED)}


def events(blueprint: Blueprint) -> list[str]:
    trained = [name for name, block in blueprint.blocks.items() if block.optimizer]
    return [STEP, *(f"{deed} {name}" for name in trained for deed in ("pull", "apply"))]


@dataclass(frozen=True)
class Profile:
    seconds: dict[str, dict[str, list[float]]]  # The measured times, by the event that ends them and the one before.
    about: dict[str, Any]  # What was measured, and where.

    @classmethod
    def of(cls, intervals: Iterable[tuple[str, str, float]], about: dict[str, Any]) -> Profile:
        """Each interval is an event, the next, and the seconds between them."""
        seconds: dict[str, dict[str, list[float]]] = {}
        for before, event, taken in intervals:
            seconds.setdefault(event, {}).setdefault(before, []).append(round(taken, 9))
        return cls(seconds, about)

    @classmethod
    def read(cls, given: str, settings: Settings) -> Profile:
        """`given` is a profile's file, or a run folder that has one."""
        path = Path(given).expanduser()
        path = path / "profile.json" if path.is_dir() else path
        try:
            saved = json.loads(path.read_bytes())
            check_format(saved, path)
            profile = cls(saved["seconds"], saved["about"])
            times = [times for by_before in profile.seconds.values() for times in by_before.values()]
            if not all(each and all(0 <= time < math.inf for time in each) for each in times):
                raise ValueError("each list must hold one or more times, and none may be negative")
            if not any(map(any, profile.seconds[STEP].values())):
                raise ValueError("its steps take no time")
            measured = layers.flat(profile.about.get("work", {}))
        except OSError as error:
            advice = "Name the folder of one run that had a simulated clock"
            raise InputError(f"Cannot read the profile {path}: {error.strerror}. {advice}.") from None
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{path} is not the profile.json of a run with a simulated clock: {error}.") from None
        if private.missing(measured) and (config := config_file.of_run(RunFolder(path.parent))):
            measured = private.filled(measured, layers.flat(config.unedited()))
        for key, value in work(settings).items():
            if private.filled(measured.get(key, value), value) != value:
                raise InputError(
                    f"{path} has the times of other work: its {key} is {measured[key]!r}, and this run's is {value!r}. "
                    "Leave clock_profile out, and the run measures its own."
                )
        return profile

    def as_bytes(self) -> bytes:
        about = self.about | {"work": private.withheld(self.about.get("work", {}))}
        return json.dumps({"format": FORMAT, "about": about, "seconds": self.seconds}).encode()

    def times(self, before: str, event: str) -> list[float]:
        """Where the two were never seen together, any times that led up to the event stand in."""
        by_before = self.seconds.get(event, {})
        return by_before.get(before) or [time for times in by_before.values() for time in times] or [0.0]
