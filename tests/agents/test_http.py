import socket
import subprocess
import sys
import time
from email.utils import formatdate
from statistics import fmean

import pytest

from tests.conftest import ROOT
from tests.runs import OK, Reply, serving, trial_of, trials_of, write
from trialbook.book.reading import read_trials
from trialbook.models.failures import asked_wait
from trialbook.models.retries import wait_after
from trialbook.runner.run import RunOptions

pytestmark = pytest.mark.usefixtures("here")


def http(server, **settings):
    return {"http": server.url, "backoff": 0.01, **settings}


def test_the_usual_request(monkeypatch):
    monkeypatch.setenv("AGENT_KEY", "sesame-123\n")
    with serving(OK) as server:
        agent = {"http": f"{server.url}/v1/", "key_env": "AGENT_KEY"}
        trial = trial_of(agent, {"expect": "ok", "context": {"a": 1}, "tools": ["search"], "data": "hidden"})
    (request,) = server.requests
    assert (request.path, request.headers["Authorization"]) == ("/v1/agent/execute", "Bearer sesame-123")
    assert request.json == {"task": "go", "context": {"a": 1}, "tools": ["search"]}
    assert (trial.verdicts[0].met, trial.faults, trial.steps_total, trial.cost_usd) == (True, 0, None, None)


def test_path_body_answer_and_headers_can_be_set(monkeypatch):
    monkeypatch.setenv("AGENT_KEY", "sesame-123")
    body = {"messages": [{"content": "Q: {prompt}"}], "extra": "{context}", "n": "{trial}"}
    with serving(Reply({"result": "no", "choices": [{"text": "ok"}]})) as server:
        settings = {
            "path": "/chat?v=2",
            "body": body,
            "answer": "choices[0].text",
            "headers": {"X-Team": "qa"},
        }
        agent = http(server, key_env="AGENT_KEY", key_header="X-Api-Key", **settings)
        trial = trial_of(agent, {"prompt": '"{context}"', "expect": "ok"})
    (request,) = server.requests
    assert request.json == {"messages": [{"content": 'Q: "{context}"'}], "extra": {}, "n": 1}
    assert (request.path, request.headers["X-Team"], request.headers["X-Api-Key"]) == (
        "/chat?v=2",
        "qa",
        "sesame-123",
    )
    assert trial.answer == "ok"


@pytest.mark.parametrize(
    ("reply", "answer"),
    [({"output": "a"}, "a"), ({"answer": 0}, "0"), ({"result": None, "response": {"b": 1}}, '{"b": 1}')],
)
def test_a_wrong_answer_with_http_200_fails(reply, answer):
    with serving(Reply(reply)) as server:
        trial = trial_of(http(server))
    assert (trial.status, trial.answer, trial.verdicts[0].met) == ("ok", answer, False)


@pytest.mark.parametrize(
    ("reply", "says"),
    [
        (Reply({"text": "ok"}), "nothing in result, output"),
        (Reply(b"<html>"), "not JSON: <html>"),
        (Reply(b"[" * 100_000), "not JSON"),
        (Reply({"error": "bad"}, 400), "HTTP 400"),
        (Reply(status=307, headers={"Location": "/elsewhere"}), "not followed"),
        (Reply({"result": "x" * 2**21}), "limit of 1 MiB"),
    ],
)
def test_what_is_not_retried(reply, says):
    with serving(reply, OK) as server:
        trial = trial_of(http(server), settings=RunOptions(max_reply_mib=1))
    assert (trial.status, trial.faults, len(server.requests)) == ("agent_error", 0, 1)
    assert says in trial.error


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        (Reply(status=408), "timeout"),
        (Reply(status=429), "rate_limit"),
        (Reply(status=500), "server_error"),
        (Reply(status=529), "server_error"),
        (Reply(status=None), "connection"),
        (Reply(b"{", headers={"Content-Length": 99}), "connection"),
    ],
)
def test_faults_are_retried_and_counted(reply, kind):
    with serving(reply, reply, OK) as server:
        trial = trial_of(http(server))
    assert (trial.verdicts[0].met, trial.faults, trial.agent_faults) == (True, 2, 0)
    assert [fault.kind for fault in trial.fault_log] == [kind, kind]


def test_three_tries_and_no_more():
    with serving(Reply(status=503)) as server:
        trial = trial_of(http(server))
    assert (trial.status, trial.faults, len(server.requests)) == ("agent_error", 3, 3)


def test_a_server_that_is_not_there():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        trial = trial_of({"http": f"http://127.0.0.1:{unheard.getsockname()[1]}", "backoff": 0})
    assert (trial.status, trial.faults, "Cannot connect" in trial.error) == ("agent_error", 3, True)


def test_retry_after_is_honoured_and_counts_as_time():
    with serving(Reply(status=429, headers={"Retry-After": "0.5"}), OK) as server:
        trial = trial_of(http(server))
    assert server.requests[1].at - server.requests[0].at >= 0.5
    assert trial.seconds >= 0.5


def test_a_wait_beyond_the_trial_is_not_begun():
    with serving(Reply(status=429, headers={"Retry-After": "86400"}), OK) as server:
        trial = trial_of(http(server))
    assert (trial.status, trial.faults, len(server.requests)) == ("timeout", 1, 1)


def test_waits():
    assert asked_wait({"retry-after": formatdate(time.time() + 100, usegmt=True)}) == pytest.approx(
        100, abs=5
    )
    assert asked_wait({"retry-after-ms": "250", "retry-after": "9"}) == 0.25
    assert [asked_wait({"retry-after": text}) for text in ("soon", "nan", "", "-3")] == [None, None, None, 0]
    for tries, longest in ((1, 0.5), (2, 1), (3, 2), (5000, 30)):
        waits = {wait_after(tries, 0.5, None) for _ in range(50)}
        assert len(waits) > 1
        assert 0.75 * longest <= min(waits) <= max(waits) <= longest


@pytest.mark.parametrize(
    ("settings", "timeout", "status", "requests"),
    [
        ({}, 1, "timeout", 1),
        ({"request_timeout": 1}, 60, "timeout", 1),
        ({"request_timeout": 1, "retry_timeouts": True}, 60, "ok", 2),
    ],
)
def test_a_slow_request_starts_again_only_if_asked(settings, timeout, status, requests):
    with serving(Reply({"result": "late"}, delay=20), OK) as server:
        trial = trial_of(http(server, **settings), timeout=timeout)
    assert (trial.status, len(server.requests), [f.kind for f in trial.fault_log]) == (
        status,
        requests,
        ["timeout"],
    )


def test_time_in_the_queue_is_not_the_trials():
    with serving(Reply({"result": "ok"}, delay=0.3)) as server:
        trials = trials_of(http(server), trials=8, concurrency=1, timeout=2)
    assert {trial.status for trial in trials} == {"ok"}


def test_steps_and_usage_are_recorded():
    steps = [
        {"step_number": 2, "action": "add", "observation": "oops", "success": False},
        {"step_number": 1, "action": "read", "observation": "text", "success": True, "duration_ms": 250},
    ]
    usage = {"input_tokens": 10, "cache_read_input_tokens": 90, "output_tokens": 5}
    with serving(Reply({"result": "ok", "steps": steps, "usage": usage, "cost_usd": 0.5})) as server:
        trial = trial_of(http(server, steps=True))
    assert server.requests[0].path == "/agent/cot-execute"
    assert [(s.name, s.output, s.error is None, s.seconds) for s in trial.steps] == [
        ("read", "text", True, 0.25),
        ("add", "oops", False, None),
    ]
    assert (trial.steps_total, trial.steps_correct) == (2, 1)
    assert (trial.input_tokens, trial.cached_tokens, trial.output_tokens, trial.cost_usd) == (100, 90, 5, 0.5)


@pytest.mark.parametrize("status", [401, 403])
def test_a_denied_key_stops_its_system_until_resumed(cli, monkeypatch, status):
    def guard(request):
        return OK if request.headers["Authorization"] == "Bearer right-key" else Reply(status=status)

    monkeypatch.setenv("HOSTED_KEY", "wrong-key")
    with serving(guard) as server:
        suite = f"""
            trials: 5
            concurrency: 1
            systems:
              - {{name: hosted, agent: {{http: "{server.url}", key_env: HOSTED_KEY}}}}
              - {{name: local, agent: {{command: [cat]}}}}
            tasks: [{{id: a, prompt: ok, expect: ok}}]
        """
        write("suite.yaml", suite)
        stopped = cli("run", "--book", "b.db")
        assert (stopped.code, len(server.requests)) == (3, 1)
        assert "HOSTED_KEY" in stopped.err
        assert "wrong-key" not in stopped.err
        assert "5 of 'hosted'" in cli("score", "b.db").err
        assert cli("run", "--system", "hosted", "--book", "empty.db", "--json").code == 3

        monkeypatch.setenv("HOSTED_KEY", "right-key")
        resumed = cli("run", "--resume", "--book", "b.db", "--json").json
    assert {(s["system"], s["trials"], s["score"]["value"]) for s in resumed["systems"]} == {
        ("hosted", 5, 1),
        ("local", 5, 1),
    }


def test_the_example_agent_gives_the_worked_figures(cli, here, monkeypatch):
    """The values are worked out in examples/http_agent/README.md."""
    example = ROOT / "examples" / "http_agent"
    monkeypatch.setenv("AGENT_KEY", "example-key")
    command = [sys.executable, example / "server.py", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().strip()
            write("suite.yaml", (example / "suite.yaml").read_text().replace("http://127.0.0.1:8000/v1", url))
            metrics = cli("run", "--book", "b.db", "--json").json["systems"][0]["metrics"]
        finally:
            server.terminate()
    values = {name: metrics[name]["value"] for name in ("tcr", "dcr", "msa", "err")}
    assert values == pytest.approx({"tcr": 6 / 10, "dcr": 4 / 10, "msa": 16 / 19, "err": 2 / 6})
    assert "err_agent" not in metrics

    least = {"right": 0.1, "slow": 0.6, "helped": 0.1, "limited": 1.1, "shaky": 0.55, "shaky-helped": 0.25}
    seconds = {trial.task: trial.seconds for trial in read_trials(here / "b.db")}
    assert all(seconds[task] >= floor for task, floor in least.items())
    assert metrics["ttc"]["value"] == pytest.approx(fmean(seconds[task] for task in least))
