"""Convolutions, layer norm, a dueling head's streams and the LSTM, on both back ends, against autograd in float64."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import compressed
from torch.nn import functional

from hogwild.layers import Image, LayerNorm, NetworkSpec
from hogwild.nets import convolutions, layout
from hogwild.nets.arrays import FORWARD
from hogwild.nets.backends import make_network
from hogwild.nets.compiled_layers import CompiledLayerNorm
from hogwild.nets.torch_modules import Layers


def oracle(spec, weights, x, first=None, kept=None):
    """The network from its description alone, with torch's own functions. It reads the block in its stored order."""
    used = sum(layer_size for layer_size in map(np.prod, (s for layer in spec.trunk_layers for s in layer.tensors)))
    places = {"dense": 0, "trunk": len(weights) - int(used)}

    def take(where, *shape):
        places[where] += (size := int(np.prod(shape)))
        return weights[places[where] - size : places[where]].reshape(shape)

    def activate(where, y, activation):
        if spec.layer_norm:
            y = functional.layer_norm(y, y.shape[1:], take(where, *y.shape[1:]), take(where, *y.shape[1:]))
        return getattr(torch, activation)(y)

    def dense(y, outputs):
        return y @ take("dense", y.shape[1], outputs) + take("dense", outputs)

    if trunk := spec.trunk:
        y = x[:, : trunk.inputs].reshape(-1, *trunk.input_shape) * trunk.image.gain
        for (_, shape), stride in zip(trunk.tensors[::2], trunk.strides, strict=True):
            kernel, bias = take("trunk", *shape).permute(0, 3, 1, 2), take("trunk", shape[0])
            y = functional.conv2d(y.permute(0, 3, 1, 2), kernel, bias, stride).permute(0, 2, 3, 1)
            y = activate("trunk", y, "relu")
        x = torch.cat([y.flatten(1), x[:, trunk.inputs :]], 1)
    for width in spec.hidden:
        x = activate("dense", dense(x, width), spec.activation)
    if width := spec.lstm_size:
        matrix, bias = take("dense", x.shape[1] + width, 4 * width), take("dense", 4 * width)
        state, outputs = first.unbind(1), []
        for inputs, keep in zip(x.reshape(*kept.shape, -1).unbind(1), kept.T, strict=True):
            state = [part * keep[:, None] for part in state]
            state = torch.lstm_cell(inputs, state, matrix[:-width].T, matrix[-width:].T, bias, 0 * bias)
            outputs.append(state[0])
        x = torch.stack(outputs, 1).flatten(0, 1)
    if not spec.streams:
        return dense(x, spec.outputs)
    x = activate("dense", dense(x, 2 * spec.streams[0]), spec.activation)
    for width in spec.streams[1:]:
        x = activate("dense", torch.cat([dense(half, width) for half in x.chunk(2, 1)], 1), spec.activation)
    advantages, value = x.chunk(2, 1)
    return torch.cat([dense(advantages, spec.outputs - 1), dense(value, 1)], 1)


@st.composite
def specs(draw):
    trunk, widths = None, st.sampled_from([3, 7, 16, 20, 33, 64, 70])
    if draw(st.booleans()):
        layers = draw(st.lists(st.tuples(widths, st.integers(1, 4), st.integers(1, 3)), min_size=1, max_size=2))
        sides = [convolutions._least_side(layers) + draw(st.integers(0, 9)) for _ in range(2)]
        trunk = convolutions.trunk(tuple(layers), Image(*sides, draw(st.integers(1, 5)), 1 / 255, True))
    inputs = (trunk.features if trunk else 1) + draw(st.sampled_from([0, 0, 3]))
    lstm_size = draw(st.just(0) | widths)
    hidden, streams = (tuple(draw(st.lists(widths, max_size=2))) for _ in range(2))
    options = {"layer_norm": draw(st.booleans()), "streams": () if lstm_size else streams}
    options["tail"] = draw(st.sampled_from([3, 0]))
    activation, standardized = draw(st.sampled_from(["relu", "tanh"])), draw(st.booleans())
    return NetworkSpec(inputs, hidden, draw(st.integers(2, 6)), activation, trunk, lstm_size, standardized, **options)


def prepared(spec, rows, rng):
    weights = layout.aligned(layout.size(spec))
    layout.initialize(spec, weights, 0)
    weights *= rng.uniform(0.5, 1.5, len(weights))
    weights += rng.normal(0, 0.01, len(weights))  # So that no layer norm's bias is 0.
    seen, features = (spec.trunk.inputs, spec.trunk.features) if spec.trunk else (0, 0)
    x = np.hstack([rng.integers(256, size=(rows, seen)), rng.normal(size=(rows, spec.inputs - features))])
    return weights, x.astype(np.float32)


def assert_close(found, expected, tolerance=1e-3):
    """By the norm, since a unit on the very edge of a ReLU may fall on either side in float32."""
    expected = expected.detach().numpy()
    assert np.linalg.norm(found - expected) <= tolerance * np.linalg.norm(expected) + 1e-6


def check(spec, backend, sequences, steps):
    rng, rows = np.random.default_rng(0), sequences * steps
    weights, x = prepared(spec, rows, rng)
    network, inputs = make_network(backend, spec, weights), torch.tensor(x).double()
    if spec.standardized:
        network.scaling = np.array([x.mean(0) + 1, rng.uniform(0.05, 2, x.shape[1])], np.float32)
        inputs = torch.tensor(compressed((np.float64(x) - network.scaling[0]) * network.scaling[1], spec.tail))
    first = rng.normal(size=(sequences, 2, spec.lstm_size)).astype(np.float32)
    kept = (rng.random((sequences, steps)) > 0.3).astype(np.float32)
    if spec.lstm_size:
        network.unroll(first, kept)
        network.states = np.zeros((rows, 2, spec.lstm_size), np.float32)
    block, dy = torch.tensor(weights).double().requires_grad_(), rng.normal(size=(rows, spec.outputs)).astype("f")
    expected = oracle(spec, block, inputs.requires_grad_(), torch.tensor(first).double(), torch.tensor(kept).double())
    expected.backward(torch.tensor(dy).double())

    given_dy = dy.copy()
    for _ in range(2):  # Nothing of one pass may be left in the next.
        assert_close(network.forward(x), expected, 1e-4)
        network.infer(x[::-1] + 1)
        network.backward(given_dy)
        for found, wanted in zip(layout.split(spec, network.gradient), layout.split(spec, block.grad), strict=True):
            assert_close(np.concatenate(found, axis=None), torch.cat([part.flatten() for part in wanted]), 5e-3)
    np.testing.assert_array_equal(given_dy, dy)
    if further := spec.inputs - (spec.trunk.features if spec.trunk else 0):
        network.forward(x)
        gradient = network.gradient.copy()
        network.backward_to_inputs(2 * dy, dx := np.zeros((rows, further), np.float32))
        assert_close(dx, 2 * inputs.grad[:, -further:], 5e-3)
        np.testing.assert_array_equal(network.gradient, gradient)
    else:
        assert_close(network.forward(x.astype(np.uint8)), expected, 1e-4)


@pytest.mark.parametrize("backend", ["compiled", "torch"])
@settings(max_examples=80)
@given(spec=specs(), sequences=st.integers(1, 5), steps=st.integers(1, 6))
def test_outputs_and_gradients_equal_autograds(backend, spec, sequences, steps):
    check(spec, backend, sequences, steps)


@pytest.mark.parametrize(
    ("name", "image", "rows"),
    [("nature", (84, 84, 4), 9), ("narrow", (42, 42, 2), 11), ("small", (10, 10, 4), 37), ("small", (2, 7, 1), 3)],
)
def test_named_convolutions_equal_autograds_over_several_groups_of_images(name, image, rows):
    trunk = convolutions.trunk(name, Image(*image, 1 / 255, True))
    check(NetworkSpec(trunk.features, (512,), 6, "relu", trunk), "compiled", rows, 1)


@pytest.mark.parametrize("filters", [8, 16, 48])
@pytest.mark.parametrize(("channels", "size", "stride"), [(3, 4, 2), (7, 3, 1), (1, 5, 2), (1, 1, 2)])
def test_few_filters_equal_autograds_whether_a_patchs_rows_are_even_or_odd(filters, channels, size, stride):
    trunk = convolutions.trunk(((filters, size, stride), (3, 2, 1)), Image(13, 12, channels, 1 / 255, True))
    check(NetworkSpec(trunk.features, (), 6, "relu", trunk), "compiled", 5, 1)


@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_layer_norm_equals_autograds_over_many_long_rows(activation):
    check(NetworkSpec(5, (2077,), 3, activation, layer_norm=True), "compiled", 19, 1)


@pytest.mark.parametrize("learns", [True, False])
def test_layer_norm_keeps_its_digits_in_rows_that_are_far_from_zero_or_begin_with_outliers(learns):
    x = np.random.default_rng(0).standard_normal((4, 6400), np.float32)
    x[0] += 1000
    x[1, 0], x[2, :64], x[3] = 1e4, 1e4, 7.3
    weights = np.repeat(np.float32([1, 0]), 6400)
    found = CompiledLayerNorm(LayerNorm(6400), weights, np.zeros_like(weights), learns).forward(x.copy(), FORWARD)
    np.testing.assert_allclose(found, functional.layer_norm(torch.tensor(x).double(), [6400]), rtol=2e-4, atol=2e-4)


@given(spec=specs(), steps=st.integers(1, 4))
def test_acting_and_the_export_step_by_step_equal_the_whole_sequence(spec, steps):
    weights, x = prepared(spec, steps, np.random.default_rng(0))
    first, kept = torch.zeros(1, 2, spec.lstm_size).double(), torch.ones(1, steps).double()
    expected = oracle(spec, torch.tensor(weights).double(), torch.tensor(x).double(), first, kept)
    network, exported, state = make_network("compiled", spec, weights, learns=False), Layers(spec), None
    with torch.no_grad():
        for tensor, view in exported.pairs(torch.from_numpy(weights)):
            tensor.copy_(view)
        for row, wanted in zip(x, expected, strict=True):
            assert_close(network.predict(row), wanted)
            y, state = exported(torch.tensor(row[None]), state)
            assert_close(y[0].numpy(), wanted)


def test_input_or_gradient_of_another_shape_is_refused_before_any_kernel_reads_it():
    trunk = convolutions.trunk("small", Image(5, 5, 2, 1, True))
    spec = NetworkSpec(trunk.features, (), 2, "relu", trunk, 4)
    weights, x = prepared(spec, 6, np.random.default_rng(0))
    network = make_network("compiled", spec, weights)
    network.unroll(np.zeros((2, 2, 4), np.float32), np.ones((2, 3), np.float32))
    for call, array in (network.forward, x[:, 1:]), (network.infer, x), (network.forward, x[1:]):
        with pytest.raises(ValueError, match=r"width|sequence"):
            call(array)
    network.forward(x)
    with pytest.raises(ValueError, match="shape"):
        network.backward(np.zeros((5, 2), np.float32))
