"""Study files, sweeps and reports."""

import base64
import collections
import csv
import html.parser
import json
import os
import re
import shutil
import signal
import subprocess
from xml.etree import ElementTree

import pytest
from scipy import stats
from support import COMMAND, ENVIRON, TESTS, summary, wait_until

import hogwild
from hogwild.algorithms.dqn import DQNSettings
from hogwild.cli import main
from hogwild.config import presets
from hogwild.runs import config_file
from hogwild.runtime.plan import machine
from hogwild.studies import crossing, scaling, study_file

BASE = "base: {env: 'toy_envs:Constant-v0', workers: 1, serial: true, eval.episodes: 2}\nbudget: {steps: 50}\n"
HOSTILE = '=cmd|"<script>alert(1)</script>, $\\frac$ & _ é'


def written(folder, text):
    (folder / "study.yaml").write_text(text, "utf-8")
    return str(folder / "study.yaml")


def rows(folder, name="results.csv"):
    with (folder / name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.sources = collections.Counter(), "", []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags[tag] += 1
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def figure_names(folder):
    """Checks that the page holds every figure itself, and that each is also there in both formats."""
    paths = sorted((folder / "figures").glob("*.svg"))
    embedded = [
        base64.b64decode(source.removeprefix("data:image/svg+xml;base64,"))
        for source in Page(folder / "report.html").sources
    ]
    assert sorted(embedded) == sorted(path.read_bytes() for path in paths)
    for path in paths:
        assert ElementTree.parse(path).getroot().tag.endswith("svg")
        assert path.with_suffix(".png").read_bytes().startswith(b"\x89PNG")
    return {path.stem for path in paths}


def test_conditions_are_the_variations_times_the_grid(tmp_path):
    text = "variations: [{name: a, gamma: 0.5}, {n_step: 1, episodes: 3}]\ngrid: {optimizer: {lr: [1e-3, 0.5]}}"
    study = study_file.load(written(tmp_path, BASE + text), overrides={"gamma": 0.7})
    names = ["a, optimizer.lr=0.001", "a, optimizer.lr=0.5", "n_step=1, episodes=3, optimizer.lr=0.001"]
    assert [condition.name for condition in study.conditions][:3] == names
    settings = [(p.settings.gamma, p.settings.optimizer.lr, p.settings.steps) for p in study.plans()]
    assert settings == [(0.5, 0.001, 50), (0.5, 0.5, 50), (0.7, 0.001, None), (0.7, 0.5, None)]


def test_every_round_has_every_condition_and_none_keeps_its_place(tmp_path):
    order = list(study_file.load(written(tmp_path, BASE + "grid: {n_step: [1, 2, 3, 4]}\nseeds: 200")).order())
    rounds = [order[start : start + 4] for start in range(0, 800, 4)]
    assert all(sorted(jobs) == [(index, seed) for index in range(4)] for seed, jobs in enumerate(rounds))
    assert min(collections.Counter(jobs[0][0] for jobs in rounds).values()) > 30


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("grid: {gamma: [0.5, 7]}", 'In the condition "gamma=7": gamma cannot be 7'),
        ("variations: [{}, {name: b, gama: 1}]", '"b": There is no setting named gama. Did you mean gamma'),
        ("grid: {gamma: 0.5}", "grid.gamma cannot be 0.5: it should be a list"),
        ("grid: {gamma: [0.5, 0.5]}", "'gamma=0.5' is there twice"),
        (f"grid: {{a: {[*range(900)]}, b: {[*range(900)]}, c: {[*range(900)]}}}", "729,000,000 conditions"),
        ("grid: {gamma: [1]}\nvariations: [{gamma: 0}]", "both in a variation and in the grid"),
        ("grid: {network.hidden: [8, 8]}", "itself a list"),
        ("seeds: 1e9", "1,000,000,000 runs"),
        ("seeds: [1, 1]", "The seed 1 is there twice"),
        ("seeds: []", "empty list"),
        ("variations: [{seed: 3}]", "set seeds"),
        ("variations: [{steps: null}]", "might never end"),
        ("variation: []", "Did you mean variations"),
        ("curves: [score by step]", "Did you mean score by steps"),
        ('variations: [{name: "a\\e[2J"}]', "printable"),
    ],
)
def test_bad_study_is_refused_before_any_run(tmp_path, capsys, text, message):
    assert main(["study", written(tmp_path, BASE + text), "--out", str(tmp_path / "out")]) == 2
    assert message in capsys.readouterr().err and not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", presets.studies())
def test_shipped_study_is_valid(name):
    study = study_file.load(name)
    assert len({json.dumps(plan.settings.as_plain()) for plan in study.plans()}) == len(study.conditions) > 1


def test_scale_leaves_out_the_controls_that_cannot_work():
    study = scaling.design(None, {"algo": "dyna-q", "env": "CartPole-v1", "seed": 7}, [2, 1], 2, None)
    titles = ["hogwild: 1 worker", "hogwild: 2 workers", "locked: 1 worker", "locked: 2 workers"]
    assert [c.title for c in study.conditions] == titles and study.seeds == [7, 8]
    assert "independent is left out" in study.description


def test_failed_run_is_recorded_and_users_text_stays_text(tmp_path, capsys):
    variations = [{"name": HOSTILE, "group": HOSTILE, "env_kwargs": {"reward": -2}}, {"env": "toy_envs:Faulty-v0"}]
    text = BASE + f"title: {json.dumps(HOSTILE)}\nseeds: 2\nvariations: {json.dumps(variations)}"
    assert main(["study", written(tmp_path, text), "--set", "target_score=-2", "--out", str(tmp_path)]) == 1
    table, page = rows(tmp_path), Page(tmp_path / "report.html")
    assert [row["status"] for row in table] == ["solved", "solved", "failed", "failed"]
    assert (table[0]["condition"], table[0]["eval_score"]) == (f"'{HOSTILE}", "-2.0")
    assert table[2]["error"].startswith("RuntimeError: the simulator broke")
    assert not page.tags["script"] and page.text.count(HOSTILE) >= 4 and "outcomes" in figure_names(tmp_path)
    assert re.search(r"† +\| 2 \(2 failed\) +\| 0 of 2 +\| – ", capsys.readouterr().out)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_killed_sweep_resumes_to_a_complete_table(tmp_path, capsys, number):
    base = "base: {env: 'toy_envs:Constant-v0', workers: 1, step_cost: 0.002}\nbudget: {steps: 200}\n"
    command = ["study", written(tmp_path, base + "grid: {gamma: [0, 1]}\nseeds: 3"), "--out", str(tmp_path)]
    options = {"env": ENVIRON, "stderr": subprocess.PIPE, "text": True, "start_new_session": True}
    with subprocess.Popen([*COMMAND, *command], **options) as process:
        wait_until(lambda: len(list(tmp_path.glob("runs/*/*/processes.json"))) >= 3)
        os.killpg(process.pid, signal.SIGSTOP)
        assert main(command) == 2 and "Another sweep is running" in capsys.readouterr().err
        os.killpg(process.pid, number)
        os.killpg(process.pid, signal.SIGCONT)
        assert "Traceback" not in process.communicate()[1] and process.returncode in (-signal.SIGKILL, 130)
    ended = [path.parent for path in tmp_path.glob("runs/*/*/summary.json")]
    kept = {path: summary(path) for path in ended if summary(path)["status"] == "finished"}
    assert 2 <= len(kept) < 6

    assert main([*command, "--set", "n_step=9"]) == 2 and "n_step is 2 and not 9" in capsys.readouterr().err
    assert main(command) == 0
    table = [(row["gamma"], row["seed"], row["status"], row["env_steps"]) for row in rows(tmp_path)]
    assert table == [(gamma, seed, "finished", "200") for gamma in ("0.0", "1.0") for seed in "012"]
    assert kept == {path: summary(path) for path in kept}


def test_scale_reports_rate_and_time_apart_and_rebuilds_from_its_files(tmp_path, capsys):
    out, moved = tmp_path / "out", tmp_path / "moved"
    task = ["--env", "toy_envs:Identity-v0", "--steps", "6000", "--set", "eval.every_steps=500", "--set", "gamma=0"]
    assert main(["scale", *task, "--workers", "1,2", "--seeds", "2", "--out", str(out)]) == 0
    printed, table = capsys.readouterr().out, rows(out)
    assert len(table) == 10 and all(float(row["memory_mb"]) > 20 and float(row["cpu_cores"]) > 0 for row in table)
    curves = {"score-by-steps", "score-by-seconds"}
    assert figure_names(out) == {"speed-up", "steps-needed", *curves, "time-split", "staleness"}

    def mean(workers, key):
        return stats.trim_mean(
            [float(r[key]) for r in table if (r["sync"], r["workers"]) == ("hogwild", workers)], 0.25
        )

    two = [row for row in rows(out, "statistics.csv") if (row["group"], row["condition"]) == ("hogwild", "2 workers")]
    figures = {row["figure"]: float(row["least"]) for row in two}
    assert figures["rate speed-up"] == pytest.approx(mean("2", "steps_per_second") / mean("1", "steps_per_second"))
    assert figures["time speed-up"] == pytest.approx(mean("1", "seconds_to_target") / mean("2", "seconds_to_target"))
    assert figures["time efficiency"] == pytest.approx(figures["time speed-up"] / 2)

    page = (out / "report.html").read_bytes()
    out.rename(moved)
    shutil.rmtree(moved / "figures")
    (moved / "report.html").unlink()
    assert main(["report", str(moved)]) == 0 and (moved / "report.html").read_bytes() == page
    assert capsys.readouterr().out == printed.replace(str(out), str(moved))


def test_more_learners_than_cores_are_marked(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("hogwild.runtime.plan.machine.usable_cores", lambda: 2)
    command = ["scale", "--env", "toy_envs:Constant-v0", "--steps", "500", "--controls", "none", "--seeds", "1"]
    assert main([*command, "--workers", "2,3", "--oversubscribe", "--out", str(tmp_path)]) == 0
    assert main([*command, "--workers", "2,3", "--out", str(tmp_path)]) == 0  # It goes on as it began.
    assert [row["oversubscribed"] for row in rows(tmp_path)] == ["false", "true"]
    assert "3 workers *" in capsys.readouterr().out


def test_scale_simulates_what_does_not_fit_and_reports_probes_and_intervals(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("hogwild.runtime.plan.machine.usable_cores", lambda: 1)
    command = ["scale", "--env", "toy_envs:Glide-v0", "--steps", "1500", "--set", "eval.episodes=2", "--probe"]
    command += ["--set", "probe_every=5"]  # So that every run has some.
    assert main([*command, "--workers", "1,8", "--out", str(tmp_path)]) == 0
    assert "8 workers (simulated)" in capsys.readouterr().out
    kinds = {(row["workers"], row["sync"], row["simulated_clock"], row["oversubscribed"]) for row in rows(tmp_path)}
    assert kinds == {("1", "hogwild", "false", "false"), ("8", "hogwild", "true", "false")}
    many = {row["figure"]: row for row in rows(tmp_path, "statistics.csv") if row["condition"] == "8 workers"}
    assert float(many["distance from read to write"]["low"]) > 0 and "peak PSS, MB" not in many
    assert re.search(r"\d% \[[\d.]+%, [\d.]+%\]", (tmp_path / "report.html").read_text("utf-8"))


def test_scale_runs_planners_for_real_and_says_why():
    study = scaling.design(None, {"algo": "dyna-q", "env": "CartPole-v1"}, [1, 8], 1, [], most_real=2)
    assert not any(plan.settings.serial for plan in study.plans()) and "cannot be simulated" in study.description


def test_crossing_is_not_measured_on_the_one_core_that_is_allowed(monkeypatch):
    monkeypatch.setattr(machine, "usable_cores", lambda: 2)
    monkeypatch.setattr(machine, "allowed_cores", lambda: [0])
    assert crossing.nanoseconds(2) is None


def test_crossing_is_measured_between_two_cores_and_leaves_the_affinity_alone():
    before = machine.allowed_cores()
    found = crossing.nanoseconds(2)  # On a busy machine the two threads may not get to run together.
    assert (found is None or found > 1) and crossing.nanoseconds(1) is None and machine.allowed_cores() == before


def test_ways_to_different_targets_get_no_ratio(tmp_path, capsys):
    text = BASE + "seeds: 1\nvariations: [{target_score: 1}, {target_score: 0}, {target_score: 1, gamma: 0}]"
    assert main(["study", written(tmp_path, text), "--out", str(tmp_path)]) == 0
    compared = [row["condition"] for row in rows(tmp_path, "statistics.csv") if row["figure"] == "steps needed"]
    assert (
        compared == ["target_score=1, gamma=0"] and "differ in their environment or target" in capsys.readouterr().out
    )


def test_study_of_queues_has_their_figures(tmp_path):
    base = {"algo": "dyna-q", "env": "CartPole-v1", "workers": 1, "serial": True, "steps": 400, "eval.episodes": 2}
    variations = [
        {"name": "reference", "planning.ratio": None},
        {"name": "block", "planning.queue": {"capacity": 64, "overflow": "block"}},
        {"name": "inline", "planning": {"mode": "inline", "ratio": 1}},
    ]
    design = {
        "base": base,
        "variations": variations,
        "curves": [f"score by {x}" for x in ("steps", "updates", "seconds")],
    }
    hogwild.study(design, seeds=1, out=tmp_path, quiet=True)
    curves = {f"score-by-{x}" for x in ("steps", "updates", "seconds")}
    assert figure_names(tmp_path) >= curves | {"queue-depth", "item-age", "drops", "model-error"}
    table = {row["condition"]: row for row in rows(tmp_path)}
    assert (table["block"]["planning.dropped"], table["inline"]["planning.ratio"]) == ("0", "1.0")
    assert table["reference"]["planning.ratio"] == "" and float(table["reference"]["measured.planning.ratio"]) > 0


def test_plain_runs_are_compared_and_those_of_one_setting_pooled(tmp_path, train):
    for name, seed, gamma in [("a", 0, 0.5), ("b", 1, 0.5), ("c", 0, 0.9)]:
        train(env="toy_envs:Corridor-v0", steps=300, seed=seed, gamma=gamma, out=tmp_path / "runs" / name)
    assert main(["report", str(tmp_path / "runs"), str(TESTS / "fixtures/format-1"), "--out", str(tmp_path)]) == 0
    assert [row["condition"] for row in rows(tmp_path)] == ["a and 1 more", "a and 1 more", "c", "format-1"]
    assert "score-by-steps" in figure_names(tmp_path)


def test_report_refuses_what_is_no_run(tmp_path, capsys):
    assert main(["report", str(tmp_path)]) == 2 and "holds no runs" in capsys.readouterr().err
    (tmp_path / "study.json").write_text('{"format": 99}')
    assert main(["report", str(tmp_path)]) == 2 and "format 99" in capsys.readouterr().err


def test_sweep_is_continued_only_with_what_it_was_begun_with(tmp_path, capsys):
    command = ["study", written(tmp_path, BASE.replace("Constant", "Guarded") + "seeds: 1"), "--out", str(tmp_path)]
    assert main([*command, "--set", "action_masks=true"]) == 0
    assert main([*command, "--set", "network.module_kwargs.width=2"]) == 2
    assert "network.module_kwargs is {} and not {'width': 2}" in capsys.readouterr().err
    assert main([*command, "--set", "action_masks=true", "--set", "gamma=0.5"]) == 2
    assert "gamma is 0.99 and not 0.5" in capsys.readouterr().err
    assert main([*command, "--set", "action_masks=true"]) == 0


def test_study_goes_on_with_the_defaults_that_it_began_with(tmp_path, monkeypatch):
    (tmp_path / "base.yaml").write_text("env: CartPole-v0\ntarget_score: 100\neval.episodes: 2\nworkers: 1\nsteps: 20")
    base = {"config": str(tmp_path / "base.yaml"), "serial": True}
    design = {"base": base | {"gamma": 0.9}, "grid": {"env": ["CartPole-v0", "Acrobot-v1"]}}
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *given, **options: None)
    with pytest.warns(UserWarning, match="target_score is left out"):
        hogwild.study(design, seeds=1, out=tmp_path / "out", quiet=True)
    monkeypatch.setattr(DQNSettings, "general_defaults", lambda self, continuous: {"double": False})
    with pytest.warns(UserWarning, match="target_score is left out"):
        hogwild.study(design, seeds=2, out=tmp_path / "out", quiet=True)
    for condition, target in (("000", 100), ("001", -100)):
        first, second = (
            config_file.read(path).settings for path in sorted(tmp_path.glob(f"out/runs/{condition}*/*/config.yaml"))
        )
        assert second == first | {"seed": 1} and second["target_score"] == target
    with pytest.raises(hogwild.InputError, match=r"gamma was set to 0\.9, and now is not set"):
        hogwild.study(design | {"base": base}, seeds=2, out=tmp_path / "out", quiet=True)
