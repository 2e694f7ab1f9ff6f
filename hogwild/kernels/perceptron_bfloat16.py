"""The passes of `perceptron` with bfloat16 products. Only a run that uses them loads them."""

from __future__ import annotations

from hogwild.kernels.jit import HAS_BFLOAT16, Floats, Ints, kernel
from hogwild.kernels.matmul import address
from hogwild.kernels.perceptron import backward_pass, forward_pass

if HAS_BFLOAT16:

    @kernel("vector vector table matrix matrix matrix vector matrix")
    def forward(
        pairs: Floats,
        weights: Floats,
        layers: Ints,
        scaling: Floats,
        x: Floats,
        inputs: Floats,
        hidden: Floats,
        y: Floats,
    ) -> None:
        forward_pass(weights, layers, scaling, x, inputs, hidden, y, address(pairs))

    @kernel("vector vector table matrix vector matrix matrix vector matrix")
    def backward(
        pairs: Floats,
        weights: Floats,
        layers: Ints,
        x: Floats,
        hidden: Floats,
        dy: Floats,
        scratch: Floats,
        gradient: Floats,
        dx: Floats,
    ) -> None:
        backward_pass(weights, layers, x, hidden, dy, scratch, gradient, dx, address(pairs))
