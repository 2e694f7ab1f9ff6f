"""What commit 424156c stored or promised. The expected values are its own, from `fixtures/make_released.py`."""

import json
import shutil

import numpy as np
import pytest
import released_algorithm
import torch
from support import TESTS, episodes, last_state

import hogwild
from hogwild.nets import layout
from hogwild.nets.backends import make_network
from hogwild.runs import checkpoints
from hogwild.runs.folder import RunFolder
from hogwild.runs.recipe import Recipe

RELEASED = TESTS / "fixtures" / "released"
WITH_REPLAY = "dqn-replay", "sac-replay", "vtrace-replay"
WITH_NETWORKS = *WITH_REPLAY, "convolutions", "lstm", "ppo-normalized", "deep-dyna-q"
every_run = pytest.mark.parametrize("name", [*WITH_NETWORKS, "q-table"])


def recorded(name, kind=None):
    with np.load(RELEASED / f"{name}.npz") as arrays:
        return of_kind(arrays, kind) if kind else dict(arrays)


def of_kind(arrays, kind):
    return {key.removeprefix(f"{kind}/"): arrays[key] for key in arrays if key.startswith(f"{kind}/")}


def resume(name, path, further_steps):
    """The states before and after."""
    shutil.copytree(RELEASED / name, path, dirs_exist_ok=True)
    before = last_state(path)
    steps = before.about["env_steps"] + further_steps
    assert hogwild.resume(path, steps=steps, quiet=True).summary["env_steps"] == steps
    return before, last_state(path)


@every_run
@pytest.mark.parametrize("backend", ["compiled", "torch"])
def test_policy_takes_the_same_actions(name, backend):
    saved = checkpoints.read_policy(RunFolder(RELEASED / name))
    saved.about["settings"]["backend"] = backend
    policy, expected, state = hogwild.Policy(saved), recorded(name), None
    for observation, start, action in zip(*(expected[k] for k in ("observations", "starts", "actions")), strict=True):
        found, state = policy.predict(observation, state, start, deterministic=True)
        np.testing.assert_allclose(found, action, atol=1e-5)


@pytest.mark.parametrize("name", WITH_NETWORKS)
def test_every_block_gives_the_same_outputs_and_starts_from_the_same_weights(name):
    state, expected = last_state(RELEASED / name), recorded(name)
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


@every_run
def test_export_has_the_same_keys_and_tensors(name, tmp_path):
    hogwild.export(RELEASED / name, tmp_path / "policy.pt")
    found, expected = torch.load(tmp_path / "policy.pt"), recorded(name, "exported")
    assert list(found) == list(expected)
    for key in expected.keys() - {"description"}:  # That lists the settings, and later ones may join it.
        np.testing.assert_allclose(found[key], expected[key], rtol=1e-6, err_msg=key)


@pytest.mark.parametrize("name", WITH_NETWORKS)
def test_resume_keeps_weights_and_optimizers(name, tmp_path):
    before, after = resume(name, tmp_path, 1)  # One step is too few for an update.
    for kind in ("weights", "optimizer", "optimizer_steps", "version"):
        assert of_kind(before.arrays, kind)
        np.testing.assert_equal(of_kind(after.arrays, kind), of_kind(before.arrays, kind))


def test_resume_keeps_the_q_table_and_its_model(tmp_path):
    before, after = resume("q-table", tmp_path, 1)
    # One real update and one planned update can change two values.
    assert (after.arrays["arrays/q"] != before.arrays["arrays/q"]).sum() <= 2
    # An outcome's pair, next state, count and mean reward. Its links are made anew, and row 0 holds the totals.
    old, new = (state.arrays["arrays/model_outcomes"][0, :, :4] for state in (before, after))
    assert (new != old).any(axis=-1).sum() <= 2 < old.any(axis=-1).sum()


def test_resume_keeps_the_observations_statistics(tmp_path):
    before, after = resume("ppo-normalized", tmp_path, 1)
    name = "arrays/observation_moments"
    np.testing.assert_allclose(after.arrays[name], before.arrays[name], rtol=0.05, atol=0.05)


@pytest.mark.parametrize("name", WITH_REPLAY)
def test_resume_keeps_the_saved_replay(name, tmp_path):
    before, after = resume(name, tmp_path, 1)
    rings = [key for key in before.arrays if key.startswith("arrays/replay")]
    assert rings
    for key in rings:
        # The new step may overwrite one row, and raise the count in its worker's first row.
        assert (after.arrays[key] != before.arrays[key]).any(axis=-1).sum() <= 2


@pytest.mark.parametrize("name", ["dqn-replay", "sac-replay"])
def test_saved_replay_is_learned_from_at_once(name, tmp_path):
    before, after = resume(name, tmp_path, 48)  # An empty buffer would wait for 100 steps.
    assert after.about["updates"] - before.about["updates"] >= 10


@every_run
def test_run_trains_on_with_its_own_settings(name, tmp_path):
    before, after = resume(name, tmp_path, 600)
    assert after.about["updates"] > before.about["updates"]
    for key in Recipe.from_plain(before.about).policy_names:
        assert np.isfinite(after.arrays[key]).all() and (after.arrays[key] != before.arrays[key]).any()
    old, new = episodes(RELEASED / name), episodes(tmp_path)
    assert len(new) > len(old) and new[: len(old)] == old
    assert_has(after.about["settings"], before.about["settings"] | {"steps": after.about["env_steps"]})


def assert_has(settings, earlier):
    """Later settings may have been added, at any depth."""
    for key, value in earlier.items():
        if isinstance(value, dict):
            assert_has(settings[key], value)
        else:
            assert settings[key] == value, key


def test_outside_algorithm_has_the_same_episodes_and_weights(train):
    expected = json.loads((RELEASED / "outside-algorithm.json").read_text())
    path = train(**released_algorithm.SETTINGS, target_score=None).path
    rows = [[row["worker"], row["length"], row["score"]] for row in episodes(path)]
    np.testing.assert_allclose(rows, expected["episodes"], atol=1e-4)
    state = last_state(path)
    assert state.about["updates"] == expected["updates"]
    for name, weights in expected["weights"].items():
        np.testing.assert_allclose(state.arrays[f"weights/{name}"], weights, atol=1e-4)
