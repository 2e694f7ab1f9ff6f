import csv
import os
import signal
import subprocess

import optuna
import pytest
from support import COMMAND, ENVIRON, summary, wait_until

from hogwild.algorithms import ALGORITHMS
from hogwild.algorithms.dqn import DQNSettings
from hogwild.cli import main
from hogwild.config import files
from hogwild.runs import config_file
from hogwild.tuning import problem
from hogwild.tuning.space import draw

# A run's score is its setting, so the right answer is known.
PAYING = "--env toy_envs:Constant-v0 --steps 5 --serial --workers 1 --set eval.episodes=2 --set env_kwargs.length=1"
NAMING = "--env toy_envs:Identity-v0 --steps 6000 --serial --workers 1 --set gamma=0.5 --set eval.episodes=5"


def command(folder, space, flags):
    (folder / "space.yaml").write_text(space)
    return ["tune", "--out", str(folder / "a?b"), "--space", str(folder / "space.yaml"), *flags.split()]


def trials(folder):
    with (folder / "a?b" / "trials.csv").open() as file:
        return list(csv.DictReader(file))


def test_search_finds_the_best_score_prunes_and_leaves_a_preset_that_trains(tmp_path, capsys):
    assert main(command(tmp_path, "env_kwargs: {reward: {low: 2.0, high: 9}}", f"{PAYING} --trials 10 --seeds 2")) == 0
    table, out = trials(tmp_path), tmp_path / "a?b"
    best = max(float(row["env_kwargs.reward"] or 1) for row in table)
    assert len(table) == 10 and f"On fresh seeds: mean {best:.2f}" in capsys.readouterr().out
    pruned = [row for row in table if row["state"] == "pruned"]
    assert pruned and all(len(list(out.glob(f"runs/trial-{int(row['trial']):03}/*"))) == 1 for row in pruned)
    assert {path.name for path in out.glob("runs/trial-000/*")} == {f"seed-{seed}" for seed in range(1000, 1004)}

    assert main(["--config", str(out / "best.yaml"), "--out", str(tmp_path / "run")]) == 0
    assert summary(tmp_path / "run")["eval_score"] == pytest.approx(best) and "seed" not in files.read(
        out / "best.yaml"
    )
    assert optuna.load_study(
        study_name=None, storage=f"sqlite:///{tmp_path}/a%3Fb/optuna.db"
    ).best_value == pytest.approx(-best)


def test_missing_the_target_never_wins_and_a_hopeless_run_is_cut_short(tmp_path):
    space, flags = "learning_starts: [100, 1e6]", f"{NAMING} --objective steps --set eval.every_steps=200"
    assert main(command(tmp_path, space, f"{flags} --trials 6 --seeds 1 --confirm 0")) == 0
    assert files.read(tmp_path / "a?b" / "best.yaml")["learning_starts"] == 100
    idle = [row for row in trials(tmp_path) if row["learning_starts"] == "1000000.0"]
    assert idle and {(row["state"], row["outcome"]) for row in idle} == {("pruned", "unsolved")}
    assert summary(tmp_path / "a?b" / "runs" / f"trial-00{idle[0]['trial']}" / "seed-1000")["env_steps"] < 6000


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_interrupted_search_ends_as_an_unbroken_one_does(tmp_path, capsys, number):
    space, flags = "env_kwargs.reward: {low: 0.5, high: 9, log: true}", f"{PAYING} --trials 4 --seeds 2 --confirm 0"
    (whole := tmp_path / "whole").mkdir()
    assert main(command(whole, space, flags)) == 0
    arguments = command(tmp_path, space, f"{flags} --set step_cost=0.03")
    with subprocess.Popen([*COMMAND, *arguments], env=ENVIRON, stderr=subprocess.PIPE, text=True) as process:
        wait_until((tmp_path / "a?b/runs/trial-001/seed-1001/metrics.jsonl").exists)
        os.kill(process.pid, number)
        assert "Traceback" not in process.communicate()[1] and process.returncode in (130, -signal.SIGKILL)
    kept = summary(tmp_path / "a?b/runs/trial-001/seed-1000")
    assert main([*arguments, "--set", "gamma=0.5"]) == 2 and "gamma is 0.99 and not 0.5" in capsys.readouterr().err
    assert main(arguments) == 0 and trials(tmp_path) == trials(whole)
    assert kept == summary(tmp_path / "a?b/runs/trial-001/seed-1000")


def test_search_goes_on_with_the_defaults_that_it_began_with(tmp_path, capsys, monkeypatch):
    arguments = command(tmp_path, "gamma: [0.5, 0.9]", f"{PAYING} --seeds 1 --confirm 0")
    assert main([*arguments, "--trials", "1"]) == 0
    monkeypatch.setattr(DQNSettings, "general_defaults", lambda self, continuous: {"double": False})
    assert (
        main([*arguments, "--set", "max_return=9"]) == 2 and "max_return is None and not 9" in capsys.readouterr().err
    )
    assert main([*arguments, "--trials", "2"]) == 0
    first, second = (config_file.read(path).settings for path in sorted(tmp_path.glob("*/runs/*/*/config.yaml")))
    assert second == first | {"gamma": second["gamma"]} and second["gamma"] in (0.5, 0.9)


def test_search_whose_runs_all_fail_says_so(tmp_path, capsys):
    flags = "--env toy_envs:Faulty-v0 --set env_kwargs.fault=reward --steps 99 --serial --trials 2 --seeds 1"
    assert main(command(tmp_path, "gamma: [0.5]", flags)) == 1 and "Every trial failed" in capsys.readouterr().err
    assert all("a reward of inf" in row["error"] for row in trials(tmp_path))
    assert not (tmp_path / "a?b" / "best.yaml").exists()


@pytest.mark.parametrize("ends", ["low: 0, high: 1", "low: 0.999, high: 0.9999"])
def test_range_of_a_fraction_gives_more_than_its_ends(tmp_path, ends):
    (tmp_path / "space.yaml").write_text(f"gamma: {{{ends}}}")
    axes = problem.pose(None, {"env": "CartPole-v1"}, None, str(tmp_path / "space.yaml"), 1, str(tmp_path)).space
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    assert len({draw(axes, study.ask())["gamma"] for _ in range(20)}) > 15


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_usual_space_suits_each_algorithm_and_leaves_what_is_set_alone(algo):
    env = "Pendulum-v1" if algo in ("ddpg", "td3", "sac") else "CartPole-v1"
    space = problem.pose(None, {"algo": algo, "env": env, "gamma": 0.9}, None, None, 1, "not begun").space
    assert {"optimizer.lr", "network.hidden"} < space.keys() and "gamma" not in space


@pytest.mark.parametrize(
    ("space", "flags", "message"),
    [
        ("gama: [0.9]", "", "Did you mean gamma?"),
        ("gamma: {low: 0.5, high: 2}", "", "with gamma=2: gamma cannot be 2"),
        ("gamma: {low: 0, high: 1, log: true}", "", "with log above 0"),
        ("gamma: {low: 0.5}", "", "Give a list of choices"),
        ("gamma: 0.5", "", "Give a list of choices"),
        ("", "", "names no setting"),
        ("seed: [1, 2]", "", "cannot vary seed"),
        ("gamma: [0.5]", "--set gamma=0.9", "both set and in the space"),
        ("gamma: [0.5]", "--objective time", "has no target"),
        ("gamma: [0.5]", "--steps none", "might never end"),
    ],
)
def test_bad_search_is_refused_before_any_run(tmp_path, capsys, space, flags, message):
    assert main(command(tmp_path, space, f"{PAYING} {flags}")) == 2 and message in capsys.readouterr().err
    assert not (tmp_path / "a?b").exists()
