"""Optimizer steps, as torch.optim defines them. Each adds its step to `weights` in place, with no lock.

`scale` multiplies the gradient first, which is how it is clipped. Decay rates are float64, because
1 − 0.999 keeps only four digits in float32.
"""

from __future__ import annotations

import numpy as np

from hogwild.kernels.jit import Floats, helper, kernel

_ZERO, _TINY = np.float32(0), np.float32(1e-30)


@helper
def _flushed(value: np.float32) -> np.float32:
    # A dead unit's moments decay into denormals, on which many CPUs are far slower.
    return _ZERO if abs(value) < _TINY else value


@kernel("vector")
def squared_norm(values: Floats) -> float:
    """The sum of squares. It is not finite if any value is not."""
    total = _ZERO
    for i in range(values.size):
        total += values[i] * values[i]
    return float(total)


@kernel("vector vector real real vector real")
def sgd(weights: Floats, gradient: Floats, scale: float, lr: float, velocity: Floats, momentum: float) -> None:
    for i in range(weights.size):
        step = _flushed(momentum * velocity[i] + scale * gradient[i])
        velocity[i] = step
        weights[i] -= lr * step


@kernel("vector vector real real vector float64 real")
def rmsprop(
    weights: Floats, gradient: Floats, scale: float, lr: float, squares: Floats, decay: float, eps: float
) -> None:
    keep, take = np.float32(decay), np.float32(1 - decay)
    for i in range(weights.size):
        g = scale * gradient[i]
        # The step uses this local value, so a racing write to `squares` cannot enlarge it.
        square = _flushed(keep * squares[i] + take * g * g)
        squares[i] = square
        weights[i] -= lr * g / (np.sqrt(square) + eps)


@kernel("vector vector real real matrix float64 float64 real int")
def adam(
    weights: Floats,
    gradient: Floats,
    scale: float,
    lr: float,
    moments: Floats,
    beta1: float,
    beta2: float,
    eps: float,
    step: int,
) -> None:
    """`moments` has two rows, and `step` counts from 1."""
    first, second = moments[0], moments[1]
    keep1, take1 = np.float32(beta1), np.float32(1 - beta1)
    keep2, take2 = np.float32(beta2), np.float32(1 - beta2)
    size = np.float32(lr / (1 - beta1 ** float(step)))
    correction = np.float32(1 / np.sqrt(1 - beta2 ** float(step)))
    for i in range(weights.size):
        g = scale * gradient[i]
        mean = _flushed(keep1 * first[i] + take1 * g)
        square = _flushed(keep2 * second[i] + take2 * g * g)
        first[i], second[i] = mean, square
        weights[i] -= size * mean / (np.sqrt(square) * correction + eps)


@kernel("vector vector real")
def blend(target: Floats, source: Floats, tau: float) -> None:
    """Move `target` the fraction `tau` of the way to `source`. With 1 it is an exact copy."""
    if len(target) != len(source):
        raise ValueError("The two blocks differ in size.")
    if tau == 1:
        for i in range(target.size):
            target[i] = source[i]
    else:
        for i in range(target.size):
            target[i] += tau * (source[i] - target[i])
