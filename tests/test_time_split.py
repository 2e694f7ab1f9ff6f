"""A worker's time is divided as a clock around each of its agent's calls would divide it."""

import time

import pytest
from support import SerialRun

from hogwild.algorithms import ppo
from hogwild.kernels.turns import BEHIND
from hogwild.runtime.shared.arena import Counter


class Clock:
    """It moves only when the agent below says so."""

    cells = None

    @classmethod
    def spend(cls, seconds):
        cls.cells[BEHIND] -= seconds


class SlowAgent(ppo.PPOAgent):
    """On the run's clock an action takes 1 s and an update 100 s, beside which the real times are nothing."""

    def act(self, observation, out):
        Clock.spend(1)
        super().act(observation, out)

    def learn(self):
        Clock.spend(100)
        super().learn()


def test_rare_runs_of_updates_count_as_learning(monkeypatch):
    monkeypatch.setattr(ppo, "PPOAgent", SlowAgent)
    run = SerialRun(algo="ppo", workers=1, steps=3072, rollout_steps=1024, batch_size=512, epochs=5, target_kl=None)
    monkeypatch.setattr(Clock, "cells", run.arena.arrays["clock"])
    run.finish()
    seconds = [run.arena.total(phase) for phase in (Counter.ACTING, Counter.LEARNING, Counter.ENVIRONMENT)]
    assert seconds == pytest.approx([3072, 3 * 5 * 2 * 100, 0], abs=30)


def test_the_runs_time_moves_on_during_a_run_of_updates(monkeypatch):
    seen = []

    class Watching(ppo.PPOAgent):
        def learn(self):
            seen.append(run.arena.seconds_trained())
            time.sleep(0.01)  # Longer than the worker goes without a check.

    monkeypatch.setattr(ppo, "PPOAgent", Watching)
    run = SerialRun(algo="ppo", workers=1, steps=64, rollout_steps=64, epochs=5)
    run.finish()
    assert len(seen) == 5 and seen[-1] - seen[0] >= 0.04
