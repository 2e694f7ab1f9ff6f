"""Keeping the latest episodes' scores and lengths, and discounting a batch more heavily than it was stored."""

from __future__ import annotations

import numpy as np

from hogwild.kernels.elementary import exp, log
from hogwild.kernels.jit import Bools, Doubles, Floats, Ints, kernel

SCORE, LENGTH = range(2)  # The columns of `running` and `latest`.
ENDED, LONGEST = range(2)  # The numbers in `counts`.


@kernel("doubles bools bools bools records records ints")
def note_episodes(
    reward: Doubles, terminated: Bools, truncated: Bools, valid: Bools, running: Doubles, latest: Doubles, counts: Ints
) -> None:
    """`running` has a row for each environment, and `latest` is a ring of ended episodes."""
    for env in range(len(reward)):
        if valid[env]:
            running[env, SCORE] += reward[env]
            running[env, LENGTH] += 1
            if terminated[env] or truncated[env]:
                counts[LONGEST] = max(counts[LONGEST], int(running[env, LENGTH]))
                for column in (SCORE, LENGTH):
                    latest[counts[ENDED] % len(latest), column], running[env, column] = running[env, column], 0
                counts[ENDED] += 1


@kernel("real vector")
def raise_discounts(power: float, discount: Floats) -> None:
    """A discount of γⁿ becomes (γ ** power)ⁿ."""
    for b in range(len(discount)):
        raised = exp(np.float32(power) * log(discount[b]))
        discount[b] = raised if discount[b] else discount[b]
