"""`--workers`: trials in other processes on this machine."""

import json
import os
import signal
import threading
from pathlib import Path

import pytest

import trialbook
from tests.grading.judges.judged import fair, judge_at
from tests.models.gateway.vendors import PRICES, cost_of, model
from tests.runner.executors.suites import ended, figures, held, rows, seeded_suite, start_run, starts
from tests.runs import is_running, serving, wait_until, write
from trialbook.book.reading import read_trials

pytestmark = pytest.mark.usefixtures("here")


def test_a_killed_worker_changes_no_figure(cli):
    suite = seeded_suite()
    Path("hold").touch()
    with start_run(suite, "--workers", 2, "--book", "workers.db") as run:
        wait_until(lambda: len(held()) == 6)
        processes = {int(start[2]) for start in starts()}
        assert len(processes) == 2
        os.kill(min(processes), signal.SIGKILL)
        Path("hold").unlink()
        scored, warnings = ended(run)
    assert len(starts()) > 36
    assert "worker-crashed" in warnings
    assert not any(is_running(int(start[2])) for start in starts())

    alone = cli("run", suite, "--book", "alone.db", "--json").json
    assert 0 < alone["systems"][0]["score"]["value"] < 1
    assert (rows("workers.db"), figures(scored)) == (rows("alone.db"), figures(alone))


def test_an_agent_that_crashes_its_process_costs_one_trial():
    run = trialbook.run(seeded_suite(["go", "crash", "go"], trials=1), workers=1)
    trials = list(read_trials(run.book))
    assert [trial.status for trial in trials] == ["ok", "agent_error", "ok"]
    assert "Segmentation fault" in trials[1].error
    assert (trials[1].interventions, "in solve" in trials[1].traceback) == (0, True)
    assert [start[0] for start in starts()].count("t1") == 1  # It has no second chance.
    assert "worker-crashed" not in [warning.code for warning in run.warnings]


@pytest.mark.slow
@pytest.mark.parametrize("deed", ["ctypes.string_at(0)", "ctypes.PyDLL(None).sleep(999)"])
def test_a_check_that_ends_its_process_is_no_failure_of_the_agent(deed):
    write(
        "own.py", f"import ctypes\ndef solve(p): return p\ndef check(answer): return answer == 'ok' or {deed}"
    )
    tasks = [{"id": p, "prompt": p, "criteria": [{"id": "c", "python": "own:check"}]} for p in ("bad", "ok")]
    suite = {"timeout": 1, "systems": [{"name": "s", "agent": {"python": "own:solve"}}], "tasks": tasks}
    run = trialbook.run(suite | {"trials": 1}, workers=1, worker_timeout=2)
    assert [trial.status for trial in read_trials(run.book)] == ["infra_error", "ok"]


@pytest.mark.slow
def test_suspects_share_a_process_again_once_the_cause_is_found():
    code = """
        import asyncio, ctypes, os
        async def solve(prompt):
            await asyncio.sleep(0.5 if prompt == "crash" else 1)
            return ctypes.string_at(0) if prompt == "crash" else str(os.getpid())
    """
    write("suite/awaited.py", code)
    systems = [{"name": "s", "agent": {"python": "awaited:solve"}}]
    suite = seeded_suite(["crash", *["go"] * 29], systems=systems, trials=1, concurrency=30)
    crashed, *others = read_trials(trialbook.run(suite, workers=1).book)
    assert (crashed.status, {trial.status for trial in others}) == ("agent_error", {"ok"})
    assert len({trial.answer for trial in others}) < 15


@pytest.mark.slow
def test_a_worker_exits_by_itself_past_a_thread_that_a_trial_left():
    code = """
        import atexit, threading, time
        def solve(prompt):
            threading.Thread(target=time.sleep, args=[999], daemon=False).start()
            atexit.register(open, "exited", "w")
    """
    write("suite/leaving.py", code)
    trialbook.run(
        seeded_suite(["go"], systems=[{"name": "s", "agent": {"python": "leaving:solve"}}]), workers=1
    )
    assert Path("exited").exists()


@pytest.mark.slow
def test_a_judges_key_reaches_neither_a_command_nor_the_book(monkeypatch):
    monkeypatch.setenv("JUDGE_AUTH", "the-judges-own-secret")
    systems = [
        {"name": "function", "agent": {"python": lambda prompt: os.environ["JUDGE_AUTH"]}},
        {"name": "command", "agent": {"command": ["sh", "-c", "echo ${JUDGE_AUTH:-unset}"]}},
    ]
    tasks = [{"id": "t", "prompt": "go", "criteria": [{"id": "c", "judge": "It says ok"}]}]
    with serving(fair) as server:
        judges = [judge_at(server) | {"key_env": "JUDGE_AUTH"}]
        suite = {"systems": systems, "tasks": tasks, "judges": judges, "sandbox": "off", "trials": 1}
        run = trialbook.run(suite, workers=1)
    answers = {trial.system: trial.answer.strip() for trial in read_trials(run.book)}
    assert answers == {"function": "[redacted]", "command": "unset"}


@pytest.mark.slow
def test_an_agent_that_freezes_its_process_times_out():
    write("stuck.py", "import ctypes\ndef solve(p): return p if p == 'ok' else ctypes.PyDLL(None).sleep(999)")
    tasks = [{"id": prompt, "prompt": prompt, "expect": "ok"} for prompt in ("freeze", "ok")]
    suite = {"timeout": 1, "systems": [{"name": "s", "agent": {"python": "stuck:solve"}}], "tasks": tasks}
    run = trialbook.run(suite, workers=1, worker_timeout=2)
    assert [trial.status for trial in read_trials(run.book)] == ["timeout", "ok"]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_workers_end_with_their_coordinator(ending, cli):
    suite = seeded_suite()
    Path("hold").touch()
    with start_run(suite, "--workers", 1, "--book", "b.db") as run:
        wait_until(lambda: len(held()) == 6)
        run.send_signal(ending)
        _, err = run.communicate(timeout=60)
    if ending == signal.SIGINT:
        assert (run.returncode, "--workers 1 --resume" in err, "Traceback" in err) == (130, True, False)
    wait_until(lambda: not is_running(int(starts()[0][2])))
    assert len(rows("b.db")) == 12
    Path("hold").unlink()
    assert cli("run", suite, "--resume", "--book", "b.db").code == 0
    assert len(rows("b.db")) == 36


def metered(server, **endpoint):
    agent = {"openai": f"{server.url}/v1", **endpoint}
    tasks = [{"id": f"t{n}", "prompt": "go", "expect": "ok"} for n in range(40)]
    return {"systems": [{"name": "s", "model": "m", "agent": agent}], "tasks": tasks, "prices": PRICES}


def test_the_budget_holds_for_all_workers_together():
    """Each trial would make three calls, so the budget runs out in the middle of some."""
    call = cost_of(100)
    with serving(model) as server:
        agent = {"python": "tests.models.gateway.clients:three_calls"}
        system = {"name": "s", "model": "m", "agent": agent, "endpoint": {"openai": f"{server.url}/v1"}}
        run = trialbook.run(
            metered(server) | {"systems": [system]}, workers=2, concurrency=2, budget=10 * call
        )
    # At most the other trial's call is in flight as the budget runs out.
    assert len(server.requests) in (10, 11)
    assert (run.finished, run["s"].score.value) == (False, 1)
    assert run.spent_usd == pytest.approx(len(server.requests) * call)


def test_an_endpoints_rate_holds_for_all_workers_together():
    with serving(model) as server:
        trialbook.run(metered(server, requests_per_minute=600), workers=2, limit=12)
    times = sorted(request.at for request in server.requests)
    assert times[-1] - times[0] > 0.8  # Each on its own would need half of 1.1 s.


def test_functions_in_a_suite_reach_the_workers():
    suite = {
        "systems": [{"name": "s", "agent": {"python": lambda prompt: str(os.getpid())}}],
        "tasks": [{"id": "t", "prompt": "go", "expect": "x"}],
    }
    (trial,) = read_trials(trialbook.run(suite, workers=1).book)
    assert int(trial.answer) != os.getpid()

    lock = threading.Lock()
    with pytest.raises(trialbook.TrialbookError, match="cannot be sent to workers"):
        trialbook.run(suite | {"setup": lambda: lock}, workers=1)


def test_a_dry_run_needs_no_worker():
    assert trialbook.dry_run(seeded_suite(), cluster="tcp://127.0.0.1:9").trials == 36


def test_a_mistake_that_a_worker_finds_leaves_no_book(cli):
    suite = {"systems": [{"name": "s", "agent": {"python": "absent:solve"}}], "tasks": "tasks.csv"}
    write("suite.yaml", json.dumps(suite))
    write("tasks.csv", "id,prompt,expect\nt,go,ok\n")
    ran = cli("run", "--workers", 1, "--book", "b.db")
    assert (ran.code, Path("b.db").exists()) == (2, False)
    assert "suite.yaml:1" in ran.err
    assert "no module 'absent'" in ran.err


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ("--workers 0", "1 or more"),
        ("--workers 2 --cluster tcp://127.0.0.1:1", "either"),
        ("--worker-timeout 5", "either"),
        ("--workers 2 --worker-timeout 0", "2 seconds"),
        ("--cluster tcp://127.0.0.1:1 --tls-cert x.pem", "tls://"),
        ("--cluster tls://127.0.0.1:1 --tls-cert x.pem", "no such file"),
        ("--cluster tcp://127.0.0.1:1 --max-send-mib 0.001", "--max-send-mib"),
    ],
)
def test_bad_flags(flags, complaint, cli):
    ran = cli("run", seeded_suite(), *flags.split())
    assert (ran.code, complaint in ran.err) == (2, True), ran.err
