import pytest
import torch
from support import cli, episodes, last_state, summary


def fingerprint(path):
    rows = [(row["env_steps"], row["worker"], row["score"], row["length"]) for row in episodes(path)]
    arrays = {name: array.tobytes() for name, array in last_state(path).arrays.items()}
    return rows, arrays, [summary(path)[key] for key in ("env_steps", "updates", "eval_score", "steps_to_target")]


@pytest.mark.parametrize(("backend", "steps"), [("compiled", 12_000), ("torch", 2000)])
def test_seed_repeats_a_run_bit_for_bit(train, backend, steps):
    settings = {"env": "CartPole-v1", "workers": 3, "steps": steps, "backend": backend, "target_score": 100}
    first, again, other = (fingerprint(train(seed=seed, **settings).path) for seed in (5, 5, 6))
    assert first == again
    assert first[0] != other[0] and first[1] != other[1]


def test_stored_config_repeats_a_run_in_another_process(train, tmp_path):
    result = train(env="LunarLander-v3", steps=4000, seed=None, optimizer={"schedule": "cosine", "lr": 1e-05})
    assert cli("--config", result.path / "config.yaml", "--out", tmp_path).returncode == 0
    assert (tmp_path / "config.yaml").read_text() == (result.path / "config.yaml").read_text()
    assert fingerprint(tmp_path) == fingerprint(result.path)


def test_callers_thread_count_survives(train):
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    train(env="CartPole-v1", backend="torch", steps=10)
    assert torch.get_num_threads() == 3
    torch.set_num_threads(before)
