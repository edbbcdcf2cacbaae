import asyncio
import inspect
import sqlite3
import sys
import threading
import time

import pytest

import trialbook
from tests.runs import trial_of, trials_of, wait_until
from trialbook.runner.run import RunOptions

pytestmark = pytest.mark.usefixtures("here")


async def async_ok(prompt):
    await asyncio.sleep(0)
    return "ok"


class Callable:
    async def __call__(self, prompt, *, trial):
        return "ok" if trial.task == "t0" and trial.number == 1 else "no"


@pytest.mark.parametrize(
    "agent", [lambda p: "ok", async_ok, lambda p: async_ok(p), Callable(), lambda p, word="ok": word]
)
def test_plain_and_async_functions(agent):
    trial = trial_of(agent)
    assert (trial.status, trial.answer, trial.verdicts[0].met, trial.interventions) == ("ok", "ok", True, 0)
    assert (trial.cost_usd, trial.input_tokens, trial.steps_total) == (None, None, None)


@pytest.mark.parametrize(
    ("returned", "answer"),
    [(42, "42"), (None, ""), ({"a": [1, "é"]}, '{"a": [1, "é"]}'), ("\ud800", "\\ud800")],
)
def test_any_value_is_an_answer(returned, answer):
    assert trial_of(lambda prompt: returned).answer == answer


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    ("error", "status"),
    [
        (ValueError("boom"), "agent_error"),
        (SystemExit("boom"), "agent_error"),
        (KeyboardInterrupt("boom"), "agent_error"),
        (TimeoutError("boom"), "agent_error"),
        (asyncio.CancelledError("boom"), "agent_error"),
        (trialbook.Refused("boom"), "refused"),
        (trialbook.InfraError("boom"), "infra_error"),
    ],
)
def test_raising_costs_one_trial(error, status, is_async):
    def plain(prompt):
        if prompt == "bad":
            raise error
        return "ok"

    async def awaited(prompt):
        return plain(prompt)

    bad, good = trials_of(awaited if is_async else plain, {"prompt": "bad", "expect": "ok"}, {"expect": "ok"})
    assert (bad.status, bad.verdicts, good.status) == (status, [], "ok")
    assert "boom" in bad.error
    assert "raise error" in bad.traceback
    assert "lane.py" not in bad.traceback


def test_blocking_functions_run_side_by_side():
    together = threading.Barrier(40)

    def agent(prompt):
        together.wait(20)
        return "ok"

    assert {trial.status for trial in trials_of(agent, trials=40, concurrency=40)} == {"ok"}


def test_hung_functions_free_their_place_and_stop_spinning():
    ended = []

    def agent(prompt):
        try:
            while prompt == "spin":
                pass
            if prompt == "block":
                threading.Event().wait()
            return "ok"
        finally:
            ended.append(prompt)

    hung = [{"prompt": prompt, "expect": "ok", "timeout": 0.3} for prompt in ("spin", "block")]
    trials = trials_of(agent, *hung, {"expect": "ok"}, concurrency=1)
    assert [(t.status, t.error) for t in trials] == [
        *[("timeout", "no answer within 0.3 s")] * 2,
        ("ok", None),
    ]
    wait_until(lambda: "spin" in ended)


def test_an_async_function_that_blocks_is_left_behind_and_reported():
    release = threading.Event()

    async def agent(prompt):
        if prompt == "block":
            release.wait()
        return "ok"

    tasks = [
        {"id": "a", "prompt": "block", "expect": "ok", "timeout": 0.3},
        {"id": "b", "prompt": "p", "expect": "ok"},
    ]
    run = trialbook.run(
        {"concurrency": 1, "systems": [{"name": "s", "agent": {"python": agent}}], "tasks": tasks}
    )
    release.set()
    assert run.table.frame["status"].to_list() == ["timeout", "ok"]
    assert "loop-blocked" in [notice.code for notice in run.warnings]


def test_a_trial_held_up_by_an_async_busy_loop_starts_over():
    async def agent(prompt):
        await asyncio.sleep(0 if prompt == "spin" else 0.01)
        while prompt == "spin":
            pass
        return "ok"

    tasks = [{"prompt": prompt, "expect": "ok"} for prompt in ("held up", "spin")]
    assert [trial.status for trial in trials_of(agent, *tasks, timeout=0.5)] == ["ok", "timeout"]


def test_async_functions_share_one_loop():
    loops = set()

    async def agent(prompt):
        loops.add(asyncio.get_running_loop())
        return "ok"

    trials_of(agent, trials=5)
    assert len(loops) == 1


def test_tools_get_the_state_and_are_recorded():
    def add(state, amount: int, note="none"):
        """Adds to the total."""
        state.append(amount)
        return state

    def agent(prompt, trial):
        tool = trial.tools["add"]
        tool(2)
        trial.call("add", amount=3)
        return f"{inspect.signature(tool)} {tool.__doc__}"

    trial = trial_of(agent, setup=list, tools={"add": add})
    assert trial.answer == "(amount: int, note='none') Adds to the total."
    assert [(s.kind, s.name, s.input, s.output) for s in trial.steps] == [
        ("tool", "add", {"amount": 2}, [2]),
        ("tool", "add", {"amount": 3}, [2, 3]),
    ]


def test_async_tools_serve_both_kinds_of_agent():
    async def lookup(word):
        return word

    async def agent(prompt, trial):
        return await trial.call("lookup", "ok")

    for each in (agent, lambda prompt, trial: trial.call("lookup", "ok")):
        trial = trial_of(each, tools=[lookup])
        assert (trial.answer, trial.steps[0].output) == ("ok", "ok")


def test_an_outage_is_a_fault_and_a_misuse_is_not():
    errors = [trialbook.ToolOutage("down"), ValueError("bad id")]

    def flaky():
        if errors:
            raise errors.pop(0)
        return "ok"

    def agent(prompt, trial):
        for name in ("hidden", "flaky", "flaky", "flaky"):
            try:
                return trial.call(name)
            except Exception:
                continue
        return "gave up"

    trial = trial_of(
        agent, {"expect": "ok", "tools": ["flaky"]}, tools={"flaky": flaky, "hidden": lambda: "no"}
    )
    assert (trial.answer, trial.faults, trial.agent_faults) == ("ok", 1, 1)
    assert (trial.steps_total, trial.steps_correct, trial.step_rule) == (4, 1, "no_error")


def test_hints_answer_questions_and_count_as_interventions():
    def agent(prompt, trial):
        return [trial.ask(question) for question in ("What size?", "Which COLOUR?", "And?")]

    task = {"expect": "x", "hints": [{"when": "colour", "answer": "red"}, "large"]}
    for trial in trials_of(agent, task, trials=2):
        assert (trial.answer, trial.interventions) == ('["large", "red", ""]', 2)


def test_usage_adds_up_and_survives_a_time_out():
    def agent(prompt, trial):
        trial.usage(input_tokens=10, cost_usd=0.25)
        trial.usage(input_tokens=5, cost_usd=0.5)
        trial.step("think", kind="model")
        trial.step("look")
        trial.fault("rate_limit")
        time.sleep(30)

    trial = trial_of(agent, timeout=1)
    assert (trial.status, trial.input_tokens, trial.output_tokens, trial.cost_usd) == (
        "timeout",
        15,
        None,
        0.75,
    )
    assert (trial.steps_total, trial.agent_faults, trial.seconds) == (1, 1, 1)


def test_what_a_function_prints_goes_to_its_own_trial(capsys):
    def agent(prompt):
        print(prompt)
        print("!" * 500_000 if prompt == "loud" else "err", file=sys.stderr)

    quiet, loud = trials_of(agent, {"prompt": "quiet", "expect": "x"}, {"prompt": "loud", "expect": "x"})
    assert quiet.stderr == "quiet\nerr\n"
    assert loud.stderr.startswith("[earlier output was cut]")
    assert len(loud.stderr) < 65_000
    assert capsys.readouterr() == ("", "")


def test_a_trials_functions_share_a_thread():
    def agent(prompt, trial):
        return trial.call("query")

    trial = trial_of(
        agent,
        setup=lambda: sqlite3.connect(":memory:"),
        tools={"query": lambda state: state.execute("SELECT 'ok'").fetchone()[0]},
        teardown=lambda state: state.close(),
    )
    assert (trial.answer, trial.stderr) == ("ok", None)


def test_trials_do_not_share_context_or_data():
    def agent(prompt, trial):
        trial.context["seen"].append(1)
        return trial.context["seen"]

    task = {"expect": "[7, 1]", "context": {"seen": []}, "data": [7]}
    trials = trials_of(agent, task, trials=3, setup=lambda data, context: context["seen"].append(data.pop()))
    assert [trial.answer for trial in trials] == ["[7, 1]"] * 3


def test_the_handle_shows_nothing_of_the_grading():
    def agent(prompt, trial):
        names = {name for name in dir(trial) if not name.startswith("_")} - {"base_url", "api_key"}
        return [str(getattr(trial, name)) for name in names]

    trial = trial_of(
        agent, {"expect": "the-secret", "data": "the-secret", "criteria": [{"contains": "the-secret"}]}
    )
    assert trial.status == "ok"
    assert "the-secret" not in trial.answer


def test_an_answer_over_the_limit_fails_its_trial():
    trial = trial_of(lambda prompt: "x" * 2000, settings=RunOptions(max_reply_mib=0.001))
    assert (trial.status, trial.answer, "--max-reply-mib" in trial.error) == ("agent_error", None, True)
