"""The passes of compiled networks on a tape, against plain calls, which `test_layers.py` checks against autograd."""

import dataclasses
import types

import numpy as np
import pytest

from hogwild.kernels.jit import HAS_BFLOAT16
from hogwild.layers import Image, NetworkSpec
from hogwild.nets import convolutions, layout
from hogwild.nets.backends import make_network
from hogwild.nets.dueling import Dueling
from hogwild.nets.masked import Masked
from hogwild.tape import Tape

SEQUENCES, STEPS, OUTPUTS = 4, 5, 6
TRUNK = convolutions.trunk(((4, 3, 1), (6, 2, 2)), Image(7, 6, 2, 1 / 255, True))
PERCEPTRON = NetworkSpec(5, (16, 9), OUTPUTS, "tanh")
IMAGES = NetworkSpec(TRUNK.features, (12,), OUTPUTS, "relu", TRUNK)
SPECS = {
    "perceptron": PERCEPTRON,
    "linear": dataclasses.replace(PERCEPTRON, hidden=()),
    "layer norm": dataclasses.replace(PERCEPTRON, layer_norm=True),
    "streams": dataclasses.replace(PERCEPTRON, streams=(8, 7)),
    "lstm": dataclasses.replace(PERCEPTRON, lstm_size=7),
    "lstm first": dataclasses.replace(PERCEPTRON, hidden=(), lstm_size=7),
    "images": IMAGES,
    "images and further inputs": dataclasses.replace(IMAGES, inputs=TRUNK.features + 3),
    "images, layer norm and streams": dataclasses.replace(IMAGES, layer_norm=True, streams=(8, 7)),
    "images and lstm": dataclasses.replace(IMAGES, inputs=TRUNK.features + 3, hidden=(), lstm_size=7),
}


class Case:
    """A network and the arrays of its passes, which stay where they are while `change` gives them new contents."""

    def __init__(self, spec, dtype=np.float32, rounded=(), dueling=False, masked=False, backend="compiled"):
        self.spec, self.masked, rows = spec, masked, SEQUENCES * STEPS
        self.seen = spec.trunk.inputs if spec.trunk else 0
        further = spec.inputs - (spec.trunk.features if spec.trunk else 0)
        width, actions = self.seen + further, spec.outputs - dueling
        self.weights = layout.aligned(layout.size(spec))
        self.network = self.inner = make_network(backend, spec, self.weights, rounded=rounded)
        if dueling:
            self.network = Dueling(self.network)
        if masked:
            self.network = Masked(self.network, types.SimpleNamespace(features=width), (actions,))
        self.x, self.other = np.zeros((2, rows, width + masked), dtype)
        self.dy = np.zeros((rows, actions), np.float32)
        self.dx = np.zeros((rows, 0 if dueling or masked else min(2, further)), np.float32)
        self.changing = [self.weights, self.dy]
        if spec.standardized:
            self.inner.scaling = np.zeros((2, width - 1), np.float32)
            self.changing.append(self.inner.scaling)
        self.kept, self.states = np.ones((SEQUENCES, STEPS), np.float32), []
        if spec.lstm_size:
            first, self.inner.states = (np.zeros((n, 2, spec.lstm_size), np.float32) for n in (SEQUENCES, rows))
            self.inner.unroll(first, self.kept)
            self.states = [first, self.inner.states, self.inner.state]

    def change(self, seed):
        rng = np.random.default_rng(seed)
        for array in self.changing + self.states:
            array[:] = rng.normal(0, 0.3, array.shape)
        self.kept[:] = rng.random(self.kept.shape) > 0.3
        for x in self.x, self.other:
            x[:] = rng.integers(256, size=x.shape) if x.dtype == np.uint8 else rng.normal(size=x.shape)
            x[:, : self.seen] = rng.integers(256, size=(len(x), self.seen))
            if self.masked:
                x[:, -1] = rng.integers(1, 2 ** self.dy.shape[1], len(x))

    def passes(self):
        """Acting comes between `forward` and `backward`, where it must disturb nothing."""
        network = self.network
        outputs = [network.forward(self.x), network.infer(self.other), network.predict(self.other[1])]
        network.backward(self.dy)
        if self.dx.size:
            network.backward_to_inputs(self.dy, self.dx)
        self.results = [*outputs, network.gradient, self.dx, *self.states]


def assert_tape_equals_plain_calls(spec, **options):
    taped, plain = Case(spec, **options), Case(spec, **options)
    tape = Tape(taped.passes)
    for seed in range(3):
        taped.change(seed), plain.change(seed)
        tape(), plain.passes()
        for found, expected in zip(taped.results, plain.results, strict=True):
            assert np.isfinite(expected).all() and (expected.any() or not expected.size)
            assert found.tobytes() == expected.tobytes()


@pytest.mark.parametrize("standardized", [False, True])
@pytest.mark.parametrize("wrappers", [(), ("dueling",), ("masked",), ("dueling", "masked")], ids=str)
@pytest.mark.parametrize("name", SPECS)
def test_tape_follows_new_inputs_weights_and_states(name, wrappers, standardized):
    spec = dataclasses.replace(SPECS[name], standardized=standardized)
    assert_tape_equals_plain_calls(spec, **dict.fromkeys(wrappers, True))


@pytest.mark.parametrize("standardized", [False, True])
@pytest.mark.parametrize("name", [name for name, spec in SPECS.items() if spec.trunk])
def test_tape_follows_images_that_are_given_as_bytes(name, standardized):
    assert_tape_equals_plain_calls(dataclasses.replace(SPECS[name], standardized=standardized), dtype=np.uint8)


@pytest.mark.skipif(not HAS_BFLOAT16, reason="This processor has no bfloat16 products.")
@pytest.mark.parametrize(("name", "rounded"), [("perceptron", {1}), ("images", {0, 1, 2})])
def test_tape_follows_layers_that_round_to_bfloat16(name, rounded):
    assert_tape_equals_plain_calls(SPECS[name], rounded=rounded)


@pytest.mark.parametrize("name", SPECS)
def test_each_method_leaves_the_results_of_the_others_alone(name):
    case = Case(SPECS[name], dueling=True, masked=True)
    case.change(0)
    if case.spec.lstm_size:
        case.inner.states = case.inner.states[:1]
        case.inner.unroll(case.states[0][:1], case.kept[:1, :1].copy())
    for network, x in (case.network, case.x), (case.inner, case.x[:, :-1]):
        found = [network.forward(x[:1]), network.infer(x[1:2])]
        before = [each.copy() for each in found]
        network.predict(x[2])
        assert not np.array_equal(*before)
        np.testing.assert_array_equal(found, before)


@pytest.mark.parametrize("spoil", [np.asfortranarray, np.float64])
@pytest.mark.parametrize("argument", ["x", "other", "dy", "dx"])
@pytest.mark.parametrize("name", ["perceptron", "streams", "lstm first", "images and further inputs"])
def test_array_that_needs_converting_works_in_python_and_is_refused_on_a_tape(name, argument, spoil):
    case, plain = Case(SPECS[name]), Case(SPECS[name])
    case.change(0), plain.change(0)
    setattr(case, argument, spoil(getattr(case, argument)))
    case.passes(), plain.passes()
    for found, expected in zip(case.results, plain.results, strict=True):
        np.testing.assert_array_equal(found, expected)
    with pytest.raises(TypeError, match="On a tape"):
        Tape(case.passes)


def test_states_that_need_converting_are_refused_on_a_tape():
    case = Case(SPECS["lstm"])
    case.network.unroll(np.float64(case.states[0]), case.kept)
    case.passes()
    with pytest.raises(TypeError, match="On a tape"):
        Tape(case.passes)


@pytest.mark.parametrize("name", ["streams", "lstm"])
def test_wrappers_give_the_same_around_torch_which_a_tape_refuses(name):
    ours, theirs = (Case(SPECS[name], dueling=True, masked=True, backend=each) for each in ("compiled", "torch"))
    for case in ours, theirs:
        case.change(0)
        case.passes()
    for found, expected in zip(ours.results, theirs.results, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)
    with pytest.raises(TypeError, match="torch"):
        Tape(theirs.passes)
