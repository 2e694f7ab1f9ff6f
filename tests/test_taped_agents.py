"""A tape skips any NumPy between two kernels in silence, so every built-in agent is held against its own Python."""

import importlib
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import yaml
from gymnasium import spaces
from support import CONTINUOUS_ONLY, ROOT, SerialRun
from toy_envs import Spaces
from toy_hard import Corridor

from hogwild.algorithms import ALGORITHMS, dqn, dyna_q
from hogwild.kernels import items, jit
from hogwild.planning import accounts, deep
from hogwild.runtime.worker import learners
from hogwild.tape import Tape

REPLAYING = "dqn", "dyna-q", "ddpg", "td3", "sac", "wolpertinger"
PRESETS = {path.stem: yaml.safe_load(path.read_text()) for path in sorted((ROOT / "configs").glob("*.yaml"))}
ON_THE_CLOCK = "counters", "clock", "saved_at", "slots/", "arrays/offers", "arrays/plans", "arrays/ages", "planned_"


def planning_apart_from_the_clock(arena):
    seconds = {"offers": [accounts.BLOCKED_BY_QUEUE, accounts.BLOCKED_BY_RATIO], "plans": accounts.IDLE}
    stamped = [name for name in arena.arrays if any(map(name.__contains__, ("slots/planning", "planned_steps.rows")))]
    timed = {f"arrays/{name}": columns for name, columns in seconds.items()} | dict.fromkeys(stamped, items.TIME)
    timed |= {name: items.TIME for name in ("arrays/model_pairs", "arrays/relayed") if name in arena.arrays}
    return {name: np.delete(arena.arrays[name], columns, axis=-1) for name, columns in timed.items()}


MODULES = {name: importlib.import_module(f"hogwild.kernels.{name}") for name in jit._modules(None)}
KERNELS = {
    each: name
    for name, module in MODULES.items()
    for each in vars(module).values()
    if isinstance(each, jit.Kernel) and each._make_dispatcher.args[0].__module__ == module.__name__
}


def outcome(settings):
    run = SerialRun(**settings).finish()
    arrays = {name: array for name, array in run.arena.arrays.items() if not any(map(name.__contains__, ON_THE_CLOCK))}
    if "offers" in run.arena.plan.blueprint.arrays:
        arrays |= planning_apart_from_the_clock(run.arena)
    return run, arrays | {"episodes played": np.array(run.episodes)[..., 1:]}


@pytest.fixture
def check(monkeypatch):
    def compare(steps=500, **settings):
        if settings["algo"] in REPLAYING and "Maze" not in str(settings["env"]):
            settings = {"learning_starts": 60, "replay.capacity": 400} | settings
        settings = {"steps": steps, "target_score": None} | settings
        recorded, add_call = set(), Tape._add_call
        with monkeypatch.context() as patch:
            patch.setattr(Tape, "_add_call", lambda *call: (recorded.add(call[1]), add_call(*call))[1])
            run, taped = outcome(settings)
        # These tests have loaded every kernel, but a run loads only those that its blueprint names.
        assert recorded & KERNELS.keys()
        assert {KERNELS[each] for each in recorded & KERNELS.keys()} <= {
            *jit._modules(run.arena.plan.blueprint.kernels)
        }
        assert all(isinstance(worker._play, Tape) and worker._taped is worker._agent for worker in run.workers)
        assert run.arena.steps() == steps and run.arena.total(learners.Counter.UPDATES) > 0
        with monkeypatch.context() as patch:
            for module in (learners, dyna_q, deep):
                patch.setattr(module, "Tape", lambda function: function)
            _, plain = outcome(settings)
        assert [name for name in plain if taped[name].tobytes() != plain[name].tobytes()] == []

    return compare


def task_for(algo):
    return "Pendulum-v1" if algo in CONTINUOUS_ONLY else "CartPole-v1"


def small(algo):
    """Settings under which a few hundred steps make many updates."""
    short = {"rollout_steps": 16, "envs_per_worker": 3, "batch_size": 20, "epochs": 2}
    return short if algo in ("ppo", "pqn") else {"envs_per_worker": 3}


@pytest.mark.parametrize("name", PRESETS)
def test_preset(check, name):
    preset, settings = PRESETS[name], {"workers": 1}
    env, algo = preset["env"], preset["algo"]
    if env.startswith(("ALE/", "MinAtar/")):
        pytest.importorskip("ale_py" if "ALE" in env else "minatar")
        settings |= {"envs_per_worker": 2} | ({"rollout_steps": 8, "batch_size": 8} if algo in ("ppo", "pqn") else {})
        steps = 80
    else:
        if not env.endswith(("-v0", "-v1", "-v3")) or "parking" in env or "Bipedal" in env:
            env, settings = "Pendulum-v1", settings | ({"replay.hindsight": 0} if "parking" in env else {})
        steps = 120 if algo in REPLAYING else 1100
        settings |= {"rollout_steps": 64} if algo == "ppo" else {}
    if algo == "dyna-q" and "Pole" in env:
        settings["learning_starts"] = 100
    settings |= {"replay.capacity": 600} if algo in REPLAYING and "Maze" not in env else {}
    check(steps, config=name, algo=algo, env=env, **settings)


@pytest.mark.parametrize("algo", ALGORITHMS)
@pytest.mark.parametrize("kind", ["compiled", "python", "continuous or masked", "16 workers"])
def test_general_defaults(check, algo, kind):
    box = algo in (*CONTINUOUS_ONLY, "ppo", "a3c", "actor-critic", "vtrace")
    env = {
        "compiled": {"env": "MountainCarContinuous-v0" if algo in CONTINUOUS_ONLY else "hogwild/SwappedPole-v0"},
        "python": {"env": f"toy_envs:{'Dial' * (algo in CONTINUOUS_ONLY)}Corridor-v0"},
        "continuous or masked": {"env": "toy_envs:Aim-v0" if box else "toy_envs:Guarded-v0"},
        "16 workers": {"env": task_for(algo), "workers": 16, "replay.capacity": 2048},
    }[kind]
    if algo not in (*REPLAYING, "vtrace"):
        env.pop("replay.capacity", None)
    steps = 300 if algo in REPLAYING else 9000 if kind == "16 workers" else 1100
    check(steps, algo=algo, max_episode_steps=30, **env)


MIXED = spaces.Tuple([spaces.Discrete(3), spaces.Box(-2, 2, (2,))])
PACKED = spaces.Dict({"place": spaces.Discrete(70), "size": spaces.Box(0, 1, (2,))})
IMAGE = {"env": "toy_envs:Catch-v0", "network.convolutions": [[4, 3, 1]], "network.hidden": [16]}
VARIANTS = {
    "prioritized": ("dqn sac", {"replay.prioritized": True}),
    "priority by error": ("dqn td3", {"replay": {"prioritized": True, "new_priority": "error"}}),
    "shared replay": ("dqn", {"replay.shared": True}),
    "quantiles": ("dqn sac", {"quantiles": 5}),
    "one truncated critic": ("sac", {"quantiles": 5, "twin_critics": False, "temperature.tune": False}),
    "gap and ceiling": ("dqn", {"action_gap": 0.5, "max_return": 3, "dueling_hidden": [8], "dueling": True}),
    "masked quantiles": ("dqn", {"env": "toy_envs:Guarded-v0", "quantiles": 3, "action_gap": 0.5}),
    "targets by episodes": ("dqn ddpg", {"target": {"unit": "episodes", "every": 2}}),
    "correlated noise": ("td3", {"exploration.noise": "ornstein-uhlenbeck", "gradient_steps": 3, "update_every": 5}),
    "novelty": ("dqn sac td3", {"novelty": {"bonus": 1, "over": 300}, "normalize_observations": True}),
    "held actions": ("sac", {"held_actions": {"share": 0.5, "over": 300}}),
    "shorter horizon": ("dqn", {"env": Corridor, "max_episode_steps": 60, "shorten_horizon": True}),
    "input l1": ("dqn ppo", {"optimizer.input_l1": 0.1}),
    "layer norm": ("dqn ppo sac", {"network.layer_norm": True}),
    "images": ("dqn ppo pqn", IMAGE),
    "shared images": ("dqn", IMAGE | {"replay.shared": True}),
    "lstm": ("ppo a3c", {"network.lstm": 8, "rollout_steps": 8}),
    "masked lstm": ("ppo", {"network.lstm": 8, "env": "toy_envs:Guarded-v0"}),
    "masks": ("ppo a3c vtrace", {"env": "toy_envs:Guarded-v0", "env_kwargs": {"sizes": [4, 5]}}),
    "short last minibatch": ("ppo", {"network.lstm": 8, "batch_size": 32}),
    "shared network": ("ppo vtrace", {"network.shared": True}),
    "early stopping": ("ppo", {"target_kl": 1e-7, "epochs": 6, "advantage_memory": 0.9}),
    "steps that are resets": ("dqn sarsa n-step-q ppo pqn a3c vtrace", {"env": "toy_vectors:Counters-v0"}),
    "mixed actions": ("ppo", {"env": partial(Spaces, spaces.Box(-1, 1, (3,)), MIXED)}),
    "packed observations": ("dqn", {"env": partial(Spaces, PACKED, spaces.Discrete(3))}),
    "hindsight": ("dqn", {"env": "hogwild/BitFlipping-v0", "max_episode_steps": None, "envs_per_worker": 1}),
    "whitening": ("dqn", {"optimizer": {"whiten": 4, "warm_up": 20, "look_ahead": 1}}),
    "slack": ("dqn", {"pull_slack": 2}),
    "dropped gradients": ("dqn a3c ppo", {"max_staleness": 0, "gradient_delay": 1}),
    "delay": ("dqn ppo sac", {"gradient_delay": 2}),
    "probes": ("dqn sac ppo a3c pqn", {"probe_every": 3, "gradient_delay": 1}),
    "update rule": ("dqn", {"update_rule": "dc-asgd"}),
    "lock": ("dqn a3c", {"sync": "locked"}),
    "barrier": ("dqn a3c", {"sync": "synchronous"}),
    "independent": ("dqn", {"sync": "independent"}),
}


@pytest.mark.parametrize(("name", "algo"), [(name, algo) for name in VARIANTS for algo in VARIANTS[name][0].split()])
def test_variant(check, name, algo):
    settings = {"algo": algo, "env": task_for(algo), "max_episode_steps": 13, **small(algo)} | VARIANTS[name][1]
    if "Counters" in str(settings["env"]):
        del settings["max_episode_steps"]
    check(400, **settings)


TABLE = {"env": "hogwild/DynaMaze-v0", "episodes": None}
NETWORK = {"env": "toy_envs:Glide-v0", "batch_size": 8}
SHORT = {"capacity": 12}
PLANNING = {
    "off": {"mode": "off"},
    "binding ratio": {"ratio": 3, "slack": 2},
    "free": {"ratio": None},
    "several lanes for a worker": {"planners": 5},
    "inline": {"mode": "inline", "ratio": 1.5, "queue": SHORT},
    "delay": {"delay": 20, "queue": SHORT | {"overflow": "block"}},
    "step cost": {"step_cost": 3, "queue": SHORT | {"overflow": "block"}},
    "greatest age": {"ratio": 0.2, "queue": {"max_age": 5}},
    **{rule: {"queue": SHORT | {"overflow": rule}} for rule in ("block", "drop-oldest", "drop-newest")},
    "newest first": {"queue": SHORT | {"order": "newest-first", "overflow": "block"}},
    "replay": {"model": "replay", "order": "priority"},
    "oracle": {"model": "oracle"},
}


@pytest.mark.parametrize("task", [TABLE, NETWORK], ids=["table", "network"])
@pytest.mark.parametrize("name", PLANNING)
def test_planning(check, task, name):
    task = task | {"env": "CartPole-v1"} if name == "oracle" and task is NETWORK else task
    check(300, algo="dyna-q", **task, envs_per_worker=3, max_episode_steps=13, planning=PLANNING[name])


@pytest.mark.parametrize("tabular", [True, False])
def test_planning_with_masks(check, tabular):
    check(300, algo="dyna-q", env="Taxi", action_masks=True, envs_per_worker=2, planning={"tabular": tabular})


@pytest.mark.parametrize("task", [TABLE, NETWORK], ids=["table", "network"])
def test_planning_that_ends(check, task):
    """The monitor would report the score."""

    def finish(run):
        while run.turn():
            run.arena.arrays["mean_score"][0] = run.arena.steps()
        assert 150 < run.arena.array(accounts.ENDED_AT)[0] < 250
        return run

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(SerialRun, "finish", finish)
        check(400, algo="dyna-q", **task, planning={"until_score": 150})


def test_planning_with_dropped_gradients(check):
    check(300, algo="dyna-q", **NETWORK, max_staleness=1, gradient_delay=1)


@pytest.mark.parametrize("settings", [{"algo": "dqn"}, {"algo": "sac"}, {"algo": "ppo", "network.lstm": 8}], ids=str)
def test_anchor(check, train, settings):
    settings = settings | small(settings["algo"]) | {"env": task_for(settings["algo"]), "max_episode_steps": 13}
    check(300, init_from=str(train(steps=20, **settings).path), **settings)


def test_a_replaced_method_runs_as_python(monkeypatch):
    calls, learn = [], dqn.DQNAgent.learn
    monkeypatch.setattr(dqn.DQNAgent, "learn", lambda self: calls.append(learn(self)))
    SerialRun(algo="dqn", workers=1, steps=200, learning_starts=100, update_every=4).finish()
    assert len(calls) == 26


class WithOwnExploration(dqn.DQN):
    def agent(self, settings, context):
        agent = dqn.DQNAgent(settings, context)
        agent.taken = []
        agent.policy = SimpleNamespace(advance=id, act=lambda observation, out: agent.taken.append(out.fill(1)))
        return agent


def test_a_built_in_agent_that_a_user_has_made_runs_as_python():
    run = SerialRun(algo=WithOwnExploration, workers=1, steps=200).finish()
    assert len(run.workers[0]._agent.taken) == 200


def test_a_subclass_runs_as_python(monkeypatch):
    """It may have NumPy anywhere."""

    class Counting(dqn.DQNAgent):
        updates = 0

        def learn(self):
            self.updates += 1
            super().learn()

    monkeypatch.setattr(dqn, "DQNAgent", Counting)
    run = SerialRun(algo="dqn", workers=1, steps=200, learning_starts=100, update_every=4).finish()
    assert run.workers[0]._agent.updates == run.arena.total(learners.Counter.UPDATES) == 26


@pytest.mark.parametrize("algo", ["dqn", "sac", "ppo", "a3c", "sarsa", "pqn", "vtrace", "td3"])
def test_a_turn_of_a_compiled_environment_enters_python_only_when_an_episode_ends(algo, monkeypatch):
    settings = {"learning_starts": 0} if algo in REPLAYING else {}
    env = "Pendulum-v1" if algo in CONTINUOUS_ONLY else "MountainCar-v0"
    monkeypatch.setattr("hogwild.runtime.worker.updates._CHECK_EVERY", np.inf)
    run = SerialRun(algo=algo, env=env, workers=1, steps=10_000, max_episode_steps=10_000, **settings)
    assert_python_only_for_episodes(run)


@pytest.mark.parametrize("env", ["MountainCar-v0", "hogwild/DynaMaze-v0"])
@pytest.mark.parametrize(
    "planning",
    [{"mode": "off"}, {}, {"model": "oracle", "planners": 2}, {"queue": {"overflow": "block", "max_age": 500}}],
    ids=str,
)
def test_offering_items_does_not_enter_python(env, planning, monkeypatch):
    monkeypatch.setattr("hogwild.runtime.worker.updates._CHECK_EVERY", np.inf)
    monkeypatch.setattr("hogwild.runtime.worker.roles.ArenaRoleContext.environment", lambda context: None)
    settings = {"learning_starts": 0} if "Car" in env else {"episodes": None}
    planning = planning if "mode" in planning else planning | {"slack": 1000}
    run = SerialRun(algo="dyna-q", env=env, workers=1, steps=10_000, planning=planning, **settings)
    assert_python_only_for_episodes(run)


def assert_python_only_for_episodes(run):
    run.turn()
    updates, episodes, entries = run.arena.total(learners.Counter.UPDATES), len(run.episodes), []
    functions = run.workers[0]._play._python
    for position, function in functions.items():
        functions[position] = lambda function=function: entries.append(function())
    for _ in range(20):
        run.turn()
    assert run.arena.total(learners.Counter.UPDATES) > updates and len(entries) == len(run.episodes) - episodes
