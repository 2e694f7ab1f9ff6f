"""The global random generators, which many environments use in place of their own."""

from __future__ import annotations

import contextlib
import random
import sys
from collections.abc import Iterator

import numpy as np


@contextlib.contextmanager
def seeded_globals(seed: int) -> Iterator[None]:
    """Seed Python's, NumPy's and, if it is loaded, torch's generator. Then give the caller its own back.

    Forked workers would otherwise all draw the same numbers, and a serial run would not repeat.
    """
    with contextlib.ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        # Seeds of their own, since Python and NumPy use the same generator and could give the same numbers.
        seeds = np.random.SeedSequence(seed).generate_state(3).tolist()
        random.seed(seeds[0])
        np.random.seed(seeds[1])
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_rng_state, torch.get_rng_state())
            torch.default_generator.manual_seed(seeds[2])
        yield
