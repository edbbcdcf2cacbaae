"""Runs the commands and snippets of the pages on analysis, and holds their printed output to the real one."""

import re
import runpy
import shlex
import shutil

import pytest

from tests.conftest import ROOT
from tests.manual import blocks

PAGES = [
    "docs/start/one-data-set.md",
    "docs/reference/scoring.md",
    "docs/guides/comparing.md",
    "docs/guides/ci.md",
]


@pytest.fixture
def designs(cli):
    shutil.copytree(ROOT / "examples" / "designs", "examples/designs")
    runpy.run_path("examples/designs/simulate.py", run_name="__main__")


@pytest.mark.parametrize("page", PAGES)
def test_commands_print_what_the_page_shows(cli, designs, page):
    examples = re.findall(
        r"^\$ trialbook (.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks(page, "console")), re.MULTILINE
    )
    assert examples
    for command, shown in examples:
        ran = cli(*shlex.split(command))
        assert ran.code == shown.startswith("Check failed"), ran.err
        assert shown.strip()
        assert ran.out.startswith(shown.removesuffix("…\n")), command


@pytest.mark.parametrize("page", PAGES[1:])
def test_snippets_run(designs, page):
    snippets, names = blocks(page, "python"), {}
    assert snippets
    for snippet in snippets:
        exec(snippet, names)
    for name, function in names.items():
        if name.startswith("test_"):
            function()
