"""A run's score is true, and its saved policy is the one that it learned."""

import json
import os
import signal
from unittest import mock

import gymnasium as gym
import numpy as np
import pytest
import torch
import toy_envs
from support import cli, make_arena, summary

import hogwild
from hogwild.evaluation.scores import Played, Scores
from hogwild.evaluation.training.budget import Budget
from hogwild.runs import checkpoints
from hogwild.runs.folder import RunFolder
from hogwild.runtime.shared.arena import Counter

QUICK = {"workers": 1, "network": {"hidden": []}, "update_every": 50}


def stopped(function, *given, at, **settings):
    """Press Ctrl-C at that step."""

    def stop(kind, row):
        if kind == "episode" and row["env_steps"] >= at and not sent:
            sent.append(os.kill(os.getpid(), signal.SIGINT))

    sent, before = [], signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    try:
        with pytest.raises(KeyboardInterrupt):
            function(*given, callback=stop, **settings)
    finally:
        signal.signal(signal.SIGINT, before)


class Noise(toy_envs.Constant):
    """Any policy's true mean is 0, less the `loss` that ends one episode in 50."""

    def __init__(self, loss=0):
        super().__init__()
        self.loss = loss

    def step(self, action):
        self.reward = -self.loss * (self.np_random.random() < 0.02) if self.loss else self.np_random.normal()
        return super().step(action)


def test_score_owes_nothing_to_the_luck_of_the_chosen_snapshot(train):
    often = {"every_steps": 50, "screen_share": None, "episodes": 10}
    runs = [train(env=Noise, steps=2000, seed=seed, eval=often, **QUICK).summary for seed in range(12)]
    # The mean of 120 episodes has a standard error of 0.09. The best of 20 comparisons would be near 0.8.
    assert abs(np.mean([run["eval_score"] for run in runs])) < 0.25
    assert np.mean([run["evaluation"]["standard_error"] for run in runs]) == pytest.approx(10**-0.5, rel=0.2)


def test_rare_loss_is_not_solved_by_a_confirmation_that_misses_it(train):
    task = {"env": Noise, "env_kwargs": {"loss": 1000}, "target_score": -1, "steps": 8000}
    run = train(**task, eval={"every_steps": 250, "screen_share": None}, **QUICK).summary  # 13% of 100 would miss it.
    assert run["status"] == "finished" and run["evaluation"]["episodes"] > 300
    assert abs(run["eval_score"] + 20) < 3 * run["evaluation"]["standard_error"]


def test_early_snapshot_with_short_episodes_is_confirmed_on_enough_of_them_to_meet_a_rare_loss(train):
    class Late(toy_envs.Constant):
        played = 0

        def step(self, action):
            self.played += 1
            self.reward = 1 - 1000 * (self.played % 500 == 0)
            return super().step(action)

    run = train(env=Late, target_score=0, steps=400, eval={"every_steps": 100, "time_share": 9}, **QUICK).summary
    assert run["status"] == "finished"


def test_budget_does_not_favour_long_episodes():
    arena, rng, means = make_arena(serial=True), np.random.default_rng(0), []
    arena.workers[0, Counter.STEPS] = 4 * 150  # A quarter of it is for about 15 episodes.

    def play(scores):
        while True:
            length = 91 if rng.random() < 0.1 else 1
            scores.episodes.append(Played(0, length, length, False, {}))
            yield

    for _ in range(3000):
        scores = Scores()
        list(Budget(arena, lambda scores=scores: int(sum(scores.values))).limit(play(scores), scores))
        means.append(scores.mean)
    assert np.mean(means) == pytest.approx(10, abs=0.4)  # Counting the episode that crosses the limit gives 12.


@pytest.mark.parametrize("serial", [True, False])
def test_episodes_longer_than_ten_thousand_steps_are_scored_whole(train, serial):
    year = {"env": "toy_envs:Constant-v0", "env_kwargs": {"length": 10_500, "reward": -1.0}, "target_score": -10_200}
    result = train(**year, serial=serial, steps=22_000, eval={"episodes": 2, "screen_episodes": 1}, **QUICK)
    assert (result.summary["status"], result.summary["eval_score"]) == ("finished", -10_500)
    assert hogwild.evaluate(result, episodes=1).mean == -10_500
    assert hogwild.evaluate(result, env_kwargs={"length": 30_000}, episodes=1).mean == -30_000


def test_episode_that_is_cut_off_never_solves_and_the_run_says_why(train, capsys):
    endless = {"env": "toy_envs:Constant-v0", "env_kwargs": {"length": -1}, "target_score": 10}
    run = train(**endless, steps=4100, eval={"episodes": 3, "max_episode_steps": 50}, quiet=False).summary
    assert (run["status"], run["eval_score"], run["evaluation"]["cut_off"]) == ("finished", 50, 3)
    said = capsys.readouterr().err
    assert "An episode that was cut off cannot meet the target" in said and "give it one" in said


class Guesser(gym.Env):
    """An opponent guesses that the last move is repeated, and wins if it is. A fair coin gets half of 20 moves past."""

    observation_space = gym.spaces.Box(0, 1, (1,))

    def __init__(self, kind="listed"):
        dial = gym.spaces.Box(-1, 1, (1,))
        mixed = gym.spaces.Tuple([gym.spaces.MultiDiscrete([2, 3]), dial])
        self.action_space = {"listed": gym.spaces.Discrete(2), "dial": dial, "mixed": mixed}[kind]

    def reset(self, *, seed=None, options=None):
        self.steps, self.last = 0, None
        return np.ones(1, np.float32), {}

    def step(self, action):
        move = np.ravel(action[0] if isinstance(action, tuple) else action)[0] > 0
        reward, self.last, self.steps = float(self.last not in (None, move)), move, self.steps + 1
        return np.ones(1, np.float32), reward, self.steps == 21, False, {}


gym.register("test/Guesser-v0", Guesser)


def flat(actions):
    parts = actions if isinstance(actions, tuple | list) else [actions]
    return np.column_stack([np.asarray(part, float) for part in parts])


@pytest.mark.parametrize(("algo", "kind"), [("ppo", "listed"), ("a3c", "dial"), ("sac", "dial"), ("ppo", "mixed")])
def test_policy_that_does_better_at_random_is_scored_played_and_exported_so(train, tmp_path, algo, kind):
    # With a tuned temperature, SAC's policy stops being a fair coin on about one seed in six.
    settings = {"algo": algo} | ({"temperature": {"initial": 1, "tune": False}} if algo == "sac" else {})
    result = train(env="test/Guesser-v0", env_kwargs={"kind": kind}, steps=1100, eval={"episodes": 30}, **settings)
    assert result.summary["eval_score"] > 6 and result.summary["evaluation"]["deterministic"] is False
    assert hogwild.evaluate(result, episodes=30, seed=0).mean > 6
    assert hogwild.evaluate(result, episodes=2, deterministic=True).mean == 0

    policy, seen = hogwild.load(result.path), np.ones((3000, 1), np.float32)
    expected = flat(policy.predict(seen)[0])
    assert (
        not policy.deterministic and len(np.unique(flat(policy.predict(seen[:50], deterministic=True)[0]), axis=0)) == 1
    )
    assert "at random" in hogwild.export(result.path, tmp_path / "policy.pt")
    with torch.no_grad(), torch.random.fork_rng():
        torch.manual_seed(0)
        exports = [hogwild.TorchPolicy(torch.load(tmp_path / "policy.pt"))(torch.from_numpy(seen))]
    if kind == "mixed":
        hogwild.export(result.path, tmp_path / "policy.onnx")
        exports.append(
            pytest.importorskip("onnxruntime")
            .InferenceSession(tmp_path / "policy.onnx")
            .run(None, {"observation": seen})
        )
    for drawn in map(flat, exports):
        assert drawn.mean(0) == pytest.approx(expected.mean(0), abs=0.1)
        assert drawn.std(0) == pytest.approx(expected.std(0), rel=0.12)


def test_random_policy_can_solve_a_task_before_the_budget_ends(train):
    run = train(env="test/Guesser-v0", algo="ppo", target_score=7, steps=50_000, eval={"episodes": 20}).summary
    assert run["status"] == "solved" and run["steps_to_target"] < 50_000


def test_policy_that_gains_nothing_by_chance_stays_deterministic(train):
    run = train(env="toy_envs:Constant-v0", algo="ppo", steps=600)
    assert run.summary["evaluation"]["deterministic"] and hogwild.load(run.path).deterministic


class Pick(toy_envs.Constant):
    """Each action pays what a file says, so a test can edit the task."""

    def __init__(self, file):
        super().__init__()
        with open(file) as text:
            self.pay = json.load(text)

    def step(self, action):
        self.reward = self.pay[action]
        return super().step(action)


gym.register("test/Pick-v0", Pick)


@pytest.mark.parametrize(
    ("first", "then", "status", "score"),
    [
        ({}, {"steps": 9000}, "finished", 1),
        ({}, {}, "finished", 0),  # The budget is used up, so the policy is only scored again.
        ({"target_score": 5}, {}, "finished", 0),
    ],
)
def test_scores_from_before_an_edit_of_the_reward_count_for_nothing(train, tmp_path, first, then, status, score):
    (file := tmp_path / "pay.json").write_text("[10, 0]")
    path = train(env="test/Pick-v0", env_kwargs={"file": str(file)}, steps=2000, workers=1, **first).path
    assert summary(path)["eval_score"] == 10 and hogwild.resume(path, quiet=True).summary["resumes"] == 0
    file.write_text("[0, 1]")
    run = hogwild.resume(path, quiet=True, **then).summary
    assert (run["status"], run["eval_score"], hogwild.evaluate(path, episodes=2).mean) == (status, score, score)
    assert not any("not clearly better" in finding for finding in run["diagnosis"])


def test_replay_is_dropped_when_the_environments_code_is_edited_but_not_for_a_comment(tmp_path):
    source = "import gymnasium, toy_envs\nPAY = 1\nclass Own(toy_envs.Constant):\n    def __init__(self):\n"
    source += "        super().__init__(reward=PAY)\ngymnasium.register('Own-v0', Own)\n"
    (module := tmp_path / "own.py").write_text(source)
    cli("--env", "own:Own-v0", "--steps", 200, "--serial", "--out", "run", cwd=tmp_path)
    module.write_text(f"# A remark.\n{source}")
    assert "goes on without" not in cli("resume", "run", "--steps", 300, cwd=tmp_path).stderr
    module.write_text(source.replace("PAY = 1", "PAY = 22"))
    said = cli("resume", "run", cwd=tmp_path).stderr
    assert "goes on without" in said and "replay" in said and "scored 22" in said


@pytest.mark.parametrize(("pay", "action"), [("[1, 20]", 1), ("[10, 0]", 0)], ids=["it gains", "it does not"])
def test_stopped_run_gives_its_latest_policy_only_if_that_has_outgrown_the_best(train, tmp_path, pay, action):
    (file := tmp_path / "pay.json").write_text("[10, 0]")
    once = {"episodes": 5, "every_steps": None}
    path = train(env="test/Pick-v0", env_kwargs={"file": str(file)}, steps=2000, workers=1, eval=once).path
    file.write_text(pay)
    stopped(hogwild.resume, path, steps=20_000, quiet=True, at=9000)
    assert hogwild.load(path).predict(np.ones(1, np.float32))[0] == action
    assert ("evaluation" in checkpoints.read_policy(RunFolder(path)).about) == (action == 0)
    assert summary(path)["eval_score"] is None
    # A resume saves a state at once, and may be killed just after.
    with mock.patch("hogwild.runtime.launch.launcher.run_serially", side_effect=OSError), pytest.raises(Exception):  # noqa: B017
        hogwild.resume(path, quiet=True)
    assert hogwild.load(path).predict(np.ones(1, np.float32))[0] == action


@pytest.mark.parametrize("serial", [True, False])
def test_starting_policy_is_kept_if_training_does_worse(train, tmp_path, serial):
    files = {name: tmp_path / name for name in ("good", "misleading")}
    files["good"].write_text("[10, 0]"), files["misleading"].write_text("[0, 10]")
    start = train(env="test/Pick-v0", env_kwargs={"file": str(files["good"])}, steps=2000, workers=1).path
    tested = {"episodes": 5, "every_steps": None, "env_kwargs": {"file": str(files["good"])}}
    run = train(
        init_from=start,
        env_kwargs={"file": str(files["misleading"])},
        steps=8000,
        eval=tested,
        serial=serial,
        anchor=False,
    )
    assert run.summary["mean_score"] > 5  # It has learned the other action.
    assert (run.summary["eval_score"], run.summary["evaluation"]["env_steps"]) == (10, 0)


def test_solved_run_is_still_solved_by_the_same_snapshot_after_a_resume_with_other_workers(train):
    first = train(env="toy_envs:Corridor-v0", target_score=1, stop_at_target=False, steps=6000)
    again = hogwild.resume(first.path, steps=7000, workers=3, quiet=True).summary
    assert again["steps_to_target"] == first.summary["steps_to_target"] < 6000 and again["eval_score"] == 1


class Tilted(Noise):
    def __init__(self, file):
        super().__init__()
        self.lift = float(file and open(file).read())  # noqa: SIM115

    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward + self.lift, *rest


@pytest.mark.parametrize("settings", [{}, {"stop_clock": True}, {"own_env": False}], ids=str)
def test_solved_run_has_to_pass_again_when_it_is_resumed(train, tmp_path, settings):
    (file := tmp_path / "lift").write_text("3")
    task = {"env": Tilted, "env_kwargs": {"file": str(file)}}
    first = train(**task, target_score=1, steps=3000, eval={"episodes": 20, **settings}, **QUICK)
    assert first.summary["status"] == "solved"
    file.write_text("0.9")  # Too near the target for a few episodes to show that it is below.
    assert hogwild.resume(first, env=Tilted, quiet=True).summary["status"] == "finished"


def test_solved_is_withdrawn_if_the_reported_episodes_do_not_bear_it_out(train, capsys):
    class Fading(toy_envs.Constant):
        played = 0

        def step(self, action):
            self.played += 1
            self.reward = -1000 if self.is_tested and self.played == 15 else 10
            return super().step(action)

    def make(tested=False):
        env = Fading()
        env.is_tested = tested
        return env

    evaluation = {"episodes": 8, "env_kwargs": {"tested": True}}  # 5 are screened, and 8 confirm.
    run = train(env=make, target_score=9, steps=9000, eval=evaluation, quiet=False, **QUICK).summary
    assert (run["status"], run["steps_to_target"]) == ("finished", None) and "do not bear" in capsys.readouterr().err


def test_score_is_of_whole_episodes_even_if_none_ended_in_training(train):
    run = train(
        env="toy_envs:Constant-v0", env_kwargs={"length": 700}, steps=100, eval={"episodes": 2, "max_episode_steps": 50}
    )
    assert (run.summary["eval_score"], run.summary["evaluation"]["cut_off"]) == (700, 0)


def test_random_policy_that_is_stopped_before_any_evaluation_loads_as_it_was_trained(train, tmp_path):
    stopped(train, env="test/Guesser-v0", algo="ppo", steps=9000, eval={"every_steps": None}, out=tmp_path, at=500)
    assert hogwild.evaluate(tmp_path, episodes=10, seed=0).mean > 5


def test_replay_is_dropped_if_the_data_of_a_stopped_run_is_edited(train, tmp_path):
    (file := tmp_path / "pay.json").write_text("[10, 10]")
    task = {"env": "test/Pick-v0", "env_kwargs": {"file": str(file)}, "out": tmp_path / "run", "workers": 1}
    stopped(train, **task, steps=9000, eval={"episodes": 10, "every_steps": 100}, at=1000)
    file.write_text("[-10, -10]")
    with pytest.warns(UserWarning, match="goes on without the saved replay"):
        hogwild.resume(tmp_path / "run", steps=1500, quiet=True)


def test_train_prints_its_outcome_and_diagnosis_as_the_command_does(train, capsys, tmp_path):
    train(env="toy_envs:Constant-v0", steps=1200, quiet=False)
    flags = "--env", "toy_envs:Constant-v0", "--steps", 1200, "--serial", "--set", "eval.episodes=5", "--workers", 2
    for said in capsys.readouterr().err, cli(*flags, "--out", tmp_path).stderr:
        assert "Finished at 1,200 steps" in said and "The saved policy scored 1 over 5 episodes" in said
        assert "Every episode scored 1" in said
