"""With `eval.own_env: false`, the first worker plays the monitor's episodes in one of its own environments."""

from __future__ import annotations

import time
from collections.abc import Iterator

from hogwild.envs.making.factory import Env
from hogwild.envs.simulators.loop import GymnasiumLoop
from hogwild.evaluation.playing import Evaluator
from hogwild.evaluation.training.player import play_claims
from hogwild.evaluation.training.sharing import SharedEvaluation
from hogwild.runtime.shared.arena import Arena, Counter, Flag


class TrainingEnvPlayer:
    """Call `turn` only while the environment is between two training episodes, or once training is over."""

    plays = True

    def __init__(self, arena: Arena, env: Env) -> None:
        self._arena, self._shared = arena, SharedEvaluation(arena)
        self._counters = arena.counters[0].data
        settings = arena.plan.settings
        # The environment is the worker's to close, and every episode's seed comes with its claim.
        one_row = GymnasiumLoop(lambda: env, 1, settings)
        self._evaluator = Evaluator(one_row, settings, 0, arena.longest_episode, self._count_step)
        self._number = 0  # Of the latest evaluation that it has joined.
        self._job: Iterator[None] | None = None

    @property
    def wanted(self) -> bool:
        return self._job is not None or self._shared.number not in (0, self._number)

    def turn(self) -> bool:
        """Play for a moment. Returns False if there was nothing to play."""
        if self._job is None:
            if not (number := self._shared.number) or number == self._number:
                return False
            self._number = number
            self._job = play_claims(self._arena, self._shared, number, 0, self._evaluator)
        began, cpu = self._arena.clock.read(), time.process_time()
        try:
            next(self._job)
        except StopIteration:
            self._job = None
        self._counters[Counter.CONFIRMING] += time.process_time() - cpu
        if not (self._arena.flags[Flag.STOP] or self._counters[Counter.DONE]):
            self._counters[Counter.WAITING] += self._arena.clock.read() - began
        return True

    def _count_step(self) -> None:
        self._counters[Counter.PLAYED] += 1
        self._counters[Counter.HEARTBEAT] += 1
