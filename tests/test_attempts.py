"""A run that moves from one attempt to the next. A script stands in for the policy that decides when."""

import json
import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
import yaml
from safetensors.numpy import load_file
from support import episodes, metrics
from toy_cue import LENGTH, Copy, Cue

import hogwild
from hogwild import cli
from hogwild.errors import InputError
from hogwild.runtime.plan import stalls
from hogwild.runtime.plan.resolve import make_plan
from hogwild.runtime.plan.stalls import Begin, GoBack
from hogwild.runtime.shared import samples
from hogwild.studies.design import Condition

COPY, CUE = "toy_cue:Copy-v0", "toy_cue:Cue-v0"
MEMORY = Begin("memory", {"algo": "ppo", "network.lstm": 16}, "It needs memory.")
HORIZON = Begin("longer horizon", {"gamma": 0.999}, "It is short-sighted.")
# It never learns, and the cue does not get through so many single ReLUs, so it is not right by luck either.
BLIND = Begin("blind", {"algo": "ppo", "optimizer.lr": 1e-12, "network.hidden": [1, 1, 1, 1, 1, 1, 1, 1]}, "Why not.")
EVAL = {"episodes": 40, "every_steps": 500}


@pytest.fixture
def script(monkeypatch):
    """Give (share of the budget, answer) pairs. Returns a list that gains every situation that is asked about."""

    def follow(*cues):
        seen = []

        def decide(run):
            seen.append(run)
            answer = next((answer for share, answer in reversed(cues) if run.used >= share), None)
            if isinstance(answer, Begin):
                return None if answer.remedy in {*run.skipped, *(each.remedy for each in run.attempts)} else answer
            return answer

        monkeypatch.setattr(stalls, "decide", decide)
        return seen

    return follow


def config(path):
    return yaml.safe_load((Path(path) / "config.yaml").read_text())


def is_right(policy):
    """Whether it takes the paid action for both cues of Copy."""
    return all(policy.predict(np.array([2 * cue - 1, 2 / 3], np.float32))[0] == cue for cue in (0, 1))


def check_accounts(result, steps):
    summary, rows = result.summary, np.loadtxt(result.path / "episodes.csv", delimiter=",", skiprows=1)
    assert summary["env_steps"] == sum(each["steps"] for each in summary["attempts"]) == steps
    assert summary["episodes"] == sum(each["episodes"] for each in summary["attempts"]) == len(rows)
    spans = sorted(span for each in summary["attempts"] for span in each["spans"])
    assert [0, *(end for _, end in spans)] == [*(start for start, _ in spans), steps]
    assert all(each["steps"] == sum(end - start for start, end in each["spans"]) for each in summary["attempts"])
    assert steps - 300 <= LENGTH * len(rows) <= steps  # Each switch drops the episodes that are under way.
    assert rows[:, 1].max() <= steps and (np.diff(rows[:, 0]) >= 0).all()


def test_remedies_are_on_only_when_the_user_left_the_choice_to_the_run(tmp_path):
    assert make_plan(None, {"env": CUE}).settings.remedies
    for given in (
        {"algo": "dqn"},
        {"env": "CartPole-v1"},
        {"defaults": "plain"},
        {"sync": "locked"},
        {"serial": True, "gradient_delay": 0},
        {"probe_every": 10},
        {"update_rule": "dc-asgd"},
        {"retry_every": 1000, "target_score": 1},
        {"remedies": False},
    ):
        assert not make_plan(None, {"env": CUE} | given).settings.remedies, given
    make_plan(None, {"env": CUE}).create_folder(tmp_path)
    for settings in ({"env": CUE}, {"config": str(tmp_path)}):
        assert not Condition("one", {}, settings).plan(0).settings.remedies


def test_memory_solves_what_the_first_attempt_could_not_and_the_caller_is_told(train, script, capsys, tmp_path):
    script((0.1, MEMORY))
    result = train(env=Cue(), steps=40_000, workers=1, target_score=0.9, eval=EVAL, quiet=False)
    summary, told = result.summary, capsys.readouterr().err
    assert (summary["status"], summary["algo"], summary["eval_score"], summary["resumes"]) == ("solved", "ppo", 1, 0)
    first, second = summary["attempts"]
    assert (first["algo"], first["saved"], second["saved"]) == ("dqn", False, True)
    assert (second["remedy"], second["settings"], second["why"]) == MEMORY
    assert "It needs memory." in told and "network.lstm=16" in told and "policy.predict(observation, state)" in told

    policy, env = hogwild.load(result), Cue()
    for seed in range(6):
        observation, state = env.reset(seed=seed)[0], None
        for _ in range(LENGTH):
            action, state = policy.predict(observation, state)
            observation, reward, *_ = env.step(action)
        assert policy.recurrent and reward == 1
    hogwild.export(result, tmp_path / "policy.pt")
    for each in (policy, hogwild.load(tmp_path / "policy.pt")):
        each.predict(observation)
        with pytest.raises(InputError, match="needs its state back"):
            each.predict(observation)
    assert hogwild.evaluate(policy, Cue(), episodes=10).mean == 1


@pytest.mark.parametrize(("serial", "own_env"), [(True, True), (True, False), (False, True), (False, False)])
def test_an_earlier_attempts_better_policy_is_saved_and_scored_afresh(train, script, serial, own_env):
    script((0.4, BLIND))
    heard, prizes = [], np.array([2.0])

    def callback(kind, data):
        heard.append(kind)

    result = train(
        env=Copy,
        env_kwargs={"prizes": prizes},
        steps=6000,
        workers=2 if own_env else 1,
        serial=serial,
        step_cost=0 if serial else 3e-4,  # So that the launcher has time to switch.
        eval=EVAL | {"own_env": own_env},
        callback=callback,
    )
    summary = result.summary
    check_accounts(result, 6000)
    assert [each["saved"] for each in summary["attempts"]] == [True, False]
    assert (summary["algo"], summary["eval_score"], summary["evaluation"]["episodes"]) == ("dqn", 2, 40)
    assert is_right(hogwild.load(result.path / "checkpoints/best.safetensors"))
    assert heard.count("episode") == summary["episodes"]
    assert 0 < summary["startup_seconds"] < 60


def test_the_reported_episodes_took_no_part_in_any_choice(train, script):
    seeds = []

    class Noting(Copy):
        def reset(self, seed=None, options=None):
            seeds.append(seed)
            return super().reset(seed)

    script((0.5, BLIND))
    train(env=lambda: Noting(), steps=4000, eval=EVAL)
    given = [seed for seed in seeds if seed is not None]
    assert len(set(given[-40:])) == 40 and set(given[-40:]).isdisjoint(given[:-40])


def test_schedules_count_each_attempts_own_steps_and_end_with_the_budget(train, script):
    seen = script((0.25, HORIZON), (0.75, GoBack(0, "It was better.")))
    result = train(env=COPY, steps=8000, workers=1, log={"every_steps": 100}, exploration={"over": 4000, "end": 0})
    check_accounts(result, 8000)
    start, length = result.summary["attempts"][0]["steps"] - 2000, result.summary["attempts"][1]["steps"]
    for line in (line for line in metrics(result) if line["exploration"] is not None):
        steps, number = line["env_steps"], line.get("attempt")
        own = steps if number is None else steps - start if number == 2 else steps - length
        assert line["exploration"] == pytest.approx(max(0, 1 - own / 4000), abs=0.05)
    warming_up = [line for line in metrics(result) if line.get("attempt") == 2 and line["env_steps"] < start + 900]
    assert len({line["updates"] for line in warming_up}) == 1 < len(warming_up)
    assert config(result)["optimizer"]["schedule_steps"] == 8000 - length

    # The first attempt went on with its own optimizer and replay.
    first, state = result.summary["attempts"][0], load_file(max((result.path / "checkpoints").glob("state-*")))
    parked = load_file(result.path / "checkpoints/attempt-1/state.safetensors")
    gained = (state["version/q"] - parked["version/q"]).item()
    assert gained == pytest.approx(2000 / config(result)["update_every"], rel=0.05)
    rows = sum(len(load_file(path)["rows"]) for path in (result.path / "checkpoints/replay").iterdir())
    assert first["steps"] - 50 <= rows <= first["steps"]
    for attempt in seen[-1].attempts:
        assert attempt.steps - 100 <= attempt.episodes[-1, 0] <= attempt.steps and len(attempt.screenings)


@pytest.mark.parametrize("budget", [{"episodes": 1500}, {"seconds": 0.6}])
def test_other_budgets_are_shared_too(train, script, budget):
    script((0.5, HORIZON))
    result = train(env=COPY, workers=1, log={"every_steps": 64}, **budget)
    ((key, limit),) = budget.items()
    assert sum(each[key] for each in result.summary["attempts"]) == pytest.approx(result.summary[key])
    assert result.summary[key] == limit or key == "seconds"
    rates = [line["exploration"] for line in metrics(result) if line.get("attempt") == 2 and line["exploration"]]
    assert key == "seconds" or (rates[0] > 0.8 and rates[-1] < 0.1)


def test_a_seeded_run_repeats_even_from_its_config(train, script, tmp_path):
    script((0.3, HORIZON), (0.6, MEMORY))
    first = train(env=CUE, steps=3000, seed=None)
    again = hogwild.train(config=first.path / "config.yaml", out=tmp_path, quiet=True)
    assert [each["algo"] for each in again.summary["attempts"]] == ["dqn", "dqn", "ppo"]
    logs = [np.loadtxt(run.path / "episodes.csv", delimiter=",", skiprows=1)[:, 1:] for run in (first, again)]
    assert np.array_equal(*logs) and first.summary["eval_score"] == again.summary["eval_score"]
    assert cli.main(["report", str(first.path), "--out", str(tmp_path / "report")]) == 0


@pytest.mark.parametrize(
    ("given", "remedy"),
    [
        ({"gamma": 0.9}, HORIZON),
        ({"learning_starts": 200}, MEMORY),  # PPO has no such setting.
        ({"checkpoint": {"replay": True}}, MEMORY),  # It would have no effect.
        ({"algo": "dqn", "remedies": True}, MEMORY),
        ({}, Begin("impossible", {"algo": "sac"}, "It takes no such actions.")),
    ],
)
def test_a_remedy_that_is_at_odds_with_the_user_or_the_task_is_skipped(train, script, given, remedy):
    seen = script((0.3, remedy))
    result = train(env=COPY, steps=1500, **given)
    check_accounts(result, 1500)
    assert len(result.summary["attempts"]) == 1 and seen[-1].skipped == {remedy.remedy}
    assert result.summary["evaluation"]


def test_a_remedy_goes_ahead_with_the_users_own_value_of_a_secondary_setting(train, script):
    script((0.3, Begin("far", {"gamma": 0.9999, "n_step": 10}, "It was told to.")))
    summary = train(env=COPY, steps=1500, n_step=4).summary
    assert summary["attempts"][1]["settings"] == {"gamma": 0.9999}


def test_a_solved_run_does_not_switch(train, script):
    script((0.8, BLIND))
    summary = train(env=COPY, steps=5000, target_score=0.9, stop_at_target=False, eval=EVAL).summary
    assert (summary["status"], summary["env_steps"], len(summary["attempts"])) == ("solved", 5000, 1)


def test_a_callback_ends_the_whole_run_with_the_best_policy(train, script):
    script((0.3, BLIND), (0.6, HORIZON))
    result = train(env=COPY, steps=10_000, eval=EVAL, callback=lambda kind, data: data["env_steps"] < 4000)
    summary = result.summary
    assert summary["stopped_by_callback"] and summary["env_steps"] < 4300 and len(summary["attempts"]) == 2
    assert (summary["algo"], summary["eval_score"]) == ("dqn", 1)


def test_an_interrupted_run_gives_the_best_policy_and_resumes_to_further_remedies(train, script, tmp_path):
    def interrupt(kind, data):
        if data["env_steps"] > 4000:
            os.kill(os.getpid(), signal.SIGINT)

    script((0.5, BLIND))
    with pytest.raises(KeyboardInterrupt):
        train(env=COPY, steps=6000, eval=EVAL, callback=interrupt, out=tmp_path)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (summary["status"], summary["algo"], summary["eval_score"]) == ("interrupted", "dqn", None)
    assert is_right(hogwild.load(tmp_path))

    resumed = hogwild.resume(tmp_path, quiet=True, workers=1)
    check_accounts(resumed, 6000)
    assert (resumed.summary["algo"], resumed.summary["eval_score"], resumed.summary["resumes"]) == ("dqn", 1, 1)
    assert hogwild.resume(tmp_path, quiet=True).summary == resumed.summary
    script((0.8, HORIZON))
    longer = hogwild.resume(tmp_path, quiet=True, steps=8000)
    check_accounts(longer, 8000)
    assert [each["remedy"] for each in longer.summary["attempts"]] == [None, "blind", "longer horizon"]


def test_a_kill_between_any_two_files_of_a_switch_loses_nothing(train, script, tmp_path, monkeypatch):
    """A copy of the folder after each rename is what kill -9 would leave at that moment."""
    run, copies, replace = tmp_path / "run", [], Path.replace

    def replace_and_copy(path, target):
        replace(path, target)
        is_part_of_a_switch = "attempt-" in str(target) or target.name.startswith(("state-", "config"))
        if is_part_of_a_switch and (run / "checkpoints/attempt-1").exists():
            copies.append(shutil.copytree(run, tmp_path / str(len(copies))))

    script((0.7, BLIND))
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace_and_copy)
        train(env=COPY, steps=3000, workers=1, eval={"episodes": 40, "every_steps": None}, out=run)
    assert len(copies) >= 8
    for copy in copies:
        assert is_right(hogwild.load(copy))
        before = len(episodes(copy))
        resumed = hogwild.resume(copy, quiet=True)
        check_accounts(resumed, 3000)
        assert (resumed.summary["algo"], resumed.summary["eval_score"]) == ("dqn", 1)
        assert len(resumed.summary["attempts"]) == 2 and resumed.summary["episodes"] >= before


def test_a_sample_of_a_long_attempt_is_evenly_spaced_and_misses_no_extreme():
    sample = samples.ScoreSample({"sample": np.zeros(samples.SHAPE)}, "sample")
    rows = np.stack([np.arange(50_001.0), np.zeros(50_001), np.ones(50_001)], axis=1)
    rows[12_345, 1] = 7
    for piece in np.split(rows, [1, 3, 2048, 2049, 2050, 9000, 9007, 50_000]):
        sample.add(piece)
    assert np.array_equal(sample.rows(), rows[::32]) and sample.count == 50_001
