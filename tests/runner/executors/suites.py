"""A seeded suite for runs with workers. Its agent leaves a mark for each start, and can be held up."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

from tests.runs import write

AGENT = """
import ctypes, os, random, time
from pathlib import Path
from helpers.luck import chance

def solve(prompt, trial):
    marks = Path(trial.context["marks"])
    (marks / f"{trial.task}-{trial.number}-{os.getpid()}-{os.environ.get('WORKER', '')}").touch()
    if prompt == "crash":
        ctypes.string_at(0)
    if prompt == "list":
        return os.listdir()
    while trial.number > 1 and (marks.parent / "hold").exists():
        time.sleep(0.02)
    return "ok" if random.Random(f"{trial.task} {trial.number}").random() < chance() else "no"
"""
LUCK = """
from pathlib import Path

def chance():
    return float(Path(__file__).with_name("chance.txt").read_text())
"""


def seeded_suite(prompts=("go",) * 12, **settings):
    """While a file `hold` exists, only the first attempts at the tasks can finish."""
    Path("marks").mkdir(exist_ok=True)
    write("suite/seeded_agent.py", AGENT)
    write("suite/helpers/luck.py", LUCK)
    write("suite/helpers/chance.txt", "0.6")
    context = {"marks": str(Path("marks").resolve())}
    tasks = [
        {"id": f"t{at}", "prompt": p, "expect": "ok", "context": context} for at, p in enumerate(prompts)
    ]
    systems = [{"name": "s", "agent": {"python": "seeded_agent:solve"}}]
    suite = {"trials": 3, "concurrency": 6, "systems": systems, "tasks": tasks, **settings}
    return write("suite/suite.yaml", json.dumps(suite))


def starts():
    """The task, attempt, process and worker of each start."""
    return [tuple(mark.name.split("-")) for mark in Path("marks").iterdir()]


def held():
    return [start for start in starts() if start[1] != "1"]


def rows(book):
    """Every row, also one that was replaced."""
    with closing(sqlite3.connect(book)) as db:
        return db.execute("SELECT task, trial, status, answer FROM trials ORDER BY 1, 2").fetchall()


def figures(scored):
    """Without times, which differ from run to run."""
    (system,) = scored["systems"]
    return system["score"], {
        name: value for name, value in system["metrics"].items() if not name.startswith(("ttc", "seconds"))
    }


@contextmanager
def start_run(*args, within=(), **options):
    command = [*within, sys.executable, "-m", "trialbook", "run", *map(str, args), "--json"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    ) as run:
        try:
            yield run
        finally:
            run.kill()


def ended(run, code=0):
    """Its JSON, and its warnings by code."""
    out, err = run.communicate(timeout=180)
    assert (run.returncode, "Traceback" in err) == (code, False), err
    scored = json.loads(out)
    return scored, {warning["code"]: warning["message"] for warning in scored["warnings"]}
