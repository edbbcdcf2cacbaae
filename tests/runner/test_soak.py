"""`kill -9` at seeded moments, each followed by `--resume`."""

import json
import os
import random
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

from tests.grading.judges.judged import PRICES, fair, judge_at
from tests.isolation.sandbox.marks import marked_processes
from tests.runs import serving, wait_until, write
from trialbook.book.reading import read_trials
from trialbook.book.table import read_table

pytestmark = pytest.mark.usefixtures("here")

BOOK = Path("out/b.db")
RESUME = [sys.executable, "-m", "trialbook", "run", "--resume", "--book", str(BOOK), "--json"]
TASKS, TRIALS = 6, 2
AGENTS = """
    import asyncio, os, pathlib, subprocess, time

    def plain(prompt, trial):
        with open("starts", "a") as log:
            log.write(f"{trial.task} {trial.number}\\n")
        (trial.workdir / "made").write_text(prompt)
        trial.step("wrote", prompt)
        subprocess.Popen(["sleep", "600"])
        if not os.fork():
            time.sleep(600)
        time.sleep(0.05)
        return prompt

    async def awaited(prompt):
        await asyncio.sleep(0.05)
        return prompt
"""


def write_suite(judge, sandbox):
    write("agents.py", AGENTS)
    script = "sleep 600 & tee made; sleep 0.05"
    # With an endpoint, the gateway runs, and has a folder for its socket.
    command = {"command": ["sh", "-c", script], "env": {"MARK": str(Path.cwd())}}
    systems = [
        {"name": "plain", "agent": {"python": "agents:plain"}},
        {"name": "async", "agent": {"python": "agents:awaited"}},
        {"name": "command", "agent": command, "endpoint": {"openai": judge.url}},
    ]
    criteria = [{"id": "says", "contains": "p"}, {"id": "judged", "judge": "It says p"}]
    tasks = [{"id": f"t{at}", "prompt": f"p{at}", "criteria": criteria} for at in range(TASKS)]
    keys = {"trials": TRIALS, "concurrency": 3, "sandbox": sandbox, "prices": PRICES}
    write("suite.yaml", json.dumps({**keys, "systems": systems, "judges": [judge_at(judge)], "tasks": tasks}))


def stored():
    """Each trial, with the start time that shows whether it is still the same attempt."""
    if not BOOK.exists():
        return {}
    with closing(sqlite3.connect(f"file:{BOOK}?mode=ro", uri=True)) as db:
        rows = db.execute("SELECT system, task, trial, started FROM trials").fetchall()
    found = {row[:3]: row[3] for row in rows}
    assert len(found) == len(rows)
    return found


def start(temporary):
    environment = {**os.environ, "MARK": str(Path.cwd()), "TMPDIR": str(temporary)}
    return subprocess.Popen(RESUME, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def wait_for(moment, process, chance):
    before = len(stored())
    more = chance.randint(1, 4)
    reached = {
        "start-up": lambda: True,
        "opening": Path(f"{BOOK}.running" if BOOK.exists() else f"{BOOK}.lock").exists,
        "mid-run": lambda: len(stored()) >= before + more,
        "closing": lambda: len(stored()) == 3 * TASKS * TRIALS,
    }[moment]
    while not reached() and process.poll() is None:
        time.sleep(0.0005 if moment == "opening" else 0.005)
    time.sleep(chance.uniform(0, {"start-up": 1.0, "opening": 0.004}.get(moment, 0.03)))


def check_nothing_is_left(temporary):
    wait_until(lambda: not marked_processes(Path.cwd()), seconds=20)
    assert list(temporary.iterdir()) == []


def fill_one_book(moments, chance, temporary):
    """Returns how many of the kills found the process running."""
    kills, known, starts_of_known = 0, {}, {}
    for moment in moments:
        with start(temporary) as process:
            wait_for(moment, process, chance)
            seen = stored()
            process.kill()
            said = process.communicate(timeout=60)[1]
        assert process.returncode in (0, -9), said
        kills += process.returncode == -9
        check_nothing_is_left(temporary)
        if BOOK.exists():
            read_table(BOOK)
        assert known.items() <= seen.items() <= stored().items()
        known = stored()
        starts_of_known = {key: starts()[key[1:]] for key in known if key[0] == "plain"} | starts_of_known

    with start(temporary) as process:
        printed, said = process.communicate(timeout=120)
    assert process.returncode == 0, said
    check_nothing_is_left(temporary)
    assert known.items() <= stored().items()
    assert starts_of_known == {key: starts()[key[1:]] for key in starts_of_known}
    check_whole(json.loads(printed))
    return kills


def starts():
    return Counter(
        (task, int(number)) for task, number in map(str.split, Path("starts").read_text().splitlines())
    )


def check_whole(printed):
    assert [(s["trials"], s["score"]["value"]) for s in printed["systems"]] == [(TASKS * TRIALS, 1)] * 3
    for trial in read_trials(BOOK):
        assert (trial.status, trial.answer, [v.met for v in trial.verdicts]) == (
            "ok",
            trial.prompt,
            [True] * 2,
        )
        assert trial.files == ({} if trial.system == "async" else {"made": trial.prompt.encode()})
        assert len(trial.steps) == (trial.system == "plain")
    with closing(sqlite3.connect(BOOK)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert db.execute("SELECT count(*) FROM verdicts").fetchone() == (2 * 3 * TASKS * TRIALS,)
    assert list(BOOK.parent.iterdir()) == [BOOK]


@pytest.fixture
def temporary(tmp_path_factory):
    return tmp_path_factory.mktemp("t")


def test_two_kills(temporary):
    with serving(fair) as judge:
        write_suite(judge, "auto")
        assert fill_one_book(["opening", "mid-run"], random.Random(1), temporary) == 2


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "sandbox"), [(2, "auto"), (3, "off")])
def test_twenty_five_kills(seed, sandbox, temporary):
    chance, kills = random.Random(seed), 0
    with serving(fair) as judge:
        write_suite(judge, sandbox)
        while kills < 25:
            middle = chance.choices(["start-up", "opening", "mid-run"], [1, 1, 4], k=6)
            kills += fill_one_book(["start-up", "opening", *middle, "closing"], chance, temporary)
            BOOK.unlink()
            Path("starts").unlink()


def test_resuming_a_book_that_was_never_made_starts_it_unless_its_name_looks_misspelt(cli):
    write("agent.py", "def solve(prompt): return prompt")
    write(
        "suite.yaml",
        "{systems: [{name: s, agent: {python: 'agent:solve'}}], tasks: [{id: t, prompt: p, expect: p}]}",
    )
    ran = cli("run", "--resume", "--book", "first.db")
    assert (ran.code, "starts from the beginning" in ran.err) == (0, True)
    with closing(sqlite3.connect("first.db")) as db, db:
        db.execute("DELETE FROM trials")
    ran = cli("run", "--resume", "--book", "frist.db")
    assert (ran.code, "first.db is an unfinished run" in ran.err, Path("frist.db").exists()) == (
        2,
        True,
        False,
    )
