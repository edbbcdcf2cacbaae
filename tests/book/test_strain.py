"""A book on a disk that is really full, and one that others reach for while it is written."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.runs import wait_until, write
from tests.viewer.viewing import fetch, viewing
from trialbook.book.reading import read_finished

pytestmark = pytest.mark.usefixtures("here")

RUN = [sys.executable, "-m", "trialbook", "run"]


def write_suite(code, trials):
    write("agent.py", code)
    tasks = [{"id": f"t{at}", "prompt": "p", "criteria": [{"id": "c", "contains": "p"}]} for at in range(10)]
    systems = [{"name": "s", "agent": {"python": "agent:solve"}}]
    write("suite.yaml", json.dumps({"trials": trials, "concurrency": 2, "systems": systems, "tasks": tasks}))


def on_small_disk(script):
    """Runs the shell script with a file system of 1 MiB at disk/. `step NAME ARGS` runs trialbook."""
    Path("disk").mkdir()
    mounting = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mount = "mount -t tmpfs -o size=1m tmpfs disk"
    if not shutil.which("unshare") or subprocess.run([*mounting, mount], capture_output=True).returncode:
        pytest.skip("no file system can be mounted here")
    step = 'step() { name=$1; shift; "$0" -m trialbook "$@" >$name.out 2>$name.err; echo $? >$name.code; }'
    subprocess.run([*mounting, f"{mount}\n{step}\n{script}", sys.executable], check=True, timeout=300)


def ended(name):
    code, out, err = (Path(f"{name}.{part}").read_text() for part in ("code", "out", "err"))
    assert "Traceback" not in err
    return int(code), out and json.loads(out), err


@pytest.mark.slow
def test_a_disk_that_fills_up_stops_the_run_and_loses_nothing():
    write_suite("def solve(prompt): return prompt + ' ' * 50_000", trials=3)
    on_small_disk(
        """
        step first run --book disk/b.db --json
        cat /dev/zero >disk/rest 2>/dev/null
        step score score disk/b.db --json
        step again run --book disk/b.db --resume --json
        step new run --book disk/new.db --json
        mount -o remount,size=20m disk
        step last run --book disk/b.db --resume --json
        ls -A disk >left
        """
    )
    code, printed, said = ended("first")
    assert (code, "disk/b.db: cannot write the book" in said, "--resume" in said) == (3, True, True)
    assert 0 < printed["systems"][0]["trials"] < 30
    assert (ended("score")[0], ended("score")[1]["systems"]) == (0, printed["systems"])
    for name, codes in (("again", (2, 3)), ("new", (2,))):
        assert (ended(name)[0] in codes, "free space" in ended(name)[2]) == (True, True)
    code, printed, _ = ended("last")
    assert (code, printed["systems"][0]["trials"], printed["systems"][0]["score"]["value"]) == (0, 30, 1)
    assert Path("left").read_text().split() == ["b.db", "rest"]


@pytest.mark.slow
def test_a_book_that_is_being_written_can_be_read_and_not_written(cli):
    code = """
        import os, time

        def solve(prompt):
            time.sleep(0 if os.path.exists("hurry") else 0.1)
            return prompt
    """
    write_suite(code, trials=400)
    with subprocess.Popen([*RUN, "--book", "b.db"], stdout=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: Path("b.db").exists() and len(read_finished(Path("b.db"))) >= 20)
            for words in ("run --book b.db", "run --book b.db --resume", "grade b.db", "label b.db"):
                ran = cli(*words.split())
                assert (ran.code, "b.db: another run is writing this book" in ran.err) == (2, True), words

            def scored():
                return cli("score", "b.db", "--json").json["systems"][0]["trials"]

            first = scored()
            wait_until(lambda: scored() > first)
            assert "of its 4,000 trials" in cli("score", "b.db").err
            assert cli("report", "b.db", "-o", "r.html").code == 0
            assert "of its 4,000 trials" in Path("r.html").read_text()
            with viewing("b.db") as address:
                status, page = fetch(address)
                assert (status, bool(re.search(r'">t0</a>', page))) == (200, True)
                wait_until(lambda: fetch(address)[1] != page)
            assert process.poll() is None
        finally:
            Path("hurry").touch()
    assert (process.returncode, len(read_finished(Path("b.db")))) == (0, 4000)
