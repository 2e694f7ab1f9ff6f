"""What the releases 424156c and ea70e35 stored or promised.

The expected values are their own, from `fixtures/make_released.py`. The studies and searches have a file of their own.
"""

import collections
import json
import shutil

import numpy as np
import pytest
import released_algorithm
import released_envs
import safetensors
import safetensors.numpy
import torch
import yaml
from kept_replay import kept_rows
from support import TESTS, episodes, last_state

import hogwild
from hogwild.config import layers
from hogwild.nets import layout
from hogwild.nets.backends import make_network
from hogwild.runs import checkpoints
from hogwild.runs.folder import RunFolder
from hogwild.runs.recipe import Recipe

FIRST, SECOND = TESTS / "fixtures" / "released", TESTS / "fixtures" / "released-ea70e35"
# The weights of these runs mean something else than those of a new run with the same settings would.
OLD_MEANINGS = "joint-actions", "plain-standardizing", "clip-action", "normalizing-wrapper"
OF_THE_FIRST = "dqn-replay", "sac-replay", "vtrace-replay", "convolutions", "lstm", "ppo-normalized", "deep-dyna-q"
OF_THE_FIRST += "q-table", "many-workers", *OLD_MEANINGS
OF_THE_SECOND = "dqn-convolutions", "ppo-lstm", "quantiles", "hindsight", "masks", "shared-replay", "offsets"
OF_THE_SECOND += "wrappers-taken-over", "adapted", "preset", "edition-1"
RUNS = {name: FIRST / name for name in OF_THE_FIRST} | {name: SECOND / name for name in OF_THE_SECOND}
WITH_REPLAY = "dqn-replay", "sac-replay", "vtrace-replay", "hindsight", "shared-replay", "dqn-convolutions"
WITH_NETWORKS = [name for name in RUNS if name != "q-table"]
WITH_EXPORTS = "joint-actions", "plain-standardizing", "clip-action", "offsets", "masks", "ppo-lstm", "edition-1"
# A run whose environment came from a function needs it again.
FUNCTIONS = {
    "normalizing-wrapper": {"env": released_envs.normalized},
    "wrappers-taken-over": {"env": released_envs.normalized_and_clipped},
}
# A later release may keep these elsewhere, or work them out anew.
NOT_COMPARED = {"edition", "adapted", "observation_offsets", "pull_slack", "backend", "hogwild"}
# The second release can turn these on by itself. What was stored without them has to go on without them.
OFF_IF_UNSAID = "normalize_observations", "normalize_rewards", "advantage_memory", "replay.shared", "replay.hindsight"
OFF_IF_UNSAID += "anchor", "optimizer.whiten", "optimizer.look_ahead", "optimizer.warm_up", "network.layer_norm"
FURTHER_STEPS = 1000  # The recorded changes are for a resumption with this many.

every_run = pytest.mark.parametrize("name", RUNS)
pytestmark = pytest.mark.filterwarnings("ignore:.*normalizing wrapper", "ignore:.*has no effect")


def recorded(name, kind=None):
    with np.load(RUNS[name].with_suffix(".npz")) as arrays:
        return of_kind(arrays, kind) if kind else dict(arrays)


def of_kind(arrays, kind):
    return {key.removeprefix(f"{kind}/"): arrays[key] for key in arrays if key.startswith(f"{kind}/")}


def recorded_changes(name, case):
    """The settings that the run's own release changed in this case. The earliest fixtures have no such record."""
    path = RUNS[name].with_suffix(".json")
    return json.loads(path.read_text())[case] if path.exists() else {}


def settings_of(path):
    return yaml.safe_load((path / "config.yaml").read_text())


def contents(path):
    return {file.relative_to(path): file.read_bytes() for file in path.rglob("*") if file.is_file()}


def assert_keeps(settings, earlier):
    """Every earlier setting has its value, and no later feature has turned itself on."""
    assert_has(settings, {key: value for key, value in earlier.items() if key not in NOT_COMPARED})
    assert not [key for key in OFF_IF_UNSAID if layers.lookup(settings, key) and not layers.lookup(earlier, key)]


def with_schedules_refitted(expected, name):
    """The second release left a schedule at the length that it had given it for the old budget."""
    with safetensors.safe_open(checkpoints.state_paths(RunFolder(RUNS[name]))[0], "numpy") as file:
        stored, given = settings_of(RUNS[name]), json.loads(file.metadata()["hogwild"]).get("given", ())
    for key, share, least in [("exploration.over", 0.3, 1), ("learning_starts", 0.2, 100), ("replay.beta_steps", 1, 1)]:
        old, new = (max(least, int(share * each["steps"])) for each in (stored, expected))
        if stored.get("edition") == 2 and layers.lookup(stored, key) == old and key not in given:
            expected = layers.merge(expected, {key: new})
    return expected


def assert_has(settings, earlier, prefix=""):
    """Later settings may have been added, at any depth."""
    for key, value in earlier.items():
        if isinstance(value, dict):
            assert_has(settings[key], value, f"{prefix}{key}.")
        else:
            assert settings[key] == value, prefix + key


def recorded_steps(name):
    """Yield each recorded observation, whether it began an episode, and its action mask or None."""
    arrays = recorded(name)
    parts = of_kind(arrays, "observations")
    for step, start in enumerate(arrays["starts"]):
        observation = {key: part[step] for key, part in parts.items()} or arrays["observations"][step]
        yield observation, start, arrays["masks"][step] if "masks" in arrays else None


def actions_of(policy, name):
    actions, state = [], None
    for observation, start, mask in recorded_steps(name):
        action, state = policy.predict(observation, state, start, deterministic=True, action_masks=mask)
        actions.append(action)
    return np.array(actions)


def actions_of_export(path, name):
    def batch(array):
        return torch.from_numpy(np.array([array]))

    policy, actions, state = hogwild.TorchPolicy(torch.load(path)), [], None
    for observation, start, mask in recorded_steps(name):
        given = {k: batch(v) for k, v in observation.items()} if isinstance(observation, dict) else batch(observation)
        action = policy(given, None if mask is None else batch(mask), None if start else state)
        if isinstance(action, tuple):
            action, state = action
        actions.append(action[0].detach().numpy())
    return np.array(actions)


def assert_are_recorded(actions, name):
    np.testing.assert_allclose(actions, recorded(name)["actions"], atol=1e-4)


def assert_is_nearly_the_stored_policy(path, name):
    """Check the latest state of a run that has taken a step more, which moves the observations' statistics a little."""
    (path / "checkpoints" / "best.safetensors").unlink()
    policy, stored = hogwild.load(path), hogwild.load(RUNS[name])
    assert (policy.observation_space, policy.action_space) == (stored.observation_space, stored.action_space)
    assert np.isclose(actions_of(policy, name), recorded(name)["actions"], rtol=0, atol=0.03).mean() >= 0.9


def assert_wrappers_act_as_they_did(path, name):
    """The environments of `FUNCTIONS` penalize each step whose observation their wrapper did not normalize."""
    if name in FUNCTIONS:
        raw = {row["score"] / row["length"] < -released_envs.RAW_PENALTY for row in episodes(path)}
        assert raw == {name == "wrappers-taken-over"}


def resume(name, path, further_steps, **settings):
    """The states before and after."""
    shutil.copytree(RUNS[name], path, dirs_exist_ok=True)
    before = last_state(path)
    steps = before.about["env_steps"] + further_steps
    result = hogwild.resume(path, steps=steps, quiet=True, **FUNCTIONS.get(name, {}), **settings)
    assert result.summary["env_steps"] == steps
    return before, last_state(path)


@every_run
def test_run_is_loaded_and_exported_with_the_same_actions_and_is_not_rewritten(name, tmp_path):
    path = shutil.copytree(RUNS[name], tmp_path / "run")
    policy = hogwild.load(path)
    assert_are_recorded(actions_of(policy, name), name)
    if name not in FUNCTIONS:
        with policy.make_env() as env:
            assert (env.observation_space, env.action_space) == (policy.observation_space, policy.action_space)

    hogwild.export(path, tmp_path / "policy.pt")
    found, expected = torch.load(tmp_path / "policy.pt"), recorded(name, "exported")
    assert list(found) == list(expected)
    if "reward_statistics" in expected:  # Their ninth number says that the episodes may differ in length.
        expected["reward_statistics"] = np.append(expected["reward_statistics"], -1)
    for key in expected.keys() - {"description"}:  # That lists the settings, and later ones may join it.
        np.testing.assert_allclose(found[key], expected[key], rtol=1e-6, err_msg=key)
    assert_are_recorded(actions_of_export(tmp_path / "policy.pt", name), name)
    assert contents(path) == contents(RUNS[name])


@every_run
@pytest.mark.parametrize("backend", ["compiled", "torch"])
def test_policy_takes_the_same_actions(name, backend):
    saved = checkpoints.read_policy(RunFolder(RUNS[name]))
    saved.about["settings"]["backend"] = backend
    np.testing.assert_allclose(actions_of(hogwild.Policy(saved), name), recorded(name)["actions"], atol=1e-5)


@pytest.mark.parametrize("name", WITH_EXPORTS)
def test_stored_export_takes_the_same_actions_and_starts_a_run(name, tmp_path, train):
    path = shutil.copy(stored := RUNS[name].with_suffix(".pt"), tmp_path)
    assert_are_recorded(actions_of_export(path, name), name)
    assert_is_nearly_the_stored_policy(train(init_from=path, steps=1, eval={"episodes": 2}).path, name)
    assert (tmp_path / stored.name).read_bytes() == stored.read_bytes()


@every_run
def test_new_run_starts_from_the_stored_policy(name, tmp_path, train):
    path = shutil.copytree(RUNS[name], tmp_path / "run")
    started = train(init_from=path, steps=1, eval={"episodes": 2}, **FUNCTIONS.get(name, {}))
    assert_is_nearly_the_stored_policy(started.path, name)
    if name in FUNCTIONS:  # One step ends no episode, so only the evaluation can show what the wrapper did.
        assert (started.summary["eval_score"] < -10 * released_envs.RAW_PENALTY) == (name == "wrappers-taken-over")
    assert contents(path) == contents(RUNS[name])


@every_run
def test_stored_config_repeats_the_run(name, tmp_path):
    config, again = shutil.copy(RUNS[name] / "config.yaml", tmp_path), FUNCTIONS.get(name, {})
    path = hogwild.train(config=config, out=tmp_path / "run", quiet=True, **again).path
    assert_keeps(settings_of(path), settings_of(RUNS[name]))
    assert (tmp_path / "config.yaml").read_bytes() == (RUNS[name] / "config.yaml").read_bytes()
    assert hogwild.load(path).action_space == hogwild.load(RUNS[name]).action_space
    old, new = ({k: v.shape for k, v in of_kind(last_state(p).arrays, "weights").items()} for p in (RUNS[name], path))
    assert new == old
    assert_wrappers_act_as_they_did(path, name)


@pytest.mark.parametrize("name", ["many-workers", "adapted"])
def test_settings_that_followed_many_workers_follow_two_as_they_did(name, tmp_path):
    stored = settings_of(RUNS[name])
    resume(name, tmp_path / "resumed", FURTHER_STEPS, workers=2)
    hogwild.train(config=RUNS[name] / "config.yaml", out=tmp_path / "repeated", quiet=True, workers=2)
    for case in ("resumed", "repeated"):
        expected = layers.merge(stored, recorded_changes(name, f"{case} with 2 workers"))
        assert_keeps(settings_of(tmp_path / case), with_schedules_refitted(expected, name))


@pytest.mark.parametrize("name", WITH_NETWORKS)
def test_every_block_gives_the_same_outputs_and_starts_from_the_same_weights(name):
    state, expected = last_state(RUNS[name]), recorded(name)
    recipe = Recipe.from_plain(state.about)
    for block, inputs in recorded(name, "inputs").items():
        shape, weights = recipe.blueprint.blocks[block].shape, state.arrays[f"weights/{block}"]
        for backend in ("compiled", "torch"):
            network = make_network(backend, shape, weights)
            outputs = [network.predict(x).copy() for x in inputs]
            np.testing.assert_allclose(outputs, expected[f"outputs/{block}"], rtol=1e-4, atol=1e-5)
        initial = np.zeros_like(weights)
        layout.initialize(shape, initial, 7)
        np.testing.assert_array_equal(initial, expected[f"initial/{block}"])


@pytest.mark.parametrize("name", WITH_NETWORKS)
def test_resume_keeps_weights_and_optimizers_and_what_they_mean(name, tmp_path):
    before, after = resume(name, tmp_path, 1)  # One step is too few for an update.
    for kind in ("weights", "optimizer", "optimizer_steps", "version"):
        assert of_kind(before.arrays, kind)
        np.testing.assert_equal(of_kind(after.arrays, kind), of_kind(before.arrays, kind))
    assert_is_nearly_the_stored_policy(tmp_path, name)


def test_resume_keeps_the_q_table_and_its_model(tmp_path):
    before, after = resume("q-table", tmp_path, 1)
    # One real update and one planned update can change two values.
    assert (after.arrays["arrays/q"] != before.arrays["arrays/q"]).sum() <= 2
    # An outcome's pair, next state, count and mean reward. Its links are made anew, and row 0 holds the totals.
    old, new = (state.arrays["arrays/model_outcomes"][0, :, :4] for state in (before, after))
    new = np.pad(new, ((0, len(old) - len(new)), (0, 0)))
    assert (new != old).any(axis=-1).sum() <= 2 < old.any(axis=-1).sum()


@pytest.mark.parametrize(
    ("name", "array"),
    [("ppo-normalized", "observation_moments"), ("offsets", "observation_moments"), ("offsets", "reward_statistics")],
)
def test_resume_keeps_the_running_statistics(name, array, tmp_path):
    before, after = (state.arrays[f"arrays/{array}"] for state in resume(name, tmp_path, 1))
    assert before.any()
    np.testing.assert_allclose(after, before, rtol=0.05, atol=0.05)


@pytest.mark.parametrize("name", WITH_REPLAY)
def test_resume_keeps_the_saved_replay(name, tmp_path):
    resume(name, tmp_path, 1)
    stored = safetensors.numpy.load_file(checkpoints.state_paths(RunFolder(RUNS[name]))[0])
    key, part = ("arrays/replay", "rows") if "arrays/replay" in stored else ("arrays/replay_steps", "steps")
    lost = 0
    for ring, kept in zip(stored[key], kept_rows(tmp_path, part), strict=True):
        old = ring[1 : 1 + ring[0].view(np.int32)[0]]
        if name == "dqn-convolutions":  # Each of its images had four bytes in a column.
            images = old[:, :-3].copy().view(np.uint8).reshape(len(old), 2, -1)[..., : (kept.shape[1] - 3) // 2]
            old = np.hstack([images.reshape(len(old), -1), old[:, -3:]])
        assert len(old)
        lost += (collections.Counter(map(bytes, old)) - collections.Counter(map(bytes, kept))).total()
    assert lost <= 1  # The new step may take the place of one.


@pytest.mark.parametrize("name", [name for name in WITH_REPLAY if name != "vtrace-replay"])
def test_saved_replay_is_learned_from_at_once(name, tmp_path):
    before, after = resume(name, tmp_path, 48)  # An empty buffer would wait for 100 steps.
    assert after.about["updates"] - before.about["updates"] >= 10


@every_run
def test_run_trains_on_with_its_history_and_its_own_settings(name, tmp_path):
    before, after = resume(name, tmp_path, FURTHER_STEPS)
    assert after.about["updates"] > before.about["updates"]
    for key in Recipe.from_plain(before.about).policy_names:
        assert np.isfinite(after.arrays[key]).all() and (after.arrays[key] != before.arrays[key]).any()
    for log in ("episodes.csv", "metrics.jsonl"):
        old, new = ((path / log).read_text().splitlines() for path in (RUNS[name], tmp_path))
        assert len(new) > len(old) and new[: len(old)] == old
    assert_wrappers_act_as_they_did(tmp_path, name)

    stored = {"simulator": "gymnasium-loop"} | settings_of(RUNS[name])  # The first release had no other simulator.
    expected = layers.merge(stored, recorded_changes(name, "resumed"), {"steps": after.about["env_steps"]})
    expected = with_schedules_refitted(expected, name)
    assert_keeps(settings_of(tmp_path), expected)
    assert_keeps(after.about["settings"], expected)


def test_outside_algorithm_has_the_same_episodes_and_weights(train):
    expected = json.loads((FIRST / "outside-algorithm.json").read_text())
    path = train(**released_algorithm.SETTINGS, target_score=None).path
    rows = [[row["worker"], row["length"], row["score"]] for row in episodes(path)]
    np.testing.assert_allclose(rows, expected["episodes"], atol=1e-4)
    state = last_state(path)
    assert state.about["updates"] == expected["updates"]
    for name, weights in expected["weights"].items():
        np.testing.assert_allclose(state.arrays[f"weights/{name}"], weights, atol=1e-4)
