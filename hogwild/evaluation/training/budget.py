"""How much an evaluation that cannot end in "solved" may cost, under `eval.time_share`."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator

from hogwild.evaluation.scores import Scores
from hogwild.runtime.shared.arena import Arena
from hogwild.runtime.shared.clock import now

_LEAST_SECONDS = 2.0
_FEWEST_EPISODES = 2
_FEWEST_IN_SERIAL = 10  # Without a clock, there is no telling that a short run's episodes are cheap.


class Budget:
    """It begins when it is made. A serial run must not depend on the clock, so there it counts the steps `played`."""

    def __init__(
        self, arena: Arena, played: Callable[[], int], part: float = 1.0, fewest: int = 0, least: float = _LEAST_SECONDS
    ) -> None:
        """It is this `part` of the usual one, but lasts for the `fewest` episodes and the `least` seconds."""
        settings = arena.plan.settings
        self._share = settings.eval.time_share
        self._read: Callable[[], float] = played if settings.serial else now
        self._fewest = max(fewest, _FEWEST_IN_SERIAL if settings.serial else _FEWEST_EPISODES)
        self._began = self._read()
        trained = arena.steps() if settings.serial else arena.seconds()
        self._limit = max(1 if settings.serial else least, part * (self._share or 0) * trained)

    @property
    def used(self) -> float:
        """The share of it that has been used, which is 0 if there is no limit."""
        return (self._read() - self._began) / self._limit if self._share else 0.0

    def is_spent(self, episodes: int) -> bool:
        return episodes >= self._fewest and self.used > 1

    def limit(self, playing: Generator[None, None, None], scores: Scores) -> Iterator[None]:
        """Go on playing until it is spent.

        Long episodes are the likeliest to be under way at that moment, so counting those would bias the mean. Leaving
        them out does not (Glynn and Heidelberger 1990).
        """
        in_time = len(scores)
        for _ in playing:
            if self.is_spent(len(scores)):
                playing.close()
                if in_time >= self._fewest:
                    del scores.episodes[in_time:]
                return
            in_time = len(scores)
            yield
