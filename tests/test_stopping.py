"""No setting makes a run deaf to its budget, and no passing fault keeps it from its end."""

import multiprocessing
import os
import signal

import gymnasium as gym
import pytest
import toy_envs
from support import summary

import hogwild
from hogwild.config.settings import RestartSettings
from hogwild.runtime.launch.faults import Fault, Faults

MAZE, GLIDE = {"algo": "dyna-q", "env": "hogwild/DynaMaze-v0"}, {"env": "toy_envs:Glide-v0", "max_episode_steps": 20}
AT_ONCE = {**GLIDE, "learning_starts": 0}


@pytest.mark.timeout(60)
@pytest.mark.parametrize(
    "settings",
    [
        {**MAZE, "planning": {"mode": "inline", "ratio": 1e12}},
        {**MAZE, "planning": {"mode": "inline", "ratio": 1e12, "queue": {"capacity": 2}}},
        {**AT_ONCE, "algo": "dyna-q", "planning": {"mode": "inline", "ratio": 1e12}},
        {**AT_ONCE, "algo": "dyna-q", "planning": {"mode": "inline", "network": {"updates": 10**12}}},
        {**AT_ONCE, "algo": "sac", "env": "toy_envs:DialGlide-v0", "gradient_steps": 10**12},
        {**GLIDE, "algo": "ppo", "epochs": 10**12, "rollout_steps": 8},
        {**GLIDE, "algo": "pqn", "epochs": 10**12},
        {**GLIDE, "step_cost": 1, "envs_per_worker": 1024, "n_step": 1},
    ],
    ids=str,
)
def test_budget_of_time_ends_any_loop(train, settings):
    assert train(**settings, seconds=0.3, eval={"episodes": 2, "max_episode_steps": 20}).summary["status"] == "finished"


class Brittle(toy_envs.Constant):
    """An episode scores its seed's last digit. In evaluation, every copy dies after `lasts` episodes."""

    def __init__(self, lasts=None, how="raise", always_on=None):
        super().__init__(length=1)
        self.lasts, self.how, self.always_on, self.digit = lasts, how, always_on, 0

    def reset(self, *, seed=None, options=None):
        self.digit = (seed or 0) % 10
        return super().reset(seed=seed)

    def step(self, action):
        observation, _, *rest = super().step(action)
        self.lasts = self.lasts and self.lasts - 1
        if self.lasts == 0 and self.how == "kill":
            os.kill(os.getpid(), signal.SIGSEGV)
        if self.lasts == 0 or self.digit == self.always_on:
            raise RuntimeError("the simulator broke")
        return observation, self.digit, *rest


@pytest.mark.parametrize("how", ["raise", "kill"])
def test_evaluation_goes_on_after_each_crash(train, how):
    evaluation = {"episodes": 10, "every_steps": None, "env_kwargs": {"lasts": 3, "how": how}}
    outcome = train(env=Brittle, serial=False, steps=50, eval=evaluation).summary
    assert (outcome["status"], outcome["evaluation"]["episodes"], outcome["restarts"]) == ("finished", 10, 4)


def test_episode_that_always_crashes_is_replaced_and_counted(train):
    evaluation = {"episodes": 15, "every_steps": None, "env_kwargs": {"always_on": 0}}
    outcome = train(env=Brittle, serial=False, steps=50, eval=evaluation, restart={"limit": 20}).summary
    assert outcome["evaluation"]["min"] > 0 and outcome["restarts"] == 2 * outcome["evaluation"]["replaced"] > 0


class Clinging(toy_envs.Constant):
    def __init__(self, closes=True):
        super().__init__()
        self.closes, self.in_a_child = closes, multiprocessing.parent_process() is not None

    def close(self):
        assert self.closes or not self.in_a_child, "it will not close"


def test_monitor_that_always_fails_after_its_evaluation_is_not_restarted_for_ever(train):
    with pytest.raises(hogwild.TrainingError, match="restarted 3 times"):
        train(env=Clinging, serial=False, steps=50, eval={"episodes": 3, "env_kwargs": {"closes": False}})


@pytest.mark.parametrize(("given", "waits"), [((), [30, 60]), (["restart.limit"], [30, 60, 120, 240])])
def test_step_that_always_hangs_ends_the_run_soon_unless_the_user_set_the_limit(given, waits):
    faults = Faults(RestartSettings(), print, given)
    waited = [faults.patience("worker", ready=True)]
    while faults.forgives("worker", Fault("stalled", ""), 0):
        waited.append(faults.patience("worker", ready=True))
    assert waited == waits


@pytest.mark.parametrize("serial", [True, False])
def test_callback_that_raises_after_the_solution_leaves_the_run_solved(train, tmp_path, serial):
    def callback(kind, data):
        if kind == "metrics" and data["eval_score"] is not None:
            raise KeyError("mine")

    with pytest.raises(hogwild.TrainingError, match="had solved its task") as failure:
        train(env="toy_envs:Constant-v0", target_score=0, serial=serial, callback=callback, out=tmp_path)
    assert isinstance(failure.value.__cause__, KeyError)
    assert (summary(tmp_path)["status"], summary(tmp_path)["error"]) == ("solved", None)


def pendulum():
    return gym.wrappers.RecordEpisodeStatistics(gym.make("Pendulum-v1"))


@pytest.mark.parametrize("env", [pendulum, lambda: gym.vector.SyncVectorEnv([pendulum])])
@pytest.mark.parametrize("limit", [50, 400])
def test_step_limit_replaces_that_of_a_functions_environment(train, env, limit):
    path = train(env=env, algo="ppo", max_episode_steps=limit, steps=limit, workers=1, eval={"episodes": 2}).path
    assert (path / "episodes.csv").read_text().splitlines()[1].endswith(f",{limit}")


class Miscounting(toy_envs.Constant):
    def step(self, action):
        _, _, _, _, _ = range(4)


class MiscountingWrapper(gym.Wrapper):
    def step(self, action):
        _, _, _, _, _ = range(4)


@pytest.mark.parametrize("env", [Miscounting, lambda: MiscountingWrapper(toy_envs.Constant())])
def test_users_own_unpacking_error_is_not_blamed_on_the_old_interface(train, env):
    with pytest.raises(hogwild.TrainingError, match="expected 5, got 4"):
        train(env=env, steps=10)


@pytest.mark.timeout(60)
@pytest.mark.parametrize("env", ["CartPole-v1", "toy_envs:Constant-v0"])
def test_screening_does_not_outlast_the_budget_for_long(train, env):
    evaluation = {"episodes": 2, "screen_episodes": 10**9, "every_steps": 10}
    assert train(env=env, seconds=0.3, target_score=None, eval=evaluation).summary["status"] == "finished"
