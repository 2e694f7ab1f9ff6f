"""What can be checked of the manual without running it."""

import importlib.util
import re
import runpy
import shlex

import pytest
from support import ROOT

from hogwild.cli import commands, parser
from hogwild.runtime.plan.resolve import make_plan

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")), ROOT / "benchmarks/README.md"]
pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def test_settings_page_is_what_the_code_generates():
    assert runpy.run_path(ROOT / "docs/generate.py")["page"]() == (ROOT / "docs/settings.md").read_text("utf-8")


def test_readme_lists_every_page():
    assert all(f"]({page.relative_to(ROOT).as_posix()})" in PAGES[0].read_text("utf-8") for page in PAGES[1:])


@pages
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pages
def test_commands_have_real_flags_and_settings(page, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    if page.name == "tutorial.md":
        return  # It is run.
    for block in re.findall(r"```sh\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        for line in re.findall(r"^hogwild (.*)", block, re.MULTILINE):
            arguments = parser.parse(shlex.split(line, comments=True))
            if arguments.command == "train" and "runs/" not in f"{arguments.config}{arguments.init_from}":
                make_plan(arguments.config, commands.overrides(arguments) | {"workers": 2})
    for module in re.findall(r"python -m (benchmarks[\w.]*)", page.read_text("utf-8")):
        assert importlib.util.find_spec(module), module
