"""A stochastic policy with one distribution for each part of an action: sampling, log-probabilities and the gradient.

A network's first outputs are the logits of each discrete part, whose lengths are `sizes`. Then come the means of the
Gaussian dimensions, and as many numbers whose sigmoid is the standard deviation. Unbounded, that grows until every
action is clipped. Rows of `steps` are as in `returns`, and end in the action: a column for each part, and for each
dimension.

`work` is [3, logits and means, rows], so that the loops over rows are vectorized. It has each value's chance and each
deviation, then their logarithms, and last how many deviations each action is from its mean.
"""

from __future__ import annotations

import numpy as np

from hogwild.kernels.elementary import exp, log
from hogwild.kernels.jit import Floats, Ints, helper, kernel
from hogwild.kernels.randomness import State, normal_pair, uniform
from hogwild.kernels.returns import ACTION, LIVE, LOG_PROB
from hogwild.kernels.tile import widest_vectors

LEAST_STD = 1e-3
_PLAIN, _LOGS, _SPARE = range(3)
_ZERO, _HALF, _ONE, _TWO = map(np.float32, (0, 0.5, 1, 2))
_LEAST_STD, _HALF_LOG_TAU = np.float32(LEAST_STD), np.float32(0.5 * np.log(2 * np.pi))


@helper
def _softmax(outputs: Floats, first: int, end: int, work: Floats) -> None:
    widest_vectors()
    rows, each = len(outputs), work[_SPARE, first]  # For each row, its highest logit, and later its total.
    for row in range(rows):
        each[row] = -np.inf
    for a in range(first, end):
        logs = work[_LOGS, a]
        for row in range(rows):
            logs[row] = outputs[row, np.uint64(a)]
            each[row] = logs[row] if logs[row] > each[row] else each[row]
    for a in range(first, end):
        plain, logs = work[_PLAIN, a], work[_LOGS, a]
        for row in range(rows):
            logs[row] -= each[row]
            plain[row] = exp(logs[row])
    for row in range(rows):
        each[row] = 0
    for a in range(first, end):
        plain = work[_PLAIN, a]
        for row in range(rows):
            each[row] += plain[row]
    for a in range(first, end):
        plain = work[_PLAIN, a]
        for row in range(rows):
            plain[row] /= each[row]
    for row in range(rows):
        each[row] = log(each[row])
    for a in range(first, end):
        logs = work[_LOGS, a]
        for row in range(rows):
            logs[row] -= each[row]


@helper
def _read(outputs: Floats, sizes: Ints, work: Floats) -> int:
    """Fill the chances, the deviations and their logarithms, and return how many logits there are."""
    widest_vectors()
    logits = 0
    for size in sizes:
        _softmax(outputs, logits, logits + size, work)
        logits += size
    for i in range(logits, work.shape[1]):
        std, logs, column = work[_PLAIN, i], work[_LOGS, i], np.uint64(i + work.shape[1] - logits)
        for row in range(len(outputs)):
            std[row] = outputs[row, column]
        for row in range(len(outputs)):
            std[row] = _ONE / (_ONE + exp(-std[row])) + _LEAST_STD
            logs[row] = log(std[row])
    return logits


@helper
def _log_prob(outputs: Floats, sizes: Ints, work: Floats, row: int, step: Floats) -> np.float32:
    """Of the step's action, once `_read` has filled `work`."""
    total, first = _ZERO, 0
    for part in range(len(sizes)):
        total += work[_LOGS, np.uint64(first + int(step[ACTION + part])), row]
        first += sizes[part]
    for i in range(first, work.shape[1]):
        z = work[_SPARE, i, row] = (step[ACTION + len(sizes) + i - first] - outputs[row, i]) / work[_PLAIN, i, row]
        total -= _HALF * z * z + work[_LOGS, i, row] + _HALF_LOG_TAU
    return total


@kernel("matrix ints float32[:,:,::1] random matrix int ints matrix")
def sample(
    outputs: Floats,
    sizes: Ints,
    work: Floats,
    random_state: State,
    steps: Floats,
    time: int,
    combinations: Ints,
    drawn: Floats,
) -> None:
    """Draw an action for each row, and note it and its log-probability at step `time` of that row's rollout.

    `combinations` gets the number of its discrete parts' combination, and `drawn` its Gaussian dimensions.
    """
    stride, plain, logits = len(steps) // len(drawn), work[_PLAIN], _read(outputs, sizes, work)
    for env in range(len(drawn)):
        step, first = steps[env * stride + time], 0
        combinations[env] = 0
        for part in range(len(sizes)):
            left, value = uniform(random_state), 0
            for a in range(sizes[part]):
                # Rounding may leave a little over at the end, which must not go to an impossible value.
                value = a if plain[first + a, env] > 0 else value
                left -= plain[first + a, env]
                if left < 0:
                    break
            step[ACTION + part] = value
            combinations[env] = combinations[env] * sizes[part] + value
            first += sizes[part]
        for i in range(drawn.shape[1]):
            drawn[env, i] = outputs[env, logits + i] + plain[logits + i, env] * normal_pair(random_state)[0]
            step[ACTION + len(sizes) + i] = drawn[env, i]
        step[LOG_PROB] = _log_prob(outputs, sizes, work, env, step)


@kernel("matrix ints float32[:,:,::1] matrix vector")
def log_probs(outputs: Floats, sizes: Ints, work: Floats, steps: Floats, out: Floats) -> None:
    _read(outputs, sizes, work)
    for row in range(len(steps)):
        out[row] = _log_prob(outputs, sizes, work, row, steps[row])


@kernel("matrix ints float32[:,:,::1] matrix vector real real real matrix")
def policy_gradient(
    outputs: Floats,
    sizes: Ints,
    work: Floats,
    steps: Floats,
    weights: Floats,
    bonus: float,
    penalty: float,
    share: float,
    doutputs: Floats,
) -> float:
    """Of share × Σ (penalty × Σ output² − weight × log π − bonus × entropy), over live rows.

    `work` is as `log_probs` left it. The penalty is on the logits and the means. Returns share × Σ entropy.
    """
    widest_vectors()
    rows, total, first = len(steps), _ZERO, 0
    for part in range(len(sizes)):
        end, entropy, taken = first + sizes[part], work[_SPARE, first], np.uint64(ACTION + part)
        for row in range(rows):
            entropy[row] = 0
        for a in range(first, end):
            plain, logs = work[_PLAIN, a], work[_LOGS, a]
            for row in range(rows):
                entropy[row] -= plain[row] * logs[row]
        for a in range(first, end):
            plain, logs, column, value = work[_PLAIN, a], work[_LOGS, a], np.uint64(a), np.float32(a - first)
            for row in range(rows):
                slope = weights[row] * (plain[row] - (_ONE if steps[row, taken] == value else _ZERO))
                slope += bonus * plain[row] * (logs[row] + entropy[row]) + _TWO * penalty * outputs[row, column]
                doutputs[row, column] = share * slope if steps[row, LIVE] else _ZERO
        for row in range(rows):
            total += entropy[row] if steps[row, LIVE] else _ZERO
        first = end
    for i in range(first, work.shape[1]):
        stds, logs, zs = work[_PLAIN, i], work[_LOGS, i], work[_SPARE, i]
        mean, spread = np.uint64(i), np.uint64(i + work.shape[1] - first)
        for row in range(rows):
            std, z, live = stds[row], zs[row], steps[row, LIVE] != 0
            precision, sigmoid_slope = _ONE / std, (std - _LEAST_STD) * (_ONE + _LEAST_STD - std)
            slope = _TWO * penalty * outputs[row, mean] - weights[row] * z * precision
            doutputs[row, mean] = share * slope if live else _ZERO
            slope = (weights[row] * (z * z - _ONE) + bonus) * precision * sigmoid_slope
            doutputs[row, spread] = -share * slope if live else _ZERO
            total += logs[row] + _HALF_LOG_TAU + _HALF if live else _ZERO
    return float(np.float64(share * total))
