"""`--cluster`: a real Dask scheduler and workers."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.runner.executors.lab import laboratory, tls_flags
from tests.runner.executors.suites import ended, figures, held, rows, seeded_suite, start_run, starts
from tests.runs import is_running, wait_until, write
from trialbook.book.reading import read_trials

pytestmark = pytest.mark.usefixtures("here")

KEY = "a-key-that-only-workers-have"


def test_with_one_worker_killed_and_one_cut_off_each_trial_is_recorded_once(cli):
    suite, tls = seeded_suite(), tls_flags("ours")
    Path("hold").touch()
    with laboratory(tls) as lab:
        for name in ("killed", "cut", "spared"):
            lab.add_worker(name)
        lab.wait_for_workers()
        flags = ["--cluster", lab.address, *tls, "--worker-timeout", 8, "--book", "cluster.db"]
        with start_run(suite, *flags, within=lab.hub.enter) as run:
            wait_until(lambda: len(held()) == 6 or run.poll() is not None)
            assert {start[3] for start in held()} == {"killed", "cut", "spared"}
            lab.workers["killed"].kill()
            lab.machines["cut"].ip("link set wire down")
            # The worker that is cut off now finishes its trials too, and cannot deliver them.
            Path("hold").unlink()
            scored, warnings = ended(run)
        wait_until(lambda: not any(is_running(int(start[2])) for start in starts()))
    assert len(starts()) == 36 + 4
    assert "4 trials went to another worker" in warnings["trials-moved"]
    assert [warning["code"] for warning in scored["warnings"]].count("worker-lost") == 2

    alone = cli("run", suite, "--book", "alone.db", "--json").json
    assert (rows("cluster.db"), figures(scored)) == (rows("alone.db"), figures(alone))


@pytest.mark.slow
def test_a_worker_that_comes_back_or_joins_late_takes_trials_and_doubles_none():
    suite = seeded_suite()
    Path("hold").touch()
    with laboratory() as lab:
        lab.add_worker("first")
        with start_run(
            suite, "--cluster", lab.address, "--worker-timeout", 10, "--book", "b.db", within=lab.hub.enter
        ) as run:
            wait_until(lambda: len(held()) == 6)
            lab.machines["first"].ip("link set wire down")
            lab.add_worker("late")
            wait_until(lambda: len(held()) == 12)
            lab.machines["first"].ip("link set wire up", "route add 10.77.0.1 dev wire")
            Path("hold").unlink()
            ended(run)
    assert [row[:2] for row in rows("b.db")] == sorted((f"t{t}", n) for t in range(12) for n in (1, 2, 3))


@pytest.mark.slow
@pytest.mark.parametrize("victim", ["worker", "scheduler"])
def test_a_run_that_loses_every_worker_can_be_resumed(victim, cli):
    suite = seeded_suite()
    Path("hold").touch()
    with laboratory() as lab:
        lab.add_worker("only")
        lab.wait_for_workers()
        with start_run(
            suite, "--cluster", lab.address, "--worker-timeout", 6, "--book", "b.db", within=lab.hub.enter
        ) as run:
            wait_until(lambda: len(held()) == 6)
            (lab.scheduler if victim == "scheduler" else lab.workers["only"]).kill()
            _, warnings = ended(run, code=3)
        wait_until(lambda: not is_running(int(starts()[0][2])))
    assert ("no-workers" in warnings, len(rows("b.db"))) == (True, 12)
    Path("hold").unlink()
    assert cli("run", suite, "--resume", "--book", "b.db").code == 0
    assert len(rows("b.db")) == 36


SERVER = """
import json, os
from http.server import BaseHTTPRequestHandler, HTTPServer

class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        message = {"role": "assistant", "content": self.headers["Authorization"]}
        usage = {"prompt_tokens": 7, "completion_tokens": 3}
        body = json.dumps({"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage})
        self.send_response(200)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body.encode())

HTTPServer(("127.0.0.1", 8080), Model).serve_forever()
"""
PROGRAM = """
import json, os, urllib.request

body = json.dumps({"model": "m", "messages": [{"role": "user", "content": "hi"}]}).encode()
headers = {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}", "Content-Type": "application/json"}
request = urllib.request.Request(f"{os.environ['OPENAI_BASE_URL']}/chat/completions", body, headers)
reply = json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]
print(open("given.txt").read(), reply)
"""


@pytest.mark.slow
def test_a_worker_has_its_own_key_gateway_and_sandbox():
    write("model.py", SERVER)
    write("suite/inner/program.py", PROGRAM)
    write("suite/data/given.txt", "given")
    system = {
        "name": "s",
        "model": "m",
        "agent": {"command": [sys.executable, "program.py"]},
        "endpoint": {"openai": "http://127.0.0.1:8080/v1", "key_env": "MODEL_KEY"},
    }
    task = {
        "id": "t",
        "prompt": "go",
        "files": {"given.txt": {"copy_of": "../data/given.txt"}},
        "expect": "x",
    }
    suite = write("suite/inner/suite.yaml", json.dumps({"systems": [system], "tasks": [task]}))
    with laboratory() as lab:
        lab.add_worker("keyed", MODEL_KEY=KEY)
        lab.machines["keyed"].start(sys.executable, "model.py")
        lab.wait_for_workers()
        with start_run(suite, "--cluster", lab.address, "--book", "b.db", within=lab.hub.enter) as run:
            ended(run)
        lab.add_worker("keyless")
        lab.wait_for_workers()
        with start_run(suite, "--cluster", lab.address, "--book", "c.db", within=lab.hub.enter) as run:
            _, err = run.communicate(timeout=120)
    (trial,) = read_trials(Path("b.db"))
    assert (trial.answer.strip(), trial.input_tokens) == ("given Bearer [redacted]", 7)
    assert KEY.encode() not in Path("b.db").read_bytes()
    assert (run.returncode, "10.77.2.2" in err, "MODEL_KEY" in err) == (2, True, True)
    assert not Path("c.db").exists()


@pytest.mark.slow
def test_tls_from_dasks_own_settings_and_with_a_strangers_certificate():
    suite, tls = seeded_suite(trials=1), tls_flags("ours")
    names = ("CA_FILE", "CLIENT__CERT", "CLIENT__KEY")
    env = {f"DASK_DISTRIBUTED__COMM__TLS__{name}": file for name, file in zip(names, tls[1::2], strict=True)}
    with laboratory(tls) as lab:
        lab.add_worker("only")
        lab.wait_for_workers()
        flags = [suite, "--cluster", lab.address, "--worker-timeout", 8]
        with start_run(*flags, within=lab.hub.enter, env=os.environ | env) as run:
            assert ended(run)[0]["systems"][0]["trials"] == 12
        for others in (tls_flags("strangers"), []):
            with start_run(*flags, *others, within=lab.hub.enter) as run:
                _, err = run.communicate(timeout=60)
            assert (run.returncode, "--tls-cert" in err, "Traceback" in err) == (2, True, False), err


@pytest.mark.slow
def test_no_scheduler_and_no_worker_are_clear_errors():
    suite = seeded_suite()
    with laboratory() as lab:
        wait_until(lambda: "Scheduler at" in Path("scheduler.log").read_text())
        for address, complaint in [(lab.address, "No worker answered"), ("127.0.0.1:9", "Cannot reach")]:
            with start_run(suite, "--cluster", address, "--worker-timeout", 3, within=lab.hub.enter) as run:
                _, err = run.communicate(timeout=60)
            assert (run.returncode, complaint in err, "Traceback" in err) == (2, True, False), err
    assert not Path("runs").exists()


@pytest.mark.slow
def test_a_crash_costs_one_trial_and_the_tls_key_stays_here():
    suite, tls = seeded_suite(["go", "crash", "list"], trials=1), tls_flags("own")
    key = write("suite/client.key", Path(tls[-1]).read_text())
    with laboratory(tls) as lab:
        lab.add_worker("only")
        lab.wait_for_workers()
        flags = ["--cluster", lab.address, *tls[:-1], key, "--book", "b.db"]
        with start_run(suite, *flags, within=lab.hub.enter) as run:
            ended(run)
    _, crashed, listing = read_trials(Path("b.db"))
    assert (crashed.status, "in solve" in crashed.traceback) == ("agent_error", True)
    assert ("suite.yaml" in listing.answer, "client.key" in listing.answer) == (True, False)


@pytest.mark.slow
def test_ctrl_c_while_the_scheduler_is_silent_ends_quietly():
    silent = (
        "import socket; c = socket.create_server(('127.0.0.1', 9000)).accept(); open('met', 'w'); input()"
    )
    with laboratory() as lab:
        lab.hub.start(sys.executable, "-c", silent, stdin=subprocess.PIPE)
        with start_run(seeded_suite(), "--cluster", "tcp://127.0.0.1:9000", within=lab.hub.enter) as run:
            wait_until(Path("met").exists)
            run.terminate()
            assert (run.communicate(timeout=20), run.returncode) == (("", ""), 130)


@pytest.mark.slow
def test_a_trial_that_takes_four_workers_with_it_is_an_infra_error():
    code = """
        import ctypes, os
        def solve(prompt):
            return ctypes.CDLL(None).kill(os.getppid(), 9) or ctypes.CDLL(None).pause()
    """
    write("suite/fatal.py", code)
    suite = seeded_suite(["go"], trials=1, systems=[{"name": "s", "agent": {"python": "fatal:solve"}}])
    with laboratory() as lab:
        for name in "abcd":
            lab.add_worker(name)
        lab.wait_for_workers()
        with start_run(suite, "--cluster", lab.address, "--book", "b.db", within=lab.hub.enter) as run:
            run.communicate(timeout=180)
    (trial,) = read_trials(Path("b.db"))
    assert (trial.status, trial.error) == ("infra_error", "4 workers were lost while they had this trial")


@pytest.mark.slow
def test_a_worker_ends_its_trials_while_the_coordinator_is_silent_and_joins_again():
    suite = seeded_suite()
    Path("hold").touch()
    with laboratory() as lab:
        lab.add_worker("only")
        lab.wait_for_workers()
        flags = ["--cluster", lab.address, "--worker-timeout", 6, "--book", "b.db"]
        with start_run(suite, *flags, within=lab.hub.enter, start_new_session=True) as run:
            wait_until(lambda: len(held()) == 6)
            os.killpg(run.pid, signal.SIGSTOP)
            wait_until(lambda: not is_running(int(starts()[0][2])))
            Path("hold").unlink()
            os.killpg(run.pid, signal.SIGCONT)
            _, warnings = ended(run)
    assert (len(rows("b.db")), len(starts()), "6 trials" in warnings["trials-moved"]) == (36, 42, True)


@pytest.mark.slow
def test_a_late_worker_that_cannot_load_the_suite_is_left_out():
    suite = seeded_suite()
    agent = Path("suite/seeded_agent.py")
    agent.write_text(f"{agent.read_text()}\nassert os.environ['WORKER'] != 'unfit'\n")
    Path("hold").touch()
    with laboratory() as lab:
        lab.add_worker("fit")
        lab.wait_for_workers()
        with start_run(suite, "--cluster", lab.address, "--book", "b.db", within=lab.hub.enter) as run:
            wait_until(lambda: len(held()) == 6)
            lab.add_worker("unfit")
            wait_until(lambda: "Removing Worker plugin trial-" in Path("unfit.log").read_text())
            Path("hold").unlink()
            _, warnings = ended(run)
    assert "AssertionError" in warnings["worker-unfit"]
    assert (len(rows("b.db")), {start[3] for start in starts()}) == (36, {"fit"})
