"""Where a process's schedules count from: the start of the run, of its attempt, or of its latest retry."""

from __future__ import annotations

from hogwild.interfaces import Progress
from hogwild.runtime.shared.arena import Arena


class ScheduleStart:
    def __init__(self, arena: Arena, shares_learning: bool) -> None:
        settings, self._arena = arena.plan.settings, arena
        self._left = arena.elsewhere.taken_from(settings)
        self._retry_every = (settings.target_score is not None and settings.retry_every) or 0
        # A process that joins a later retry does not know its episodes, and takes them to have come evenly.
        steps, episodes = self._of_the_attempt(arena.progress())
        self._retries = steps // self._retry_every if self._retry_every and shares_learning else 0
        self._earlier_episodes = episodes * self._retries * self._retry_every // max(1, steps)

    def _of_the_attempt(self, run: Progress) -> Progress:
        elsewhere = self._arena.elsewhere
        return Progress(max(0, run.steps - elsewhere.steps), max(0, run.episodes - elsewhere.episodes))

    def since(self, run: Progress) -> Progress:
        """Return how far the schedules are when the run is so far."""
        steps, episodes = self._of_the_attempt(run)
        if every := self._retry_every:
            solved_at = int(self._arena.arrays["solved_at"][0])
            retries = min(steps, solved_at - self._arena.elsewhere.steps if solved_at else steps) // every
            if retries > self._retries:
                self._earlier_episodes = episodes
            elif retries < self._retries:  # The one before turns out to have solved the task, so that one goes on.
                self._earlier_episodes = episodes * retries * every // steps
            self._retries = retries
        return Progress(steps - self._retries * every, episodes - self._earlier_episodes)

    def budget_used(self) -> float:
        """Return the share that the attempt has used of the seconds or episodes that the others have left it."""
        arena, left = self._arena, self._left
        if self._retries or not (left.seconds or left.episodes):
            return 0.0
        by_episodes = self._of_the_attempt(arena.progress()).episodes / left.episodes if left.episodes else 0.0
        return max(by_episodes, (arena.seconds() - arena.elsewhere.seconds) / left.seconds if left.seconds else 0.0)
