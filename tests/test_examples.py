"""Each example, run as its user would, from an empty folder."""

import csv
import json
import re
import shlex
import shutil
import sqlite3

import pytest
from support import ENVIRON, ROOT, cli, python, summary

EXAMPLES = ROOT / "examples"
OWN = "custom_environment", "compiled_environment", "custom_network", "custom_algorithm", "custom_update_rule"
OWN += "custom_model", "custom_order"
RESUMED_IN_OTHER_TESTS = "custom_network", "custom_model", "custom_order"


def run(name, folder):
    result = python(EXAMPLES / f"{name}.py", cwd=folder, env=ENVIRON | {"MLFLOW_DISABLE_TELEMETRY": "true"})
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_no_example_is_left_out():
    assert {path.stem for path in EXAMPLES.glob("*.py")} == {*OWN, "planning_study", "track_with_mlflow"}


@pytest.mark.parametrize("name", OWN)
def test_example_solves_its_task_and_its_command_trains_and_resumes(tmp_path, name):
    assert run(name, tmp_path).startswith("solved")
    source = shutil.copy(EXAMPLES / f"{name}.py", tmp_path)
    with open(source) as file:
        command = shlex.split(re.search(r"^hogwild (.*)", file.read(), re.MULTILINE)[1])
    command += ["--target-score", "none"]  # An untrained policy can be lucky twice, and leave nothing to resume.
    assert cli(*command, "--steps", 50, "--out", "short", "--set", "eval.episodes=2", cwd=tmp_path).returncode == 0
    if name not in RESUMED_IN_OTHER_TESTS:
        assert cli("resume", "short", "--steps", 90, cwd=tmp_path).returncode == 0
        assert summary(tmp_path / "short")["env_steps"] == 90


def test_planning_study_finds_that_planning_saves_steps(tmp_path):
    run("planning_study", tmp_path)
    with (tmp_path / "runs/planning-study/real-steps.csv").open() as file:
        steps = {row["condition"]: float(row["mean"]) for row in csv.DictReader(file)}
    assert 19 * 14 <= steps["planning.ratio=50"] < steps["planning.ratio=0"] / 3  # The shortest way is 14 steps.


def test_tracker_gets_the_metrics(tmp_path):
    run("track_with_mlflow", tmp_path)
    (log,) = tmp_path.glob("runs/*/metrics.jsonl")
    tracked = sqlite3.connect(tmp_path / "mlflow.db").execute("select step, value from metrics where key = 'episodes'")
    assert set(tracked) == {
        (line["env_steps"], line["episodes"]) for line in map(json.loads, log.read_text().splitlines())
    }


def test_tutorial_runs_from_an_environment_to_an_exported_policy(tmp_path):
    printed = ""
    for language, block in re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text("utf-8"), re.DOTALL):
        if language == "python":  # Its first line names its file.
            (tmp_path / block.split()[1]).write_text(block)
            continue
        for program, *arguments in map(shlex.split, block.splitlines()):
            result = {"hogwild": cli, "python": python}[program](*arguments, cwd=tmp_path)
            assert result.returncode == 0, result.stderr
            printed = result.stdout
    assert summary(tmp_path / "runs/tank")["status"] == "solved"
    assert float(printed.split()[-1]) > 40  # Acting at random scores about 17.
