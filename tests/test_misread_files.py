"""Numbers, keys and names are read as they were meant, or refused."""

import warnings

import pytest
from support import ENVIRON, cli

from hogwild import InputError
from hogwild.cli import main
from hogwild.config import files
from hogwild.runtime.plan.resolve import make_plan
from hogwild.studies import study_file

BASE = "base: {env: CartPole-v1}\n"


@pytest.fixture
def file(tmp_path):
    def write(text):
        (tmp_path / "mine.yaml").write_text(text, "utf-8")
        return tmp_path / "mine.yaml"

    return write


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("network: {hidden: [2,048]}", "2,048 is ambiguous"),
        ("exploration.end: [0,05]", "0,05 is ambiguous"),
        ("steps: 100.000", "steps cannot be 100.000: a point before three digits is ambiguous"),
        ("steps: '100.000'", "a point before three digits"),
        ("steps: 1.000.000", "a point before three digits"),
        ("network.hidden: [1.024]", "a point before three digits"),
        ("", "has no settings in it"),
        ("# To do\n", "has no settings in it"),
        (f"a: &a {'x' * 10_000}\nenv_kwargs: {{b: [{'*a,' * 20_000}]}}", "over 1,000,000 characters"),
        (f"{'.'.join('a' * 500)}: 1", "over 40 parts"),
        (f"env_kwargs: {{a: {'[' * 100}{']' * 100}}}", "nested too deeply"),
        ("network.hidden: [9e18, 9e18]", "This run needs about"),
    ],
    ids=lambda text: text[:30],
)
def test_config_is_refused(file, text, message):
    with pytest.raises(InputError, match=message):
        make_plan(file(text), {})


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("[64,128]", [64, 128]),
        ("[1,0]", [1, 0]),
        ("[010,020]", [10, 20]),
        ("[2, 010]", [2, 10]),
        ("[0.5,0.25]", [0.5, 0.25]),
    ],
)
def test_plain_list_is_read_in_silence(text, value):
    with warnings.catch_warnings(action="error"):
        assert files.parse(text, "it") == value


@pytest.mark.parametrize("text", ["[1,500, 2,500]", "[0,9, 0,99]"])
def test_list_whose_spacing_hints_at_commas_in_numbers_is_refused(text):
    with pytest.raises(InputError, match="is ambiguous"):
        files.parse(text, "it")


def test_three_decimals_are_fine_in_a_real_number(file):
    settings = make_plan(file("env: CartPole-v1\ngamma: 1.000\ntarget_score: 195.000\nsteps: 100.0"), {}).settings
    assert (settings.gamma, settings.target_score, settings.steps) == (1, 195, 100)


def test_empty_config_is_refused_even_if_flags_name_the_task(file):
    with pytest.raises(InputError, match="has no settings in it"):
        make_plan(file(""), {"env": "CartPole-v1"})


@pytest.mark.parametrize("space", ["\u00a0", "\u202f", "\u3000"])
def test_any_kind_of_space_is_a_space_but_stays_what_it_is_inside_a_text(file, space):
    text = "gamma: 0.9 # Low. \nnetwork:\n  hidden: [8, 4] \nwrappers:\n  - a\ntitle: 100 km\nname: 'b: c'\n"
    expected = {"gamma": 0.9, "network": {"hidden": [8, 4]}, "wrappers": ["a"]}
    assert files.read(file(text.replace(" ", space))) == expected | {"title": f"100{space}km", "name": f"b:{space}c"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BASE + "grid: {batch_size: [1,000]}", "1,000 is ambiguous"),
        (BASE + "budget: {steps: 100.000}", "a point before three digits"),
        (BASE + "grid: {batch_size: [1.000]}", "a point before three digits"),
        ("base: {optimizer.lr: 1, optimizer: {lr: 2}}", "optimizer.lr is set twice"),
        (BASE + "variations: [{batch-size: 1, batch_size: 2}]", "batch_size is set twice"),
        (BASE + "grid: {Gamma: [0.5], gamma: [0.6]}", "gamma is set twice"),
        (BASE + "seeds: 1\nSeeds: 2", "seeds is set twice"),
        (BASE + "variations: [{Gamma: 0.5}]\ngrid: {gamma: [0.6]}", "both in a variation and in the grid"),
        ("", "has no study in it"),
    ],
)
def test_study_is_refused(file, text, message):
    with pytest.raises(InputError, match=message):
        study_file.load(file(text)).plans()


def test_study_takes_keys_in_any_case_and_keeps_names_as_written(file):
    study = study_file.load(
        file(
            "Title: 2.50\nBASE: {Env: CartPole-v1}\nbudget.Steps: 9\nSeeds: 2\ncurves: {on: [score by steps]}\n"
            "Variations: [{Name: off, Group: on, gamma: 0.5}, {name: 1.10, group: on}, {name: none, group: 007}]\n"
            "outcomes: [{Name: 1.0e3, Of: score, groups: [on]}]"
        )
    )
    assert [each.title for each in study.conditions] == ["on: off", "on: 1.10", "007: none"]
    assert (study.title, study.seeds, study.outcomes["1.0e3"]["groups"]) == ("2.50", [0, 1], ["on"])
    assert [plan.settings.steps for plan in study.plans()] == [9] * 3


def test_flag_with_hundreds_of_parts_is_refused(capsys):
    assert main(["--set", f"{'.'.join('a' * 500)}=1"]) == 2 and "over 40 parts" in capsys.readouterr().err


def test_numba_without_its_compiler_is_refused_in_a_sentence():
    result = cli("--env", "CartPole-v1", env=ENVIRON | {"NUMBA_DISABLE_JIT": "1"})
    assert result.returncode == 2 and result.stderr.startswith("hogwild: NUMBA_DISABLE_JIT is set")
