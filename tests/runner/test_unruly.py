"""Whatever users' Python code does costs its own trial at most. Each run is a process of its own."""

import json
import os
import shutil
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.grading.judges.judged import says
from tests.isolation.sandbox.marks import marked_processes
from tests.runs import Reply, serving, wait_until, write
from trialbook.book.reading import read_header, read_trials

pytestmark = pytest.mark.usefixtures("here")
slow = pytest.mark.slow

COMMAND = [sys.executable, "-m", "trialbook", "run", "--book", "b.db", "--json"]
HANG = ["sleeps", "spins"]
FAIL = [
    *("exits", "exits_hard", "aborts", "kills_itself", "terminates_itself", "interrupts", "raises_base"),
    *("raises_generator_exit", "raises_stop", "raises_unprintable", "recurses"),
    *("kills_its_group", "becomes_another_program"),
]
PASS = [
    *("child_returns", "child_exits", "child_lives_on", "uses_a_pool", "leaves_a_process"),
    *("leaves_a_program", "leaves_a_thread", "floods", "closes_streams", "wanders", "fine"),
]
CRASH = ["segfaults", "exits_in_c", "is_killed_in_c"]

#: Where the code runs: the suite's keys, and the status of a trial that hangs or fails there.
PLACES = {
    "plain": ({"agent": "plain"}, "timeout", "agent_error"),
    "async": ({"agent": "awaited"}, "timeout", "agent_error"),
    "tool": ({"agent": "through_a_tool", "tools": ["unruly:tool"]}, "timeout", "agent_error"),
    "setup": ({"setup": "unruly:setup"}, "infra_error", "infra_error"),
    "check": ({"criterion": {"python": "unruly:check"}}, "grader_error", "grader_error"),
    "teardown": ({"teardown": "unruly:teardown"}, "ok", "ok"),
}


def write_suite(deeds, agent="harmless", criterion=None, timeout=60, **keys):
    shutil.copy(Path(__file__).with_name("unruly.py"), ".")
    criteria = [{"id": "c", **(criterion or {"equals": "ok"})}]
    tasks = [
        {"id": f"t{at}", "prompt": deed, "criteria": criteria, "timeout": 0.5 if deed in HANG else timeout}
        for at, deed in enumerate(deeds)
    ]
    systems = [{"name": "s", "agent": {"python": f"unruly:{agent}"}}]
    write(
        "suite.yaml", json.dumps({"trials": 1, "concurrency": 4, "systems": systems, "tasks": tasks, **keys})
    )


def run(*words, command=COMMAND):
    environment = {**os.environ, "MARK": str(Path.cwd())}
    done = subprocess.run(
        [*command, *words], capture_output=True, env=environment, timeout=120, start_new_session=True
    )
    wait_until(lambda: not marked_processes(Path.cwd()), seconds=20)
    return done


def trials():
    return list(read_trials(Path("b.db")))


def starts():
    return Counter(Path("starts").read_text().split())


@pytest.mark.parametrize(
    "place", ["plain", *(pytest.param(place, marks=slow) for place in PLACES if place != "plain")]
)
def test_each_misdeed_costs_one_trial_at_most(place):
    keys, hung, failed = PLACES[place]
    # In turn where they share a loop, or the short time-outs would catch one behind another.
    write_suite([*FAIL, *PASS, *HANG, "fine"], **keys, concurrency=1 if place == "async" else 4)
    done = run()
    assert (done.returncode, json.loads(done.stdout)["finished"]) == (0, True), done.stderr[-2000:]
    expected = dict.fromkeys(FAIL, failed) | dict.fromkeys(PASS, "ok") | dict.fromkeys(HANG, hung)
    assert {trial.prompt: trial.status for trial in trials()} == expected
    assert trials()[-1].stderr == "still heard\n"
    assert starts() == Counter([*expected, "fine"])
    assert len(done.stderr) < 8 * 2**20 + 10_000
    assert [path.name for path in Path().glob("*b.db*")] == ["b.db"]


@pytest.mark.parametrize(
    ("place", "deeds", "status"),
    [
        ("plain", ["segfaults"], "agent_error"),
        pytest.param("plain", CRASH, "agent_error", marks=slow),
        pytest.param("async", CRASH[:2], "agent_error", marks=slow),
        pytest.param("check", CRASH[:2], "infra_error", marks=slow),
    ],
)
def test_a_crash_of_the_interpreter_costs_one_trial(place, deeds, status):
    write_suite(["fine", *deeds, *["fine"] * 6], **PLACES[place][0])
    done = run()
    assert (done.returncode, json.loads(done.stdout)["finished"]) == (0, True), done.stderr
    assert [trial.status for trial in trials()] == ["ok", *[status] * len(deeds), *["ok"] * 6]
    assert "Segmentation fault" in trials()[1].error
    assert (trials()[1].interventions, trials()[1].seconds, trials()[1].cost_usd) == (0, None, None)
    assert "in segfaults" in trials()[1].traceback
    assert "process-crashed" in read_header(Path("b.db")).notices
    assert [path.name for path in Path().glob("*b.db*")] == ["b.db"]


@slow
def test_a_forked_child_runs_no_other_trials_async_function():
    write_suite(["a", "b", "fork"], "forks_and_awaits")
    assert run().returncode == 0
    assert (starts(), {trial.status for trial in trials()}) == (Counter(["a", "b", "fork"]), {"ok"})


@slow
def test_tools_that_a_model_calls():
    """The built-in loop calls them, and not the agent's own code."""
    deeds = {"exits_hard": "ok", "child_returns": "ok", "spins": "timeout", "segfaults": "infra_error"}

    def model(request):
        if len(messages := request.json["messages"]) > 2:
            return says("ok")
        function = {"name": "tool", "arguments": json.dumps({"name": messages[-1]["content"]})}
        message = {"role": "assistant", "tool_calls": [{"id": "1", "type": "function", "function": function}]}
        return Reply({"choices": [{"message": message, "finish_reason": "tool_calls"}]})

    with serving(model) as server:
        systems = [{"name": "s", "model": "m", "agent": {"openai": server.url}}]
        write_suite(deeds, tools=["unruly:tool"], systems=systems, concurrency=1)
        assert run().returncode == 0
    assert {trial.prompt: trial.status for trial in trials()} == deeds
    assert "os._exit" in trials()[0].steps[1].error


@slow
@pytest.mark.parametrize("hang", HANG)
def test_trials_that_an_async_function_holds_up_start_over(hang):
    write_suite([hang, "fine", "fine", "fine"], "awaited", timeout=3 if hang == "sleeps" else 0.5)
    assert run().returncode == 0
    assert [trial.status for trial in trials()] == ["timeout", "ok", "ok", "ok"]
    assert starts()[hang] == 1


@slow
def test_retrying_a_set_up_that_crashes_comes_to_an_end():
    write_suite(["segfaults", "exits_in_c", "fine"], setup="unruly:setup")
    assert (run().returncode, run("--resume", "--retry-errors").returncode) == (0, 0)
    assert [trial.status for trial in trials()] == ["infra_error", "infra_error", "ok"]


@slow
def test_a_call_that_keeps_the_interpreter_is_a_time_out():
    write_suite(["fine", "keeps_the_interpreter", "fine"], "plain", timeout=2)
    assert run().returncode == 0
    assert [trial.status for trial in trials()] == ["ok", "timeout", "ok"]


@slow
def test_ctrl_c_ends_a_run_whose_interpreter_is_kept():
    write_suite(["keeps_the_interpreter"], "plain", timeout=600)
    with subprocess.Popen(COMMAND) as process:
        wait_until(Path("starts").exists)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130


@slow
@pytest.mark.parametrize(
    ("deed", "deaths", "status"), [(CRASH[0], 1, "agent_error"), (CRASH[2], 3, "infra_error")]
)
def test_from_python_a_resumed_run_gets_past_a_crash(deed, deaths, status):
    write_suite(["fine", deed, "fine"], "plain")
    code = "import trialbook; trialbook.run('suite.yaml', book='b.db', resume=True, isolate=False)"
    script = [sys.executable, "-c", code]
    assert [run(command=script).returncode < 0 for _ in range(deaths + 1)] == [*[True] * deaths, False]
    assert [trial.status for trial in trials()] == ["ok", status, "ok"]


FROM_PYTHON = [sys.executable, "-c", "import trialbook; trialbook.run('suite.yaml', book='b.db')"]


@pytest.mark.parametrize(
    ("place", "deeds", "status"),
    [
        ("plain", ["segfaults"], "agent_error"),
        pytest.param("plain", CRASH, "agent_error", marks=slow),
        pytest.param("async", CRASH[:2], "agent_error", marks=slow),
        pytest.param("plain", ["keeps_the_interpreter"], "timeout", marks=slow),
    ],
)
def test_from_python_a_crash_costs_one_trial(place, deeds, status):
    write_suite(["fine", *deeds, "fine"], **PLACES[place][0], timeout=2 if status == "timeout" else 60)
    done = run(command=FROM_PYTHON)
    assert (done.returncode, done.stderr) == (0, b"")
    assert [trial.status for trial in trials()] == ["ok", *[status] * len(deeds), "ok"]
    assert "process-crashed" in read_header(Path("b.db")).notices


@slow
def test_in_a_worker_each_misdeed_costs_one_trial_at_most():
    write_suite([*FAIL, *PASS, *HANG], "plain")
    done = run("--workers", "1")
    assert done.returncode == 0, done.stderr[-2000:]
    expected = dict.fromkeys(FAIL, "agent_error") | dict.fromkeys(PASS, "ok") | dict.fromkeys(HANG, "timeout")
    assert {trial.prompt: trial.status for trial in trials()} == expected
    assert starts() == Counter(list(expected))


@slow
def test_a_kill_from_outside_blames_no_trial():
    write_suite(["sleeps"], "plain")
    suite = json.loads(Path("suite.yaml").read_text())
    suite["tasks"][0]["timeout"] = 600
    write("suite.yaml", json.dumps(suite))
    for count in range(1, 5):
        with subprocess.Popen([*COMMAND, "--resume"]) as process:
            wait_until(lambda: Path("starts").exists() and starts()["sleeps"] == count)  # noqa: B023
            process.kill()
    assert trials() == []
