"""An LSTM through time. A row is one step of one sequence, and each sequence's steps lie together.

`weights` is the matrix, whose rows take the input and then the last output, and after it the bias. The gates are in
torch.nn.LSTM's order. A state is an output and a cell. kept[sequence, step] is 0 where the state is cleared first.
"""

from __future__ import annotations

from typing import cast

import numpy as np

from hogwild.kernels.activations import sigmoid, tanh
from hogwild.kernels.jit import Floats, helper, kernel
from hogwild.kernels.matmul import NO_FLOOR, address, matmul, transpose
from hogwild.kernels.tile import floats_at, widest_vectors

# The parts of `trace`, each [rows, width]: the output and the cell that a step began with, and its new cell's tanh.
LAST_OUTPUT, LAST_CELL, SQUASHED = range(3)
_ONE = np.float32(1)
_0, _1 = cast(int, np.int64(0)), cast(int, np.int64(1))


@helper
def _open_gates(gates: Floats, recurrent: Floats) -> None:
    """Add the last output's share to the input's, and apply each gate's activation."""
    widest_vectors()
    width = len(gates) // 4
    for gate in range(4):
        sums, more = gates[gate * width :], recurrent[gate * width :]
        if gate == 2:
            for i in range(width):
                sums[i] = tanh(sums[i] + more[i])
        else:
            for i in range(width):
                sums[i] = sigmoid(sums[i] + more[i])


@kernel("vector matrix matrix float32[:,:,::1] matrix float32[:,:,::1] matrix matrix")
def forward(
    weights: Floats, x: Floats, kept: Floats, states: Floats, gates: Floats, trace: Floats, spare: Floats, y: Floats
) -> None:
    """Run each sequence on from its state in `states`, which it overwrites. `spare` has a row of gates for each."""
    widest_vectors()
    (sequences, steps), inputs, width = kept.shape, x.shape[1], y.shape[1]
    if sequences * steps != len(x) or states.shape != (sequences, 2, width):
        raise ValueError("The rows do not make up a sequence for each of the LSTM's states.")
    matrix, wide = address(weights), 4 * width
    recurrence, bias = matrix + 4 * inputs * wide, matrix + 4 * (inputs + width) * wide
    matmul(address(x), inputs, _1, matrix, wide, _1, address(gates), len(x), inputs, wide, bias, NO_FLOOR, _0)
    for step in range(steps):
        for sequence in range(sequences):
            keep, row = kept[sequence, step], sequence * steps + step
            for part in range(2):
                state, began = states[sequence, part], trace[part, row]
                for i in range(width):
                    began[i] = keep * state[i]
        last = address(trace[LAST_OUTPUT, step])
        matmul(last, steps * width, _1, recurrence, wide, _1, address(spare), sequences, width, wide, _0, NO_FLOOR, _0)
        for sequence in range(sequences):
            row = sequence * steps + step
            _open_gates(gates[row], spare[sequence])
            let_in, forget, new, let_out = _gates(gates[row], width)
            output, cell, last_cell = states[sequence, 0], states[sequence, 1], trace[LAST_CELL, row]
            squashed, out = trace[SQUASHED, row], y[row]
            for i in range(width):
                cell[i] = forget[i] * last_cell[i] + let_in[i] * new[i]
            for i in range(width):
                squashed[i] = tanh(cell[i])
            for i in range(width):
                output[i] = out[i] = let_out[i] * squashed[i]


@helper
def _gates(row: Floats, width: int) -> tuple[Floats, Floats, Floats, Floats]:
    return row, row[width:], row[2 * width :], row[3 * width :]


@helper
def _step_back(gates: Floats, last_cell: Floats, squashed: Floats, doutput: Floats, dcell: Floats, out: Floats) -> None:
    """Write the gradient of one row's gates, before their activations, and take `dcell` a step back."""
    widest_vectors()
    width = len(dcell)
    let_in, forget, new, let_out = _gates(gates, width)
    dlet_in, dforget, dnew, dlet_out = _gates(out, width)
    # Each loop writes one array. With more, the compiler gives up on proving that they are apart.
    for i in range(width):
        dcell[i] += doutput[i] * let_out[i] * (_ONE - squashed[i] * squashed[i])
    for i in range(width):
        dlet_in[i] = dcell[i] * new[i] * let_in[i] * (_ONE - let_in[i])
    for i in range(width):
        dforget[i] = dcell[i] * last_cell[i] * forget[i] * (_ONE - forget[i])
    for i in range(width):
        dnew[i] = dcell[i] * let_in[i] * (_ONE - new[i] * new[i])
    for i in range(width):
        dlet_out[i] = doutput[i] * squashed[i] * let_out[i] * (_ONE - let_out[i])
    for i in range(width):
        dcell[i] *= forget[i]


@kernel("vector matrix matrix matrix float32[:,:,::1] matrix float32[:,:,::1] matrix vector vector matrix")
def backward(
    weights: Floats,
    x: Floats,
    kept: Floats,
    gates: Floats,
    trace: Floats,
    dy: Floats,
    dstates: Floats,
    dgates: Floats,
    spare: Floats,
    gradient: Floats,
    dx: Floats,
) -> None:
    """Fill `gradient`, and unless it is empty `dx`, from the `gates` and the `trace` that `forward` left.

    `dstates` is [2, sequences, width], and `spare` has room for the last output's rows of the matrix.
    """
    widest_vectors()
    (sequences, steps), inputs, width = kept.shape, x.shape[1], dy.shape[1]
    matrix, wide, rows, delta = address(weights), 4 * width, len(x), address(dgates)
    transpose(matrix + 4 * inputs * wide, width, wide, address(spare))
    for i in range(dstates.size):
        floats_at(address(dstates))[i] = 0
    for step in range(steps - 1, -1, -1):
        for sequence in range(sequences):
            row, doutput, dcell = sequence * steps + step, dstates[0, sequence], dstates[1, sequence]
            keep, given = kept[sequence, min(step + 1, steps - 1)], dy[row]
            for i in range(width):
                doutput[i] = keep * doutput[i] + given[i]
                dcell[i] *= keep
            _step_back(gates[row], trace[LAST_CELL, row], trace[SQUASHED, row], doutput, dcell, dgates[row])
        if step:
            first, out = address(dgates[step]), address(dstates)
            matmul(first, steps * wide, _1, address(spare), width, _1, out, sequences, wide, width, _0, NO_FLOOR, _0)

    out, last = address(gradient), address(trace[LAST_OUTPUT])
    matmul(address(x), _1, inputs, delta, wide, _1, out, inputs, rows, wide, _0, NO_FLOOR, _0)
    matmul(last, _1, width, delta, wide, _1, out + 4 * inputs * wide, width, rows, wide, _0, NO_FLOOR, _0)
    spare[0] = _ONE  # With strides of zero, a single 1 is the row of ones that sums the columns.
    matmul(address(spare), _0, _0, delta, wide, _1, out + 4 * (inputs + width) * wide, _1, rows, wide, _0, NO_FLOOR, _0)
    if len(dx):
        matmul(delta, wide, _1, matrix, _1, wide, address(dx), rows, wide, inputs, _0, NO_FLOOR, _0)
