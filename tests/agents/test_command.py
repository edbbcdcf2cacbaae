import json
import sys
from pathlib import Path

import pytest

from tests.isolation.sandbox.marks import marked_processes
from tests.runs import trial_of, trials_of, wait_until, write
from trialbook.runner.run import RunOptions

pytestmark = pytest.mark.usefixtures("here")

AWKWARD = "$(touch x); `id` 'a' \"b\" {workdir} {prompt} é\n* > y"


def sh(script, *words):
    return {"command": ["sh", "-c", script, "sh", *words]}


@pytest.mark.parametrize("command", [["cat"], ["printf", "%s", "{prompt}"]])
def test_the_prompt_arrives_unchanged(command):
    trial = trial_of({"command": command}, {"prompt": AWKWARD, "expect": AWKWARD})
    assert (trial.answer, trial.verdicts[0].met, trial.faults) == (AWKWARD, True, None)


def test_a_long_prompt_comes_on_standard_input():
    task = {"prompt": "x" * 3_000_000, "expect": "3000000"}
    assert trial_of({"command": ["wc", "-c"]}, task).verdicts[0].met
    assert trial_of({"command": ["true"]}, task).status == "ok"
    refused = trial_of({"command": ["echo", "{prompt}"]}, task)
    assert (refused.status, "standard input" in refused.error) == ("infra_error", True)


def test_a_script_beside_the_suite_gets_context_and_environment():
    write("agent.py", "import json, os, sys; print(json.dumps([*sys.argv[1:], os.environ['MODE']]))")
    agent = {"command": [sys.executable, "agent.py", "--id={task}", "{context}"], "env": {"MODE": "fast"}}
    trial = trial_of(agent, {"expect": "x", "context": {"a": 1}})
    assert json.loads(trial.answer) == ["--id=t0", '{"a": 1}', "fast"]


def test_each_trial_has_a_fresh_folder_with_the_tasks_files():
    write("source/inner.txt", "copied")
    task = {"expect": "x", "files": {"a.txt": "text ", "sub": {"copy_of": "source"}}}
    trials = trials_of(sh("pwd; ls; cat a.txt sub/inner.txt; touch left"), task, trials=3, concurrency=1)
    folders = {trial.answer.split("\n")[0] for trial in trials}
    assert len(folders) == 3
    assert not any(Path(folder).exists() for folder in folders)
    assert {trial.answer.split("\n", 1)[1] for trial in trials} == {"a.txt\nsub\ntext copied"}


def test_a_failing_command_keeps_its_standard_error():
    trial = trial_of(sh("echo ok; echo why >&2; exit 3"))
    assert (trial.status, trial.error, trial.verdicts) == (
        "agent_error",
        "the command exited with code 3",
        [],
    )
    assert trial.stderr.startswith("why\n")


@pytest.mark.parametrize("sandbox", ["auto", "off"])
@pytest.mark.parametrize(("ending", "status"), [("wait", "timeout"), ("echo ok", "ok")])
def test_the_whole_process_group_ends(here, ending, status, sandbox):
    agent = {**sh(f"trap '' TERM; sleep 300 & echo started >&2; {ending}"), "env": {"MARK": str(here)}}
    trial = trial_of(agent, timeout=2, sandbox=sandbox)
    assert (trial.status, trial.stderr) == (status, "started\n")
    wait_until(lambda: not marked_processes(here), seconds=10)


@pytest.mark.parametrize("flood", ["yes", "yes >&2"])
def test_a_flood_fails_one_trial(flood):
    trial = trial_of(sh(flood), settings=RunOptions(max_reply_mib=1))
    assert (trial.status, "limit of 1 MiB" in trial.error) == ("agent_error", True)


def test_invalid_utf8_is_an_answer():
    assert trial_of(sh(r"printf 'a\377b'")).answer == "a\ufffdb"
