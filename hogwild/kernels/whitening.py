"""Shrinking a dense layer's gradient along the few directions of its inputs in which it is largest.

A layer's gradient G is [inputs + 1, outputs], with the bias's as the last row. The directions are the leading
eigenvectors of the running mean of G Gᵀ / |G|², which orthogonal iteration follows (Golub and Van Loan 2013, §7.3).
"""

from __future__ import annotations

from typing import cast

import numpy as np

from hogwild.kernels.jit import Floats, Ints, helper, kernel
from hogwild.kernels.matmul import NO_FLOOR, address, matmul
from hogwild.kernels.tile import floats_at, widest_vectors

# The columns of `layers`. The last two are where the layer begins in a gradient, and in each row of `state`.
ROWS, OUTPUTS, DIRECTIONS, GRADIENT, STATE = range(5)
# The rows of `state`, which hold [directions, rows] for each layer: the directions, the running mean times each, and
# each times the share that a gradient loses along it.
BASIS, PRODUCTS, CUTS = range(3)
_ZERO, _ONE = np.float32(0), np.float32(1)
_FAINTEST = np.float32(1e-25)  # A squared norm that is still safe to divide by.
_LEAST_WEIGHT = 0.03  # Of a gradient in the running mean.
_EAGER = 16  # So many first gradients all enter that mean, and each renews the directions.
_MEASURE_EVERY, _RENEW_EVERY = 4, 16
# Numba would compile a further copy of a helper for each literal 0 or 1 passed to it.
_0, _1 = cast(int, np.int64(0)), cast(int, np.int64(1))


@helper
def _dot(first: int, second: int, count: int) -> np.float32:
    widest_vectors()
    a, b, total = floats_at(first), floats_at(second), _ZERO
    for i in range(count):
        total += a[i] * b[i]
    return total


@helper
def _accumulate(out: int, times: np.float32, other: int, plus: np.float32, count: int) -> None:
    widest_vectors()
    result, b = floats_at(out), floats_at(other)
    for i in range(count):
        result[i] = times * result[i] + plus * b[i]


@helper
def _renew(basis: int, products: int, cuts: int, directions: int, rows: int, floor: np.float32, sizes: Floats) -> None:
    """Take one step of orthogonal iteration. Adding `floor` to every eigenvalue keeps the directions independent."""
    least = np.float32(np.inf)
    for j in range(directions):
        direction, product = basis + 4 * j * rows, products + 4 * j * rows
        _accumulate(direction, floor, product, _ONE, rows)
        for i in range(j):
            earlier = basis + 4 * i * rows
            _accumulate(direction, _ONE, earlier, -_dot(direction, earlier, rows), rows)
        sizes[j] = size = max(np.sqrt(_dot(direction, direction, rows)), floor)
        _accumulate(direction, _ONE / size, product, _ZERO, rows)
        _accumulate(product, _ZERO, direction, size - floor, rows)
        least = min(least, size)
    for j in range(directions):
        _accumulate(cuts + 4 * j * rows, _ZERO, basis + 4 * j * rows, _ONE - least / sizes[j], rows)


@kernel("ints")
def schedule(counts: Ints) -> tuple[float, bool]:
    """Return `weight` and `renews` for the next gradient. `counts` has the gradients so far, and those measured."""
    counts[0] += 1
    measures = counts[0] <= _EAGER or counts[0] % _MEASURE_EVERY == 0
    counts[1] += measures
    weight = max(_LEAST_WEIGHT, 1 / counts[1]) if measures else 0.0
    return weight, counts[0] <= _EAGER or counts[0] % _RENEW_EVERY == 0


@kernel("vector table matrix real real boolean matrix vector")
def whiten(
    gradient: Floats,
    layers: Ints,
    state: Floats,
    weight: float,
    floor: float,
    renews: bool,
    scratch: Floats,
    out: Floats,
) -> None:
    """Set `out` to the gradient, with each direction's part divided by its eigenvalue over the least of them.

    The gradient first enters the running mean with this `weight`, unless that is 0. `floor` is a share of the mean
    eigenvalue. `scratch` has two rows, each as long as any layer's gradient or state.
    """
    if len(gradient) != len(out):
        raise ValueError("The gradient does not have as many numbers as the weights.")
    widest_vectors()
    for i in range(len(out)):
        out[i] = gradient[i]
    parts, spare = address(scratch[0]), address(scratch[1])
    for layer in layers:
        rows, outputs, directions = layer[ROWS], layer[OUTPUTS], layer[DIRECTIONS]
        g, at = address(out) + 4 * layer[GRADIENT], 4 * layer[STATE]
        basis, products, cuts = address(state[BASIS]) + at, address(state[PRODUCTS]) + at, address(state[CUTS]) + at
        matmul(basis, rows, _1, g, outputs, _1, parts, directions, rows, outputs, _0, NO_FLOOR, _0)
        squares = _dot(g, g, rows * outputs) if weight else _ZERO
        if _FAINTEST < squares < np.inf:
            matmul(parts, outputs, _1, g, _1, outputs, spare, directions, outputs, rows, _0, NO_FLOOR, _0)
            keep, take = np.float32(1 - weight), np.float32(rows * weight / squares)
            _accumulate(products, keep, spare, take, directions * rows)
            if renews:
                _renew(basis, products, cuts, directions, rows, np.float32(floor), scratch[1])
                matmul(basis, rows, _1, g, outputs, _1, parts, directions, rows, outputs, _0, NO_FLOOR, _0)
        matmul(cuts, _1, rows, parts, outputs, _1, spare, rows, directions, outputs, _0, NO_FLOOR, _0)
        _accumulate(g, _ONE, spare, -_ONE, rows * outputs)
