"""Every tile and edge of the dense layers' kernels against NumPy in float64, with each width of vector.

This file is also the script that a test runs with some of the processor's features hidden.
"""

import ctypes
import itertools
import mmap
import sys

import numpy as np
import pytest
from support import ENVIRON, python

from hogwild.kernels import jit, perceptron, scaling
from hogwild.kernels.activations import LINEAR, RELU, TANH
from hogwild.kernels.numba_internals import target_features
from hogwild.kernels.tile import LANES, NARROW

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
WIDTHS = [*range(1, 10), 15, 16, 17, 31, 32, 33, 47, 48, 49, 63, 64, 65, 128, 256, 259]
# The inputs, the hidden units, the outputs and the rows.
SHAPES = [
    *((5, width, 2, rows) for width, rows in itertools.product(WIDTHS, [*range(1, 19), 21])),
    *(
        (inputs, width, outputs, 11)
        for inputs, outputs in zip(range(1, 10), range(9, 0, -1), strict=True)
        for width in WIDTHS
    ),
    *((64, 64, outputs, rows) for outputs, rows in itertools.product(range(1, 6), [1, 2, 3, 4, 17])),
    *((515, 259, 515, rows) for rows in (1, 3, 16, 23, 129, 260)),  # These are streamed, packed, or summed in parts.
]
FUNCTIONS = {
    LINEAR: (lambda sums: sums, np.ones_like),
    RELU: (lambda sums: np.maximum(sums, 0), lambda sums: sums > 0),
    TANH: (np.tanh, lambda sums: np.cosh(sums) ** -2),
}


def at_the_edge(values):
    """Copy an array so that it ends at a page which may be neither read nor written."""
    values = np.asarray(values, np.float32)
    length = values.nbytes + -values.nbytes % mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, length + mmap.PAGESIZE), np.uint8)
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + length), mmap.PAGESIZE, 0) == 0
    copy = memory[length - values.nbytes : length].view(np.float32).reshape(values.shape)
    copy[...] = values
    return copy


def unwritten(*shape):
    return at_the_edge(np.full(shape, np.nan))


def check_passes(activation, inputs, width, outputs, rows):
    # Eighths have exact sums, so no unit lies on one side of a ReLU here and on the other in float64.
    rng = np.random.default_rng(0)
    shapes = (inputs, width), width, (width, outputs), outputs, (rows, inputs), (rows, outputs)
    first, bias, second, last_bias, x, dy = (rng.integers(-4, 5, shape) / 8 for shape in shapes)
    function, slope = FUNCTIONS[activation]
    sums = x @ first + bias
    delta = dy @ second.T * slope(sums)
    parts = x.T @ delta, delta.sum(0), function(sums).T @ dy, dy.sum(0)
    expected = function(sums) @ second + last_bias, np.concatenate(parts, axis=None), delta @ first.T

    weights = at_the_edge(np.concatenate([first, bias, second, last_bias], axis=None))
    starts = np.cumsum([0, first.size, width, second.size])
    table = np.array([(inputs, width, *starts[:2], activation, 0), (width, outputs, *starts[2:], LINEAR, 0)], np.int64)
    x, dy, hidden, empty = at_the_edge(x), at_the_edge(dy), unwritten(rows * width), np.zeros((0, 0), np.float32)
    y, gradient, dx = found = [unwritten(*each.shape) for each in expected]
    perceptron.forward(weights, table, empty, x, empty, hidden, y)
    scratch = unwritten(3, max(rows * width, NARROW * max(inputs, width)))
    perceptron.backward(weights, table, x, hidden, dy, scratch, gradient, dx)
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=5e-5, err_msg=str((inputs, width, outputs, rows)))


@pytest.mark.parametrize("activation", FUNCTIONS)
def test_passes_equal_numpys_and_stay_within_their_arrays(activation):
    for shape in SHAPES:
        check_passes(activation, *shape)


def test_standardizing_compresses_keeps_a_nan_and_copies_further_columns():
    rng = np.random.default_rng(0)
    for count, further, rows, tail in itertools.product([1, 3, 8, 16, 17, 40], [0, 2], [1, 5], [0, 3]):
        x, moments = 8 * rng.standard_normal((rows, count + further)), rng.standard_normal((2, count))
        x[0, :count] *= 10 ** rng.uniform(0, 30, count)
        x[-1, 0] = np.nan
        z = (x[:, :count] - moments[0]) * moments[1]
        z = np.where(np.abs(z) > 10, np.sign(z) * (10 + tail * np.log(np.abs(z) / 10)), z)
        expected = np.hstack([z, x[:, count:]])
        x = at_the_edge(x)
        for out in (unwritten(*x.shape), x):
            scaling.standardize(at_the_edge(moments), tail, x, out)
            np.testing.assert_allclose(out, expected, rtol=1e-6, atol=1e-5)


@pytest.mark.skipif("+avx2" not in target_features(), reason="needs features to hide")
@pytest.mark.parametrize("features", ["+avx2,+fma", ""], ids=["avx2", "none"])
def test_kernels_are_right_with_narrower_vectors(features, tmp_path):
    hidden = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": str(tmp_path)}
    result = python(__file__, env=ENVIRON | hidden)
    assert result.returncode == 0, result.stderr


if __name__ == "__main__":
    assert LANES == 8
    jit.load_only(["scaling", "perceptron"])
    for each in FUNCTIONS:
        test_passes_equal_numpys_and_stay_within_their_arrays(each)
    test_standardizing_compresses_keeps_a_nan_and_copies_further_columns()
