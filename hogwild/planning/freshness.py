"""Tests of a planner's model on the newest real transitions, which reach it by a channel of their own.

An error on the items that leave the queue says how well the model fits the past, so it flatters one that lags.
"""

from __future__ import annotations

import numpy as np

from hogwild.interfaces import Doubles
from hogwild.kernels import items
from hogwild.planning import accounts
from hogwild.planning.model_errors import Errors
from hogwild.planning.settings import DynaSettings
from hogwild.roles import Channel, Queue, RoleContext

CAPACITY = 256
_RUNS_AT_ONCE = 32  # Following runs takes k passes through the model, so they are saved up.


def queue(settings: DynaSettings, width: int) -> Queue:
    return Queue(width, CAPACITY, settings.workers)


class _Stream:
    """One worker's newest transitions. Those from `first` on have not yet ended a run of k steps."""

    def __init__(self, channel: Channel, width: int, history: int) -> None:
        self.channel, self.history = channel, history
        self.items = np.zeros((history + _RUNS_AT_ONCE + CAPACITY, width))
        self.first = self.filled = 0

    def keep_history(self) -> None:
        kept = min(self.filled, self.history)
        self.items[:kept] = self.items[self.filled - kept : self.filled]
        self.first = self.filled = kept


class FreshTests:
    def __init__(
        self, settings: DynaSettings, context: RoleContext, width: int, errors: Errors, shares_items: bool
    ) -> None:
        k, self._envs, self._errors = settings.planning.error_steps, settings.envs_per_worker, errors
        workers = range(context.rank, settings.workers, settings.planners)
        self._streams = [_Stream(context.channel(accounts.FRESH, i), width, k * self._envs) for i in workers]
        self._runs = np.zeros((_RUNS_AT_ONCE + CAPACITY, k), np.int64)
        sums = context.array("fresh_tests")[context.rank]
        self._one_step = sums[accounts.FRESH_ERRORS]
        self._k_steps, self._ages = sums[accounts.K_STEP_ERROR].data, sums[accounts.MODEL_AGE].data
        self._own, self._fitted = context.array(accounts.FITTED_UP_TO)[context.rank], False
        # The planners whose items this one's model has learned from.
        self._sources = context.array(accounts.FITTED_UP_TO)[:, 0] if shares_items else self._own[:1]

    def note_fitted(self, taken: Doubles) -> None:
        self._own[0], self._fitted = max(self._own[0], taken[0, items.STEP], taken[-1, items.STEP]), True

    def run(self) -> None:
        for stream in self._streams:
            count = stream.channel.take(stream.items[stream.filled : stream.filled + CAPACITY])
            if not count or not self._fitted:
                continue
            fresh = stream.items[stream.filled : stream.filled + count]
            self._errors.add(fresh, self._one_step)
            newest = max(self._sources.tolist())
            self._ages[0] += count
            self._ages[1] += sum([max(0.0, step - newest) for step in fresh[:, items.STEP].tolist()])
            stream.filled += count
            if stream.filled - stream.first >= _RUNS_AT_ONCE:
                held = stream.items[: stream.filled]
                if runs := items.chains(held, stream.first, self._envs, self._runs):
                    self._k_steps[1] += self._errors.after_runs(held, self._runs[:runs])
                    self._k_steps[0] += runs
                stream.keep_history()
