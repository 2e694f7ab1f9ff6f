"""Quantile regression of returns (Dabney et al. 2018), for Q-networks and for critics.

A row of `quantiles` has each action's in turn. Of N, number i stands for the fraction τ = (i + ½) / N. A critic has
one action.
"""

from __future__ import annotations

import numpy as np

from hogwild.kernels.jit import Doubles, Floats, Ints, kernel
from hogwild.kernels.scaling import scaled_reward

_HALF, _ONE = np.float32(0.5), np.float32(1)


@kernel("matrix matrix")
def means(quantiles: Floats, values: Floats) -> None:
    count = quantiles.shape[1] // values.shape[1]
    for b in range(len(values)):
        for a in range(values.shape[1]):
            own, total = quantiles[b, a * count :], np.float32(0)
            for i in range(count):
                total += own[i]
            values[b, a] = total / np.float32(count)


@kernel("doubles vector vector ints matrix matrix")
def quantile_targets(
    rewards: Doubles, reward: Floats, discount: Floats, next_action: Ints, next_quantiles: Floats, out: Floats
) -> None:
    """out[b] = reward[b] + discount[b] × the quantiles of next_action[b], with the reward scaled as `rewards` says."""
    count = out.shape[1]
    for b in range(len(reward)):
        earned, later = scaled_reward(rewards, reward[b], discount[b]), next_quantiles[b, next_action[b] * count :]
        for j in range(count):
            out[b, j] = earned + discount[b] * later[j]


@kernel("int real matrix ints matrix vector vector matrix")
def quantile_loss(
    count: int,
    kappa: float,
    quantiles: Floats,
    action: Ints,
    targets: Floats,
    weights: Floats,
    errors: Floats,
    gradient: Floats,
) -> float:
    """The weighted mean of |τ − [u < 0]| × Huber(u) / κ, over each of an action's `count` quantiles and each target.

    Here u is the target less the quantile, and Huber(u) is u² / 2 within ±κ and linear beyond. It fills `gradient`, and
    `errors` with how far the quantiles' mean is above the targets'.
    """
    total, samples = 0.0, targets.shape[1]
    share = 1 / (len(quantiles) * count * samples * kappa)
    for b in range(len(quantiles)):
        for i in range(quantiles.shape[1]):
            gradient[b, i] = 0
        own, slopes, wanted = quantiles[b, action[b] * count :], gradient[b, action[b] * count :], targets[b]
        loss = error = np.float32(0)
        for i in range(count):
            tau, quantile, slope = (np.float32(i) + _HALF) / np.float32(count), own[i], np.float32(0)
            for j in range(samples):
                u = wanted[j] - quantile
                # Written so that a NaN gives a NaN slope, which the optimizer then refuses.
                clipped = kappa if u > kappa else u
                clipped = -kappa if clipped < -kappa else clipped
                pull = (_ONE - tau if u < 0 else tau) * clipped
                slope += pull
                loss += pull * (u - _HALF * clipped)
            slopes[i] = -share * weights[b] * slope
            error += quantile / np.float32(count)
        for j in range(samples):
            error -= wanted[j] / np.float32(samples)
        errors[b] = error
        total += weights[b] * loss
    return float(total * share)


@kernel("matrix matrix vector matrix")
def keep_lowest(first: Floats, second: Floats, row: Floats, out: Floats) -> None:
    """Pool two critics' quantiles in `row`, and copy all but the highest, in any order. It never drops a NaN.

    If `row` has room for only the first critic's, the second is not read.
    """
    count = first.shape[1]
    for b in range(len(first)):
        for j in range(len(row)):
            row[j] = first[b, j] if j < count else second[b, j - count]
        for last in range(len(row) - 1, out.shape[1] - 1, -1):
            place, highest = last, row[last]
            for j in range(last):
                if row[j] > highest:
                    place, highest = j, row[j]
            row[place] = row[last]
            if highest != highest:
                row[0] = highest
        for j in range(out.shape[1]):
            out[b, j] = row[j]
