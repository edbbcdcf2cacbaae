"""`trialbook.run` moves functions to a child process only where its caller cannot notice, or asks for it."""

import ctypes
import json
import os
import subprocess
import sys

import pytest

import trialbook
from tests.runs import write
from trialbook.book.reading import read_trials

pytestmark = pytest.mark.usefixtures("here")

TASKS = [{"id": "t", "prompt": "go", "expect": "ok"}]
#: For each case: the agent's module, what its caller has done, and whether the agent may be moved.
CASES = {
    "own_imports": ("import json, helper, pydantic, trialbook, random", "", True),
    "imported": ("", "import imported", False),
    "shares_a_module": ("import uses_state", "import state", False),
    "imports_later": ("def later():\n    from state import calls", "import state", False),
    "shares_a_package": ("import typer", "import typer", False),
    "seeded": ("import random", "import random; random.seed(1)", False),
    "reaches_main": ("import __main__", "", False),
    "looks_up_modules": ("import sys; sys.modules", "", False),
    "has_a_closure": ("", "suite['setup'] = lambda: None", False),
    "has_a_tool": ("", "suite['tools'] = [json.dumps]", False),
    "names_a_shared_check": ("", "import state; task['criteria'] = [{'python': 'state:solve'}]", False),
    "broken": ("def (", "", False),
    "logged": ("", "import logging; logging.basicConfig()", False),
    "mocked": ("", "import logging, unittest.mock; logging.root.handlers.clear()", False),
}
CALLER = """
import json, sys
from trialbook.runner.executors.shared_state import can_move_to_child
from trialbook.suite.loading import load_suite

moved = {}
for name, deed in json.loads(sys.argv[1]).items():
    task = {"id": "t", "prompt": "go", "expect": "ok"}
    suite = {"systems": [{"name": "s", "agent": {"python": f"{name}:solve"}}], "tasks": [task]}
    exec(deed)
    moved[name] = can_move_to_child(load_suite(suite))
print(json.dumps(moved))
"""


def python(*words):
    done = subprocess.run([sys.executable, *words], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


def test_only_code_that_shares_nothing_with_its_caller_is_moved():
    write("helper.py", "import math")
    write("state.py", "calls = []\ndef solve(answer): return True")
    write("uses_state.py", "import state")
    for name, (code, _, _) in CASES.items():
        write(f"{name}.py", f"{code}\ndef solve(prompt): return 'ok'")
    deeds = {name: deed for name, (_, deed, _) in CASES.items()}
    assert python("-c", CALLER, json.dumps(deeds)) == {name: moved for name, (*_, moved) in CASES.items()}


def test_a_script_with_no_main_guard_runs_once_and_keeps_its_progress_and_closures():
    write("own.py", "import os\ndef solve(prompt): return str(os.getpid())")
    script = f"""
        import json, os, trialbook
        from trialbook.book.reading import read_trials

        calls, seen = [], []
        for agent in ("own:solve", lambda prompt: calls.append(prompt) or str(os.getpid())):
            systems = [{{"name": "s", "agent": {{"python": agent}}}}]
            suite = {{"systems": systems, "tasks": {TASKS}, "trials": 1}}
            (trial,) = read_trials(trialbook.run(suite, progress=lambda done, *_: calls.append(done)).book)
            seen.append(int(trial.answer) == os.getpid())
        print(json.dumps([seen, calls]))
    """
    assert python(write("script.py", script)) == [[False, True], [0, 1, 0, "go", 1]]


def test_with_isolate_a_closure_that_crashes_costs_one_trial():
    calls = []

    def solve(prompt):
        calls.append(prompt)
        return ctypes.string_at(0) if prompt == "crash" else str(os.getpid())

    tasks = [{"id": prompt, "prompt": prompt, "expect": "ok"} for prompt in ("crash", "go")]
    suite = {"systems": [{"name": "s", "agent": {"python": solve}}], "tasks": tasks, "trials": 1}
    run = trialbook.run(suite, isolate=True)
    assert ([trial.status for trial in read_trials(run.book)], calls) == (["agent_error", "ok"], [])
    assert "process-crashed" in [warning.code for warning in run.warnings]


@pytest.mark.slow
def test_a_mistake_reads_the_same_from_a_child():
    suite = {"systems": [{"name": "s", "agent": {"python": "absent:solve"}}], "tasks": TASKS}
    errors = []
    for isolate in (False, True):
        with pytest.raises(trialbook.TrialbookError, match="no module 'absent'") as raised:
            trialbook.run(suite, isolate=isolate)
        errors.append(str(raised.value))
    assert errors[0] == errors[1]
