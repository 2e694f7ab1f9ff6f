"""bfloat16 products against torch's float64 products of rounded factors, and where a run uses them."""

import copy
import json

import numpy as np
import pytest
import torch
from support import ENVIRON, python
from torch.nn import functional

import hogwild
from hogwild.kernels import jit
from hogwild.layers import Convolution, Dense, Image, NetworkSpec, weight_count
from hogwild.nets import convolutions, layout, precision
from hogwild.nets.arrays import FORWARD
from hogwild.nets.backends import make_network
from hogwild.nets.compiled_layers import CompiledConvolution, CompiledDense
from hogwild.runtime.plan.resolve import make_plan

needs_bfloat16 = pytest.mark.skipif(not jit.HAS_BFLOAT16, reason="needs an AMD processor with avx512_bf16")
WIDE = {"precision": "auto", "network": {"hidden": [128, 128]}, "batch_size": 64}


def rounded(values):
    return values.float().bfloat16().double()


def through(product, x, matrix, rounds=True):
    """Return a product of rounded factors. Its gradients are products of rounded factors too."""
    if not rounds:
        return product(x, matrix)
    y = product(*(each + (rounded(each) - each).detach() for each in (x, matrix)))
    y.register_hook(rounded)
    return y.clone()


def apply(layer, weights, x, rounds=True):
    matrix, bias = weights[: -layer.tensors[1][0]].reshape(layer.tensors[0]), weights[-layer.tensors[1][0] :]
    if isinstance(layer, Dense):
        y = through(torch.matmul, x, matrix, rounds) + bias
    else:
        images = (x * float(np.float32(layer.gain))).reshape(-1, *layer.input_shape).permute(0, 3, 1, 2)
        y = through(
            lambda *both: functional.conv2d(*both, None, layer.stride), images, matrix.permute(0, 3, 1, 2), rounds
        )
        y = (y.permute(0, 2, 3, 1) + bias).flatten(1)
    return getattr(torch, layer.activation)(y) if layer.activation else y


def compiled(layer, weights):
    gradient = np.full_like(weights, np.nan)
    if isinstance(layer, Dense):
        return CompiledDense([layer], weights, gradient, True, rounded=[0]), gradient
    return CompiledConvolution(layer, weights, gradient, True, rounded=True), gradient


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def error(found, expected):
    expected = expected.detach().numpy()
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


LAYERS = [
    *((Dense(*sides), rows) for sides in [(1, 1), (2, 9), (33, 5), (7, 31), (97, 113)] for rows in (16, 23)),
    (Dense(257, 70, "relu"), 259),  # Every product takes a second pass, whose depth is odd.
    (Dense(64, 515), 17),
    (Dense(611, 235, "relu"), 33),  # The matrix is streamed, and its gradient is written in bands.
    (Convolution((10, 10, 4), 16, (3, 3), 1), 37),  # The last group is odd.
    (Convolution((11, 14, 3), 22, (4, 4), 2), 5),
    (Convolution((9, 8, 16), 16, (4, 4), 2, activation=None), 1),
    (Convolution((7, 5, 6), 102, (3, 2), 1), 4),
    (Convolution((6, 6, 8), 8, (1, 1), 1), 3),
    (Convolution((84, 84, 4), 32, (8, 8), 4), 3),
    (Convolution((22, 18, 6), 16, (3, 3), 1, gain=0.5), 7),  # Its images are scaled and rounded in pieces.
]


@pytest.fixture
def fenced_pairs(monkeypatch):
    """The room for pairs begins as NaNs, which a stray read would spread, between fences that must stay whole."""
    made, nans = [], np.uint32(0x7FC07FC0)

    def make(size):
        made.append(np.full(size + 2048, nans))
        return made[-1][1024:-1024].view(np.float32)

    monkeypatch.setattr("hogwild.nets.compiled_layers.scratch_for_pairs", make)
    yield
    assert made and all((room[:1024] == nans).all() and (room[-1024:] == nans).all() for room in made)


@needs_bfloat16
@pytest.mark.parametrize(("layer", "rows"), LAYERS, ids=str)
def test_layer_sums_the_products_of_rounded_factors(layer, rows, fenced_pairs):
    weights, x, dy = normal(weight_count(layer)), normal(rows, layer.inputs), normal(rows, layer.outputs)
    block, inputs = (torch.tensor(each).double().requires_grad_() for each in (weights, x))
    expected = apply(layer, block, inputs)
    expected.backward(torch.tensor(dy).double())
    ours, gradient = compiled(layer, weights)
    narrow = isinstance(layer, Dense) and layer.outputs <= 8 < layer.inputs  # Its gradient is not rounded.
    gain = getattr(layer, "gain", 1)  # A convolution gives the gradient of its images once they are scaled.
    for _ in range(2):  # Nothing of one pass may be left in the next.
        assert error(ours.forward(x, FORWARD), expected) < 1e-6
        assert error(gain * ours.backward(dy.copy(), True, True), inputs.grad) < 1e-6
        assert error(gradient, block.grad) < (1e-2 if narrow else 1e-6)


@needs_bfloat16
def test_ties_round_to_even():
    ties = 1 + np.arange(1, 32, 2, dtype=np.float32) / 256
    even = 1 + np.array([0, 4, 4, 8, 8, 12, 12, 16, 16, 20, 20, 24, 24, 28, 28, 32]) / 256
    for x, matrix in [(np.diag(ties), np.eye(16)), (np.eye(16), np.diag(ties))]:
        ours, _ = compiled(Dense(16, 16), np.append(matrix, np.zeros(16)).astype(np.float32))
        assert np.array_equal(ours.forward(x.astype(np.float32), FORWARD), np.diag(even))


@needs_bfloat16
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("layer", [Dense(33, 21), Convolution((5, 6, 2), 18, (3, 3), 1, activation=None)], ids=str)
@pytest.mark.parametrize("where", range(3), ids=["weights", "x", "dy"])
def test_number_that_is_not_finite_reaches_the_same_results_as_in_float32(layer, bad, where):
    weights, x, dy = given = normal(weight_count(layer)), normal(17, layer.inputs), normal(17, layer.outputs)
    given[where].flat[[32, -layer.outputs - 1 if where else 35]] = bad
    block, inputs = (torch.tensor(each).double().requires_grad_() for each in (weights, x))
    expected = apply(layer, block, inputs, rounds=False)
    expected.backward(torch.tensor(dy).double())
    ours, gradient = compiled(layer, weights)
    found = ours.forward(x, FORWARD), ours.backward(dy.copy(), True, True), gradient
    for mine, theirs in zip(found, (expected.detach(), inputs.grad, block.grad), strict=True):
        np.testing.assert_allclose(mine, theirs, atol=1)


def with_trunk(name, image, further=0, **options):
    trunk = convolutions.trunk(name, image)
    return NetworkSpec(trunk.features + further, (128,), 4, "relu", trunk, **options)


@needs_bfloat16
@pytest.mark.parametrize(
    ("spec", "numbers"),
    [
        (NetworkSpec(9, (40, 33, 70), 3, "relu"), {1, 2}),
        (NetworkSpec(9, (40, 33, 70), 3, "tanh"), {1}),
        (with_trunk("narrow", Image(18, 18, 3, 1 / 255, True)), {0, 1, 2}),
    ],
)
def test_network_rounds_only_the_chosen_layers_and_only_to_learn(spec, numbers):
    weights = layout.aligned(layout.size(spec))
    layout.initialize(spec, weights, 0)
    x, dy = normal(21, spec.layers[0].inputs), normal(21, spec.outputs)
    x = np.abs(50 * x).clip(0, 255).astype(np.uint8) if spec.trunk else x
    block, expected = torch.tensor(weights).double().requires_grad_(), torch.tensor(x).double()
    for number, (layer, (start, _)) in enumerate(zip(spec.layers, layout.offsets(spec), strict=True)):
        expected = apply(layer, block[start : start + weight_count(layer)], expected, number in numbers)
    expected.backward(torch.tensor(dy).double())
    network, plain = (make_network("compiled", spec, weights, rounded=each) for each in (numbers, ()))
    y = network.forward(x)
    assert np.array_equal(network.infer(x), plain.infer(x)) and np.array_equal(
        network.predict(x[0]), plain.predict(x[0])
    )
    network.backward(dy)
    assert error(y, expected) < 5e-5 < error(plain.forward(x), expected)
    assert error(network.gradient, block.grad) < 2e-4


@pytest.mark.parametrize(
    ("spec", "rows", "expected"),
    [
        (NetworkSpec(8, (64, 64), 4, "relu"), 4096, set()),
        (NetworkSpec(8, (128, 128), 4, "relu"), 32, set()),
        (NetworkSpec(8, (1024, 1024), 4, "relu"), 8, set()),
        (NetworkSpec(400, (256, 256), 300, "relu"), 256, {1}),
        (NetworkSpec(400, (256, 256), 300, "relu", layer_norm=True), 256, {2}),
        (with_trunk("nature", Image(84, 84, 4, 1 / 255, True)), 32, {0, 1, 2, 3}),
        (with_trunk("nature", Image(84, 84, 4, 1, False)), 32, {1, 2, 3}),
        (with_trunk("nature", Image(84, 84, 4, 1 / 255, True), further=2), 32, {0, 1, 2}),
        (with_trunk("small", Image(10, 10, 7, 1, True)), 32, {1}),  # A row of its patches has 21 numbers.
    ],
)
def test_small_layers_last_layers_and_observed_floats_stay_float32(spec, rows, expected):
    assert precision.paying_layers(spec, rows) == expected


@pytest.mark.parametrize(
    ("has_it", "settings", "rounds"),
    [
        (True, WIDE, True),
        (True, WIDE | {"algo": "sac", "env": "Pendulum-v1"}, True),
        (True, {"env": "CartPole-v0"}, True),
        (True, {"algo": "sac", "env": "Pendulum-v1", "network.hidden": [256, 256]}, False),
        (False, WIDE, False),
        (True, {"env": "LunarLander-v3", "workers": 8}, False),
        (True, WIDE | {"precision": "float32"}, False),
        (True, WIDE | {"backend": "torch"}, False),
        (True, WIDE | {"algo": "ppo"}, False),
    ],
)
def test_only_a_run_that_rounds_loads_the_kernels(monkeypatch, has_it, settings, rounds):
    plan = make_plan(None, {"algo": "dqn", "env": "CartPole-v1", "workers": 1} | settings)
    monkeypatch.setattr(precision, "HAS_BFLOAT16", has_it)  # After the plan is made, as on another node.
    assert ("perceptron_bfloat16" in copy.copy(plan).blueprint.kernels) == rounds


def test_summary_names_the_precision_that_trained_and_a_resumed_run_may_change_it(train, tmp_path):
    settings = WIDE | {"algo": "dqn", "env": "CartPole-v1", "steps": 300, "learning_starts": 100}
    auto, exact = train(**settings, out=tmp_path / "auto"), train(**settings | {"precision": "float32"})
    assert auto.summary["precision"] == ("bfloat16" if jit.HAS_BFLOAT16 else "float32")
    assert exact.summary["precision"] == "float32"
    assert "precision: auto" in (tmp_path / "auto" / "config.yaml").read_text()
    resumed = hogwild.resume(tmp_path / "auto", steps=400, precision="float32", quiet=True)
    assert resumed.summary["precision"] == "float32"


def test_processor_without_the_instruction_has_its_own_cache_and_no_such_kernels(tmp_path):
    script = """
import json
from hogwild.kernels import jit
jit.load_only(["perceptron_bfloat16", "convolution_bfloat16"])
print(json.dumps([jit.HAS_BFLOAT16, jit.cache_folder().name]))
"""
    result = python("-c", script, env=ENVIRON | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)})
    has_it, folder = json.loads(result.stdout)
    assert not has_it and folder != jit.cache_folder().name and not list(tmp_path.rglob("*.nbc"))
