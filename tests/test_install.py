"""Installs the last commit as a user would, outside the checkout, at the newest and the oldest versions."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.conftest import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("here")]


def run(*command, code=0):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == code, done.stderr
    return done.stdout + done.stderr


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_and_a_report_from_an_install(source):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    run(sys.executable, "-m", "venv", "env")
    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run("env/bin/pip", "wheel", "--no-deps", package)
        (package,) = Path().glob("trialbook-*.whl")
    run("env/bin/pip", "install", package)
    program = "env/bin/trialbook"

    assert "counted four ways" in run(program, "demo")
    run(program, "report", "runs", "-o", "report.html")
    assert "<svg" in Path("report.html").read_text()
    run(program, "init")
    assert "Score: 75.0%" in run(program, "run", "--workers", 2)
    assert "[cluster]" in run(program, "run", "--cluster", "tcp://127.0.0.1:9", code=2)
    assert list(Path("env").glob("lib/*/site-packages/trialbook/py.typed"))


def test_the_quick_tests_pass_at_the_declared_lower_bounds():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    declared = [
        *project["dependencies"],
        # Inspect needs newer packages than we do, and no quick test uses it.
        *(line for name in extras if name not in ("dev", "inspect") for line in extras[name]),
    ]
    Path("oldest.txt").write_text("\n".join(re.sub(r">=([\d.]+).*", r"==\1", line) for line in declared))
    for_tests = [
        line for line in extras["dev"] if not re.match("ruff|mypy|import-linter|types-|.*-stubs", line)
    ]
    run(sys.executable, "-m", "venv", "env")
    run("env/bin/pip", "install", "--no-compile", "--requirement", "oldest.txt", ROOT, *for_tests)
    python = Path("env/bin/python").absolute()
    command = [python, "-m", "pytest", "-q", "-m", "not slow", "-p", "no:cacheprovider"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-5000:]
