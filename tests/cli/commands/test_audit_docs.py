"""Runs what the pages on auditing and choosing show."""

import re
import runpy
import shlex
import shutil

import pytest

from tests.conftest import ROOT
from tests.manual import blocks
from tests.runs import write
from trialbook.analysis.audit.about import KEYS
from trialbook.analysis.audit.findings import Finding

PAGES = ["docs/guides/audit.md", "docs/guides/choosing.md"]


@pytest.fixture
def examples(cli):
    for folder in ("choosing", "claims", "designs"):
        shutil.copytree(ROOT / "examples" / folder, f"examples/{folder}")
    write("about.yaml", blocks("docs/guides/audit.md", "yaml")[0])
    for folder in ("choosing", "designs"):
        runpy.run_path(f"examples/{folder}/simulate.py", run_name="__main__")


@pytest.mark.parametrize("page", PAGES)
def test_the_page_is_true(cli, examples, page):
    assert blocks(page, "console")
    for block in blocks(page, "console"):
        command, _, shown = block.partition("\n")
        printed = cli(*shlex.split(command)[2:]).out
        assert shown.strip()
        assert [part for part in shown.split("…\n") if part not in printed] == []
    (snippet,) = blocks(page, "python")
    exec(snippet, {})


def test_every_finding_and_key_is_documented():
    rows = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/guides/audit.md").read_text(), re.MULTILINE)
    assert {*KEYS, *(kind.code for kind in Finding.__subclasses__())} <= set(
        re.findall("`(.*?)`", "".join(rows))
    )
