"""Installs examples/plugin with pip, and uses all four of its extensions as the guide shows."""

import shlex
import shutil
import subprocess
import sys

import pytest

from tests.conftest import ROOT
from tests.manual import blocks

EXAMPLE, GUIDE = ROOT / "examples/plugin", "docs/guides/extending.md"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *offline, "--target", folder, EXAMPLE], check=True
    )
    return folder


@pytest.fixture
def installed(site, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(site))
    for name in ("suite.yaml", "results.jsonl"):
        shutil.copy(EXAMPLE / name, tmp_path)


def test_the_agent_and_the_check(installed, cli_process):
    (system,) = cli_process("run", "suite.yaml", "--book", "b.db", "--json").json["systems"]
    assert (system["score"]["value"], system["metrics"]["in_time"]["value"]) == (0.5, 0.5)
    for task, met in (("digits", True), ("words", False)):
        trial = cli_process("show", "b.db", "--task", task, "--json").json["trial"]
        verdicts = {verdict["criterion"]: verdict["met"] for verdict in trial["verdicts"]}
        assert verdicts == {"right": met, "calculates": met, "brief": met}


def test_the_format_and_the_metric(installed, cli_process):
    _install, _run, score, check = blocks(GUIDE, "sh")[0].splitlines()
    shown = cli_process(*shlex.split(score)[1:]).out
    assert "Score: 75.0%" in shown
    assert any(line.split()[:3] == ["in", "time", "50.0%"] for line in shown.splitlines())
    assert cli_process(*shlex.split(check)[1:]).code == 1


def test_the_guide_shows_the_examples_own_code():
    files = [path.read_text() for path in EXAMPLE.rglob("*") if path.suffix in (".py", ".toml", ".yaml")]
    for language in ("python", "toml", "yaml"):
        assert all(any(block in text for text in files) for block in blocks(GUIDE, language))
