"""Dense networks on one core: the compiled back end against torch, whose products use BLAS, and each pass by itself."""

from __future__ import annotations

import itertools
import time
import timeit
from collections.abc import Callable

import numpy as np

from benchmarks import common
from hogwild.interfaces import NetworkSpec
from hogwild.nets import layout
from hogwild.nets.backends import make_network, one_thread
from hogwild.tape import Tape

# The widths from the inputs to the outputs, the activation, and the rows.
PASSES = [
    ((4, 64, 64, 2), "tanh", 1),
    ((4, 64, 64, 2), "tanh", 21),
    ((4, 64, 64, 2), "tanh", 64),
    ((4, 64, 64, 1), "relu", 100),
    ((4, 256, 256, 2), "tanh", 21),
    ((4, 256, 256, 1), "relu", 100),
    ((17, 48, 48, 48, 6), "tanh", 33),
    ((17, 400, 300, 6), "relu", 256),
    ((376, 256, 256, 34), "relu", 256),
    ((17, 1024, 1024, 6), "relu", 512),
]
_ROUNDS, _OPERATIONS_A_ROUND = 50, 10**7


def microseconds(backend: str, shape: NetworkSpec, batch: int) -> float:
    weights = layout.aligned(layout.size(shape))
    layout.initialize(shape, weights, seed=0)
    network = make_network(backend, shape, weights)
    x = np.random.default_rng(0).standard_normal((batch, shape.inputs), np.float32)
    timer = timeit.Timer(lambda: network.backward(network.forward(x)))
    with one_thread(backend):
        calls, _ = timer.autorange()
        return float(np.median(timer.repeat(5, calls))) / calls * 1e6


def seconds_on_a_tape(function: Callable[[], object], calls: int) -> float:
    """Return the least time that the kernels of a call take, with no Python between them."""
    tape = Tape(lambda: [function() for _ in range(calls)])
    return min(timeit.repeat(tape, timer=time.thread_time, repeat=_ROUNDS, number=1)) / calls


def passes(widths: tuple[int, ...], activation: str, rows: int) -> None:
    shape = NetworkSpec(widths[0], widths[1:-1], widths[-1], activation)
    weights = layout.aligned(layout.size(shape))
    layout.initialize(shape, weights, seed=0)
    network = make_network("compiled", shape, weights)
    x, dy = (np.random.default_rng(0).standard_normal((rows, n), np.float32) for n in (widths[0], widths[-1]))
    network.forward(x)
    first, *rest = (2 * rows * inputs * outputs for inputs, outputs in itertools.pairwise(widths))
    figures = []
    for function, operations in (
        (lambda: network.forward(x), first + sum(rest)),
        (lambda: network.backward(dy), first + 2 * sum(rest)),
    ):
        seconds = seconds_on_a_tape(function, 1 + _OPERATIONS_A_ROUND // operations)
        figures += [f"{seconds * 1e6:,.{2 if seconds < 1e-4 else 0}f}", f"{operations / seconds / 1e9:.0f}"]
    common.row(f"{'-'.join(map(str, widths))} {activation}, {rows}", *figures)


def main() -> None:
    common.begin()
    common.header("network, batch", "compiled, µs", "torch, µs", "ratio")
    for width, batch in [(64, 64), (128, 64), (256, 128), (512, 128), (1024, 128)]:
        shape = NetworkSpec(8, (width, width), 4, "relu")
        ours, theirs = (microseconds(backend, shape, batch) for backend in ("compiled", "torch"))
        common.row(f"8-{width}-{width}-4, {batch}", f"{ours:,.0f}", f"{theirs:,.0f}", f"{theirs / ours:.1f}×")
    common.header("network, batch", "forward, µs", "GFLOP/s", "backward, µs", "GFLOP/s")
    for widths, activation, rows in PASSES:
        passes(widths, activation, rows)


if __name__ == "__main__":
    main()
