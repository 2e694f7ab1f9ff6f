"""When a run counts as stalled, which remedy it tries, and what the diagnosis says of those that it has not tried."""

import re

import numpy as np
import pytest
from support import make_arena
from toy_cue import Copy, Cue
from toy_hard import Bandit, Chain, Corridor, Wait

from hogwild.cli import commands, parser
from hogwild.evaluation.diagnosis import diagnose
from hogwild.evaluation.remedies import HORIZON, MEMORY, NOVELTY
from hogwild.runtime.plan.attempts import Attempt, Attempts, Score, leader
from hogwild.runtime.plan.stalls import Evidence, GoBack, Situation, decide

BUDGET = 200_000
SMALL = {"network.hidden": [32, 32], "eval": {"episodes": 40}}


def attempt(curve, share, remedy=None, noise=0.05, length=10):
    """`curve` gives the mean score at each share of the attempt's own steps."""
    done = np.linspace(0, 1, 600)
    scores = np.array([curve(each) for each in done]) + np.random.default_rng(0).normal(0, noise, len(done))
    episodes = np.column_stack([done * share * BUDGET, scores, np.full(len(done), length)])
    return Evidence(remedy, int(share * BUDGET), share, episodes, np.zeros((0, 3)), Score(curve(1), noise, 50))


def answer(*attempts, used=None, skipped=()):
    used = used or sum(each.share for each in attempts)
    return decide(Situation(attempts, len(attempts) - 1, used, False, frozenset(skipped)))


def plateau(done):
    return min(1, 5 * done)


@pytest.mark.parametrize("share", [0.2, 0.5, 0.7])
def test_a_run_that_is_still_gaining_goes_on(share):
    assert answer(attempt(np.sqrt, share)) is None


def test_a_plateau_counts_only_after_a_fifth_of_the_budget_and_while_there_is_room_for_a_remedy():
    assert [bool(answer(attempt(plateau, share))) for share in (0.15, 0.2, 0.7, 0.8)] == [False, True, True, False]


def test_the_remedy_follows_what_the_episodes_show():
    assert answer(attempt(plateau, 0.2)).remedy == MEMORY
    assert answer(attempt(plateau, 0.2, length=500)).remedy == HORIZON
    assert answer(attempt(plateau, 0.2, length=500), skipped=[HORIZON]).remedy == MEMORY
    assert answer(attempt(lambda done: 0, 0.2, noise=0, length=500)).remedy == NOVELTY


def test_a_remedy_that_trails_is_dropped_early_and_one_that_is_catching_up_is_not():
    first = attempt(plateau, 0.2)
    assert answer(first, attempt(lambda done: 0.2 * done, 0.1, MEMORY)).to == 0
    assert answer(first, attempt(lambda done: 0.9 * done, 0.1, MEMORY)) is None


def test_the_end_of_the_budget_goes_to_the_best_attempt():
    first = attempt(plateau, 0.3)
    assert isinstance(answer(first, attempt(lambda done: 0.99 * done, 0.56, MEMORY)), GoBack)
    assert answer(first, attempt(lambda done: 2 * done, 0.56, MEMORY)) is None


def test_the_end_of_the_budget_does_not_go_to_a_policy_that_stands_still():
    screenings = np.array([(steps, 2, 5) for steps in range(0, 60_000, 2000)], float)
    first, second = attempt(plateau, 0.3)._replace(screenings=screenings), attempt(lambda done: 0.5, 0.56, MEMORY)
    assert answer(first, second) is None
    screenings[-1, 1] = 2.1
    assert answer(first, second).to == 0


def test_the_only_attempt_that_has_seen_a_reward_trains_on():
    first, found, third = (attempt(lambda done: 0, 0.25, remedy, noise=0) for remedy in (None, NOVELTY, MEMORY))
    assert answer(first, found, third).to == 0
    found.episodes[100, 1] = 1
    assert answer(first, found, third).to == answer(first, found, third, used=0.9).to == 1
    assert answer(first, found, used=0.9) is None
    first.episodes[100, 1] = 1
    assert answer(first, found, third).to == 0


def test_a_later_attempt_leads_only_by_more_than_luck():
    """The difference of two means of 50 scores with a deviation of 1 has a standard error of 0.2."""
    assert [leader([Score(0, 1, 50), None, Score(mean, 1, 50)]) for mean in (-1, 0.39, 0.41)] == [0, 0, 2]
    assert leader([None, Score(-5, 1, 50)]) == 1


@pytest.mark.parametrize(("env", "remedy", "best"), [(Cue, MEMORY, 1), (Chain, NOVELTY, 0.986), (Wait, HORIZON, 1.5)])
def test_a_run_with_only_a_budget_finds_the_remedy_that_works(train, env, remedy, best):
    summary = train(env=env, steps=100_000, target_score=0.95 * best, **SMALL).summary
    assert summary["status"] == "solved" and summary["eval_score"] == pytest.approx(best, rel=0.05)
    assert [each["remedy"] for each in summary["attempts"] if each["saved"]] == [remedy]


@pytest.mark.parametrize(
    ("env", "seen", "remedy", "best"),
    [
        (Cue, "not clearly better than", MEMORY, 1),
        (Chain, "has learned to avoid costs", NOVELTY, 0.986),
        (Wait, "always scores 1, but training reached 1.5", HORIZON, 1.5),
    ],
)
def test_the_diagnosis_names_a_remedy_that_works(train, env, seen, remedy, best):
    (finding,) = train(env=env, algo="dqn", steps=15_000, **SMALL).summary["diagnosis"]
    assert seen in finding
    advised = commands.overrides(parser.parse(re.search(rf"{remedy} \((.*?)\)", finding)[1].split()))
    cured = train(env=env, steps=80_000, target_score=0.95 * best, **SMALL | {"algo": "dqn"} | advised).summary
    assert cured["status"] == "solved"


class Licensed(Copy):
    """Only a few can be open at once, which is too few for the environments that memory takes."""

    opened = 0

    def __init__(self):
        super().__init__()
        if Licensed.opened >= 6:
            raise RuntimeError("No licence is free")
        Licensed.opened += 1

    def close(self):
        Licensed.opened -= 1


def test_a_remedy_that_fails_does_not_fail_the_run(train):
    summary = train(env=Licensed, steps=100_000, **SMALL).summary
    assert (summary["status"], summary["env_steps"], summary["eval_score"]) == ("finished", 100_000, 1)
    assert (MEMORY, 0) in [(each["remedy"], each["steps"]) for each in summary["attempts"]]


def test_the_leader_keeps_its_place_when_the_environment_changes_until_it_has_played_again():
    made = Attempt("dqn", best=Score(5, 0, 50)), Attempt("ppo", MEMORY, best=Score(1, 0, 50))
    changed = Attempts(made, active=1).without_scores()
    assert changed.is_behind(Score(0.7, 0, 50)) and [each.best_score for each in changed.made] == [None, None]
    assert not changed.switched(0).is_behind(Score(-3, 0, 50))


@pytest.mark.parametrize("offset", [-1000, 0, 1000])
def test_a_long_steady_rise_is_no_stall_wherever_the_scores_begin(offset):
    assert answer(attempt(lambda done: offset + 200 * done, 0.75)) is None


@pytest.mark.parametrize("env", [Bandit, Corridor])
def test_the_diagnosis_is_silent_on_a_best_policy_that_has_one_action_or_one_score(train, env):
    summary = train(env=env, steps=10_000, **SMALL | {"eval": {"episodes": 400}}).summary
    assert summary["eval_score"] > 0.8 and summary["diagnosis"] == []


def test_a_plateau_is_believed_only_if_the_scores_are_steady_enough_to_show_it():
    def slowing(noise):
        """Random play is seen well, so that the gain is clear however noisy the rest is."""
        made = attempt(plateau, 0.2, noise=noise)
        made.episodes[:15, 1] = 0
        return answer(made)

    assert slowing(0.05) and slowing(3) is None
    assert answer(attempt(lambda done: 0, 0.2, noise=3))  # Without any gain there is nothing to wait for.


def diagnosed(scores, lengths, **budget):
    """The diagnosis of a run with these training episodes, whose evaluation went as its last 50 did."""
    episodes = {"env_steps": np.cumsum(lengths), "score": np.array(scores, float), "length": np.array(lengths, float)}
    last = episodes["score"][-50:]
    evaluation = {"episodes": 50, "cut_off": 0} | {key: getattr(last, key)() for key in ("mean", "std", "min", "max")}
    summary = {"status": "finished", "updates": 1, "episodes": len(scores), "evaluation": evaluation}
    return diagnose(make_arena(env=Corridor, algo="dqn", **budget).plan, summary, episodes, [])


def test_episodes_that_run_out_of_time_are_named_where_the_good_ones_end_early():
    scores = [0] * 50 + [1, 1, 1, 0] * 150
    (finding,) = diagnosed(scores, [10 if score else 200 for score in scores], steps=1000)
    assert "took 200 steps, as long as any" in finding and "the best took 10" in finding
    assert diagnosed(scores, [200 if score else 10 for score in scores], steps=1000) == []  # It is there to last.
    assert diagnosed(scores, [10] * len(scores), steps=1000) == []
    assert diagnosed(scores, [1 if score else 2 for score in scores], steps=1000) == []  # A game of two moves.


def test_a_slight_gain_in_training_that_the_evaluation_does_not_bear_out_is_none():
    scores = np.tile([1.0, -1.0], 450)
    scores[600:850] += 0.3  # That is about two standard errors above the first episodes.
    scores[100:300] += 0.3
    assert "not clearly better" in diagnosed(scores, [10] * 900, steps=1000)[0]


def test_recovering_from_a_dip_is_no_gain():
    scores = np.tile([1.0, -1.0], 450)
    scores[100:300] -= 1.5
    assert "not clearly better" in diagnosed(scores, [10] * 900, steps=1000)[0]


@pytest.mark.parametrize("noise", [0, 0.2, 0.5])
def test_a_clean_rise_is_still_rising(noise):
    scores = np.linspace(0, 10, 600) + np.random.default_rng(0).normal(0, noise, 600)
    assert "still rising" in diagnosed(scores, [10] * 600, steps=1000)[0]


@pytest.mark.parametrize("unit", ["steps", "episodes", "seconds"])
def test_a_run_that_is_still_rising_is_told_to_raise_the_budget_that_it_has(unit):
    scores = np.linspace(0, 10, 600) + np.random.default_rng(0).normal(0, 2, 600)
    (finding,) = diagnosed(scores, [10] * 600, **{unit: 1000})
    assert finding.endswith(f"Resume the run with more --{unit}.")
