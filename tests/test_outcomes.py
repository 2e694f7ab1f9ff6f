"""The outcomes that a study chooses, studies from Python, and figures."""

import json

import numpy as np
import pytest
import toy_planning
from matplotlib.colors import to_hex

import hogwild
from hogwild import InputError
from hogwild.config.layers import dotted
from hogwild.runs import logs
from hogwild.runs.folder import RunFolder
from hogwild.runtime.monitor.metrics import names_in_a_line
from hogwild.studies import curves, figures, loading, statistics
from hogwild.studies.curves import History
from hogwild.studies.folder import StudyFolder
from hogwild.studies.measuring import measure
from hogwild.studies.outcomes import Outcome
from hogwild.studies.records import CIRCUMSTANCES, Run

LENGTHS = np.array([100, 100, 100, 10, 10, 100, 20, 100, 100, 100.0])  # Each is also its episode's score.
EPISODES = History(LENGTHS.cumsum(), LENGTHS, 800, LENGTHS.cumsum() - LENGTHS)
STUDY = {
    "base": {"algo": "dyna-q", "env": "hogwild/BlockingMaze-v0", "serial": True, "log.every_steps": 250},
    "variations": [
        {"name": "prompt"},
        {"group": "delay", "name": "=late", "planning.delay": 1500},
        {"group": "control", "name": "<off>", "planning.mode": "off"},
        {"group": "control", "name": "=late", "planning.delay": 1000},
    ],
    "outcomes": {
        "goals": {"of": "total"},
        "recovery": {"of": "length", "take": "recovery", "after": 1000, "level": 25},
        "age": {"of": "planning.model_age", "take": "max", "groups": ["delay"]},
    },
    "curves": ["total by steps", "total by seconds"],
}


@pytest.mark.parametrize(
    ("outcome", "expected"),
    [
        ({"take": "final", "window": 4}, (80, False)),
        ({"take": "mean", "after": 300}, (440 / 7, False)),
        ({"take": "area", "after": 250, "until": 350}, ((50 * 100 + 20 * 10 + 30 * 100) / 100, False)),
        ({"take": "area", "after": 700}, (100, False)),
        ({"take": "min", "window": 2}, (10, False)),
        ({"of": "total", "after": 300, "until": 420}, (120, False)),
        # The episode under way at the change, and the lucky one after it, are no recovery.
        ({"take": "recovery", "after": 250, "level": 90}, (740 - 250, False)),
        ({"take": "recovery", "after": 250, "level": 90, "window": 1}, (420 - 250, False)),
        ({"take": "recovery", "after": 250, "level": 101}, (800 - 250, True)),
        ({"take": "recovery", "after": 750, "level": 1}, (50, True)),
        ({"of": "length", "take": "recovery", "after": 100, "level": 10, "window": 2}, (220, False)),
    ],
)
def test_outcome_is_what_a_hand_would_count(outcome, expected):
    chosen = Outcome(**{"of": "score"} | outcome)
    assert measure(EPISODES, chosen, chosen.until or 800, chosen.level)[:2] == pytest.approx(expected)


def test_run_that_is_stuck_or_never_fell_does_not_pass_for_a_good_one():
    stuck = EPISODES._replace(end=2740)
    area = measure(stuck, Outcome(of="length", take="area", after=740), 2740, None)
    assert area[:2] == (2000, True) and "unfinished" in measure(stuck, Outcome(of="score"), 2740, None).doubt
    assert "nothing to recover" in measure(EPISODES, Outcome(of="score", take="recovery", after=440), 800, 90).doubt


def test_study_is_not_continued_with_an_edited_class(tmp_path, monkeypatch):
    monkeypatch.setattr("hogwild.studies.report._draw", lambda *arguments: [])
    design = {"base": STUDY["base"] | {"planning": {"bonus": 0, "model": toy_planning.Lookup}, "steps": 50}}
    for seeds in (1, 2):
        assert len(hogwild.study(design, seeds=seeds, out=tmp_path, quiet=True).to_pandas()) == seeds
    monkeypatch.setattr(toy_planning.Lookup, "fit", lambda self, real: None)
    with pytest.raises(InputError, match="before it was edited"):
        hogwild.study(design, seeds=2, out=tmp_path)


def test_final_value_of_a_metric_covers_a_whole_interval(result):
    lines = result.curves("planning.fresh_model_error.transitions").query("condition == 'prompt'")
    assert lines.groupby("seed").last().iloc[:, -1].min() > 100


def test_difference_of_paired_runs_is_exact_and_censoring_leaves_it_open():
    values = np.arange(8.0) ** 2
    assert statistics.difference(statistics.Sample.of(values - 3), statistics.Sample.of(values), True) == (-3,) * 4
    assert statistics.difference(statistics.Sample.of([1]), statistics.Sample.of([5], [True]))[:2] == (-np.inf, -4)


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return hogwild.study(STUDY, seeds=range(5), out=tmp_path_factory.mktemp("study"), quiet=True)


def test_result_has_a_row_for_each_run_and_its_curves(result):
    runs, goals = result.to_pandas(), result.curves("goals")
    assert len(runs) == 20 and not result.failed and (runs["outcome.goals"] == runs.episodes).all()
    assert goals[goals.condition == "prompt"].groupby("seed").goals.max().tolist() == runs.episodes[:5].tolist()
    assert runs["outcome.age"][5:10].between(1500, 1520).all() and runs["outcome.age"][10:].isna().all()
    assert runs["outcome.recovery.censored"][10:15].all()
    with pytest.raises(InputError, match="No run logged"):
        result.curves("planning.gauges.absent")


def test_each_outcome_has_a_column_a_comparison_and_a_figure(result):
    (ratio,) = result.statistics().query("group == 'delay' and figure == 'goals, ratio'").itertuples()
    assert ratio.low <= ratio.least <= ratio.high < 0.7
    for name in ("outcome-1-goals", "outcome-2-recovery", "outcome-3-age", "model-error", "value-error"):
        assert (result.path / "figures" / f"{name}.pdf").read_bytes().startswith(b"%PDF")
    assert "&lt;off&gt;" in result._repr_html_() and "recovered" in repr(result)
    assert "way to the target" not in result.report.read_text("utf-8")


def test_condition_keeps_its_colour_and_a_busy_machine_marks_only_times(result):
    for number, path in enumerate(sorted(result.path.glob(f"runs/*/*/{CIRCUMSTANCES}"))):
        path.write_text(json.dumps({"other_cores": 0 if number else 99}))
    results, colours = loading.read_study(StudyFolder(result.path)), {}
    for plot in [*figures.chosen(results), *figures.learning(results), *figures.value_error(results)]:
        labels = []
        for legend in filter(None, (axes.get_legend() for axes in plot.figure.axes)):
            for text, line in zip(legend.get_texts(), legend.legend_handles, strict=True):
                labels.append(text.get_text())
                colours.setdefault(text.get_text().strip(" ‡"), set()).add(to_hex(line.get_color()))
        assert (" prompt ‡" in labels) == bool(plot.figure.get_supxlabel()) == ("seconds" in plot.name)
    assert all(len(each) == 1 for each in colours.values()) and len(set.union(*colours.values())) == len(colours)


def test_busy_machine_is_announced_once(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("hogwild.runtime.plan.machine.OtherLoad.cores", lambda self: 99)
    monkeypatch.setattr("hogwild.studies.report._draw", lambda *arguments: [])
    hogwild.study({"base": STUDY["base"]}, seeds=3, out=tmp_path, steps=100)
    told = capsys.readouterr().err
    assert told.count("Other programs") == 1 and told.index("Other programs") < told.index("[2/3")


def test_frozen_score_is_an_outcome_and_stands_beside_the_training_score(tmp_path):
    base = {"env": "toy_envs:Glide-v0", "workers": 1, "serial": True, "steps": 1500}
    base["eval"] = {"every_steps": 300, "screen_share": None, "episodes": 2, "screen_episodes": 30}
    made = hogwild.study({"base": base, "outcomes": ["frozen_score"]}, seeds=1, out=tmp_path, quiet=True)
    assert made.to_pandas()["outcome.frozen_score"][0] == made.curves("frozen_score").frozen_score.iloc[-1]
    plot = next(figures.learning(loading.read_study(StudyFolder(tmp_path))))
    assert [axes.get_ylabel() for axes in plot.figure.axes] == ["training score", "frozen policy's score"]


def screened(path, end, snapshots, saved=None, solved=False):
    """A stored run with these (steps, score, episodes)."""
    path.mkdir()
    played = [{"env_steps": at, "seconds": 1, "score": score, "episodes": count} for at, score, count in snapshots]
    (path / "metrics.jsonl").write_text(json.dumps({"env_steps": end, "snapshots": played}) + "\n")
    evaluation = saved and {"env_steps": saved[0], "seconds": 1, "mean": saved[1], "episodes": 100}
    summary = {"status": "finished", "env_steps": end, "evaluation": evaluation, "steps_to_target": solved or None}
    run = Run(RunFolder(path), summary)
    run.settings = {"stop_at_target": True}
    return run


def test_frozen_curve_does_not_hold_an_early_score_while_the_run_learns_on(tmp_path):
    early = [(100, 0, 30), (200, 10, 30)]
    unseen = curves.of_runs([screened(tmp_path / "a", 1000, early)], "frozen_score")
    assert (unseen.x[0], unseen.x[-1]) == (100, 200)
    seen = curves.of_runs([screened(tmp_path / "b", 1000, early, saved=(1000, 90))], "frozen_score")
    np.testing.assert_allclose(seen.y, (seen.x - 100) / 10)
    assert seen.x[-1] == 1000


def test_frozen_curve_pools_few_episodes_and_drops_the_luck_that_had_a_policy_saved(tmp_path):
    noisy = [(100 * n, (-1) ** n * 50, 5) for n in range(1, 13)]
    np.testing.assert_allclose(curves.of_runs([screened(tmp_path / "a", 1200, noisy)], "frozen_score").y, 0, atol=1e-9)
    lucky = screened(tmp_path / "b", 210, [(100, 3, 30), (200, 99, 5)], saved=(200, 7), solved=True)
    longer = screened(tmp_path / "c", 1000, [(100, 3, 30)], saved=(1000, 11))
    both = curves.of_runs([lucky, longer], "frozen_score")
    assert (both.y.max(), both.y[-1], both.held_from) == (9, 9, 210)


def test_scale_from_python_makes_its_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("hogwild.studies.report._draw", lambda *arguments: [])
    settings = {"env": "toy_envs:Glide-v0", "steps": 500, "eval": {"episodes": 2}}
    made = hogwild.scale(workers=[1, 2], controls=[], seeds=1, oversubscribe=True, quiet=True, **settings)
    assert made.to_pandas().workers.tolist() == [1, 2] and made.path.parent == tmp_path / "runs"


@pytest.mark.parametrize(
    ("outcome", "message"),
    [
        ("planning.model_agee", "Did you mean planning.model_age"),
        ("planning.fresh_model_error", "one of its parts.*fresh_model_error.observation"),
        ("planning.gauges.mine", "Add the gauge"),
        ({"of:score": None}, "a space must follow"),
        ("frozen_score", "Set eval.every_steps"),
        ({"of": "score", "take": "recovery"}, "needs after"),
        ({"of": "score", "after": 3000}, "every run has ended"),
        ({"of": "score", "take": "aera"}, "Did you mean area"),
        ({"of": "score", "groups": ["absent"]}, "which no variation has"),
        (7, "cannot be 7"),
    ],
)
def test_senseless_outcome_is_refused_before_any_run(tmp_path, outcome, message):
    with pytest.raises(InputError, match=message):
        hogwild.study(STUDY | {"outcomes": {"mine": outcome}}, out=tmp_path)
    assert not list(tmp_path.iterdir())


def test_every_number_in_a_line_of_metrics_can_be_an_outcome(result):
    arm = loading.read_study(StudyFolder(result.path)).arms[0]
    logged = {key for line in logs.read_metrics(arm.runs[0].folder) for key, value in dotted(line) if value}
    assert logged <= set(names_in_a_line(arm.condition.plan(0).blueprint)) and len(logged) > 30
