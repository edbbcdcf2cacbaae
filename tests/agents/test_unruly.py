"""Programs, services and values at their worst cost one trial. tests/runner has Python's misdeeds."""

import gzip
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import pytest

from tests.runs import OK, Reply, serving, trials_of, write
from trialbook.book.reading import read_trials
from trialbook.runner.run import RunOptions

pytestmark = pytest.mark.usefixtures("here")

SMALL = RunOptions(max_reply_mib=1, book=Path("b.db"))


def tasks_for(prompts, **keys):
    return [{"prompt": p, "expect": "ok", "timeout": 0.5 if "hang" in p else 60, **keys} for p in prompts]


def check_the_book_serves(cli):
    for words in ("score b.db --json", "show b.db --task t0", "export b.db -o t.csv"):
        assert cli(*words.split()).code == 0


SCRIPTS = {
    "trap '' TERM; sleep 600 # hang": "timeout",
    "kill -STOP $$ # hang": "timeout",
    "exec >&- 2>&-; sleep 600 # hang": "timeout",
    "cat /dev/zero": "agent_error",
    "cat /dev/zero >&2": "agent_error",
    "kill -9 $$": "agent_error",
    "kill -9 0": "agent_error",
    "for i in 1 2 3 4 5 6 7 8; do (sleep 600 &) ; done; echo ok": "ok",
    "setsid sleep 5 & echo ok": "ok",
    r"printf '\377\355\240\200\000'; printf '\377' >&2; touch $(printf '\377')": "ok",
    'rm -r "$PWD"; echo ok': "ok",
    "mkfifo pipe; ln -s loop loop; mkdir d; chmod 0 d; echo ok": "ok",
}


@pytest.mark.parametrize("sandbox", ["auto", "off"])
def test_commands(cli, sandbox):
    trials = trials_of({"command": ["sh"]}, *tasks_for(SCRIPTS), settings=SMALL, sandbox=sandbox)
    assert {trial.prompt: trial.status for trial in trials} == SCRIPTS
    check_the_book_serves(cli)


def test_commands_as_checks():
    tasks = [
        {
            "prompt": script,
            "criteria": [{"id": "c", "command": ["sh", "-c", script]}],
            "timeout": task["timeout"],
        }
        for script, task in zip(SCRIPTS, tasks_for(SCRIPTS), strict=True)
    ]
    for trial in trials_of({"command": ["true"]}, *tasks, settings=SMALL):
        assert bool(trial.verdicts[0].met) == (SCRIPTS[trial.prompt] == "ok"), trial.prompt


def endless(chunk, pause):
    def reply(request):
        with suppress(OSError):
            request.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            while True:
                request.wfile.write(chunk)
                time.sleep(pause)
        return Reply(status=None)

    return reply


def not_http(request):
    request.wfile.write(b"\xff\xfe" * 100 + b"\r\n\r\n")
    return Reply(status=None)


def test_services(cli):
    replies = {
        "hang": (Reply(delay=2), "timeout"),
        "hang in a trickle": (endless(b" ", 0.05), "timeout"),
        "flood": (endless(b" " * 2**16, 0), "agent_error"),
        "packed flood": (
            Reply(gzip.compress(b" " * 2**24), headers={"Content-Encoding": "gzip"}),
            "agent_error",
        ),
        "not http": (not_http, "agent_error"),
        "bad error": (Reply(b"\xff\xed\xa0\x80", 400, {"X-Odd": "\xff"}), "agent_error"),
        "bad bytes": (Reply(b'{"result": "a\xffb"}'), "ok"),
        "surrogates": (
            Reply(rb'{"result": "\ud800", "steps": [{"action": "\ud800", "args": {"\ud800": 1}}]}'),
            "ok",
        ),
        "huge numbers": (Reply({"result": "ok", "usage": {"input_tokens": 10**30}, "cost_usd": 1e308}), "ok"),
        "fine": (OK, "ok"),
    }

    def reply(request):
        chosen = replies[request.json["task"]][0]
        return chosen(request) if callable(chosen) else chosen

    with serving(reply) as server:
        agent = {"http": server.url, "backoff": 0, "steps": True}
        trials = trials_of(agent, *tasks_for(replies), settings=SMALL)
    assert {t.prompt: t.status for t in trials} == {name: status for name, (_, status) in replies.items()}
    check_the_book_serves(cli)


class Treacherous:
    def __init__(self, deed):
        self.deed = deed

    def __str__(self):
        return self.deed()


def spin():
    while True:
        pass


def test_odd_values_from_python(cli):
    deeds = {
        "surrogates": (
            lambda t: t.step("\ud800", {"\ud800": b"\xff"}, "\udfff", error="\ud800") or "\ud800",
            "ok",
        ),
        "bytes": (lambda t: b"\xff\x00", "ok"),
        "fault": (lambda t: t.fault("timeout", "\ud800"), "ok"),
        "file": (lambda t: (t.workdir / "\udcff").write_text("a"), "ok"),
        "endless number": (lambda t: 10**5000, "ok"),
        "endless number in a step": (lambda t: t.step("s", 10**5000), "ok"),
        "seconds": (lambda t: t.step("s", seconds=float("nan")), "ok"),
        "tokens": (lambda t: t.usage(input_tokens=10**30), "agent_error"),
        "cost": (lambda t: t.usage(cost_usd=float("inf")), "agent_error"),
        "exits as text": (lambda t: Treacherous(sys.exit), "agent_error"),
        "hangs as text": (lambda t: Treacherous(spin), "timeout"),
        "floods steps": (lambda t: [t.step("s") for _ in iter(int, 1)], "agent_error"),
        "fine": (lambda t: "ok", "ok"),
    }
    trials = trials_of(lambda prompt, trial: deeds[prompt][0](trial), *tasks_for(deeds), settings=SMALL)
    assert {t.prompt: t.status for t in trials} == {name: status for name, (_, status) in deeds.items()}
    check_the_book_serves(cli)


def test_a_work_folder_that_cannot_be_made_is_no_failure_of_the_agents(here, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(here / "gone"))
    (trial,) = trials_of(lambda prompt, trial: trial.workdir)
    assert (trial.status, "work folder" in trial.error) == ("infra_error", True)


@pytest.mark.parametrize("sandbox", ["auto", pytest.param("off", marks=pytest.mark.slow)])
def test_text_reaches_a_command_whatever_the_locale(sandbox):
    text = "Grüße, 世界"
    systems = {
        "argument": {"command": ["printf", "%s", "{prompt}"]},
        "input": {"command": ["cat"]},
        "variable": {"command": ["sh", "-c", 'printf %s "$SAID"'], "env": {"SAID": text}},
        "file": {"command": ["cat", f"{text}.txt"]},
    }
    task = {"id": text, "prompt": text, "expect": text, "files": {f"{text}.txt": text}}
    listed = [{"name": name, "agent": agent} for name, agent in systems.items()]
    write(
        "suite.yaml", json.dumps({"sandbox": sandbox, "systems": listed, "tasks": [task]}, ensure_ascii=False)
    )
    ascii_only = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-m", "trialbook", "run", "--book", "b.db"]
    done = subprocess.run(command, env=ascii_only, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert {(t.status, t.answer, len(t.files)) for t in read_trials(Path("b.db"))} == {("ok", text, 0)}
