"""Which files go to a cluster."""

import json
from pathlib import Path

import pytest

import trialbook
from tests.runs import write
from trialbook.runner.executors.job import pack, unpack, unpacked
from trialbook.suite.loading import load_suite

pytestmark = pytest.mark.usefixtures("here")

SYSTEMS = [{"name": "s", "agent": {"python": "agent:solve"}}]
TASK = {"id": "t", "prompt": "../unnamed.txt", "expect": "ok"}


def sent(source, tmp_path_factory):
    suite, root = load_suite(source), tmp_path_factory.mktemp("worker")
    unpack(pack(suite, suite.spec.model_dump(), 1), root)
    top = unpacked(Path.cwd().resolve(), root)
    return {str(path.relative_to(top)): path for path in top.rglob("*") if path.is_file()}


def test_a_suite_file_brings_its_folder_and_what_it_names(tmp_path_factory):
    going = ["s/agent.py", "s/run.sh", "s/data/a.txt", "repo/.git/HEAD", "repo/b.txt"]
    staying = ["s/.env", "s/.git/HEAD", "s/runs/x", "s/env/pyvenv.cfg", "s/env/lib/x.py", "unnamed.txt"]
    for name in going + staying:
        write(name, "def solve(prompt): return 'ok'")
    Path("s/run.sh").chmod(0o755)
    Path("s/linked.txt").symlink_to("../repo/b.txt")
    Path("s/data/loop").symlink_to("..")
    task = TASK | {"files": {"repo": {"copy_of": "../repo"}}}
    write("s/suite.yaml", json.dumps({"systems": SYSTEMS, "tasks": [task]}))
    trialbook.run("s/suite.yaml", book="s/earlier.db")
    files = sent("s/suite.yaml", tmp_path_factory)
    assert files.keys() == {*going, "s/suite.yaml", "s/linked.txt"}
    assert files["s/run.sh"].stat().st_mode & 0o100


def test_a_suite_without_a_file_brings_only_code_and_what_it_names(tmp_path_factory):
    going = ["agent.py", "package/__init__.py", "package/prompt.txt", "named.txt"]
    for name in [*going, "taxes.pdf", "photos/a.jpg"]:
        write(name, "")
    task = TASK | {"files": {"a": {"copy_of": "named.txt"}}}
    assert sent({"systems": SYSTEMS, "tasks": [task]}, tmp_path_factory).keys() == set(going)
