"""Nothing of the user's is destroyed, nothing private is handed on, and nothing that came with a run is run."""

import csv
import json
import shutil
import sys
import zlib
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import safetensors
import safetensors.numpy
import torch
from support import ROOT, TESTS

import hogwild
from hogwild import algorithms
from hogwild.cli import main
from hogwild.config.declarations import Trait, keys_with
from hogwild.runs import private

KEY, HELD_OUT, TOKEN = "made-up-key-12345", "held-out-key-678", "wrapper-token-90"
QUICK = {"serial": True, "workers": 1, "steps": 20, "eval.episodes": 2, "eval.every_steps": None}
PRIVATE = {"env": f"{__name__}:Remote-v0", "env_kwargs": {"api_key": KEY}, "eval.env_kwargs": {"api_key": HELD_OUT}}
PRIVATE |= {"wrappers": [{f"{__name__}:Signed": {"token": TOKEN}}]}
pytestmark = pytest.mark.filterwarnings("ignore:.*target")


class Remote(gym.Env):
    """It pays 1 with the training key and 2 with the held-out one."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

    def __init__(self, api_key, fails=False, load=0):
        self.api_key, self.pay, self.fails, self.steps = api_key, {KEY: 1.0, HELD_OUT: 2.0}[api_key], fails, 0

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        if self.fails and self.steps > 10:
            raise ConnectionError(f"{self.api_key} was refused, says {ROOT / 'server.log'}")
        return np.zeros(1, np.float32), self.pay, True, False, {}


class Signed(gym.Wrapper):
    def __init__(self, env, token):
        assert token == TOKEN
        super().__init__(env)


gym.register("Remote-v0", Remote)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return hogwild.train(**QUICK, **PRIVATE, seed=0, out=tmp_path_factory.mktemp("private"), quiet=True).path


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "runs" / "theirs")


@pytest.fixture
def quick_figures(monkeypatch):
    """A report has one figure, which takes no time to draw. Its name is the list's item."""
    names = ["outcome-first"]
    figure = {"caption": "", "svg": "", "images": {"png": b"drawn"}}
    monkeypatch.setattr("hogwild.studies.report._draw", lambda results: [figure | {"name": names[0]}])
    return names


def train(out, **settings):
    return hogwild.train(**QUICK | settings, out=out, quiet=True)


def holding(folder, *texts):
    files = [path for path in folder.rglob("*") if path.is_file()]
    return {path.name for path in files if any(str(text).encode() in path.read_bytes() for text in texts)}


def header(path):
    with safetensors.safe_open(path, "numpy") as file:
        return json.loads(file.metadata()["hogwild"])


def rewrite_headers(run, **settings):
    """By the documented format. config.yaml stays as it is."""
    for path in run.glob("checkpoints/*.safetensors"):
        about, arrays = header(path), safetensors.numpy.load_file(path)
        text = json.dumps(about | {"settings": about["settings"] | settings})
        checksum = zlib.crc32(text.encode() + b"".join(arrays[name].tobytes() for name in sorted(arrays)))
        safetensors.numpy.save_file(arrays, path, {"hogwild": text, "crc32": str(checksum)})


def test_only_config_yaml_has_private_values_and_paths(run, tmp_path, quick_figures):
    second = train(tmp_path / "runs" / "second", init_from=run, env_kwargs={"api_key": KEY})
    assert second.summary["eval_score"] == 2
    for name in ("policy.pt", "policy.onnx"):
        hogwild.export(second.path, tmp_path / name)
    assert main(["report", str(tmp_path / "runs"), "--out", str(tmp_path / "report")]) == 0
    assert holding(tmp_path, KEY, HELD_OUT, TOKEN, tmp_path, ROOT, sys.prefix) == {"config.yaml"}
    # A short value could be found from its checksum.
    assert holding(tmp_path, zlib.crc32(json.dumps({"api_key": KEY}).encode())) == {"config.yaml"}
    assert list(header(run / "checkpoints/best.safetensors")["settings"]["env_kwargs"]) == ["api_key"]


def test_every_setting_that_an_algorithm_declares_private_is_withheld():
    for name, kind in algorithms.settings_classes().items():
        assert set(private._keys(name)) >= set(keys_with(kind, Trait.PRIVATE)), "See private.OF_BUILT_INS."


def test_policy_needs_no_path_to_its_embeddings(tmp_path):
    np.save(tmp_path / "points.npy", np.eye(2))
    settings = {"algo": "wolpertinger", "env": "CartPole-v1", "embeddings": str(tmp_path / "points.npy")}
    hogwild.export(train(tmp_path / "run", **settings).path, tmp_path / "policy.pt")
    assert holding(tmp_path, tmp_path) == {"config.yaml"}
    assert train(tmp_path / "next", init_from=tmp_path / "policy.pt", **settings).summary["status"] == "finished"


def test_export_withholds_what_an_older_checkpoint_has(run, tmp_path):
    rewrite_headers(run, env_kwargs={"api_key": KEY})
    hogwild.export(run, tmp_path / "policy.pt")
    assert "policy.pt" not in holding(tmp_path, KEY)


def test_run_folder_is_evaluated_and_resumed_with_its_values(run, capsys):
    assert main(["eval", str(run), "--episodes", "2", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["mean"] == 2
    assert hogwild.load(run / "checkpoints/best.safetensors").make_env().unwrapped.api_key == HELD_OUT
    summary = hogwild.resume(run, steps=40, quiet=True).summary
    assert (summary["env_steps"], summary["mean_score"]) == (40, 1)
    assert holding(run, KEY, HELD_OUT, TOKEN) == {"config.yaml"}


def test_changed_value_is_still_noticed(run):
    with pytest.raises(hogwild.InputError, match="another env_kwargs"):
        hogwild.resume(run, steps=40, env_kwargs={"api_key": HELD_OUT})
    (run / "config.yaml").write_text((run / "config.yaml").read_text().replace(KEY, HELD_OUT))
    with pytest.raises(hogwild.InputError, match="another env_kwargs"):
        hogwild.resume(run, steps=40)
    with pytest.warns(UserWarning, match=r"edited, so env_kwargs\.api_key may not"):
        hogwild.load(run)


def test_run_without_its_config_asks_for_the_values(run, capsys):
    (run / "config.yaml").unlink()
    assert main(["eval", str(run)]) == 2 and "no value for env_kwargs.api_key" in capsys.readouterr().err
    with pytest.raises(hogwild.InputError, match=r"no value for env_kwargs\.api_key, wrappers.*token, eval"):
        hogwild.resume(run, steps=40)
    assert hogwild.resume(run, steps=40, quiet=True, **PRIVATE).summary["mean_score"] == 1


@pytest.mark.parametrize("name", ["best.safetensors", "policy.pt"])
def test_lone_file_acts_but_asks_before_it_makes_an_environment(tmp_path, name):
    run = train(tmp_path / "run", **PRIVATE | {"wrappers": []}).path
    if name == "policy.pt":
        hogwild.export(run, tmp_path / name)
    else:
        policy = hogwild.load(shutil.copy(run / "checkpoints" / name, tmp_path))
        assert policy.predict(np.zeros(1, np.float32))[0] in (0, 1)
        with pytest.raises(hogwild.InputError, match=r"no value for env_kwargs\.api_key"):
            policy.make_env()
        assert policy.make_env(api_key=KEY).unwrapped.pay == 1
    with pytest.raises(hogwild.InputError, match=r"no value for eval\.env_kwargs\.api_key\. .*--set"):
        train(tmp_path / "refused", init_from=tmp_path / name, env_kwargs={"api_key": KEY})
    summary = train(tmp_path / "next", init_from=tmp_path / name, **PRIVATE | {"wrappers": []}).summary
    assert (summary["mean_score"], summary["eval_score"]) == (1, 2)


def test_faults_of_real_workers_are_logged_without_the_values(tmp_path):
    failing = {"env_kwargs": {"api_key": KEY, "fails": True}, "serial": False, "steps": 100, "restart.limit": 1}
    with pytest.raises(hogwild.TrainingError, match=KEY):
        train(tmp_path, **PRIVATE | failing)
    assert holding(tmp_path, KEY) == {"config.yaml"}
    assert holding(tmp_path, "<env_kwargs.api_key> was refused") == {"faults.log", "summary.json"}


def test_study_shows_only_the_values_that_it_varies(tmp_path, quick_figures):
    variations = [{"env_kwargs": {"api_key": KEY, "load": 7321 + fails, "fails": fails}} for fails in (False, True)]
    design = {"base": QUICK | PRIVATE, "variations": variations, "seeds": 1}
    result = hogwild.study(design, out=tmp_path, quiet=True)
    assert result.failed == 1
    assert holding(tmp_path, KEY, HELD_OUT, TOKEN) == {"config.yaml", "study.json"}
    assert holding(tmp_path, ROOT, sys.prefix).isdisjoint({"report.html", "results.csv"})
    with (tmp_path / "results.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row["env_kwargs.load"] for row in rows] == ["7321", "7322"]
    assert rows[1]["error"] == "ConnectionError: <env_kwargs.api_key> was refused, says server.log"


def test_plain_runs_with_different_keys_stay_apart_and_show_neither(run, tmp_path, quick_figures):
    train(run.with_name("other"), **PRIVATE | {"env_kwargs": {"api_key": HELD_OUT}})
    assert main(["report", str(run.parent), "--out", str(tmp_path / "report")]) == 0
    assert not holding(tmp_path / "report", KEY, HELD_OUT)
    with (tmp_path / "report/results.csv").open() as file:
        assert len({row["condition"] for row in csv.DictReader(file)}) == 2


def test_report_replaces_and_deletes_only_what_it_wrote(run, quick_figures, capsys):
    top = run.parent
    (top / "figures").mkdir()
    (top / "figures/outcome-of-my-survey.png").write_text("mine")
    for name in ("outcome-first", "outcome-second"):
        quick_figures[0] = name
        assert main(["report", str(top)]) == 0
    assert {path.stem for path in (top / "figures").iterdir()} == {"outcome-of-my-survey", "outcome-second"}

    (top / "results.csv").write_text("edited")
    (top / "latest").write_text("mine too")
    for _ in range(2):
        assert main(["report", str(top)]) == 0 and str(top / "latest-2/report.html") in capsys.readouterr().out
    assert [(top / name).read_text() for name in ("results.csv", "latest")] == ["edited", "mine too"]


def test_sweep_keeps_older_results_and_the_files_that_were_added_to_a_run(tmp_path, quick_figures):
    design = {"base": QUICK | PRIVATE, "seeds": 1}
    hogwild.study(design, out=tmp_path, quiet=True)
    (place,) = tmp_path.glob("runs/*/seed-0")
    for path in (place / "summary.json", tmp_path / ".written.json"):
        path.unlink()
    for path in (place / "notes.txt", tmp_path / "results.csv"):
        path.write_text("mine")
    assert hogwild.study(design, out=tmp_path, quiet=True).failed == 0
    assert (place / "notes.txt").read_text() == (tmp_path / "earlier/results.csv").read_text() == "mine"
    assert (tmp_path / "results.csv").read_text().startswith("condition")


@pytest.mark.parametrize("name", ["curve.png", "profile.json", "faults.log", "videos/best.mp4"])
def test_run_does_not_start_over_a_file_of_the_users(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(hogwild.InputError, match="would write over"):
        train(tmp_path, **PRIVATE)
    assert (tmp_path / name).read_text() == "mine"


def test_resuming_spares_the_users_files_and_follows_no_link(run, tmp_path):
    mine = [run / ".download.partial", run / "checkpoints/state-0-keep.safetensors", tmp_path / "thesis.txt"]
    for path in mine:
        path.write_text("mine")
    hogwild.resume(run, steps=40, quiet=True)
    (tmp_path / ".policy.pt.partial").symlink_to(mine[-1])
    hogwild.export(run, tmp_path / "policy.pt")
    (run / "metrics.jsonl").unlink()
    (run / "metrics.jsonl").symlink_to(mine[-1])
    with pytest.raises(hogwild.InputError, match="is a link"):
        hogwild.resume(run, steps=60)
    assert [path.read_text() for path in mine] == ["mine"] * 3


@pytest.fixture
def own_imports(tmp_path, monkeypatch):
    """Work in the test's folder, and return a function that forgets what was imported from it."""

    def forget():
        for name in [name for name in sys.modules if name.split(".")[0] in ("runs", "notes", "tank", "project")]:
            del sys.modules[name]

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [str(ROOT), str(TESTS), *filter(None, sys.path)])
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    yield forget
    forget()


def plant(path):
    """Write a module that only leaves a marker, and return the marker's path."""
    path.write_text(f"open({str(path.with_suffix('.ran'))!r}, 'w').close()\n")
    return path.with_suffix(".ran")


@pytest.mark.parametrize(
    ("file", "settings"),
    [
        ("theirs/notes.py", {"algo": "runs.theirs.notes:DQN"}),
        ("theirs/notes.py", {"env": "runs.theirs.notes:CartPole-v1"}),
        ("theirs/notes.py", {"wrappers": [{"runs.theirs.notes.Wrapper": {}}]}),
        ("theirs/notes.py", {"update_rule": " runs.theirs.notes:Rule"}),
        ("theirs/__init__.py", {"algo": "runs.theirs.absent:DQN"}),
        ("notes.py", {"algo": "runs.notes:DQN"}),
    ],
    ids=str,
)
def test_opening_a_run_runs_no_file_that_came_with_it(run, own_imports, file, settings, capsys):
    marker = plant(run.parent / file)
    rewrite_headers(run, **settings)
    commands = ["eval", run], ["resume", run], ["export", run, "--to", "policy.pt"], ["--init-from", run]
    for command in (*commands, ["--init-from", run / "checkpoints/best.safetensors"]):
        assert main(list(map(str, command))) == 2 and "may have come with it" in capsys.readouterr().err
    with pytest.raises(hogwild.InputError, match="may have come with it"):
        hogwild.load("runs/theirs")
    assert not marker.exists()


def test_nor_from_inside_its_folder_or_through_its_config_or_an_export(run, own_imports, monkeypatch):
    marker = plant(run / "notes.py")
    hogwild.export(run, run / "policy.pt")
    exported = torch.load(run / "policy.pt")
    about = bytes(exported["description"].tolist()).replace(b'"algo": "dqn"', b'"algo": "notes:DQN"')
    torch.save(exported | {"description": torch.tensor(list(about), dtype=torch.uint8)}, run / "policy.pt")
    (run / "config.yaml").write_text((run / "config.yaml").read_text().replace("algo: dqn", "algo: notes:DQN"))
    monkeypatch.chdir(run)
    for attempt in (
        lambda: hogwild.resume("."),
        lambda: hogwild.train(config="config.yaml"),
        lambda: hogwild.train(init_from="policy.pt"),
        lambda: hogwild.TorchPolicy(torch.load("policy.pt")),
    ):
        with pytest.raises(hogwild.InputError, match="may have come with it"):
            attempt()
    assert not marker.exists()


def test_nor_from_beside_a_lone_checkpoint(run, own_imports, tmp_path):
    marker = plant(tmp_path / "notes.py")
    rewrite_headers(run, algo="notes:DQN")
    shutil.copy(run / "checkpoints/best.safetensors", "download.safetensors")
    with pytest.raises(hogwild.InputError, match="may have come with it"):
        hogwild.load("download.safetensors")
    assert not marker.exists()


def test_nor_by_continuing_a_sweep(own_imports, quick_figures):
    design = {"base": QUICK | {"env": "CartPole-v1"}, "seeds": 1}
    manifest = hogwild.study(design, out="runs/theirs", quiet=True).path / "study.json"
    marker, saved = plant(manifest.with_name("notes.py")), json.loads(manifest.read_text())
    saved["resolved"][0]["wrappers"] = [{"runs.theirs.notes:Wrapper": {}}]
    manifest.write_text(json.dumps(saved))
    with pytest.raises(hogwild.InputError, match="may have come with it"):
        hogwild.study(design, out="runs/theirs", quiet=True)
    assert not marker.exists()


def test_installed_name_does_not_put_the_runs_folder_on_the_path(run, own_imports, monkeypatch):
    monkeypatch.chdir(run)
    hogwild.load(".").make_env()
    assert str(run) not in sys.path


@pytest.mark.parametrize(("module", "out"), [("tank", "runs/tank"), ("tank", "."), ("project.tank", "project/first")])
def test_own_run_opens_wherever_it_was_put(own_imports, tmp_path, module, out):
    file = Path(*module.split(".")).with_suffix(".py")
    file.parent.mkdir(exist_ok=True)
    file.write_text("import gymnasium\nclass Plain(gymnasium.Wrapper): pass\n")
    train(out, **PRIVATE | {"wrappers": [f"{module}:Plain"]})
    own_imports()
    if out == "runs/tank":  # The usual layout needs no memory of the training.
        shutil.rmtree(tmp_path / "state")
    assert type(hogwild.load(out).make_env()).__name__ == "Plain"
