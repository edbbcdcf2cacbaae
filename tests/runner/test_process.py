"""`trialbook run` as a process: signals, kills, a full disk, a terminal and the exit."""

import json
import os
import pty
import resource
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest

from tests.isolation.sandbox.marks import marked_processes
from tests.runs import wait_until, write
from trialbook import TrialbookError
from trialbook.book.reading import read_trials

pytestmark = pytest.mark.usefixtures("here")

RUN = [sys.executable, "-m", "trialbook", "run", "--book", "b.db"]
ALL_KEYS = [(f"t{task}", trial) for task in range(10) for trial in (1, 2, 3)]


def write_suite(code, agent='{python: "agent:solve"}', **settings):
    write("agent.py", code)
    lines = [f"{key}: {value}" for key, value in {"trials": 3, "concurrency": 4, **settings}.items()]
    tasks = [f"  - {{id: t{n}, prompt: p{n}, expect: p{n}}}" for n in range(10)]
    write("suite.yaml", "\n".join([*lines, f"systems: [{{name: s, agent: {agent}}}]", "tasks:", *tasks]))


def stored():
    try:
        return [(trial.task, trial.trial) for trial in read_trials(Path("b.db"))]
    except TrialbookError:
        return []


STALLS_LATE = """
    import os, time

    def solve(prompt, trial):
        with open("started", "a") as log:
            log.write(f"{trial.task} {trial.number}\\n")
        if trial.number > 1 and not os.path.exists("go"):
            time.sleep(600)
        return prompt
"""


@pytest.mark.parametrize(
    ("sent", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -9)]
)
def test_resume_loses_and_doubles_nothing(cli, sent, code):
    write_suite(STALLS_LATE)
    with subprocess.Popen(RUN, stderr=subprocess.PIPE, text=True) as process:
        wait_until(lambda: len(stored()) == 10)
        process.send_signal(sent)
        said = process.communicate(timeout=60)[1]
    assert process.returncode == code
    assert "Traceback" not in said
    assert ("trialbook run suite.yaml --resume --book b.db" in said) == (sent != signal.SIGKILL)
    assert "10 of its 30 trials" in cli("score", "b.db").err

    Path("go").touch()
    resumed = cli("run", "--resume", "--book", "b.db", "--json").json
    assert (stored(), resumed["systems"][0]["score"]["value"]) == (ALL_KEYS, 1)
    starts = Counter(Path("started").read_text().splitlines())
    assert [starts[f"t{task} 1"] for task in range(10)] == [1] * 10


@pytest.mark.slow
def test_the_command_to_go_on_keeps_the_budget():
    write_suite(STALLS_LATE.replace("return prompt", "return trial.usage(cost_usd=0.01) or prompt"))
    with subprocess.Popen([*RUN, "--budget", "5"], stderr=subprocess.PIPE, text=True) as process:
        wait_until(lambda: len(stored()) == 10)
        process.terminate()
        assert "run suite.yaml --budget 5.0 --resume --book b.db" in process.communicate(timeout=60)[1]


@pytest.mark.slow
def test_ctrl_c_is_not_lost_in_an_import_that_catches_everything():
    write_suite("import time\ntry: open('importing', 'w'); time.sleep(30)\nexcept: pass\nsolve = lambda p: p")
    with subprocess.Popen(RUN, stderr=subprocess.PIPE, text=True) as process:
        wait_until(Path("importing").exists)
        process.send_signal(signal.SIGINT)
        said = process.communicate(timeout=60)[1]
    assert (process.returncode, said, Path("b.db").exists()) == (130, "", False)


@pytest.mark.slow
def test_a_trial_that_ran_out_of_time_while_the_run_was_suspended_starts_over():
    write_suite(STALLS_LATE, timeout=3, concurrency=30)
    with subprocess.Popen(RUN, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        wait_until(lambda: len(stored()) == 10 and len(Path("started").read_text().splitlines()) == 30)
        os.killpg(process.pid, signal.SIGSTOP)
        Path("go").touch()
        time.sleep(3.5)
        os.killpg(process.pid, signal.SIGCONT)
        said = process.communicate(timeout=60)[1]
    assert [trial.status for trial in read_trials(Path("b.db"))] == ["ok"] * 30
    assert "The run was suspended" in said


@pytest.mark.slow
@pytest.mark.parametrize(("call", "error"), [("input('Name? ')", "EOFError"), ("breakpoint()", "BdbQuit")])
def test_an_agent_that_reads_the_terminal_fails_at_once(call, error):
    write_suite(f"def solve(prompt):\n    {call}\n    return prompt", timeout=20)
    ours, theirs = pty.openpty()
    subprocess.run([*RUN, "--limit", "1", "--trials", "1"], stdin=theirs, capture_output=True, check=True)
    os.close(ours)
    os.close(theirs)
    (trial,) = read_trials(Path("b.db"))
    assert (trial.status, error in trial.error) == ("agent_error", True)


def test_a_terminals_ctrl_c_counts_once_though_it_reaches_both_processes():
    write_suite(
        STALLS_LATE + "\n    def down(): time.sleep(0.5); open('torn down', 'a').close()",
        teardown="agent:down",
        concurrency=30,
    )
    with subprocess.Popen(RUN, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        wait_until(lambda: len(stored()) == 10)
        Path("torn down").unlink()
        os.killpg(process.pid, signal.SIGINT)
        said = process.communicate(timeout=60)[1]
    assert (process.returncode, "Traceback" in said, Path("torn down").exists()) == (130, False, True)
    assert [path.name for path in Path().glob("b.db*")] == ["b.db"]


@pytest.mark.parametrize("sandbox", ["auto", "off"])
@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL])
def test_no_command_outlives_its_run(here, sent, sandbox):
    write_suite("", f"{{command: [sh, -c, 'sleep 600 & wait'], env: {{MARK: {here}}}}}", sandbox=sandbox)
    with subprocess.Popen(RUN, stderr=subprocess.DEVNULL, env={**os.environ, "TMPDIR": str(here)}) as process:
        wait_until(lambda: marked_processes(here).count("sleep") == 4)
        process.send_signal(sent)
    wait_until(lambda: not marked_processes(here), seconds=20)


def test_hung_threads_and_stray_output_spoil_neither_the_exit_nor_the_json(cli_process):
    code = """
        import concurrent.futures, os, time
        print("at import")

        def solve(prompt):
            os.write(1, b"past sys.stdout")
            if prompt == "p0":
                concurrent.futures.ThreadPoolExecutor().submit(time.sleep, 600).result()
            return prompt
    """
    write_suite(code, timeout=2, trials=1)
    assert cli_process("run", "--json", timeout=60).json["systems"][0]["score"]["value"] == 0.9


def test_a_book_that_cannot_grow_stops_the_run_and_still_opens(cli):
    write_suite("def solve(prompt): return prompt + ' ' * 100_000")

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))

    done = subprocess.run([*RUN, "--json"], capture_output=True, text=True, preexec_fn=limit_file_size)
    assert (done.returncode, "cannot write the book" in done.stderr) == (3, True)
    assert 0 < len(stored()) == json.loads(done.stdout)["systems"][0]["trials"] < 30
    assert cli("run", "--resume", "--book", "b.db").code == 0
    assert stored() == ALL_KEYS


@pytest.mark.slow
def test_a_run_needs_no_standard_streams():
    write_suite("def solve(prompt): return prompt")
    subprocess.run(RUN, preexec_fn=lambda: os.closerange(0, 3), check=True)
    assert stored() == ALL_KEYS


def test_a_terminal_gets_a_bar():
    write_suite("import time\ndef solve(prompt): time.sleep(0.1); return prompt")
    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen(RUN, stdout=subprocess.DEVNULL, stderr=theirs, env=environment):
        os.close(theirs)
        shown = b""
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert "━" in shown.decode()
    assert b"100% passed" in shown
    assert b"s left" in shown
