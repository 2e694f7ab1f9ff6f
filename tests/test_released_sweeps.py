"""The studies, scaling sweeps and searches that the releases began, and that Ctrl-C left unfinished.

Each is continued by the command that began it. The expected settings are those that its release stored.
"""

import csv
import importlib.util
import json
import shutil

import matplotlib.figure
import pytest
import yaml
from support import summary
from test_released import FIRST, RUNS, SECOND, assert_keeps, contents, settings_of

import hogwild
from hogwild.cli import main
from hogwild.config import layers

needs_box2d = pytest.mark.skipif(not importlib.util.find_spec("Box2D"), reason="needs Box2D")
pytestmark = pytest.mark.filterwarnings("ignore:.*has no effect")
STUDIES = FIRST / "study", FIRST / "planning-queues", SECOND / "study", SECOND / "scale"
SEARCHES = pytest.param(FIRST / "search", marks=needs_box2d), SECOND / "search"


def each(folders):
    return pytest.mark.parametrize("stored", folders, ids=lambda path: f"{path.parent.name}/{path.name}")


@pytest.fixture(autouse=True)
def no_pictures(monkeypatch):
    """The figures are still made from the stored runs, but rendering them would take most of the time."""
    monkeypatch.setattr(matplotlib.figure.Figure, "savefig", lambda *given, **options: None)


def rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def finished_runs(out):
    paths = (file.parent for file in out.glob("runs/*/*/summary.json"))
    return {path.relative_to(out) for path in paths if summary(path)["status"] == "finished"}


def continue_copy(stored, folder):
    """Repeat the stored command in a copy. Returns the folders of the runs that this made."""
    shutil.copytree(stored, folder, dirs_exist_ok=True)
    assert main([word.format(folder=folder) for word in json.loads((stored / "command.json").read_text())]) == 0
    earlier = finished_runs(stored / "out")
    assert earlier
    for run in earlier:
        assert contents(folder / "out" / run) == contents(stored / "out" / run)
    return [folder / "out" / run for run in sorted(finished_runs(folder / "out") - earlier)]


def as_begun(settings):
    return {"simulator": "gymnasium-loop"} | settings  # The first release had no other simulator.


@each(STUDIES)
def test_study_keeps_its_runs_and_makes_the_missing_ones_with_the_stored_settings(stored, tmp_path):
    manifest = json.loads((stored / "out" / "study.json").read_text())
    conditions, seeds = manifest["study"]["conditions"], manifest["study"]["seeds"]
    made = continue_copy(stored, tmp_path)
    assert len(made) == len(conditions) * len(seeds) - len(finished_runs(stored / "out")) > 0
    for run in made:
        index, seed = int(run.parent.name.partition("-")[0]), int(run.name.removeprefix("seed-"))
        assert_keeps(settings_of(run), as_begun(manifest["resolved"][index]) | {"seed": seed})
    listed = [(row["condition"], int(row["seed"])) for row in rows(tmp_path / "out" / "results.csv")]
    assert sorted(listed) == sorted((condition["name"], seed) for condition in conditions for seed in seeds)


@each(STUDIES)
def test_report_has_a_studys_stored_results_and_does_not_rewrite_it(stored, tmp_path):
    out = shutil.copytree(stored / "out", tmp_path / "out")
    assert main(["report", str(out), "--out", str(tmp_path / "report")]) == 0
    for old, new in zip(rows(out / "results.csv"), rows(tmp_path / "report" / "results.csv"), strict=True):
        for column in ("condition", "group", "seed", "status", "env_steps", "updates"):
            assert new[column] == old[column]
        assert float(new["eval_score"]) == pytest.approx(float(old["eval_score"]))
    assert contents(out) == contents(stored / "out")


def test_report_compares_runs_of_both_releases_and_does_not_rewrite_them(tmp_path):
    names = "many-workers", "adapted", "edition-1"
    paths = [shutil.copytree(RUNS[name], tmp_path / name) for name in names]
    assert main(["report", *map(str, paths), "--out", str(tmp_path / "report")]) == 0
    scores = [float(row["eval_score"]) for row in rows(tmp_path / "report" / "results.csv")]
    assert scores == pytest.approx([summary(path)["eval_score"] for path in paths])
    assert [contents(path) for path in paths] == [contents(RUNS[name]) for name in names]


@each(SEARCHES)
def test_search_keeps_its_trials_and_makes_the_missing_ones_with_the_stored_settings(stored, tmp_path):
    made, out = continue_copy(stored, tmp_path), tmp_path / "out"
    old, new = rows(stored / "out" / "trials.csv"), rows(out / "trials.csv")
    assert new[:2] == old and [row["state"] for row in new] == ["complete"] * 4
    interrupted, fresh = made
    assert_keeps(settings_of(interrupted), as_begun(settings_of(stored / "out" / interrupted.relative_to(out))))

    start = json.loads((stored / "out" / "search.json").read_text())["search"]
    point = {key: json.loads(new[3][key]) for key in json.loads(start.pop("the space"))}
    del start["objective"], start["seeds"]
    assert_keeps(settings_of(fresh), layers.merge(as_begun(start), point))

    # The best.yaml that it has now written trains as its best trial did, apart from what only a search sets.
    best = min(new, key=lambda row: float(row["cost"]))
    trial = settings_of(out / "runs" / f"trial-{int(best['trial']):03}" / "seed-1000")
    trained = hogwild.train(config=out / "best.yaml", out=tmp_path / "run", seed=1000, quiet=True).path
    assert_keeps(settings_of(trained), {k: v for k, v in trial.items() if k not in ("eval", "log", "target_score")})


@each(SEARCHES)
def test_stored_best_yaml_trains_with_the_settings_that_it_gave_then(stored, tmp_path):
    path = hogwild.train(config=stored / "out" / "best.yaml", out=tmp_path, seed=0, quiet=True).path
    expected = yaml.safe_load((stored / "config-from-best.yaml").read_text())
    del expected["checkpoint"]["replay"]  # The file does not set it, and it changes nothing that a new run learns.
    assert_keeps(settings_of(path), expected | {"anchor": True})  # A new run has that default, to no effect here.
