"""Serial workers on the clock of a machine that has a core for each."""

import json

import numpy as np
import pytest
from support import last_state, make_arena, toy

import hogwild
from hogwild.algorithms import ALGORITHMS
from hogwild.runtime.plan.profile import events

GLIDE = {"env": "toy_envs:Glide-v0", "simulated_clock": True, "target_score": None, "adapt_to_workers": False}
EVERY_STEP = {"update_every": 1, "learning_starts": 0, "pull_slack": 0}


@pytest.fixture
def profile(tmp_path):
    def write(step, pull=0.0, apply=0.0):
        times = {"step": step, "pull q": pull, "apply q": apply}
        seconds = {event: {"step": np.ravel(each).tolist()} for event, each in times.items()}
        (tmp_path / "profile.json").write_text(json.dumps({"format": 1, "about": {}, "seconds": seconds}))
        return str(tmp_path)

    return write


@pytest.mark.parametrize(("workers", "exposed"), [(1, 0.5), (8, 0.25), (16, 0.75)])
def test_rate_and_staleness_are_those_that_queueing_predicts(train, profile, workers, exposed):
    """Each other worker lands one update in a cycle, and a gradient is exposed to them for a share of its own."""
    spread = np.linspace(0.2, 1.8, 9) * 1e-3
    path = profile(spread * (1 - exposed), 0.0, spread * exposed)
    result = train(**GLIDE, **EVERY_STEP, workers=workers, steps=6000, clock_profile=path)
    counts = last_state(result.path).arrays["staleness"]
    assert counts @ np.arange(len(counts)) / counts.sum() == pytest.approx((workers - 1) * exposed, rel=0.05)
    assert result.summary["steps_per_second"] == pytest.approx(1000 * workers, rel=0.05)
    assert (result.summary["env_steps"], result.summary["time_split"]) == (6000, None)


def test_budget_of_seconds_is_on_that_clock_and_a_resumed_run_goes_on_with_it(train, profile):
    result = train(**GLIDE, workers=4, seconds=50, clock_profile=profile(0.1))
    assert result.summary["env_steps"] == pytest.approx(2000, abs=150)
    assert hogwild.resume(result.path, seconds=50, quiet=True).summary["env_steps"] == pytest.approx(4000, abs=300)


def test_profile_has_the_cost_of_a_step_and_makes_a_seed_repeat(train):
    settings = {**GLIDE, "workers": 8, "steps": 1500, "step_cost": 0.002}
    first = train(**settings)
    assert 0 < first.summary["steps_per_second"] < 8 / 0.002
    again = train(**settings, clock_profile=str(first.path))
    np.testing.assert_equal(last_state(again.path).arrays, last_state(first.path).arrays)
    with pytest.raises(hogwild.InputError, match=r"its step_cost is 0\.002, and this run's is 0\.0"):
        train(**settings | {"step_cost": 0}, clock_profile=first.path)
    with pytest.raises(hogwild.InputError, match="another simulated_clock"):
        hogwild.resume(first.path, steps=2000, simulated_clock=False)


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_every_algorithm_runs_with_stale_gradients(train, tmp_path, algo):
    task = {"algo": algo, "env": toy("Glide", algo), **({"planning.mode": "inline"} if algo == "dyna-q" else {})}
    blueprint = make_arena(**task).plan.blueprint
    seconds = {event: {"step": [2e-5, 3e-5]} for event in events(blueprint)}
    (tmp_path / "profile.json").write_text(json.dumps({"format": 1, "about": {}, "seconds": seconds}))
    settings = {**task, "workers": 6, "steps": 3001, "target_score": None}
    settings |= {"learning_starts": 2600} if "learning_starts" in ALGORITHMS[algo].settings_class.model_fields else {}
    summary = train(**settings, simulated_clock=True, clock_profile=str(tmp_path)).summary
    assert summary["env_steps"] == 3001 and summary["staleness"]["p99"] > 1


def test_failing_environment_ends_the_run(train, profile):
    with pytest.raises(hogwild.TrainingError):
        train(**GLIDE | {"env": "toy_envs:Faulty-v0"}, workers=3, clock_profile=profile(1e-3))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"serial": False}, "Set serial to true"),
        ({"gradient_delay": 2}, "gradient_delay to null"),
        ({"algo": "dyna-q"}, "also has a planner"),
        ({"simulated_clock": False, "clock_profile": "."}, "Set simulated_clock to true"),
        ({"clock_profile": "nowhere.json"}, "Cannot read the profile"),
        ({"clock_profile": __file__}, "is not the profile.json"),
    ],
)
def test_simulation_that_cannot_work_is_refused(settings, message):
    with pytest.raises(hogwild.InputError, match=message):
        make_arena(**{"serial": True, "simulated_clock": True} | settings)


@pytest.mark.parametrize(("step", "message"), [(-1.0, "negative"), (0.0, "no time")])
def test_profile_with_impossible_times_is_refused(profile, step, message):
    with pytest.raises(hogwild.InputError, match=message):
        make_arena(serial=True, simulated_clock=True, clock_profile=profile(step))
