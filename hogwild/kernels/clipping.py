"""PPO's clipped objective. Rows of `steps` are as in `returns`."""

from __future__ import annotations

import numpy as np

from hogwild.kernels.jit import Floats, kernel
from hogwild.kernels.returns import LOG_PROB

_LARGEST_LOG_RATIO = 20.0  # Past this the ratio, and with it the gradient, could overflow.


@kernel("matrix vector vector real vector")
def clip_advantages(
    steps: Floats, log_probs: Floats, advantages: Floats, clip_range: float, out: Floats
) -> tuple[float, int]:
    """The advantages under which the plain policy gradient is that of min(ρA, clip(ρ, 1 ± clip_range) A).

    Since dρ = ρ d log π, that is ρA, or 0 where the clipped term is the lower. Returns how many rows were clipped,
    after Σ (ρ − 1 − log ρ), whose terms estimate the KL divergence of π from the policy that acted.
    """
    divergence, clipped = 0.0, 0
    for row in range(len(steps)):
        log_ratio = min(np.float64(log_probs[row] - steps[row, LOG_PROB]), _LARGEST_LOG_RATIO)
        ratio = np.exp(log_ratio)
        beyond = ratio > 1 + clip_range if advantages[row] > 0 else ratio < 1 - clip_range
        out[row] = 0 if beyond else ratio * advantages[row]
        divergence, clipped = divergence + ratio - 1 - log_ratio, clipped + beyond
    return divergence, clipped
