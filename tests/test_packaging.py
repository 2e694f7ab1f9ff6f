"""The package as a user installs it. Only its dependencies are borrowed from this environment."""

import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile

import pytest
import yaml
from support import ROOT, summary

import hogwild
from hogwild.cli import main
from hogwild.config import presets

PLAIN = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


def call(*command, cwd=None):
    result = subprocess.run(list(map(str, command)), cwd=cwd, env=PLAIN, capture_output=True, text=True, timeout=200)
    assert result.returncode == 0, result.stderr
    return result.stdout


def install_and_run(tmp_path, way):
    source, venv, empty = (tmp_path / name for name in ("source", "venv", "empty"))
    for name in ("hogwild", "configs"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, source)
    pip = sys.executable, "-m", "pip", "--quiet"
    if way == "wheel":
        call(*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, source)
        (package,) = tmp_path.glob("*.whl")
        wanted = {path.relative_to(source).as_posix() for path in (source / "hogwild").rglob("*") if path.is_file()}
        assert "hogwild/py.typed" in wanted <= set(zipfile.ZipFile(package).namelist())
    else:
        for words in ("init", "add .", "-c user.name=a -c user.email=a@example.com -c commit.gpgsign=0 commit -m a"):
            call("git", *words.split(), cwd=source)
        package = f"git+{source.as_uri()}"
    call(sys.executable, "-m", "venv", "--without-pip", venv)
    (site,) = venv.glob("lib/*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    call(venv / "bin/python", *pip[1:], "install", "--no-deps", "--ignore-installed", package)
    shutil.rmtree(source)

    empty.mkdir()
    assert call(venv / "bin/python", "-c", "import hogwild; print(hogwild.__file__)", cwd=empty).startswith(str(site))
    assert call(venv / "bin/hogwild", "--version", cwd=empty) == f"hogwild {hogwild.__version__}\n"
    assert [line.split()[0] for line in call(venv / "bin/hogwild", "presets", cwd=empty).splitlines()] == [
        *presets.paths()
    ]
    assert all(name in call(venv / "bin/hogwild", "study", "--help", cwd=empty) for name in presets.studies())
    call(venv / "bin/python", "-m", "hogwild", "--workers", 8, "--steps", 2000, "--set", "eval.episodes=2", cwd=empty)
    (run,) = empty.glob("runs/*")
    assert (summary(run)["env"], summary(run)["env_steps"]) == ("LunarLander-v3", 2000)
    assert (
        yaml.safe_load((run / "config.yaml").read_text())["gamma"]
        == presets.load("dqn-lunarlander")["gamma"].value
        != 0.99
    )


def test_installed_package_runs_the_main_job_from_an_empty_folder(tmp_path):
    for way in ("wheel", "git"):
        (tmp_path / "trial").mkdir()
        install_and_run(tmp_path / "trial", way)
        shutil.rmtree(tmp_path / "trial")


def test_workflow_and_ci_call_the_readmes_test_command():
    job = yaml.safe_load((ROOT / ".github/workflows/test.yml").read_text())["jobs"]["test"]
    assert [step["run"] for step in job["steps"] if "run" in step] == ["make test"]
    assert all("\nmake test" in (ROOT / name).read_text() for name in (".ci/run", "README.md"))


@pytest.mark.parametrize(
    ("module", "command", "extra"),
    [
        ("av", "play {run} --video {out}/a.gif", "video"),
        ("av", "--env CartPole-v1 --set video.every_steps=5 --out {out}/run", "video"),
        ("onnxscript", "export {run} --to {out}/a.onnx", "onnx"),
        ("tensorboard", "--tensorboard --out {out}/run", "tensorboard"),
        ("optuna", "tune --out {out}/search", "tune"),
    ],
)
def test_missing_extra_gets_its_install_command(train, tmp_path, monkeypatch, capsys, module, command, extra):
    run = train(env="CartPole-v1", steps=5).path
    monkeypatch.setitem(sys.modules, module, None)
    assert main(command.format(run=run, out=tmp_path).split()) == 2 and not list(tmp_path.iterdir())
    assert f'pip install "hogwild[{extra}]"' in capsys.readouterr().err
    assert f"\n{extra} =\n" in (ROOT / "setup.cfg").read_text()
