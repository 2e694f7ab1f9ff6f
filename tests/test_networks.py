import dataclasses
import pickle

import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from support import flat_gradient, torch_twin

from hogwild import InputError
from hogwild.config.settings import Settings
from hogwild.kernels import optimizers, perceptron
from hogwild.layers import LSTM, Convolution, Dense, FeatureExtractor, Image, NetworkSpec
from hogwild.nets import compiled_layers, convolutions, layout
from hogwild.nets.arrays import FORWARD
from hogwild.nets.backends import choose, make_network
from hogwild.nets.dueling import Dueling

widths = st.integers(1, 40) | st.sampled_from([63, 64, 65, 127, 128, 129, 150, 260])
shapes = st.builds(
    NetworkSpec, widths, st.lists(widths, max_size=4).map(tuple), widths, st.sampled_from(["relu", "tanh"])
)
backends = pytest.mark.parametrize("backend", ["compiled", "torch"])


def weights_for(shape):
    weights = layout.aligned(layout.size(shape))
    layout.initialize(shape, weights, seed=1)
    return weights


def normal(*size):
    return np.random.default_rng(size).normal(size=size).astype(np.float32)


def assert_matches_autograd(network, model, head, x):
    expected = head(model(torch.tensor(x).double()))
    dy = normal(*expected.shape)
    model.zero_grad()
    expected.backward(torch.tensor(dy).double())
    np.testing.assert_allclose(network.forward(x), expected.detach(), rtol=1e-4, atol=1e-5)
    # Acting between the two passes must not disturb them.
    np.testing.assert_allclose(network.predict(x[-1]), expected[-1].detach(), rtol=1e-4, atol=1e-5)
    network.backward(dy)
    np.testing.assert_allclose(network.gradient, flat_gradient(model), rtol=1e-4, atol=5e-5)


@backends
@given(shape=shapes, batches=st.lists(widths, min_size=1, max_size=3))
@example(shape=NetworkSpec(8, (64, 64), 4, "relu"), batches=[64])
@example(shape=NetworkSpec(270, (256, 272), 3, "relu"), batches=[21, 9, 2, 270])
@example(shape=NetworkSpec(5, (2, 3, 1), 2, "tanh"), batches=[7])
@example(shape=NetworkSpec(300, (200, 140), 1, "tanh"), batches=[1, 300, 1])
def test_values_and_gradients_equal_autograds(backend, shape, batches):
    weights = weights_for(shape)
    network, model = make_network(backend, shape, weights), torch_twin(shape, weights)
    for rows in batches:
        assert_matches_autograd(network, model, lambda y: y, normal(rows, shape.inputs))


@backends
@given(shape=shapes, rows=widths, wanted=widths)
def test_gradient_of_the_last_inputs_equals_autograds(backend, shape, rows, wanted):
    weights, wanted = weights_for(shape), min(wanted, shape.inputs)
    network, x, dy = make_network(backend, shape, weights), normal(rows, shape.inputs), normal(rows, shape.outputs)
    inputs, dx = torch.tensor(x).double().requires_grad_(), np.zeros((rows, wanted), np.float32)
    torch_twin(shape, weights)(inputs).backward(torch.tensor(dy).double())
    network.forward(x)
    network.backward_to_inputs(dy, dx)
    np.testing.assert_allclose(dx, inputs.grad[:, -wanted:], rtol=1e-4, atol=1e-5)
    assert not network.gradient.any()


@backends
@given(actions=st.integers(1, 20), rows=st.integers(1, 20))
def test_dueling_head_equals_autograds(backend, actions, rows):
    shape = NetworkSpec(3, (16,), actions + 1, "tanh")
    weights = weights_for(shape)

    def head(y):
        return y[:, -1:] + y[:, :-1] - y[:, :-1].mean(1, keepdim=True)

    network = Dueling(make_network(backend, shape, weights))
    assert_matches_autograd(network, torch_twin(shape, weights), head, normal(rows, 3))


@given(shape=shapes, rows=widths)
def test_kernels_write_nothing_past_their_arrays(shape, rows):
    weights, table = weights_for(shape), compiled_layers.table(shape.layers)
    buffers = (
        make_network("compiled", dataclasses.replace(shape, standardized=True), weights)
        .layers[0]
        ._allocate(rows, FORWARD)
    )
    sizes = [*(buffer.size for buffer in buffers[:4]), len(weights), rows * shape.inputs]
    fenced = [np.full(size + 64, 7, np.float32) for size in sizes]
    inputs, hidden, y, scratch, gradient, dx = (array[32:-32] for array in fenced)
    x, y, scratch = normal(rows, shape.inputs), y.reshape(rows, -1), scratch.reshape(3, -1)
    perceptron.forward(weights, table, normal(2, shape.inputs), x, inputs.reshape(rows, -1), hidden, y)
    perceptron.backward(weights, table, x, hidden, y, scratch, gradient, dx.reshape(rows, -1))
    for array in fenced:
        assert (array[:32] == 7).all() and (array[-32:] == 7).all()


def test_tanh_is_accurate_over_its_whole_range():
    network = make_network("compiled", NetworkSpec(1, (1,), 1, "tanh"), np.array([1, 0, 1, 0], np.float32))
    x = np.concatenate([np.linspace(-12, 12, 20001), [-1e30, -1e-20, 1e-20, 1e30]]).astype(np.float32)[:, None]
    np.testing.assert_allclose(network.forward(x), np.tanh(x.astype(float)), rtol=5e-7)
    assert np.abs(network.forward(x)).max() <= 1


@backends
@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_activations_do_not_hide_a_nan(backend, activation):
    shape = NetworkSpec(2, (16,), 2, activation)
    network = make_network(backend, shape, weights_for(shape))
    assert np.isnan(network.forward(np.array([[np.nan, 0]], np.float32))).all()


@backends
def test_network_follows_its_weights_in_place(backend):
    weights = np.array([2, 1], np.float32)
    network, x = make_network(backend, NetworkSpec(1, (), 1, "relu"), weights), np.array([3], np.float32)
    assert network.predict(x) == [7]
    weights[0] = 4
    assert network.predict(x) == [13]


def test_input_of_the_wrong_width_is_refused():
    shape = NetworkSpec(3, (4,), 2, "relu")
    network = make_network("compiled", shape, weights_for(shape))
    with pytest.raises(ValueError, match="width"):
        network.predict(normal(2))
    with pytest.raises(ValueError, match="width"):
        network.forward(normal(5, 2))


def test_layers_are_listed_forward_and_stored_with_the_convolutions_last():
    trunk = convolutions.trunk("small", Image(6, 5, 2, 0.5, True))
    shape = NetworkSpec(4 * 3 * 16 + 1, (7,), 3, "tanh", trunk, lstm_size=5)
    convolution = Convolution((6, 5, 2), 16, (3, 3), 1, 0.5)
    assert shape.layers == (convolution, Dense(193, 7, "tanh"), LSTM(7, 5), Dense(5, 3))
    starts = np.cumsum([0, 193 * 7, 7, 12 * 20, 20, 5 * 3, 3, 16 * 3 * 3 * 2, 16]).tolist()
    assert layout.offsets(shape) == [starts[6:8], starts[0:2], starts[2:4], starts[4:6]]
    assert layout.size(shape) == starts[-1]


def test_back_end_follows_from_the_layers():
    dense = NetworkSpec(3, (4,), 2, "relu")
    recurrent = dataclasses.replace(dense, lstm_size=5)
    settings = Settings(algo="dqn", env="CartPole-v1", workers=1, seed=0, steps=1)
    assert choose(settings, [dense]) == "compiled"
    assert choose(settings, [dense, recurrent]) == "compiled"
    own = dataclasses.replace(dense, trunk=FeatureExtractor((3,), 3, (), build=object))
    assert choose(settings, [dense, own]) == "torch"
    with pytest.raises(InputError, match=r"network\.module needs torch"):
        choose(settings.model_copy(update={"backend": "compiled"}), [dense, own])
    with pytest.raises(ValueError, match="no OwnModule layer"):
        make_network("compiled", own, weights_for(dense))


@pytest.mark.parametrize("outputs", [1, 2, 5, 8, 9])
@pytest.mark.parametrize("width", [7, 64, 150])
def test_rows_result_does_not_depend_on_its_batch(width, outputs):
    shape = NetworkSpec(3, (width,), outputs, "relu")
    network, x = make_network("compiled", shape, weights_for(shape)), normal(21, 3)
    alone = np.array([network.predict(row).copy() for row in x])
    np.testing.assert_array_equal(network.forward(x), alone)


ONES = np.ones(4, np.float32)
UNFIT = {
    "no array": [1.0] * 4,
    "doubles": ONES.astype(float),
    "integers of the same size": ONES.astype(np.int32),
    "swapped bytes": ONES.astype(ONES.dtype.newbyteorder()),
    "two axes": ONES[None],
    "gaps": np.ones(8, np.float32)[::2],
    "read-only": np.frombuffer(ONES.tobytes(), np.float32),
    "unaligned": np.zeros(17, np.uint8)[1:].view(np.float32),
}


@pytest.mark.parametrize("unfit", UNFIT.values(), ids=UNFIT)
def test_kernel_refuses_an_array_that_it_would_misread(unfit):
    with pytest.raises(TypeError):
        optimizers.blend(target := np.zeros(4, np.float32), unfit, 1)
    assert not target.any()


def test_kernel_takes_every_array_that_fits():
    subclass = type("Subclass", (np.ndarray,), {})
    for source in (ONES.view(subclass), pickle.loads(pickle.dumps(ONES)), np.ones((3, 4), np.float32)[1]):
        optimizers.blend(target := np.zeros(4, np.float32), source, np.float64(0.25))
        assert target.tolist() == [0.25] * 4
