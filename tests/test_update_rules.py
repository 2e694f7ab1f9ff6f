"""The hook where an update lands."""

import numpy as np
import pytest
import toy_rules
from support import last_state, make_arena, summary, toy

import hogwild
from hogwild.nets.update_rules import RULES
from hogwild.runtime.shared.arena import Counter
from hogwild.runtime.worker.context import ArenaContext

SGD = {"name": "sgd", "lr": 1.0}


def holds(arena):
    return [ArenaContext(arena, rank).parameters("q") for rank in range(len(arena.workers))]


@pytest.mark.parametrize("delay", [0, 1, 3])
def test_rule_sees_the_weights_as_read_and_as_they_are_under_a_delay(delay):
    arena = make_arena(serial=True, gradient_delay=delay, optimizer=SGD, update_rule="toy_rules:Watching")
    arena.arrays["weights/q"][:], workers = 0, holds(arena)
    toy_rules.seen.clear()
    for index in range(10):
        workers[index % 2].pull()
        workers[index % 2].apply(np.full_like(workers[0].shared, -(2.0**index)))
    # After k updates, every weight is 2^k − 1.
    expected = [(-(2.0**k), 2.0 ** max(0, k - delay) - 1, 2.0**k - 1, min(k, delay)) for k in range(10 - delay)]
    assert [(g[0], read[0], now[0], staleness) for g, read, now, staleness in toy_rules.seen] == expected


@pytest.mark.parametrize(
    ("factor", "correction", "moved"), [(1, 1, 0.5), (0.25, 1, 0.125), (1, 0.25, 0.5), (1, -1, -0.5)]
)
def test_factor_scales_adams_step_where_scaling_the_gradient_does_not(factor, correction, moved):
    arguments = {"factor": factor, "correction": correction}
    arena = make_arena(
        optimizer={"lr": 0.5, "input_l1": 0}, update_rule=toy_rules.Scaling, update_rule_kwargs=arguments
    )
    parameters = holds(arena)[0]
    for count in (1, 2):  # The factor does not build up.
        before = parameters.shared.copy()
        assert parameters.apply(np.ones_like(before)) == count
        np.testing.assert_allclose(before - parameters.shared, moved, rtol=1e-4)


def test_factor_of_zero_drops_the_update_and_leaves_the_optimizer_alone():
    arena = make_arena(update_rule="toy_rules:Scaling", update_rule_kwargs={"factor": 0})
    before = {name: array.copy() for name, array in arena.learned().items()}
    parameters = holds(arena)[0]
    assert parameters.apply(np.ones_like(before["weights/q"])) == 0 and parameters.dropped
    assert (arena.total(Counter.UPDATES), arena.total(Counter.DROPPED)) == (0, 1)
    np.testing.assert_equal(arena.learned(), before)


def test_run_whose_rule_drops_everything_says_so(train):
    rule = {"update_rule": "toy_rules:Scaling", "update_rule_kwargs": {"factor": 0}}
    (finding,) = train(env="toy_envs:Glide-v0", steps=1000, target_score=None, **rule).summary["diagnosis"]
    assert "toy_rules:Scaling dropped all" in finding


def test_built_in_rules_follow_their_formulas():
    gradient, read = np.array([3, -4], np.float32), np.zeros(2, np.float32)
    now = read + np.float32(0.1)
    assert [RULES["inverse-staleness"]()(gradient, read, now, staleness) for staleness in (0, 1, 8)] == [1, 1, 1 / 8]
    corrected = gradient.copy()
    assert RULES["dc-asgd"](strength=2, decay=0.75)(corrected, read, now, 1) == 1
    assert corrected == pytest.approx(gradient + 2 * gradient**2 * 0.1 / np.sqrt(0.25 * gradient**2))
    gap_aware = RULES["gap-aware"](decay=0.9999)
    assert gap_aware(gradient, read, read, 0) == 1
    assert [gap_aware(gradient, read, now, 1) for _ in range(500)][-1] == pytest.approx(1 / 2)
    assert gap_aware(gradient, read, 3 * now, 1) == pytest.approx(1 / 4, rel=0.01)


def test_each_rule_gives_other_weights_under_a_delay_and_one_that_does_nothing_gives_the_same(train):
    def weights(rule):
        settings = {"env": "toy_envs:Glide-v0", "gradient_delay": 7, "steps": 1500, "update_rule": rule}
        return last_state(train(**settings).path).arrays["weights/q"].tobytes()

    found = [weights(rule) for rule in ("plain", *RULES, "toy_rules:Scaling")]
    assert len(set(found)) == 1 + len(RULES) and found[0] == found[-1]


@pytest.mark.parametrize("algo", ["a3c", "sac", "dyna-q"])
def test_real_workers_use_a_class_that_has_no_importable_name(train, algo):
    class OnlyFresh:
        def __call__(self, gradient, read, now, staleness):
            return float(staleness == 0)

    settings = {"env": toy("Glide", algo), "algo": algo, "workers": 3, "steps": 6000, "target_score": None}
    result = train(serial=False, update_rule=OnlyFresh, **settings)
    fresh, *stale = last_state(result.path).arrays["staleness"]
    assert result.summary["updates"] == fresh > 0 and result.summary["dropped_updates"] == sum(stale) > 0


@pytest.mark.parametrize(
    ("fault", "words", "serial"),
    [
        ("raises", "(?s)raised an error.*no such thing", False),
        ("nan", "returned nan", False),
        ("inf", "returned -inf", True),
        ("huge", "returned 1e", True),
        ("none", "returned None", True),
        ("array", "returned an array", True),
        ("poisons", "left a gradient that is not finite", True),
        ("writes", "(?s)raised an error.*read-only", True),
    ],
)
def test_faulty_rule_ends_the_run_by_name_and_the_weights_stay_clean(train, tmp_path, fault, words, serial):
    rule = {"update_rule": "toy_rules:Faulty", "update_rule_kwargs": {"fault": fault}}
    with pytest.raises(hogwild.TrainingError, match=words) as failure:
        train(env="toy_envs:Glide-v0", serial=serial, out=tmp_path, **rule)
    assert "toy_rules:Faulty" in str(failure.value) and summary(tmp_path)["restarts"] == 0
    assert all(np.isfinite(array).all() for array in last_state(tmp_path).arrays.values())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"update_rule": "dcasgd"}, "Did you mean dc-asgd"),
        ({"update_rule": toy_rules.Scaling()}, "Pass a class"),
        ({"update_rule": "toy_rules:Missing"}, "nothing of that name"),
        ({"update_rule": "no_such_module:Rule"}, "Cannot import no_such_module"),
        ({"update_rule": "toy_rules:Narrow"}, "gradient, read, now, staleness"),
        ({"update_rule": "functools:partial"}, "gradient, read, now, staleness"),
        ({"update_rule": "toy_rules:Faulty"}, "missing 1 required"),
        ({"update_rule": "dc-asgd", "update_rule_kwargs": {"decay": 2}}, "decay from 0"),
        ({"update_rule_kwargs": {"decay": 0.5}}, "plain takes none"),
        ({"update_rule": "dc-asgd", "sync": "synchronous"}, "nothing to correct"),
        ({"update_rule": "dc-asgd", "algo": "dyna-q", "env": "hogwild/DynaMaze-v0"}, "this run has none"),
    ],
)
def test_rule_that_cannot_work_is_refused(settings, message):
    with pytest.raises(hogwild.InputError, match=message):
        make_arena(**settings)
