"""The passes of `convolution` with bfloat16 products. Only a run that uses them loads them."""

from __future__ import annotations

import numpy as np

from hogwild.kernels.convolution import Bytes, backward_pass, forward_pass
from hogwild.kernels.jit import HAS_BFLOAT16, Floats, Ints, kernel
from hogwild.kernels.matmul import address

if HAS_BFLOAT16:

    @kernel("vector vector ints table matrix uint8[:,::1] matrix real vector vector matrix")
    def forward(
        pairs: Floats,
        weights: Floats,
        shape: Ints,
        places: Ints,
        x: Floats,
        frames: Bytes,
        scaling: Floats,
        gain: np.float32,
        room: Floats,
        spare: Floats,
        y: Floats,
    ) -> None:
        forward_pass(weights, shape, places, x, frames, scaling, gain, room, spare, y, address(pairs))

    @kernel("vector vector ints table matrix uint8[:,::1] matrix real vector matrix matrix matrix vector matrix")
    def backward(
        pairs: Floats,
        weights: Floats,
        shape: Ints,
        places: Ints,
        x: Floats,
        frames: Bytes,
        scaling: Floats,
        gain: np.float32,
        room: Floats,
        spare: Floats,
        y: Floats,
        dy: Floats,
        gradient: Floats,
        dx: Floats,
    ) -> None:
        backward_pass(
            weights, shape, places, x, frames, scaling, gain, room, spare, y, dy, gradient, dx, address(pairs)
        )
