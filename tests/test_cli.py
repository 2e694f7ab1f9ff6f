import contextlib
import json
import os
import re
import shutil
import subprocess

import pytest
from support import COMMAND, ENVIRON, ROOT, TESTS, cli, python, summary

from hogwild.cli import main


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--env CartPol-v1", "no environment named CartPol-v1. Did you mean CartPole-v1?"),
        ("--env LunarLander-v2", "Did you mean LunarLander-v3?"),
        ("--env parking-v0", "no environment named parking-v0. gymnasium.pprint_registry() lists"),
        ("--env Pong-v5", "Did you mean ALE/Pong-v5?"),
        ("--env toy_envs.py:Constant-v0", "Leave out the .py"),
        ("--env nowhere:Thing-v0", "Cannot import nowhere"),
        ("--algo dqn --env Pendulum-v1", "dqn needs discrete actions, but Pendulum-v1 has Box"),
        ("--algo dqm", "no algorithm named dqm. Did you mean dqn?"),
        ("--config dqn-cartpol", "no file or preset named dqn-cartpol. Did you mean dqn-cartpole?"),
        ("--set gama=0.9", "no setting named gama. Did you mean gamma?"),
        ("--set lr=0.1", "Did you mean optimizer.lr?"),
        ("--set optimiser.lr=0.1", "no setting named optimiser.lr. Did you mean optimizer.lr?"),
        ("--set optimizer=adam", "optimizer is a group of settings"),
        ("--set optimizer.name=adan", "optimizer.name cannot be 'adan'. Did you mean adam?"),
        ("--set gamma=1.5", "gamma cannot be 1.5: it should be less than or equal to 1."),
        ("--set gamma=.nan", "gamma cannot be nan"),
        ("--set batch_size=yes", "batch_size cannot be True"),
        ("--set network.hidden=64", "such as [64, 64]"),
        ("--set network.hidden=[64,0]", "network.hidden cannot be 0"),
        ("--set network.hidden=[1e6,1e6]", "GB for networks"),
        ("--set replay.capacity=1e14", "GB for buffers"),
        ("--set replay.capacity=10", "Raise it from 10"),
        ("--set exploration.end=0 --set exploration.curve=exponential", "above 0"),
        ("--env Acrobot-v1 --set steps=null --set optimizer.schedule=linear", "needs an end"),
        ("--set env_kwargs.wind=1", "Cannot make LunarLander-v3: TypeError"),
        ("--set gamma", "KEY=VALUE"),
        ("--workers 0", "workers cannot be 0: it should be greater than or equal to 1."),
        ("--steps many", "steps cannot be 'many'"),
        ("--seed -1", "seed cannot be -1"),
        ("--device tpu", "device cannot be 'tpu'"),
        ("--worker 2", "Did you mean --workers?"),
        ("--out /dev/null/run", "Cannot write to /dev/null/run"),
        ("evl", "Did you mean eval?"),
        ("eval missing", "no run folder"),
        ("eval .", "holds no checkpoint"),
        ("eval . --episodes 0", "at least 1"),
        (f"eval {TESTS}/fixtures/format-1 --env CartPole-v1", "but the policy was trained with Discrete"),
    ],
)
def test_bad_input_exits_2_with_one_message_and_no_trace(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("multiprocessing.process.BaseProcess.start", lambda self: pytest.fail("a process started"))
    assert main(arguments.split()) == 2
    output = capsys.readouterr()
    assert message in output.err and len(output.err.splitlines()) == 1
    assert not output.out and not list(tmp_path.iterdir())


def test_help_imports_no_numerical_library():
    result = python("-X", "importtime", "-m", "hogwild", "--help")
    assert result.returncode == 0 and "--workers" in result.stdout and "presets" in result.stdout
    assert "argparse" in result.stderr and not re.search(r"torch|numba|numpy|gymnasium", result.stderr)


def test_train_then_eval_with_a_module_in_the_current_folder(tmp_path):
    shutil.copy(TESTS / "toy_envs.py", tmp_path / "mine.py")
    # With -P the folder is not on the path, as under the `hogwild` script.
    options = {"cwd": tmp_path, "env": {**ENVIRON, "PYTHONPATH": str(ROOT)}}
    arguments = "--env mine:Identity-v0 --workers 3 --steps 1e5 --set gamma=0.5"
    trained = python("-P", "-m", "hogwild", *arguments.split(), **options)
    assert (trained.returncode, trained.stdout) == (0, ""), trained.stderr
    assert re.search(r"steps \| .*/s \| .* elapsed \| .* left \| mean of \d+: .* exploration", trained.stderr)
    assert "Solved" in trained.stderr and "\x1b" not in trained.stderr
    (folder,) = (tmp_path / "runs").iterdir()
    evaluated = python("-P", "-m", "hogwild", "eval", folder, "--episodes", 7, "--json", **options)
    figures = {"episodes": 7, "mean": 10, "standard_error": 0, "std": 0, "min": 10, "max": 10, "cut_off": 0}
    assert json.loads(evaluated.stdout) == figures | {"deterministic": True}


def test_eval_repeats_from_its_seed(train, capsys):
    path, outputs = str(train(env="LunarLander-v3", steps=10).path), []
    for seed in "112":
        assert main(["eval", path, "--episodes", "3", "--seed", seed]) == 0
        outputs.append(capsys.readouterr().out)
    assert outputs[0] == outputs[1] != outputs[2]


def test_closing_message_explains_the_margin_and_an_untrained_policy(tmp_path, capsys):
    arguments = "--env toy_envs:Lottery-v0 --set env_kwargs.mean=10.1 --target-score 10 --steps 3 --serial --out"
    assert main([*arguments.split(), str(tmp_path), "--set", "eval.episodes=100"]) == 0
    message = capsys.readouterr().err
    assert re.search(r"scored 10.1 .* only 9\.8\d*, short of the target of 10", message) and "untrained" in message


def test_quiet_run_prints_nothing_and_set_beats_a_flag(tmp_path):
    result = cli("train", "--env", "CartPole-v1", "--set", "steps=300", "--steps", 99, "--quiet", "--out", tmp_path)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    assert summary(tmp_path)["env_steps"] == 300


def test_terminal_gets_live_progress(tmp_path):
    ours, theirs = os.openpty()
    arguments = ["--env", "CartPole-v1", "--seconds", "2", "--target-score", "none", "--out", tmp_path]
    process = subprocess.Popen([*COMMAND, *arguments], stderr=theirs, env={**ENVIRON, "TERM": "xterm"})
    os.close(theirs)
    screen = b""
    with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as terminal:
        while chunk := terminal.read(4096):
            screen += chunk
    assert process.wait() == 0
    assert b"\x1b[2K" in screen and b"mean of" in screen  # It erases lines to draw them again.


def test_presets_are_listed(capsys):
    assert main(["presets"]) == 0
    listed = {line.split()[0] for line in capsys.readouterr().out.splitlines()}
    assert listed >= {
        f"dqn-{name}" for name in ("lunarlander", "cartpole", "cartpole-classic", "acrobot", "mountaincar")
    }
