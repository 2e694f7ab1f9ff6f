"""Scaling continuous actions for the environment."""

from __future__ import annotations

import numpy as np

from hogwild.kernels.jit import Doubles, Floats, kernel


@kernel("vector records doubles")
def to_bounds(action: Floats, bounds: Doubles, out: Doubles) -> None:
    """Map [−1, 1] onto each dimension's range, and clip. The rows of `bounds` are middle, half-width, low, high."""
    for i in range(len(out)):
        if not np.isfinite(action[i]):
            raise FloatingPointError("The policy's action is not finite. Learning has diverged: lower optimizer.lr.")
        out[i] = max(bounds[2, i], min(bounds[0, i] + bounds[1, i] * action[i], bounds[3, i]))
