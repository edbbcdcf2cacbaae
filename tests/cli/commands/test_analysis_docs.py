"""Runs the commands and snippets of the pages on analysis, and holds their printed output to the real one."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
PAGES = ["one-data-set.md", "scoring.md", "comparing.md", "ci.md"]


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.DOTALL | re.MULTILINE
    )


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
    (snippet,) = blocks(page, "python")
    names = {}
    exec(snippet, names)
    for name, function in names.items():
        if name.startswith("test_"):
            function()
