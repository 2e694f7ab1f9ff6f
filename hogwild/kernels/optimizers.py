"""Optimizer steps, as torch.optim defines them. Each adds its step to `weights` in place, with no lock.

`scale` multiplies the gradient first, which is how it is clipped. `ahead` is `optimizer.look_ahead`. Decay rates are
float64, because 1 − 0.999 keeps only four digits in float32.
"""

from __future__ import annotations

import numpy as np

from hogwild.kernels.atomics import add
from hogwild.kernels.jit import Doubles, Floats, Ints, helper, kernel
from hogwild.kernels.tile import widest_vectors

KINDS = {"sgd": 0, "rmsprop": 1, "adam": 2}
_RMSPROP, _ADAM = KINDS["rmsprop"], KINDS["adam"]
KIND, LR, CLIP_NORM, MOMENTUM, DECAY, EPS, LOOK_AHEAD, WARM_UP, L1, INPUT_WEIGHTS = range(10)  # The numbers in `rules`.
_DIVERGED = (
    "A gradient is not finite, so it was kept from the shared weights. Learning has diverged: "
    "lower optimizer.lr, set optimizer.clip_norm, or scale the rewards with reward.scale."
)
_ZERO, _TINY = np.float32(0), np.float32(1e-30)
_SMALL_WEIGHT = np.float32(0.2)  # A larger one has earned its place, and shrinking it would only bias it.


@helper
def _flushed(value: np.float32) -> np.float32:
    # A dead unit's moments decay into denormals, on which many CPUs are far slower.
    return _ZERO if abs(value) < _TINY else value


@helper
def _squared_norm(values: Floats) -> float:
    """The sum of squares. It is not finite if any value is not."""
    widest_vectors()
    total = _ZERO
    for i in range(values.size):
        total += values[i] * values[i]
    return float(np.float64(total))


@helper
def _sgd(
    weights: Floats,
    gradient: Floats,
    scale: np.float32,
    lr: np.float32,
    velocity: Floats,
    momentum: np.float32,
    ahead: np.float32,
) -> None:
    widest_vectors()
    for i in range(weights.size):
        change = _flushed(momentum * velocity[i] + scale * gradient[i])
        foreseen = change + ahead * (change - velocity[i])
        velocity[i] = change
        weights[i] -= lr * foreseen


@helper
def _rmsprop(
    weights: Floats, gradient: Floats, scale: np.float32, lr: np.float32, squares: Floats, decay: float, eps: np.float32
) -> None:
    keep, take = np.float32(decay), np.float32(1 - decay)
    widest_vectors()
    for i in range(weights.size):
        g = scale * gradient[i]
        # The step uses this local value, so a racing write to `squares` cannot enlarge it.
        square = _flushed(keep * squares[i] + take * g * g)
        squares[i] = square
        weights[i] -= lr * g / (np.sqrt(square) + eps)


@helper
def _adam(
    weights: Floats,
    gradient: Floats,
    scale: np.float32,
    lr: np.float32,
    moments: Floats,
    beta1: float,
    beta2: float,
    eps: np.float32,
    count: int,
    ahead: np.float32,
) -> None:
    """`moments` has two rows, and `count` runs from 1."""
    first, second = moments[0], moments[1]
    keep1, take1 = np.float32(beta1), np.float32(1 - beta1)
    keep2, take2 = np.float32(beta2), np.float32(1 - beta2)
    # Left uncorrected, the mean warms the rate up. Many learners' first steps would otherwise all be of full size.
    size = lr if ahead else np.float32(lr / (1 - beta1 ** float(count)))
    correction = np.float32(1 / np.sqrt(1 - beta2 ** float(count)))
    widest_vectors()
    for i in range(weights.size):
        g = scale * gradient[i]
        mean = _flushed(keep1 * first[i] + take1 * g)
        square = _flushed(keep2 * second[i] + take2 * g * g)
        foreseen = mean + ahead * (mean - first[i])
        first[i], second[i] = mean, square
        weights[i] -= size * foreseen / (np.sqrt(square) * correction + eps)


@helper
def _shrink(weights: Floats, amount: np.float32) -> None:
    """Move each small weight so far toward 0, and not past it. This is a capped L1 penalty (Zhang 2010)."""
    widest_vectors()
    for i in range(weights.size):
        weight = weights[i]
        shrunk = weight - amount if weight > amount else weight + amount if weight < -amount else _ZERO
        weights[i] = shrunk if abs(weight) < _SMALL_WEIGHT else weight


@kernel("int_cell")
def count_step(own_steps: Ints) -> int:
    own_steps[()] += 1
    return int(own_steps[()])


@kernel("vector vector matrix doubles int float64 ints")
def step(
    weights: Floats, gradient: Floats, state: Floats, rules: Doubles, count: int, factor: float, version: Ints
) -> int:
    """Clip the gradient, take the optimizer's step number `count`, and return `version` with 1 added.

    The step goes `factor` times as far. Scaling the gradient would not do that, since Adam cancels it.
    """
    if len(gradient) != len(weights):
        raise ValueError("The gradient does not have as many numbers as the weights.")
    norm = np.sqrt(_squared_norm(gradient))
    if not np.isfinite(norm):
        raise FloatingPointError(_DIVERGED)
    scale = np.float32(rules[CLIP_NORM] / norm if norm > rules[CLIP_NORM] else 1)
    factor *= count / rules[WARM_UP] if count < rules[WARM_UP] else 1
    lr, eps, ahead = np.float32(rules[LR] * factor), np.float32(rules[EPS]), np.float32(rules[LOOK_AHEAD])
    if rules[KIND] == _ADAM:
        _adam(weights, gradient, scale, lr, state, rules[MOMENTUM], rules[DECAY], eps, count, ahead)
    elif rules[KIND] == _RMSPROP:
        _rmsprop(weights, gradient, scale, lr, state[0], rules[DECAY], eps)
    else:
        _sgd(weights, gradient, scale, lr, state[0], np.float32(rules[MOMENTUM]), ahead)
    if rules[L1]:
        _shrink(weights[: int(rules[INPUT_WEIGHTS])], np.float32(lr * rules[L1]))
    return int(add(version, 1)) + 1


@kernel("vector vector real")
def blend(target: Floats, source: Floats, tau: float) -> None:
    """Move `target` the fraction `tau` of the way to `source`. With 1 it is an exact copy."""
    if len(target) != len(source):
        raise ValueError("The two blocks differ in size.")
    widest_vectors()
    if tau == 1:
        for i in range(target.size):
            target[i] = source[i]
    else:
        for i in range(target.size):
            target[i] += tau * (source[i] - target[i])
