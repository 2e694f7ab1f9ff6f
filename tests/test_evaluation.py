import gymnasium as gym
import numpy as np
import pytest
import toy_envs
from support import make_arena, plain_arena

from hogwild.envs.simulators import building
from hogwild.envs.simulators.loop import GymnasiumLoop
from hogwild.evaluation.training.schedules import make_schedule
from hogwild.runs import checkpoints
from hogwild.runs.folder import RunFolder
from hogwild.runtime.shared.arena import Counter, Flag


@pytest.mark.parametrize(("mean", "status"), [(10.19, "finished"), (10.21, "solved")])
def test_mean_above_the_target_is_not_enough(train, mean, status):
    # 100 scores of mean ± 1 have a standard error of 0.1005.
    once = {"every_steps": None}
    result = train(env="toy_envs:Lottery-v0", env_kwargs={"mean": mean}, target_score=10, steps=9000, eval=once)
    summary = result.summary
    assert (summary["status"], summary["evaluation"]["episodes"]) == (status, 100)
    assert summary["eval_score"] == pytest.approx(mean)
    assert (summary["steps_to_target"] is None) == (summary["seconds_to_target"] is None) == (status == "finished")


@pytest.mark.parametrize("serial", [True, False])
def test_solving_stops_the_run_and_reports_when_the_snapshot_was_taken(train, serial):
    settings = {"eval": {"every_steps": 3000}, "steps": 10**8, "target_score": 1}
    summary = train(env="toy_envs:Constant-v0", serial=serial, **settings).summary
    assert summary["status"] == "solved"
    assert 3000 <= summary["steps_to_target"] <= summary["env_steps"] < 10**6
    assert 0 < summary["seconds_to_target"] <= summary["seconds"]


def test_last_snapshot_is_evaluated_even_with_screening_off(train):
    summary = train(env="toy_envs:Constant-v0", steps=5000, target_score=1, eval={"every_steps": None}).summary
    assert (summary["status"], summary["steps_to_target"], summary["cpu_seconds"]["screening"]) == ("solved", 5000, 0)


@pytest.mark.parametrize("serial", [True, False])
def test_screening_takes_at_most_a_tenth_of_the_cpu_time(train, serial):
    greedy = {"every_steps": 1, "screen_episodes": 100, "episodes": 2}
    cpu = train(env="CartPole-v1", serial=serial, steps=60_000, target_score=None, eval=greedy).summary["cpu_seconds"]
    assert 0 < cpu["screening"] <= 0.1 * cpu["total"]


def test_episode_that_never_ends_is_cut_off(train):
    limits = {"episodes": 3, "max_episode_steps": 50}
    summary = train(env="toy_envs:Constant-v0", env_kwargs={"length": -1}, steps=10, eval=limits).summary
    assert (summary["eval_score"], summary["evaluation"]["cut_off"]) == (50, 3)
    assert (summary["episodes"], summary["mean_score"]) == (0, None)


def evaluated(tmp_path, policies, **settings):
    """Show the evaluator one policy after another: 1 walks the corridor for 1, and 0 quits for 0.1."""
    arena = plain_arena(network={"hidden": []}, serial=True, **settings)
    folder = arena.plan.create_folder(tmp_path)
    schedule, weights = make_schedule(arena, folder), arena.arrays["weights/q"]
    for number, action in enumerate(policies, 1):
        weights[:] = 0
        weights[-2 + action] = 1
        arena.workers[0, Counter.STEPS] = 10_000 * number
        arena.flags[Flag.STOPPED] = number == len(policies)
        while schedule.play():
            weights[:] = np.nan  # Training goes on, and must not reach a snapshot.
    assert schedule.selection.done
    return checkpoints.read_policy(folder)


def test_earlier_snapshot_is_kept_if_the_last_is_worse(tmp_path):
    best = evaluated(tmp_path, [0, 1, 0, 0])
    evaluation = best.about["evaluation"]
    assert (evaluation["mean"], evaluation["episodes"], evaluation["env_steps"]) == (1, 100, 20_000)
    assert best.arrays["weights/q"].tolist() == [0] * 11 + [1]


def test_long_run_with_no_target_saves_a_best_policy_before_its_end(tmp_path):
    arena = make_arena(serial=True, eval={"episodes": 10})
    schedule = make_schedule(arena, arena.plan.create_folder(tmp_path))
    for steps in (10_000, 20_000):
        arena.workers[0, Counter.STEPS] = steps
        while schedule.play():
            pass
    assert (
        not schedule.selection.done
        and checkpoints.read_policy(RunFolder(tmp_path)).about["evaluation"]["episodes"] == 5
    )


def test_no_two_evaluation_episodes_share_a_seed(train):
    seeds = []

    class Recorder(gym.Wrapper):
        def reset(self, *, seed=None, options=None):
            seeds.extend([] if seed is None else [seed])
            return super().reset(seed=seed)

    train(env=lambda: Recorder(toy_envs.Constant()), target_score=1, steps=5000, eval={})
    # A look for masks, the workers, a screening, a confirmation, and the episodes that are reported.
    assert len(seeds) == len(set(seeds)) == 1 + 2 + 5 + 100 + 100


@pytest.mark.parametrize(
    ("on_twin", "real", "status", "real_episodes"),
    [
        (20, 20, "solved", 100 + 100),
        (20, 5, "finished", 10 + 100),  # The real confirmation gives up.
        (10.1, 5, "finished", 100),  # It passes the screening, but not the margin of two standard errors.
        (5, 20, "solved", 100),  # The reported episodes are a confirmation too.
    ],
)
def test_twin_picks_the_snapshots_to_confirm_and_never_scores_them(
    train, monkeypatch, on_twin, real, status, real_episodes
):
    played = []

    class Counted(gym.Wrapper):
        def reset(self, *, seed=None, options=None):
            played.append(seed)
            return super().reset(seed=seed)

    def rows(make, count):
        return lambda make_env: GymnasiumLoop(make, count, make_env.settings)

    monkeypatch.setattr(building, "for_screening", rows(lambda: toy_envs.Lottery(mean=on_twin), 1))
    monkeypatch.setattr(building, "for_scoring", rows(lambda: Counted(toy_envs.Lottery(mean=real)), 1))
    evaluation = {"every_steps": 2000, "screen_episodes": 4, "screen_share": None, "episodes": 100}
    summary = train(env="toy_envs:Lottery-v0", target_score=10, steps=3000, eval=evaluation).summary
    assert (summary["status"], summary["eval_score"]) == (status, pytest.approx(real))
    assert (summary["env_steps"] < 3000) == (on_twin == real)
    assert len(played) == real_episodes
