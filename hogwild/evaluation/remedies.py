"""What helps a run that is not learning. A stalled run tries these by itself, and the diagnosis advises the same."""

from __future__ import annotations

from typing import Any

import numpy as np

from hogwild.interfaces import Doubles

MEMORY, HORIZON, NOVELTY = "memory", "a longer horizon", "deeper exploration"
# A remedy sets these only to help its main setting, so it also goes ahead with the user's own values.
SECONDARY = frozenset({"n_step", "exploration.end", "exploration.over"})
_LONG_EPISODE = 30  # Steps, over which the usual discount takes a quarter off a reward.
_ALIKE = 0.02  # Of the range of the scores.
_MOST, _HARDLY_ANY = 0.5, 0.1  # Of the episodes.


def settings_of(remedy: str, continuous: bool) -> dict[str, Any]:
    """Return it as dotted settings, for the algorithm that a run takes by default."""
    # A bonus is earned only once a random action has found the place, so those must not die out.
    discrete = {"novelty.bonus": 16.0, "n_step": 1, "exploration.end": 0.2, "exploration.over": 2000}
    known: dict[str, dict[str, Any]] = {
        MEMORY: {"algo": "ppo", "network.lstm": 64},
        # One-step targets would take far too many updates to carry a reward back so far.
        HORIZON: {"gamma": 0.9999, "n_step": 5 if continuous else 10},
        NOVELTY: {"novelty.bonus": 4.0, "n_step": 5} if continuous else discrete,
    }
    return known[remedy]


def likeliest(episodes: Doubles) -> list[str]:
    """Return the remedies that could help, in order, given rows of (steps, score, length) from training."""
    if not len(episodes):
        return []
    _, scores, lengths = episodes.T
    others = [HORIZON, MEMORY] if lengths.mean() >= _LONG_EPISODE else [MEMORY]
    latest, slack = scores[len(scores) * 2 // 3 :], _ALIKE * np.ptp(scores)
    usual = np.median(latest)
    if np.mean(abs(latest - usual) <= slack) <= _MOST:  # Rewards vary, so they are not rare.
        return others
    # If it has often seen better and settled for less, finding more would not help.
    return [NOVELTY, *others] if np.mean(scores > usual + slack) < _HARDLY_ANY else [*others, NOVELTY]
