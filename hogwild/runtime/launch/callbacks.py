"""The caller's callback. It runs in the launcher and is fed from the logs, so it misses nothing and holds no one up."""

from __future__ import annotations

import collections
import contextlib
import inspect
import json
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from hogwild.errors import InputError
from hogwild.runs import logs
from hogwild.runs.folder import RunFolder
from hogwild.runtime.shared.arena import Arena, Flag
from hogwild.runtime.shared.clock import now

Callback = Callable[[str, dict[str, Any]], object]
_LONGEST_POLL = 0.05  # Seconds, after which the launcher has processes to watch.


def check(callback: Callback | None) -> None:
    try:
        if callback is not None:
            inspect.signature(callback).bind("episode", {})
    except TypeError:
        raise InputError(
            f"callback has to be a function of two arguments, kind and data, unlike {callback!r}."
        ) from None
    except ValueError:  # A built-in has no signature to check.
        pass
    if inspect.iscoroutinefunction(callback):
        raise InputError("callback cannot be async, since nothing would await it.")


class Relay:
    def __init__(self, callback: Callback | None, arena: Arena, folder: RunFolder) -> None:
        self._callback, self._arena, self._folder = callback, arena, folder
        self._episodes: collections.deque[dict[str, Any]] = collections.deque()
        self._metrics: collections.deque[dict[str, Any]] = collections.deque()
        self._infos: dict[tuple[float, int], dict[str, float]] = {}
        self.error: Exception | SystemExit | None = None  # What the callback raised.
        self.failed_after_the_end = False
        self.calling = False

    @contextlib.contextmanager
    def relaying(self) -> Iterator[Callable[[], None]]:
        """Gives a function to call often. What is left is relayed at the end."""
        if self._callback is None:
            yield lambda: None
            return
        self._logs = logs.Follower(self._folder.episodes), logs.Follower(self._folder.metrics)
        self._info_log = logs.Follower(self._folder.episode_info)
        # A serial run must not depend on the clock.
        yield lambda: self._poll(math.inf if self._arena.plan.settings.serial else _LONGEST_POLL)
        self._poll(math.inf)

    def _poll(self, seconds: float) -> None:
        flags, deadline = self._arena.flags, now() + seconds
        assert self._callback
        while now() < deadline and not flags[Flag.ABORT] and (event := self._next()):
            try:
                self.calling = True
                answer = self._callback(*event)
            except (Exception, SystemExit) as error:
                self.failed_after_the_end = bool(flags[Flag.EVALUATED] and not flags[Flag.LEAVING])
                self.error, flags[Flag.ABORT], flags[Flag.STOP] = error, 1, 1
                return
            finally:
                self.calling = False
            if (answer is False or answer is np.False_) and (flags[Flag.LEAVING] or not flags[Flag.STOP]):
                flags[Flag.CALLED_OFF] = flags[Flag.STOP] = 1

    def _with_info(self, episode: logs.Episode) -> dict[str, Any]:
        """An episode's info is written before its row is."""
        key = episode.seconds, episode.worker
        while key not in self._infos and (lines := self._info_log.more()):
            self._infos.update(((entry["seconds"], entry["worker"]), entry["info"]) for entry in map(json.loads, lines))
        return episode._asdict() | {f"info/{name}": value for name, value in self._infos.pop(key, {}).items()}

    def _next(self) -> tuple[str, dict[str, Any]] | None:
        """The earlier of the two logs' next lines, by the run's steps."""
        episodes, metrics = self._episodes, self._metrics
        if not metrics:
            metrics.extend(map(json.loads, self._logs[1].more()))
        if not episodes:
            episodes.extend(self._with_info(logs.parse_episode(line)) for line in self._logs[0].more())
        if episodes and (not metrics or episodes[0]["env_steps"] <= metrics[0]["env_steps"]):
            return "episode", episodes.popleft()
        return ("metrics", metrics.popleft()) if metrics else None
