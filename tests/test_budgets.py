"""Schedules fit the budget, whatever it counts."""

import pytest
from support import SerialRun, last_state

import hogwild
from hogwild.runtime.plan.resolve import make_plan

NO_TARGET = {"target_score": None}
TEN_STEPS = {"env": "toy_envs:Identity-v0", **NO_TARGET}  # In each episode.


def run_until(run, done):
    while not done():
        assert run.turn()
    return run


@pytest.mark.parametrize("env", ["CartPole-v0", "LunarLander-v3"])
@pytest.mark.parametrize("budget", [{"steps": 3000}, {"episodes": 30}, {"seconds": 0.5}], ids=str)
def test_exploration_ends_within_any_budget(env, budget):
    run = SerialRun(env=env, workers=1, **NO_TARGET, **budget)
    arena, policy = run.arena, run.workers[0]._agent.policy
    run.turn()
    assert policy.epsilon == 1
    spent = {"steps": arena.steps, "episodes": lambda: len(run.episodes), "seconds": arena.seconds}
    ((unit, amount),) = budget.items()
    run_until(run, lambda: spent[unit]() >= amount / 3).turn()
    assert policy.epsilon == min(arena.plan.settings.exploration.end)


@pytest.mark.parametrize(
    ("settings", "every"),
    [
        ({}, 4),
        ({"sync": "synchronous"}, 8),  # Two workers' gradients make one update.
        ({"algo": "sac", "env": "toy_envs:DialIdentity-v0"}, 1),
        ({"algo": "td3", "env": "toy_envs:DialIdentity-v0", "sync": "synchronous", "envs_per_worker": 3}, 2),
    ],
    ids=str,
)
def test_learning_starts_after_a_fifth_of_the_episodes(train, settings, every):
    path = train(**TEN_STEPS | settings, episodes=90).path
    updates = last_state(path).arrays["version/critic" if "algo" in settings else "version/q"][0]
    assert updates == pytest.approx((900 - 180) / every, rel=0.15)


def test_learning_starts_within_a_budget_of_seconds(train):
    summary = train(**TEN_STEPS, seconds=0.6, step_cost=0.001, workers=1).summary
    assert summary["env_steps"] < 1000 and (summary["updates"] > 0 or summary["env_steps"] < 130)


def test_random_actions_end_with_the_warm_up():
    run = SerialRun(**TEN_STEPS | {"env": "toy_envs:DialIdentity-v0"}, algo="sac", workers=1, episodes=90)
    warm_up = run.workers[0]._agent.warm_up
    assert run_until(run, lambda: len(run.episodes) >= 10) and warm_up.steps_left > 0
    assert run_until(run, lambda: len(run.episodes) >= 25) and warm_up.steps_left == 0


def test_rate_and_importance_weights_follow_a_budget_of_episodes():
    run = SerialRun(**TEN_STEPS, workers=1, episodes=640, replay={"prioritized": True})
    agent = run_until(run, lambda: len(run.episodes) >= 320).workers[0]._agent
    run.turn()
    assert agent.learner.parameters.optimizer.lr == pytest.approx(0.001 * (1 + 0.05) / 2, rel=0.02)
    assert agent.replay.beta == pytest.approx((0.4 + 1) / 2, rel=0.02)


def test_users_own_schedules_are_left_alone():
    own = {"learning_starts": 2000, "exploration.over": 50_000, "optimizer.schedule_steps": 9000}
    by_steps, by_time = (
        make_plan(None, TEN_STEPS | own | budget).settings for budget in ({"steps": 3000}, {"seconds": 1})
    )
    assert (by_steps.learning_starts, by_steps.exploration.over, by_steps.optimizer.schedule_steps) == (
        2000,
        50_000,
        9000,
    )
    assert {by_time.learning_starts_share, by_time.exploration.budget_share, by_time.optimizer.budget_share} == {None}


@pytest.mark.parametrize("budget", [{"steps": 900}, {"episodes": 70}, {"seconds": 3}], ids=str)
def test_small_budget_shortens_continuous_ppos_rollouts(budget):
    plan = make_plan(None, {"algo": "ppo", "env": "MountainCarContinuous-v0", "workers": 2, **budget})
    assert plan.settings.rollout_steps == 256


def test_schedules_of_a_resumed_run_follow_its_new_budget(train):
    path = train(env="CartPole-v0", steps=300, target_score=None).path

    def schedules(**budget):
        hogwild.resume(path, quiet=True, **budget)
        settings = last_state(path).about["settings"]
        return (
            settings["optimizer"]["schedule_steps"],
            settings["optimizer"]["budget_share"],
            settings["exploration"]["over"],
        )

    assert schedules(steps=1000) == (1000, None, 300)
    assert schedules(seconds=0.01) == (None, 1, 10_000)


def test_preset_whose_rate_falls_for_its_whole_budget_follows_a_larger_one():
    ends = [
        make_plan(name, {"steps": 10**7, "workers": 2}).settings.optimizer.schedule_steps
        for name in ("ppo-lunarlander", "ppo-cartpole")
    ]
    assert ends == [10**7, 100_000]
