"""`Guarded` fails on a forbidden action, in training and in evaluation."""

import json

import gymnasium as gym
import numpy as np
import pytest
import torch
import toy_envs
from support import SerialRun, last_state, make_agent, make_arena, plain_arena, torch_twin

import hogwild
from hogwild.algorithms import ALGORITHMS
from hogwild.envs.spaces.masks import Masker
from hogwild.interfaces import Batch
from hogwild.kernels import distributions, randomness
from hogwild.runs import checkpoints
from hogwild.runs.folder import RunFolder

GUARDED = "toy_envs:Guarded-v0"
MASKING = [algo for algo in ALGORITHMS if algo not in ("ddpg", "td3", "sac")]


@pytest.mark.parametrize("algo", MASKING)
@pytest.mark.parametrize("kwargs", [{"sizes": 37, "form": "flat"}, {"sizes": [5, 3, 17]}], ids=str)
def test_forbidden_action_is_never_chosen(algo, kwargs):
    run = SerialRun(algo=algo, env=GUARDED, env_kwargs=kwargs, steps=1600, envs_per_worker=2, workers=1).finish()
    assert len(run.episodes) == 160 and run.arena.arrays[f"version/{run.arena.plan.blueprint.policy[0]}"] > 0


@pytest.mark.parametrize(
    "settings",
    [
        {"algo": "dqn", "dueling": True},
        {"algo": "ppo", "normalize_observations": True, "output_penalty": 0.001, "network": {"shared": True}},
        {"algo": "wolpertinger", "env_kwargs": {"sizes": [4] * 3}, "target_score": 9},
    ],
    ids=str,
)
def test_policy_learns_the_best_allowed_action_and_takes_a_mask(train, settings):
    result = train(
        **{"env": GUARDED, "env_kwargs": {"sizes": 4}, "gamma": 0, "target_score": 10, "steps": 30_000} | settings
    )
    assert result.summary["status"] == "solved"
    policy = hogwild.load(result.path)
    parts = int(np.prod(policy.action_space.shape))
    masks = [np.tile(mask, parts) for mask in ([0, 1, 0, 0], [1, 0, 0, 0])]
    for deterministic in (True, False):
        actions = policy.predict(np.ones((60, 1)), deterministic=deterministic, action_masks=masks * 30)[0]
        assert actions.reshape(60, parts).tolist() == [[4] * parts, [3] * parts] * 30
    with pytest.warns(UserWarning, match="trained with action masks"):
        assert np.mean(policy.predict(np.ones(1), deterministic=True)[0] == 6) > 0.6
    with pytest.raises(hogwild.InputError, match="zeros and ones"):
        policy.predict(np.ones(1), action_masks=[1, 0])


@pytest.mark.parametrize("double", [False, True])
def test_dqn_bootstraps_from_the_best_allowed_action(double):
    arena = plain_arena(env=GUARDED, env_kwargs={"sizes": 4}, network={"hidden": []}, double=double, batch_size=3)
    arena.arrays["weights/q"][:] = arena.arrays["weights/target"][:] = 0, 0, 0, 0, 10, 40, 20, 30
    masker, one = Masker(gym.spaces.Discrete(4)), np.ones(1, np.float32)
    following = np.array([masker.append(one, mask) for mask in ([1, 1, 1, 1], [1, 0, 1, 1], [1, 0, 0, 0])])
    learner = make_agent(arena).learner
    learner.compare(Batch(following, np.zeros(3, np.int64), one.repeat(3), following, one.repeat(3) / 2))
    assert learner.targets.tolist() == [21, 16, 6]


def test_rounding_gives_no_chance_to_a_forbidden_last_action():
    # This state's next number is the highest that there is: 1 − 2⁻⁵³.
    state, step, rng = highest_draw(), np.zeros((1, 6), np.float32), np.random.default_rng(0)
    action = np.zeros(1, np.int64)
    for logits in rng.normal(size=(50, 4)).astype(np.float32):
        logits[-1] = -1e30
        scratch, nothing = np.zeros((3, 4, 1), np.float32), np.zeros((1, 0), np.float32)
        distributions.sample(logits[None], np.array([4]), scratch, state.copy(), step, 0, action, nothing)
        assert action == 2


def highest_draw():
    """SplitMix64's mixing, undone."""
    z = 2**64 - 1
    for shift, factor in ((31, 0x94D049BB133111EB), (27, 0xBF58476D1CE4E5B9), (30, 1)):
        z = (z ^ z >> shift ^ z >> 2 * shift) * pow(factor, -1, 2**64) % 2**64
    return randomness.seeded((z - 0x9E3779B97F4A7C15) % 2**64)


class Stuck(toy_envs.Constant):
    def reset(self, **options):
        return super().reset(**options)[0], {"action_mask": [0, 0]}


class Misshapen(toy_envs.Constant):
    def reset(self, **options):
        return super().reset(**options)[0], {"action_mask": np.ones(3)}


def test_mask_that_cannot_work_is_named(train):
    with pytest.raises(hogwild.TrainingError, match="allows no action"):
        train(env=Stuck, steps=10)
    with pytest.raises(hogwild.InputError, match=r"is 2 zeros and ones.* has 3"):
        train(env=Misshapen, action_masks=True)
    with pytest.raises(hogwild.InputError, match="set action_masks to false"):
        train(env=Misshapen)
    assert train(env=Misshapen, action_masks=False, steps=10).summary["env_steps"] == 10


def test_run_from_before_masks_resumes_without_them(train):
    assert make_arena(env="Taxi").plan.settings.action_masks
    path = train(env="Taxi", action_masks=False, steps=100, checkpoint={"replay": True}, replay={"capacity": 200}).path
    state = last_state(path)
    del state.about["settings"]["action_masks"]
    checkpoints.save_state(RunFolder(path), state)
    (path / "config.yaml").write_text(json.dumps(state.about["settings"]))
    assert hogwild.resume(path, steps=200, quiet=True).summary["env_steps"] == 200
    assert last_state(path).about["settings"]["action_masks"] is False


@pytest.mark.parametrize("mask", [[0, -np.inf, -np.inf], [0, 1, 2], [np.nan, 0, 1]])
def test_mask_that_is_not_zeros_and_ones_is_refused(mask):
    with pytest.raises(hogwild.InputError, match="1 for allowed and 0 for forbidden"):
        Masker(gym.spaces.Discrete(3)).flatten(np.array(mask))


def test_masks_that_are_asked_for_and_not_given_get_a_warning():
    with pytest.warns(UserWarning, match="gave no info"):
        make_arena(action_masks=True)


class Ladder(gym.Env):
    """Three rungs. Action 2 would cost nothing, but is never allowed, and on the last rung nor is action 0."""

    action_space = gym.spaces.Discrete(3)

    def __init__(self, convention):
        self.convention, self.observation_space = convention, gym.spaces.Discrete(4)
        if convention == "observation":
            self.observation_space = gym.spaces.Dict(rung=self.observation_space, action_mask=gym.spaces.MultiBinary(3))
        if convention == "method":
            self.action_masks = self.mask

    def mask(self):
        assert self.rung < 3 or self.convention != "method", "there is no mask after the end"
        return np.int8([self.rung < 2, 1, 0])

    def show(self):
        if self.convention == "observation":
            return {"rung": self.rung, "action_mask": self.mask()}, {}
        return self.rung, {"action_mask": self.mask()} if self.convention == "info" else {}

    def reset(self, *, seed=None, options=None):
        self.rung = 0
        return self.show()

    def step(self, action):
        assert self.mask()[action]
        self.rung += 1
        observation, info = self.show()
        return observation, -1.0 - action, self.rung == 3, False, info


@pytest.mark.parametrize("convention", ["info", "observation", "method"])
@pytest.mark.parametrize("algo", ["dqn", "ppo", "dyna-q"])
@pytest.mark.parametrize("vector", [False, True])
def test_every_convention_is_honoured(train, convention, algo, vector):
    def rows(num_envs):
        mode = gym.vector.AutoresetMode.SAME_STEP
        return gym.vector.SyncVectorEnv([lambda: Ladder(convention)] * num_envs, autoreset_mode=mode)

    result = train(algo=algo, env=rows if vector else Ladder(convention), envs_per_worker=2, steps=2500)
    assert result.summary["eval_score"] == -4
    if convention == "observation":  # It needs no further argument.
        assert hogwild.load(result.path).predict({"rung": 2, "action_mask": [0, 1, 0]})[0] == 1


@pytest.mark.parametrize("model", ["counts", "replay", "network"])
def test_dyna_q_values_and_plans_use_only_allowed_actions(model):
    settings = {"planning.model": model, "gamma": 0.5, "steps": 4000, "exploration.end": 0.5, "learning_starts": 100}
    arena = SerialRun(defaults="plain", algo="dyna-q", env=Ladder("info"), n_step=1, **settings).finish().arena
    if model == "network":
        values = torch_twin(arena.plan.blueprint.blocks["q"].shape, arena.arrays["weights/q"])(torch.eye(4).double())
        values = values.detach().numpy()
    else:
        values = arena.array("q")
    # With the forbidden actions' untouched values of 0 in a target, these would all be −1 or −2.
    assert [*values[0, :2], *values[1, :2], values[2, 1]] == pytest.approx([-2, -3, -2, -3, -2], abs=0.1)


def test_table_avoids_what_a_state_never_allowed_even_with_no_mask(train):
    policy = hogwild.load(train(algo="dyna-q", env=Ladder("info"), steps=2000).path)
    with pytest.warns(UserWarning, match="trained with action masks"):
        assert policy.predict([0, 1, 2], deterministic=True)[0].tolist() == [0, 0, 1]
