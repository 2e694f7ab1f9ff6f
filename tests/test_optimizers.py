import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hogwild.config.settings import OptimizerSettings
from hogwild.nets.optimizers import Optimizer, state_shape

TORCH = [
    ({"name": "sgd"}, torch.optim.SGD, {}),
    ({"name": "sgd", "momentum": 0.5}, torch.optim.SGD, {"momentum": 0.5}),
    ({"name": "rmsprop"}, torch.optim.RMSprop, {}),
    ({"name": "rmsprop", "decay": 0.9, "eps": 0.1}, torch.optim.RMSprop, {"alpha": 0.9, "eps": 0.1}),
    ({"name": "adam"}, torch.optim.Adam, {}),
    ({"momentum": 0.5, "decay": 0.9, "eps": 0.01}, torch.optim.Adam, {"betas": (0.5, 0.9), "eps": 0.01}),
]
names = pytest.mark.parametrize("name", ["sgd", "rmsprop", "adam"])


def build(size, learners=1, **settings):
    settings = OptimizerSettings(**settings)
    weights, state = np.zeros(size, np.float32), np.zeros(state_shape(settings, size, learners), np.float32)
    return weights, state, [Optimizer(settings, weights, state, learner) for learner in range(learners)]


@pytest.mark.parametrize(("ours", "theirs", "options"), TORCH)
@given(size=st.integers(1, 300), lr=st.floats(1e-4, 0.1), clip=st.none() | st.floats(0.1, 20))
def test_steps_equal_torch_optims(ours, theirs, options, size, lr, clip):
    weights, _, (optimizer,) = build(size, lr=lr, clip_norm=clip, **ours)
    expected = torch.zeros(size, dtype=torch.float64, requires_grad=True)
    oracle = theirs([expected], lr=lr, **options)
    for count, gradient in enumerate(np.random.default_rng(size).normal(size=(12, size)).astype(np.float32), 1):
        optimizer.step(gradient, count)
        expected.grad = torch.tensor(gradient).double()
        if clip:
            torch.nn.utils.clip_grad_norm_([expected], clip)
        oracle.step()
        np.testing.assert_allclose(weights, expected.detach(), rtol=1e-4, atol=1e-4 * lr)


def test_input_l1_moves_only_the_small_input_weights_toward_zero():
    settings = OptimizerSettings(name="sgd", lr=0.1, input_l1=0.5)
    weights = np.float32([0.15, -0.15, 0.03, -0.03, 0.5, -0.5, 0.15])
    Optimizer(settings, weights, np.zeros((1, 1, 7), np.float32), 0, input_weights=6).step(np.zeros(7, np.float32), 1)
    np.testing.assert_allclose(weights, [0.1, -0.1, 0, 0, 0.5, -0.5, 0.15], atol=1e-7)


@names
@pytest.mark.parametrize("poison", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("place", [0, 50, 100])
def test_gradient_that_is_not_finite_changes_nothing(name, poison, place):
    weights, state, (optimizer,) = build(101, name=name, clip_norm=1.0)
    gradient = np.ones(101, np.float32)
    gradient[place] = poison
    with pytest.raises(FloatingPointError, match="not finite"):
        optimizer.step(gradient, 1)
    assert not weights.any() and not state.any()


@pytest.mark.parametrize(
    ("settings", "second_step"),
    [
        ({"name": "rmsprop", "decay": 0.5}, 1 / 0.75**0.5),  # Shared: the mean square is 0.5, then 0.75.
        ({"name": "sgd", "momentum": 0.5}, 1.0),  # It would be 1.5 with the first learner's velocity.
        ({"name": "adam"}, 1.0),  # Adam's own first step is always the learning rate.
    ],
)
def test_only_rmsprop_shares_its_statistics(settings, second_step):
    weights, _, (first, second) = build(1, learners=2, lr=1.0, **settings)
    first.step(np.ones(1, np.float32), 1)
    weights[:] = 0
    second.step(np.ones(1, np.float32), 1)
    assert -weights[0] == pytest.approx(second_step, rel=1e-5)


@names
def test_statistics_of_dead_units_never_become_denormal(name):
    _, state, (optimizer,) = build(8, name=name, decay=0.5, momentum=None if name == "rmsprop" else 0.5)
    for count in range(1, 200):
        optimizer.step(np.full(8, count == 1, np.float32), count)
        assert ((state == 0) | (abs(state) >= np.finfo(np.float32).tiny)).all()


@pytest.mark.parametrize(
    ("schedule", "rates"),
    [("constant", [1, 1, 1, 1]), ("linear", [1, 0.8, 0.2, 0.2]), ("cosine", [1, 0.2 + 0.8 * 0.853553, 0.2, 0.2])],
)
def test_schedule_sets_the_size_of_the_step(schedule, rates):
    weights, _, (optimizer,) = build(1, name="sgd", lr=2.0, final_fraction=0.2, schedule=schedule, schedule_steps=100)
    for steps, rate in zip([0, 25, 100, 500], rates, strict=True):
        weights[:] = 0
        optimizer.advance(steps)
        optimizer.step(np.ones(1, np.float32), 1)
        assert -weights[0] == pytest.approx(2 * rate, rel=1e-5)
